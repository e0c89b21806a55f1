//! The running stack, and every way to change it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{Diagnostic, Result};
use weir_engine::Settings;

use crate::runner::{Phase, Runner, Status};
use crate::stack::{Prelude, check_name};
use crate::state::State;
use crate::{Folder, Level, Log, Problem, SharedTopics, Stack, backlogs, queues};

/// How long the queues' sinks get, at a stop, for the events that were on their way to them.
const HANDING_OVER: Duration = Duration::from_secs(1);

pub struct Node {
    pub folder: Folder,
    pub state: State,
    pub log: Log,
    pub settings: Settings,
    /// Held for the whole of a change. It says whether the node is stopping, after which there are none.
    changing: Mutex<bool>,
    /// A retired one stays until it has ended, so that two runs of one name never overlap.
    runners: Mutex<BTreeMap<String, Arc<Runner>>>,
    pub hosts: Mutex<Vec<String>>,
    /// The variables and shared operators of what is running.
    pub prelude: Mutex<Arc<Prelude>>,
    pub shared_topics: Arc<Mutex<Option<SharedTopics>>>,
    /// Why the files are not what is running.
    pub problems: Mutex<Vec<Problem>>,
    pub failed_reloads: AtomicU64,
}

/// Why a change was not made.
pub enum Refusal {
    Unknown,
    Invalid(Vec<Problem>),
    Failed(Diagnostic),
    Stopping,
}

impl Node {
    pub fn new(folder: Folder, state: State, settings: Settings, log: Log) -> Self {
        let shared_topics = Arc::<Mutex<Option<SharedTopics>>>::default();
        let (topics, registry) = (shared_topics.clone(), folder.registry.clone());
        let connect =
            move |plan: &mut _| topics.lock().iter().try_for_each(|topics| topics.connect(plan, &registry));
        Self {
            folder,
            state,
            log,
            settings: Settings { topics: Some(Arc::new(connect)), ..settings },
            changing: Mutex::new(false),
            runners: Mutex::default(),
            hosts: Mutex::default(),
            prelude: Mutex::default(),
            shared_topics,
            problems: Mutex::default(),
            failed_reloads: 0.into(),
        }
    }

    /// In the order of the names.
    pub fn statuses(&self) -> Vec<Status> {
        self.runners.lock().values().filter_map(|runner| runner.status()).collect()
    }

    pub fn status(&self, name: &str) -> Option<Status> {
        self.runners.lock().get(name)?.status()
    }

    pub fn is_stopping(&self) -> bool {
        self.changing.try_lock().is_some_and(|is_stopping| *is_stopping)
    }

    fn change<T>(&self, work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        let is_stopping = self.changing.lock();
        if *is_stopping { Err(Refusal::Stopping) } else { work() }
    }

    pub fn start(&self, stack: Stack) -> Result<(), Refusal> {
        self.change(|| self.apply(stack).map(drop))
    }

    /// Runs what the files say now, or else goes on as before. Returns the address that they ask for.
    pub fn reload(&self) -> Result<Option<String>, Refusal> {
        self.change(|| match Stack::load(&self.folder) {
            Ok(stack) => {
                let (listen, was_broken) = (stack.config.listen.clone(), !self.problems.lock().is_empty());
                let changes = self.apply(stack)?;
                let level = if changes > 0 || was_broken { Level::Info } else { Level::Debug };
                self.log.say(
                    level,
                    None,
                    &format!("reloaded; pipelines added, changed or removed: {changes}"),
                );
                Ok(listen)
            }
            Err(problems) => {
                problems.iter().for_each(|problem| self.log.report(Level::Error, None, problem));
                self.log.say(Level::Error, None, "the stack is not valid, so the old one goes on");
                self.failed_reloads.fetch_add(1, Relaxed);
                self.problems.lock().clone_from(&problems);
                Err(Refusal::Invalid(problems))
            }
        })
    }

    /// Adds, replaces or removes a pipeline's file, if the stack is valid after that. Returns whether it is new.
    pub fn edit(&self, name: &str, text: Option<&str>) -> Result<bool, Refusal> {
        let invalid = |error: Diagnostic| Refusal::Invalid(vec![error.into()]);
        check_name(name).map_err(invalid)?;
        self.change(|| {
            text.map_or(Ok(()), |text| self.refuse_stars(text)).map_err(invalid)?;
            let mut files = self.folder.read().map_err(invalid)?;
            let old = match text {
                Some(text) => files.pipelines.insert(name.to_owned(), text.to_owned()),
                None => Some(files.pipelines.remove(name).ok_or(Refusal::Unknown)?),
            };
            let stack = Stack::of(&self.folder, &files).map_err(Refusal::Invalid)?;
            self.folder.store(name, text).map_err(Refusal::Failed)?;
            self.apply(stack).map(|_| old.is_none())
        })
    }

    /// Fails for a text that is copied from a pipeline whose secrets were hidden.
    pub fn refuse_stars(&self, text: &str) -> Result<()> {
        match self.statuses().iter().any(|status| status.pipeline.has_its_stars(text)) {
            true => Err(Diagnostic::error("the text has stars where the pipeline has a secret")
                .help("write the secret again, or better `${secret(\"NAME\")}`")),
            false => Ok(()),
        }
    }

    pub fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Refusal> {
        self.change(|| {
            let runner = self.runners.lock().get(name).filter(|runner| runner.status().is_some()).cloned();
            let runner = runner.ok_or(Refusal::Unknown)?;
            self.state.set_paused(name, is_paused).map_err(Refusal::Failed)?;
            runner.set_paused(is_paused);
            Ok(())
        })
    }

    /// Returns how many pipelines it has touched. It waits for none of them.
    fn apply(&self, mut stack: Stack) -> Result<usize, Refusal> {
        if let Err(problem) = queues::arrange(&mut stack, &self.state.folder) {
            self.log.report(Level::Error, None, &problem);
            *self.problems.lock() = vec![*problem];
            return Err(Refusal::Failed(Diagnostic::error(
                "the sinks' queues cannot be set up; see the log",
            )));
        }
        *self.shared_topics.lock() = stack.shared_topics();
        for pipeline in stack.pipelines.values() {
            // It tries again when it starts.
            if let Err(error) = backlogs::enrol(pipeline, &self.state.folder) {
                self.log.report(Level::Warning, Some(&pipeline.name), &error.into());
            }
        }
        let (mut runners, mut changes) = (self.runners.lock().clone(), 0);
        runners.retain(|_, runner| !runner.has_ended());
        for (name, runner) in &runners {
            if runner.status().is_some() && !stack.pipelines.contains_key(name) {
                self.log.say(Level::Info, Some(name), "removed");
                runner.retire();
                // A mark that stays only means that a later pipeline of this name begins paused.
                _ = self.state.set_paused(name, false);
                changes += 1;
            }
        }
        let mut outcome = Ok(());
        for (name, pipeline) in stack.pipelines {
            let (runner, is_paused) = (runners.get(&name), self.state.is_paused(&name));
            if runner.is_some_and(|runner| runner.goes_on_as(&pipeline)) {
                continue;
            }
            changes += 1;
            if !runner.is_some_and(|runner| runner.replace(pipeline.clone(), is_paused)) {
                match Runner::start(pipeline, is_paused, &self.settings, self.log) {
                    Ok(runner) => _ = runners.insert(name, runner),
                    Err(error) => outcome = Err(error.about(&name)),
                }
            }
        }
        *self.runners.lock() = runners;
        if changes > 0 || self.statuses().is_empty() {
            let subscribes = |status: Status| status.pipeline.topics.subscribes.is_some();
            for warning in
                backlogs::abandoned(&self.state.folder, |name| self.status(name).is_some_and(subscribes))
            {
                self.log.report(Level::Warning, None, &warning.into());
            }
        }
        *self.prelude.lock() = stack.prelude;
        *self.hosts.lock() = stack.config.hosts;
        let problems: Vec<Problem> = outcome.clone().err().map(Problem::from).into_iter().collect();
        problems.iter().for_each(|problem| self.log.report(Level::Error, None, problem));
        *self.problems.lock() = problems;
        outcome.map(|()| changes).map_err(Refusal::Failed)
    }

    /// Returns whether every pipeline has ended in good order by then.
    pub fn stop(&self, until: Instant) -> bool {
        *self.changing.lock() = true;
        let runners = self.runners.lock().clone();
        let bad_stops = || runners.values().map(|runner| runner.bad_stops.load(Relaxed)).sum::<u64>();
        let before = bad_stops();
        let is_delivery =
            |runner: &&Arc<Runner>| runner.status().is_some_and(|status| status.pipeline.is_delivery());
        let (deliveries, others): (Vec<_>, Vec<_>) = runners.values().partition(is_delivery);
        others.iter().for_each(|runner| runner.retire());
        let handed_over = Instant::now() + HANDING_OVER;
        while !deliveries.is_empty()
            && Instant::now() < handed_over
            && (!others.iter().all(|runner| runner.has_ended()) || self.is_delivering())
        {
            std::thread::sleep(HANDING_OVER / 50);
        }
        deliveries.iter().for_each(|runner| runner.retire());
        let late = runners.iter().filter(|(_, runner)| !runner.wait_for_end(until));
        let late = late.inspect(|(name, _)| self.log.say(Level::Error, Some(name), "did not stop in time"));
        late.count() == 0 && bad_stops() == before
    }

    fn is_delivering(&self) -> bool {
        let unread = backlogs::unread_bytes(&self.state.folder);
        let is_behind = |status: &Status| unread.get(&status.pipeline.name).is_some_and(|bytes| *bytes > 0);
        self.statuses()
            .iter()
            .any(|status| matches!(status.phase, Phase::Starting | Phase::Running) && is_behind(status))
    }
}
