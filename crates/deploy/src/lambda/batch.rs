//! Running a pipeline on the records of one invocation, and storing what it has rejected.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use weir_api::{Ack, Diagnostic, Fault, Inlet, MAX_RECORD, Result, Source, SourceFacts, Time};
use weir_cloud::NamedObjects;
use weir_engine::{ALL_REJECTED, Ending, Plan, Settings};
use weir_net::Tls;
use weir_node::{Folder, Level, Locator, Log, Pipeline, Stack};
use weir_topic::{Content, Decoders};

use super::{outlet, variable};
use crate::aws::{REJECTS, Trigger, topic_variable};

/// What a dead letter keeps of its data. Even with every byte escaped, it then fits into a message.
const LONGEST_DATA: usize = 160 << 10;

pub struct Function {
    pipeline: Pipeline,
    pub trigger: Trigger,
    decoders: Decoders,
    settings: Settings,
    log: Log,
}

#[derive(Clone)]
pub struct Record {
    /// Dead letters have it as their source.
    pub name: String,
    pub body: Vec<u8>,
}

pub struct Letter {
    pub fields: Value,
    /// It is an operator's, which another attempt may not repeat. A reader or a sink refuses for good.
    pub may_pass: bool,
    pub is_unread: bool,
}

pub struct Outcome {
    /// How many events were read.
    pub events: u64,
    pub letters: Vec<Letter>,
}

struct Records {
    records: Vec<Record>,
    trigger: Trigger,
    decoders: Decoders,
    /// Those that could not be read at all, each with the reason.
    unread: Arc<Mutex<Vec<(Record, String)>>>,
}

impl Source for Records {
    fn facts(&self) -> SourceFacts {
        SourceFacts::default()
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        for record @ Record { name, body } in &self.records {
            let refuse = |reason: String| self.unread.lock().push((record.clone(), reason));
            match &self.trigger {
                Trigger::Topic(_) => {
                    let lines = Content::Lines([body.trim_ascii_end(), b"\n"].concat());
                    inlet.give_until(self.decoders.batch(lines), name, 0, Ack::default())?;
                }
                Trigger::Objects(_) | Trigger::Queue { has_notifications: true, .. } => {
                    let Some(mut named) = weir_aws::announced(body) else {
                        refuse("the message is not a notification from S3".into());
                        continue;
                    };
                    if let Trigger::Objects(wanted) = &self.trigger {
                        named.retain(|object| wanted.holds(&object.bucket, &object.key));
                    }
                    let endpoint = weir_cloud::aws::endpoint_of("S3").and_then(|url| url.parse().ok());
                    let region = weir_cloud::variable("AWS_REGION").unwrap_or("us-east-1".into());
                    NamedObjects::new(endpoint, region, Duration::from_secs(60), Tls::default())
                        .read(&named, inlet)?;
                }
                _ => match inlet.submit(name, body.clone(), MAX_RECORD as u64) {
                    Err(fault @ (Fault::Fatal(_) | Fault::Reject(_))) => refuse(fault.to_string()),
                    outcome => _ = outcome?,
                },
            }
        }
        Ok(())
    }
}

struct Lines(Vec<u8>);

impl Source for Lines {
    fn facts(&self) -> SourceFacts {
        SourceFacts::default()
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        inlet.serve_whole("dead letters", self.0.clone())
    }
}

impl Function {
    pub fn new(stack: &Stack, folder: &Folder, settings: Settings, log: Log) -> Result<Self> {
        let pipeline =
            stack.pipelines().next().ok_or_else(|| Diagnostic::error("the bundle has no such pipeline"))?;
        let trigger = Trigger::of(&plan_of(pipeline)?.0)?;
        Ok(Self {
            pipeline: pipeline.clone(),
            trigger,
            decoders: Decoders::new(folder.registry())?,
            settings,
            log,
        })
    }

    /// `Ok` says that every sink has what came of the records, apart from the dead letters.
    pub fn run(&self, records: Vec<Record>, is_late: &dyn Fn() -> bool) -> Result<Outcome> {
        let ((mut plan, locator), unread) = (plan_of(&self.pipeline)?, Arc::<Mutex<Vec<_>>>::default());
        plan.replace_topics(|stage, publish, _| {
            let place = variable(&topic_variable(stage))?;
            outlet(&self.pipeline, &publish, &place, place.starts_with("arn:")).map(Some)
        })?;
        // It was planned as endless, so each upload has a name of its own.
        let (trigger, decoders) = (self.trigger.clone(), self.decoders.clone());
        plan.replace_source(Box::new(Records { records, trigger, decoders, unread: unread.clone() }), true);
        let source = plan.stages()[0].name.clone();
        let sinks: Vec<_> =
            plan.stages().iter().filter(|stage| stage.is_sink()).map(|stage| stage.name.clone()).collect();
        let file = tempfile::NamedTempFile::new()?;
        let settings = Settings { rejects: Some(file.path().into()), ..self.settings.clone() };
        let events = self.finish(plan, locator, settings, is_late)?;
        let stored = std::fs::read(file.path())?;
        let stored =
            serde_json::Deserializer::from_slice(&stored).into_iter().collect::<Result<Vec<Value>, _>>();
        let mut all =
            stored.map_err(|error| Diagnostic::error(format!("cannot read the dead letters: {error}")))?;
        all.extend(unread.lock().drain(..).map(|(Record { name, body }, reason)| {
            json!({
                "version": 1,
                "time": Time::now().to_string(),
                "source": name,
                "stage": source,
                "reason": reason,
                "data_base64": weir_api::json::base64(&body),
                "pipeline": self.pipeline.name,
            })
        }));
        let letter = |fields: Value| {
            let is_unread = fields["stage"] == source;
            Letter {
                may_pass: !is_unread && !sinks.iter().any(|sink| fields["stage"] == *sink),
                is_unread,
                fields,
            }
        };
        Ok(Outcome { events, letters: all.into_iter().map(letter).collect() })
    }

    /// Puts dead letters into the stack's queue for them.
    pub fn store(&self, letters: Vec<Letter>, is_late: &dyn Fn() -> bool) -> Result<()> {
        let (count, mut lines) = (letters.len() as u64, Vec::new());
        for Letter { mut fields, .. } in letters {
            for name in ["data", "data_base64", "reason"] {
                if let Some(Value::String(text)) = fields.get_mut(name)
                    && text.len() > LONGEST_DATA
                {
                    text.truncate(text.floor_char_boundary(LONGEST_DATA));
                    fields["truncated"] = true.into();
                }
            }
            // SQS takes these two only as escapes.
            let line = fields.to_string().replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
            lines.extend(line.into_bytes().into_iter().chain(*b"\n"));
        }
        if count == 0 {
            return Ok(());
        }
        let mut plan = self.pipeline.plan_beside(&format!("read json | to sqs ${{env(\"{REJECTS}\")}}"))?;
        plan.replace_source(Box::new(Lines(lines)), true);
        let settings = Settings { interrupt: Arc::default(), ..self.settings.clone() };
        let interrupt = settings.interrupt.clone();
        let report = weir_engine::run(plan, settings, |_| interrupt.store(is_late(), Relaxed));
        match report.ending.map_err(|error| error.about("cannot store dead letters"))? {
            Ending::Complete if report.rejected == 0 => Ok(()),
            _ => Err(Diagnostic::error("the queue has not taken every dead letter")),
        }
    }

    fn finish(
        &self,
        plan: Plan,
        locator: Locator,
        settings: Settings,
        is_late: &dyn Fn() -> bool,
    ) -> Result<u64> {
        let (log, name, locator) = (self.log, Arc::<str>::from(&*self.pipeline.name), Arc::new(locator));
        let (named, locating) = (name.clone(), locator.clone());
        let settings = Settings {
            name: Some(name.to_string()),
            interrupt: Arc::default(),
            reporter: Arc::new(move |said| {
                log.report(Level::Warning, Some(&named), &locating.problem(&said))
            }),
            logger: Arc::new(move |level, entry| log.say(level, Some(&name), entry)),
            ..settings
        };
        let interrupt = settings.interrupt.clone();
        let report = weir_engine::run(plan, settings, |_| interrupt.store(is_late(), Relaxed));
        match report.ending {
            Ok(Ending::Interrupted) => Err(Diagnostic::error("the function's time ran out")),
            Err(error) if error.message() != ALL_REJECTED => {
                Err(Diagnostic::error(locator.mask(error.message())))
            }
            _ => Ok(report.stages.first().map_or(0, |stage| stage.sent)),
        }
    }
}

fn plan_of(pipeline: &Pipeline) -> Result<(Plan, Locator)> {
    pipeline.plan().map_err(|problem| Diagnostic::error(problem.rendered))
}
