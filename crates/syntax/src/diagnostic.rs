//! Messages that point at the pipeline's text.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// A stretch of the pipeline's text, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// What is wrong, where, and what to do next.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    level: Level<'static>,
    message: String,
    /// The first is the main one.
    labels: Vec<(Span, String)>,
    help: Option<String>,
}

/// One of the files that a program's text is joined from.
#[derive(Clone, Copy)]
pub struct Excerpt<'e> {
    pub path: Option<&'e str>,
    pub text: &'e str,
    /// Where it begins in the whole.
    pub start: usize,
}

impl Excerpt<'_> {
    /// The part of its own text that a span of the whole stands for, if the span begins in it.
    pub fn place_of(&self, span: Span) -> Option<Range<usize>> {
        let start = span.range().start.checked_sub(self.start).filter(|&start| start <= self.text.len())?;
        Some(start..(span.range().end - self.start).min(self.text.len()))
    }
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(Parts { level: Level::ERROR, message: message.into(), labels: Vec::new(), help: None }))
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::error(message).of_level(Level::WARNING)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::error(message).of_level(Level::NOTE)
    }

    fn of_level(mut self, level: Level<'static>) -> Self {
        self.0.level = level;
        self
    }

    /// Points at `span`, unless the diagnostic already points somewhere.
    pub fn at(self, span: Span) -> Self {
        if self.0.labels.is_empty() { self.label(span, "") } else { self }
    }

    /// An empty span at the very start stands for text that the user did not write, and is left out.
    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        if span != Span::default() {
            self.0.labels.push((span, text.into()));
        }
        self
    }

    /// Says what the message is about, such as the file that was being read.
    pub fn about(mut self, subject: &str) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.0.help = Some(text.into());
        self
    }

    /// Offers the known name nearest to `name` in place of the help, if one is near.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self,
        }
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn advice(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn is_note(&self) -> bool {
        self.0.level == Level::NOTE
    }

    /// Where it mainly points.
    pub fn span(&self) -> Option<Span> {
        self.0.labels.first().map(|(span, _)| *span)
    }

    /// `path` names the file that `text` came from, if there is one.
    pub fn render(&self, text: &str, path: Option<&str>, colour: bool) -> String {
        self.render_in(&[Excerpt { path, text, start: 0 }], colour)
    }

    /// Labels that point into none of the files are left out.
    pub fn render_in(&self, files: &[Excerpt], colour: bool) -> String {
        let mut group = Group::with_title(self.0.level.clone().primary_title(self.message()));
        let mut files = files.to_vec();
        files.sort_by_key(|file| self.span().and_then(|span| file.place_of(span)).is_none());
        for file in files {
            let annotations = self.0.labels.iter().enumerate().filter_map(|(index, (span, label))| {
                let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                let label = Some(label.as_str()).filter(|label| !label.is_empty());
                Some(kind.span(file.place_of(*span)?).label(label))
            });
            let annotations: Vec<_> = annotations.collect();
            if !annotations.is_empty() {
                group = group.element(Snippet::source(file.text).path(file.path).annotations(annotations));
            }
        }
        if let Some(help) = &self.0.help {
            group = group.element(Level::HELP.message(help));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

impl From<std::io::Error> for Diagnostic {
    fn from(error: std::io::Error) -> Self {
        Self::error(error.to_string())
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = name.to_lowercase();
    let allowed = wanted.chars().count().div_ceil(3).min(3);
    let scored = known.into_iter().filter(|known| *known != name && known.len() <= 256).filter_map(|known| {
        let candidate = known.to_lowercase();
        let distance = strsim::osa_distance(&wanted, &candidate);
        let is_part = wanted.len() >= 4 && candidate.contains(&wanted);
        ((distance <= allowed && distance < wanted.len()) || is_part).then_some((distance, known))
    });
    scored.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}
