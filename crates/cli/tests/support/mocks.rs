//! Running the engine in process, with the connector `mock` standing for what a test supplies.

use std::cell::RefCell;
use std::io::{self, Cursor, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{
    Ack, ConnectorDef, Content, Destination, Fault, Inlet, Mode, Options, Outcome, Output, Part, Rotation,
    Saver, Source, SourceFacts, Target, Template,
};
use weir_engine::{Ending, Plan, Report, Settings};

thread_local! {
    static SOURCE: RefCell<Option<Box<dyn Source>>> = RefCell::default();
    static TARGET: RefCell<Option<Target>> = RefCell::default();
}

/// Stands for the test's own source or sink.
#[derive(Options)]
struct Mock {}

/// Runs a whole pipeline, and checks that each stage's counts add up.
pub fn run_between(
    source: impl Source + 'static,
    pipeline: &str,
    target: Target,
    settings: Settings,
) -> Report {
    SOURCE.set(Some(Box::new(source)));
    TARGET.set(Some(target));
    let mut registry = weir_cli::registry();
    registry.connectors.push(ConnectorDef {
        name: "mock",
        source: Some(Part::new(|_: Mock| Ok(SOURCE.take().unwrap()))),
        target: Some(Part::new(|_: Mock| Ok(TARGET.take().unwrap()))),
        ..ConnectorDef::default()
    });
    let plan = Plan::new(pipeline, registry.into(), Arc::default());
    let plan = plan.unwrap_or_else(|error| panic!("{}", error.render(pipeline, None, false)));
    let report = weir_engine::run(plan, settings, drop);
    for stage in &report.stages {
        assert_eq!(
            stage.received,
            stage.passed + stage.filtered + stage.absorbed + stage.rejected + stage.pending
        );
    }
    assert_eq!(report.rejected, report.stages.iter().map(|stage| stage.rejected).sum::<u64>());
    report
}

/// All that a user would see of a run.
#[derive(Debug, PartialEq)]
pub struct Seen {
    pub output: String,
    /// The dead letters, without their times.
    pub rejects: Vec<serde_json::Value>,
    pub error: Option<String>,
}

/// Runs `load mock | STAGES | save mock`.
pub fn run(stages: &str, input: impl AsRef<[u8]>, settings: Settings) -> Seen {
    let (memory, rejects) = (Memory::default(), tempfile::NamedTempFile::new().unwrap());
    let settings = Settings { rejects: Some(rejects.path().into()), ..settings };
    let report =
        run_between(poured(input), &format!("load mock | {stages} | save mock"), memory.target(), settings);
    let mut rejects = super::parse_lines(&std::fs::read_to_string(rejects).unwrap());
    rejects.iter_mut().for_each(|letter| _ = letter.as_object_mut().unwrap().remove("time"));
    Seen {
        output: memory.text(),
        rejects,
        error: report.ending.err().map(|error| error.message().to_owned()),
    }
}

#[track_caller]
pub fn assert_complete(report: &Report) {
    assert!(matches!(report.ending, Ok(Ending::Complete)), "{:?}", report.ending);
}

pub fn chunked(chunk: usize, threads: usize) -> Settings {
    Settings { chunk, threads, ..Settings::default() }
}

/// With short ticks, so that barriers and retries come soon.
pub fn brisk() -> Settings {
    Settings { tick: Duration::from_millis(1), threads: 2, ..Settings::default() }
}

/// A source that runs a closure for each connection.
pub struct Script<F>(SourceFacts, F);

pub fn script<F: Fn(&dyn Inlet) -> Result<(), Fault> + Send + Sync>(
    endless: bool,
    connection: F,
) -> Script<F> {
    Script(SourceFacts { endless, ..SourceFacts::default() }, connection)
}

pub fn poured(input: impl AsRef<[u8]>) -> impl Source + 'static {
    let input = input.as_ref().to_vec();
    script(false, move |inlet| inlet.pour(None, Content::Stream(Box::new(Cursor::new(input.clone())))))
}

impl<F: Fn(&dyn Inlet) -> Result<(), Fault> + Send + Sync> Source for Script<F> {
    fn facts(&self) -> SourceFacts {
        self.0
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        (self.1)(inlet)
    }
}

/// Gathers what becomes of acknowledgements.
#[derive(Clone, Default)]
pub struct Answers(Arc<Mutex<Vec<(usize, Outcome)>>>);

impl Answers {
    pub fn ack(&self, number: usize) -> Ack {
        let answers = self.0.clone();
        Ack::new(move |outcome| answers.lock().push((number, outcome)))
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Waits for `count` answers, and gives them in the order of their numbers.
    pub fn settled(&self, count: usize) -> Vec<Outcome> {
        super::wait_until(|| self.len() >= count);
        let mut answers = self.0.lock().clone();
        answers.sort_by_key(|(number, _)| *number);
        answers.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

/// An output in memory.
#[derive(Clone, Default)]
pub struct Memory(pub Arc<Mutex<Stored>>);

#[derive(Default)]
pub struct Stored {
    pub bytes: Vec<u8>,
    /// How many of them would survive a crash.
    pub synced: usize,
    pub fails_to_sync: bool,
}

impl Memory {
    pub fn target(&self) -> Target {
        let (saver, name) = (Box::new(self.clone()), Template::fixed("memory"));
        Target::Objects(Destination { saver, name, rotation: Rotation::default() })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().bytes).into_owned()
    }
}

impl Saver for Memory {
    fn open(&self, _: &str, _: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Memory {
    fn sync(&mut self) -> io::Result<()> {
        let stored = &mut *self.0.lock();
        if stored.fails_to_sync {
            return Err(io::Error::other("the disk is gone"));
        }
        stored.synced = stored.bytes.len();
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
