//! How a run is set up, apart from its pipeline.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{Diagnostic, Level, Result};

use crate::{Checkpoint, Clock, Plan, Probe, Shelf};

/// Shows a warning to the user.
pub type Reporter = Arc<dyn Fn(Diagnostic) + Send + Sync>;

/// Takes the entries of `to log`.
pub type Logger = Arc<dyn Fn(Level, &str) + Send + Sync>;

/// Stores a checkpoint durably, or fails.
pub type CheckpointStore = Arc<dyn Fn(&Checkpoint) -> std::io::Result<()> + Send + Sync>;

/// Changes a plan just before it runs.
pub type Fitting = Arc<dyn Fn(&mut Plan) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// Stored positions and a subscriber's cursor go by this name, in place of the pipeline's text. The text
    /// may then change between runs, and each operator that is written as before keeps its state.
    pub name: Option<String>,
    /// The last run may have left half a record in its outputs. One that keeps positions knows this by itself.
    pub was_killed: bool,
    /// The run reads the state folder, but keeps no position, state or dead letter in it.
    pub is_trial: bool,
    pub threads: usize,
    /// How many bytes one operator may hold in memory.
    pub budget: usize,
    /// How many bytes a worker reads at once.
    pub chunk: usize,
    /// Whether stages may leave out the fields and events that nothing later uses.
    pub pushdown: bool,
    pub colour: bool,
    /// A file to which all rejects are added.
    pub rejects: Option<PathBuf>,
    /// The state folder, which gets the rejects of a source that cannot be read again.
    pub state: Option<PathBuf>,
    /// Without a store, an endless pipeline with state acknowledges nothing until it ends.
    pub checkpoints: Option<CheckpointStore>,
    pub restore: Option<Checkpoint>,
    /// Holds the positions and states, in place of the state folder.
    pub shelf: Option<Arc<Mutex<Shelf>>>,
    /// Gives the plan the topics of a stack that has them elsewhere than in the state folder.
    pub topics: Option<Fitting>,
    /// How often time is noticed: timers, rotation, flushing, and barriers.
    pub tick: Duration,
    /// The longest wait after a first failed attempt. By default, two ticks.
    pub retry_delay: Option<Duration>,
    pub reporter: Reporter,
    /// How many rejects are reported one by one.
    pub shown_rejects: u64,
    pub logger: Logger,
    /// Called before a sink writes to the terminal, to get a progress bar out of its way.
    pub yield_terminal: Arc<dyn Fn() + Send + Sync>,
    /// Set it to end an endless run in good order, or to abandon a finite one.
    pub interrupt: Arc<AtomicBool>,
    /// An endless run that takes longer than this to end in good order is abandoned.
    pub stop_within: Option<Duration>,
    /// It must have been made from a plan of the same text.
    pub probe: Option<Arc<Probe>>,
    /// The time of operators' ticks is this clock's.
    pub clock: Option<Arc<Clock>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            was_killed: false,
            is_trial: false,
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(16)),
            budget: 512 << 20,
            chunk: 256 << 10,
            pushdown: true,
            colour: false,
            rejects: None,
            state: None,
            checkpoints: None,
            restore: None,
            shelf: None,
            topics: None,
            tick: Duration::from_millis(100),
            retry_delay: None,
            reporter: Arc::new(drop),
            shown_rejects: 5,
            logger: Arc::new(|_, _| {}),
            yield_terminal: Arc::new(|| {}),
            interrupt: Arc::default(),
            stop_within: None,
            probe: None,
            clock: None,
        }
    }
}
