//! A diagnostic that has been given its place in a file, and has lost its secrets.

use serde::Serialize;
use weir_api::{Diagnostic, Excerpt, Secrets, Span};

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// As the command line shows it, with the text that it points at.
    pub rendered: String,
    /// Where it points in the pipeline's program.
    #[serde(skip)]
    pub(crate) span: Option<Span>,
}

/// Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl Problem {
    /// The secrets that the files spell out must be blanked already.
    pub fn new(diagnostic: &Diagnostic, files: &[Excerpt], secrets: &Secrets) -> Self {
        let place = files.iter().find_map(|file| {
            let before =
                &file.text[..file.text.floor_char_boundary(file.place_of(diagnostic.span()?)?.start)];
            let column = before.rsplit('\n').next()?.chars().count() + 1;
            Some(Place { file: file.path?.to_owned(), line: before.split('\n').count(), column })
        });
        Self {
            message: secrets.mask(diagnostic.message()),
            help: diagnostic.advice().map(|help| secrets.mask(help)),
            place,
            span: diagnostic.span(),
            rendered: secrets.mask(&diagnostic.render_in(files, false)),
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.place == other.place && (self.place.is_some() || self.message == other.message)
    }
}

impl From<Diagnostic> for Problem {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(&diagnostic, &[], &Secrets::default())
    }
}
