//! Data that a stage needs beside its events, such as a table or rules.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use crate::{Args, Diagnostic, Options, Param, Reader, Result, Source, Span, Step, stamp};

pub trait Reference: Send + Sync {
    /// Called before the run reads anything, and then twice a second while its input is live. The first call's error
    /// fails the run. A later one is a warning, and the stage goes on with what it has.
    fn update(&self, run: &dyn Librarian) -> Result<()>;
}

/// As a flattened field, it enrols the part's references with the run.
pub struct References {
    all: Enrolled,
    span: Span,
}

pub(crate) type Enrolled = Rc<RefCell<Vec<(Weak<dyn Reference>, Span)>>>;

impl References {
    /// The part must hold on to it.
    pub fn add(&self, reference: Arc<dyn Reference>) {
        self.all.borrow_mut().push((Arc::downgrade(&reference), self.span));
    }
}

impl Options for References {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn bind(args: &Args) -> Result<Self> {
        Ok(Self { all: args.scope.shared.references.clone(), span: args.span })
    }
}

/// The run, as a [`Reference`] sees it.
pub trait Librarian {
    /// Gives all events of a finite source to `taker`. A reject is an error.
    fn read(&self, source: Arc<dyn Source>, format: Option<Arc<dyn Reader>>, taker: Step) -> Result<()>;

    fn warn(&self, warning: Diagnostic);

    /// The state folder.
    fn state(&self) -> Option<&Path>;

    /// How many bytes one operator may hold in memory.
    fn budget(&self) -> usize;
}

/// The local files that a source reads.
pub struct Listing {
    pub paths: Vec<PathBuf>,
    /// A program has one of them open for writing.
    pub is_in_flux: bool,
}

/// Says when files are to be read again.
#[derive(Default)]
pub struct Edition {
    read: Option<u64>,
    seen: u64,
}

impl Edition {
    /// Calls `read` the first time, and then whenever the files have changed and come to rest. What it gives is
    /// dropped if they change meanwhile, and an error is returned only once for the same files.
    pub fn renew<T>(&mut self, files: &Listing, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let (now, is_first) = (stamp(&files.paths), self.read.is_none());
        let is_at_rest = std::mem::replace(&mut self.seen, now) == now && !files.is_in_flux;
        if !is_first && (self.read == Some(now) || !is_at_rest) {
            return Ok(None);
        }
        self.read = Some(now);
        let outcome = read();
        if is_first || stamp(&files.paths) == now { outcome.map(Some) } else { Ok(None) }
    }
}
