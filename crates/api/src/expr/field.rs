//! Reading a field, while noticing one that no event has.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::{Arena, Diagnostic, Fields, Path, Record, Span, Spelling, Value, nearest};

/// How many events must lack a field before an unfinished run warns of it.
const GOOD_SAMPLE: u32 = 1000;
/// How many of those are searched for a similar name.
const SEARCHED: u32 = 50;

/// What all readers of one field have seen of it.
pub struct Watch {
    pub(crate) name: String,
    span: Span,
    /// The field was found, or has been warned of.
    settled: AtomicBool,
    misses: AtomicU32,
    nearest: OnceLock<String>,
}

impl Watch {
    pub(crate) fn new(path: &Path, span: Span) -> Self {
        Self {
            name: path.to_string(),
            span,
            settled: false.into(),
            misses: 0.into(),
            nearest: OnceLock::new(),
        }
    }

    pub(crate) fn silence(&self) {
        self.settled.store(true, Relaxed);
    }

    /// The one warning about this field, once it is due.
    pub fn take_warning(&self, at_end: bool) -> Option<Diagnostic> {
        let enough = if at_end { 1 } else { GOOD_SAMPLE };
        if self.misses.load(Relaxed) < enough || self.settled.swap(true, Relaxed) {
            return None;
        }
        let warning = Diagnostic::warning(format!("no event had the field `{}`, so it was null", self.name));
        Some(warning.at(self.span).help(match self.nearest.get() {
            Some(near) => format!("did you mean `{near}`?"),
            None => "put `head 1` here to see which fields there are; text needs quotes".to_owned(),
        }))
    }

    #[cold]
    fn note<'a>(&self, found: bool, record: Record<'a>, arena: &'a Arena) {
        if found {
            self.settled.store(true, Relaxed);
        } else if self.misses.load(Relaxed) < GOOD_SAMPLE
            && self.misses.fetch_add(1, Relaxed) < SEARCHED
            && self.nearest.get().is_none()
        {
            let mut names = Vec::new();
            list_names(record, "", &mut names, arena);
            if let Some(near) = nearest(&self.name, names.iter().map(String::as_str)) {
                self.nearest.get_or_init(|| near.to_owned());
            }
        }
    }
}

fn list_names<'a>(record: Record<'a>, prefix: &str, names: &mut Vec<String>, arena: &'a Arena) {
    for field in record.fields() {
        if names.len() == 500 || prefix.len() > 200 {
            return;
        }
        let name = format!("{prefix}{}", field.key.name());
        names.push(name.clone());
        if let Value::Record(inner) = field.value.open(arena) {
            list_names(inner, &format!("{name}."), names, arena);
        }
    }
}

/// A field that is read.
#[derive(Clone)]
pub struct FieldRef {
    pub path: Path,
    watch: Arc<Watch>,
}

impl FieldRef {
    pub(crate) fn new(path: Path, watch: Arc<Watch>) -> Self {
        Self { path, watch }
    }

    /// A field that the pipeline itself is known to have set.
    pub fn unwatched(path: Path) -> Self {
        Self { watch: Arc::new(Watch::new(&path, Span::default())), path }
    }

    pub fn reads(&self) -> Fields {
        Fields::Only(vec![self.path.clone()])
    }

    #[inline(always)]
    pub fn get<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        self.noted(self.path.get(record, arena), record, arena)
    }

    /// A shortcut for the commonest case. Where it gives `None`, ask [`Self::get`].
    #[inline(always)]
    pub fn spelling<'a>(&self, record: Record<'a>) -> Option<Spelling<'a>> {
        self.path.spelling(record).filter(|_| self.watch.settled.load(Relaxed))
    }

    /// `None` if the field does not exist.
    pub fn remove<'a>(&'a self, record: Record<'a>, arena: &'a Arena) -> Option<Record<'a>> {
        self.noted(self.path.remove(record, arena), record, arena)
    }

    #[inline(always)]
    fn noted<'a, T>(&self, found: Option<T>, record: Record<'a>, arena: &'a Arena) -> Option<T> {
        if !self.watch.settled.load(Relaxed) {
            self.watch.note(found.is_some(), record, arena);
        }
        found
    }
}
