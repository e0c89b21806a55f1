//! A run: starting a plan's threads, and what it reports.

mod conclude;
mod references;
mod shared;
mod watch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub(crate) use shared::Shared;
use weir_api::{Diagnostic, Result, STACK};

use crate::backoff::SinkOverseer;
use crate::input::drive_source;
use crate::worker::Worker;
use crate::{Plan, Settings, StageCounts};

/// The message of a run that fails because nothing in its input was of use.
pub const ALL_REJECTED: &str = "every record was rejected";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// A finite run was abandoned, and replaced nothing.
    Interrupted,
}

pub struct Report {
    pub ending: Result<Ending>,
    pub stages: Vec<StageCounts>,
    pub rejected: u64,
    /// Where the rejects are stored.
    pub rejects: Option<PathBuf>,
    /// How many bytes the source gave.
    pub bytes: u64,
    pub remains: Remains,
}

/// The threads of a run that is over, which may still hold its sockets and locks.
pub struct Remains(mpsc::Receiver<(usize, Result<()>)>);

impl Remains {
    /// Returns whether they have let go of everything in time.
    pub fn wait(&self, patience: Duration) -> bool {
        let until = Instant::now() + patience;
        loop {
            if let Err(reason) = self.0.recv_timeout(until.saturating_duration_since(Instant::now())) {
                return reason == mpsc::RecvTimeoutError::Disconnected;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub bytes: u64,
    /// Zero if it is not known.
    pub total: u64,
    pub is_live: bool,
}

/// Runs a plan to its end. `progress` is called at every tick.
pub fn run(mut plan: Plan, settings: Settings, progress: impl FnMut(Progress)) -> Report {
    let fitted = settings.topics.as_ref().map_or(Ok(()), |fit| fit(&mut plan));
    if settings.pushdown {
        plan.push_down(&settings);
    }
    let (endings, ended) = mpsc::channel();
    let overseer = Arc::new(SinkOverseer::default());
    let opened = fitted
        .and_then(|()| references::Library::open(&plan, &settings))
        .and_then(|library| Ok((library, Shared::new(plan, settings, endings, overseer.clone())?)));
    let (library, shared) = match opened {
        Ok((library, mut shared)) => (
            library,
            Arc::new_cyclic(|itself| {
                shared.itself = itself.clone();
                shared
            }),
        ),
        Err(error) => {
            return Report {
                ending: Err(error),
                stages: Vec::new(),
                rejected: 0,
                rejects: None,
                bytes: 0,
                remains: Remains(ended),
            };
        }
    };
    overseer.0.get_or_init(|| Arc::downgrade(&shared));
    shared.settings.clock.iter().for_each(|clock| clock.attach(&shared));
    let ending = start(&shared)
        .and_then(|()| library.keep_current(&shared))
        .and_then(|()| shared.watch(&ended, progress));
    shared.conclude(ending, Remains(ended))
}

/// The threads are not joined, because a source may be stuck in a read that no one needs any more.
fn start(shared: &Arc<Shared>) -> Result<()> {
    shared.bookmarks.iter().try_for_each(|bookmarks| bookmarks.lock().begin())?;
    for segment in 0..shared.segments.len() {
        for thread in 0..=shared.settings.threads {
            let shared = shared.clone();
            let work = move || {
                let work = || {
                    if thread == 0 {
                        drive_source(&shared, segment)
                    } else {
                        Worker::new(&shared, segment).run()
                    }
                };
                if catch_unwind(AssertUnwindSafe(work)).is_err() {
                    shared.finish(
                        segment,
                        Err(Diagnostic::error("weir has hit a fault of its own")
                            .help("please report the message above")),
                    );
                }
            };
            spawn(work)?;
        }
    }
    Ok(())
}

pub(crate) fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let started = std::thread::Builder::new().stack_size(STACK).spawn(work);
    started.map_err(|error| Diagnostic::from(error).about("cannot start a thread"))
}
