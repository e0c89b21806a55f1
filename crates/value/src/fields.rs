//! The set of fields that the rest of a pipeline looks at.

use std::fmt;

use crate::{Arena, Key, Path, Record};

/// Readers may leave out what is not listed, but must still check it.
#[derive(Clone, Debug, Default)]
pub enum Fields {
    #[default]
    All,
    Only(Vec<Path>),
}

impl Fields {
    pub const NONE: Self = Self::Only(Vec::new());

    pub fn add(&mut self, path: &Path) {
        if let Self::Only(paths) = self
            && !paths.iter().any(|known| known.segments().eq(path.segments()))
        {
            paths.push(path.clone());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match other {
            Self::All => *self = Self::All,
            Self::Only(paths) => paths.iter().for_each(|path| self.add(path)),
        }
    }

    /// Whether anything under this top-level key is needed.
    #[inline]
    pub fn wants(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(paths) => paths.iter().flat_map(Path::roots).any(|key| key.name() == name),
        }
    }

    /// Like [`Self::wants`], but quicker where there already is a key.
    #[inline]
    pub fn includes(&self, key: &Key) -> bool {
        match self {
            Self::All => true,
            Self::Only(paths) => paths.iter().any(|path| path.roots().iter().any(|root| root == key)),
        }
    }

    /// The record without the top-level fields that are not needed.
    pub fn keep<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Record<'a> {
        match self {
            Self::All => record,
            Self::Only(_) => Record::collect(record.fields().filter(|field| self.includes(field.key)), arena),
        }
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => out.write_str("all fields"),
            Self::Only(paths) if paths.is_empty() => out.write_str("no fields"),
            Self::Only(paths) => {
                out.write_str(&paths.iter().map(Path::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
