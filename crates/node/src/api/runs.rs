//! Running a client's pipeline for as long as the client listens: as a trial, or to replay dead letters.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use weir_api::{Content, Diagnostic, Fault, Inlet, STACK, Source, SourceFacts};
use weir_engine::{Ending, Plan, Probe, Settings};

use super::answer::{Answer, Failure};
use super::body::parse;
use super::draft::Draft;
use super::rejects::Selection;
use super::results::{self, Results};
use super::{Api, MOST_RUNS};
use crate::letters::Replay;
use crate::node::Refusal;
use crate::stack::{reads_stdin, with_deep_stack};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trial {
    pipeline: String,
    /// The name of the file that follows in the body.
    file: Option<String>,
    rejects: Option<Selection>,
    stage: Option<usize>,
    format: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replaying {
    pipeline: String,
    rejects: Selection,
}

struct Upload {
    name: String,
    file: File,
}

impl Source for Upload {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let mut file = self.file.try_clone().map_err(Diagnostic::from)?;
        file.rewind().map_err(Diagnostic::from)?;
        inlet.pour(Some(&self.name), Content::File(file))
    }
}

struct Run {
    draft: Draft,
    plan: Plan,
    results: Results,
    /// Counts the letters, if it is a replay. Any other run is a trial.
    replayed: Option<Arc<AtomicU64>>,
}

/// A format that the text names is kept. Any other is the old source's own.
fn stand_in(plan: &mut Plan, source: Box<dyn Source>) {
    let keeps_format = plan.lacks_source() || plan.stages()[0].text.split(' ').any(|word| word == "read");
    plan.replace_source(source, keeps_format);
}

fn refuse_source(plan: &Plan) -> Result<(), Diagnostic> {
    let error = if reads_stdin(plan) {
        Diagnostic::error("this pipeline has no source")
            .help("begin it with `from`, `export` or `subscribe`, or give it a file")
    } else if plan.consumes() {
        Diagnostic::error("a trial delivers nothing, so what it took from this source could be lost").help(
            "give it a file of samples, or let a pipeline `publish` these events and `subscribe` to them",
        )
    } else {
        return Ok(());
    };
    Err(error.at(plan.stages()[0].span))
}

impl Api {
    pub(super) fn place_for_run(&self) -> Result<OwnedSemaphorePermit, Failure> {
        self.runs.clone().try_acquire_owned().map_err(|_| {
            Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {MOST_RUNS} runs at once; end one"),
            )
        })
    }

    pub(super) fn trial(
        &self,
        head: &[u8],
        rest: Option<File>,
        place: OwnedSemaphorePermit,
    ) -> Result<Answer, Failure> {
        let Trial { pipeline, file, rejects, stage, format } = parse(head)?;
        let source: Option<Box<dyn Source>> = match (file, rest, rejects) {
            (None, None, None) => None,
            (None, None, Some(selection)) => {
                let mut replay = Replay::new(self.select(selection)?);
                replay.is_trial = true;
                Some(Box::new(replay))
            }
            (Some(name), Some(file), None) => Some(Box::new(Upload { name, file })),
            (Some(_), None, None) => return Err(Failure::bad("the file is empty")),
            (None, Some(_), _) => return Err(Failure::bad("only a `file` may follow the body's first line")),
            (Some(_), _, Some(_)) => return Err(Failure::bad("give `file` or `rejects`, not both")),
        };
        let (results, answer) = results::open(format.is_none());
        let prepare = |plan: &mut Plan| {
            match source {
                Some(source) => stand_in(plan, source),
                None => refuse_source(plan)?,
            }
            let last = plan.stages().len() - 1;
            if stage > Some(last) {
                return Err(Diagnostic::error(format!("`stage` must be a number from 0 to {last}")));
            }
            plan.divert(stage.unwrap_or(last), format.as_deref().unwrap_or("json"), results.target())?;
            match format.is_some() && plan.is_endless() {
                true => Err(Diagnostic::error("`format` needs a pipeline that ends").help("add `head`")),
                false => Ok(()),
            }
        };
        let (draft, plan) = self.prepare(&pipeline, prepare)?;
        self.start(Run { draft, plan, results, replayed: None }, place).map(|()| answer)
    }

    pub(super) fn replay(&self, body: &[u8]) -> Result<Answer, Failure> {
        let (Replaying { pipeline, rejects }, place) = (parse(body)?, self.place_for_run()?);
        let replay = Replay::new(self.select(rejects)?);
        let replayed = Some(replay.done.clone());
        let (draft, plan) = self.prepare(&pipeline, |plan| {
            self.node.refuse_stars(&pipeline)?;
            if plan.lacks_sink() {
                return Err(
                    Diagnostic::error("this pipeline has no sink").help("end it with `to` or `publish`")
                );
            }
            stand_in(plan, Box::new(replay));
            Ok(())
        })?;
        let (results, answer) = results::open(true);
        self.start(Run { draft, plan, results, replayed }, place).map(|()| answer)
    }

    fn prepare(
        &self,
        text: &str,
        change: impl FnOnce(&mut Plan) -> Result<(), Diagnostic> + Send,
    ) -> Result<(Draft, Plan), Failure> {
        let prepared = with_deep_stack(|| {
            let (draft, plan) = Draft::plan(self, text);
            match plan.and_then(|mut plan| change(&mut plan).map(|()| plan)) {
                Ok(plan) => Ok((draft, plan)),
                Err(error) => Err(draft.refusal(&error)),
            }
        });
        prepared.map_err(Refusal::Failed)?
    }

    fn start(&self, run: Run, place: OwnedSemaphorePermit) -> Result<(), Failure> {
        let settings = self.node.settings.clone();
        let started = std::thread::Builder::new().stack_size(STACK).spawn(move || {
            run.carry_out(settings);
            drop(place);
        });
        started
            .map(drop)
            .map_err(|error| Refusal::Failed(Diagnostic::from(error).about("cannot start a thread")).into())
    }
}

impl Run {
    fn carry_out(self, settings: Settings) {
        let Self { draft, plan, results, replayed } = self;
        let (draft, probe, is_trial) = (Arc::new(draft), Arc::new(Probe::new(&plan)), replayed.is_none());
        let written = draft.stages(&plan).into_iter().filter(|stage| stage["operator"] != Plan::DIVERSION);
        results.tell(
            &json!({"start": {"stages": written.collect::<Vec<_>>(), "is_endless": plan.is_endless()}}),
        );
        let (warning, locating) = (results.clone(), draft.clone());
        let settings = Settings {
            is_trial,
            rejects: settings.rejects.filter(|_| !is_trial),
            reporter: Arc::new(move |diagnostic| {
                warning.tell(&json!({"warning": locating.describe(&diagnostic)}))
            }),
            interrupt: results.attach(&probe),
            probe: Some(probe.clone()),
            ..settings
        };
        let report = weir_engine::run(plan, settings, drop);
        let error = match report.ending {
            Ok(Ending::Complete) => Value::Null,
            Ok(Ending::Interrupted) => draft.describe(&Diagnostic::error("the run was stopped")),
            Err(error) => draft.describe(&error),
        };
        let is_whole = error.is_null() && report.rejected == 0;
        let sent: Vec<_> = report.stages.iter().map(|stage| stage.sent).collect();
        let replayed = replayed.map(|count| count.load(Relaxed));
        let end = json!({"error": error, "rejected": report.rejected, "sent": sent, "replayed": replayed});
        results.end(&json!({"end": end}), is_whole);
    }
}
