//! A module in a process of its own, which is started again when it dies or hangs.

mod child;
mod encoding;
mod excerpt;
mod launch;
mod life;
mod marshal;
mod protocol;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use child::{Broken, Child};
use encoding::Encoding;
use excerpt::Excerpt;
use foldhash::{HashMap, HashSet};
pub use life::end_processes;
use protocol::{Reply, Request, VERSION};
use weir_api::{Arena, Event, Value, json};

use crate::manifest::Runtime;
use crate::module::Module;
use crate::restore::Habits;
use crate::runner::{Answer, Failure, InstanceId, Runner, Stopping};

/// The most events in a request.
const PART: usize = 128;
/// Requests grow while they take less than this. Each is thus far inside the time that one event is allowed.
const BRIEF: Duration = Duration::from_millis(10);
/// The least time that a process gets to start and load its code.
const LOADING: Duration = Duration::from_secs(30);

pub struct Process {
    module: Arc<Module>,
    /// `None` after it has broken.
    child: Option<Child>,
    is_set_up: bool,
    exports: Vec<String>,
    encoding: Encoding,
    excerpt: Option<Arc<Excerpt>>,
    /// How many events the next request may have.
    part: usize,
    /// As of each instance's last reply, so that a new process goes on from there.
    states: HashMap<InstanceId, serde_json::Value>,
    /// The instances that the process has, and those that it is to forget.
    made: HashSet<InstanceId>,
    released: Vec<InstanceId>,
}

fn after(timeout: Duration) -> impl Fn() -> bool {
    let deadline = Instant::now() + timeout;
    move || Instant::now() >= deadline
}

impl Process {
    pub fn load(module: Arc<Module>) -> Result<Self, Failure> {
        let encoding = if module.manifest.runtime == Runtime::Python {
            Encoding::Marshal
        } else {
            Encoding::Json(Habits::Script)
        };
        let mut process = Self {
            module,
            child: None,
            is_set_up: false,
            exports: Vec::new(),
            encoding,
            excerpt: None,
            part: 1,
            states: HashMap::default(),
            made: HashSet::default(),
            released: Vec::new(),
        };
        process.start().map(|()| process)
    }

    fn start(&mut self) -> Result<(), Failure> {
        let module = self.module.clone();
        let spawned = launch::command(&module).and_then(|command| {
            let program = command.get_program().display().to_string();
            Child::spawn(command, module.clone()).map_err(|error| format!("cannot run {program}: {error}"))
        });
        self.child = Some(spawned.map_err(|report| module.explain(&report))?);
        let (name, config) = (Some(&*module.manifest.name), Some(&module.settings.config));
        let request = Request { op: "load", protocol: Some(VERSION), name, config, ..Request::default() };
        let loaded =
            self.call(request, &[], &after(module.manifest.timeout.max(LOADING))).and_then(|reply| {
                let refusal =
                    || module.explain(&format!("it does not speak version {VERSION} of the protocol")).into();
                if reply.protocol == Some(VERSION) { Ok(reply) } else { Err(refusal()) }
            });
        let reply = loaded.inspect_err(|_| self.child = None)?;
        self.exports = reply.exports;
        self.excerpt = reply
            .fields
            .filter(|_| self.encoding == Encoding::Marshal)
            .map(|names| Excerpt::new(&names).into());
        if reply.unordered {
            self.encoding = Encoding::Json(Habits::Unordered);
        }
        Ok(())
    }

    fn child(&mut self) -> Result<&mut Child, Broken> {
        self.child.as_mut().ok_or(Broken::Died)
    }

    /// Gives the process up, and says why.
    fn bury(&mut self, broken: &Broken) -> String {
        self.is_set_up = false;
        self.made.clear();
        self.released.clear();
        self.module
            .explain(&self.child.take().map_or("its process has ended".into(), |child| child.bury(broken)))
    }

    fn accept(&self, mut reply: Reply) -> Result<Reply, Failure> {
        self.module.measure(std::mem::take(&mut reply.metrics))?;
        match &reply.error {
            Some(report) => Err(Failure { reason: self.module.explain(report), is_outage: reply.retry }),
            None => Ok(reply),
        }
    }

    fn call(&mut self, request: Request, body: &[u8], gives_up: &dyn Fn() -> bool) -> Result<Reply, Failure> {
        let reply = self
            .child()
            .and_then(|child| child.ask(request, body, gives_up).and_then(|()| child.reply(gives_up)));
        let reply = reply.map_err(|broken| self.bury(&broken))?;
        self.accept(reply)
    }

    fn hook(&mut self, op: &'static str) -> Result<(), Failure> {
        if !self.exports.iter().any(|export| export == op) {
            return Ok(());
        }
        self.call(Request { op, ..Request::default() }, &[], &after(self.module.manifest.timeout)).map(drop)
    }

    /// Sends some events, and does `meanwhile` before it waits for the answers.
    fn exchange(
        &mut self,
        instance: Option<InstanceId>,
        count: usize,
        body: &[u8],
        meanwhile: impl FnOnce(),
    ) -> Result<Reply, Broken> {
        let (gives_up, release) = (after(self.module.manifest.timeout), std::mem::take(&mut self.released));
        let state = instance.filter(|id| self.made.insert(*id)).and_then(|id| self.states.get(&id));
        let request =
            Request { op: "events", count, instance, state, release: &release, ..Request::default() };
        let sent =
            self.child.as_mut().ok_or(Broken::Died).and_then(|child| child.ask(request, body, &gives_up));
        meanwhile();
        let reply = sent.and_then(|()| self.child()?.reply(&gives_up))?;
        match self.encoding.split(&reply.body).count() {
            answers if answers == count || reply.error.is_some() => Ok(reply),
            answers => Err(Broken::Garbled(format!("it gave {answers} answers for {count} events"))),
        }
    }
}

impl Runner for Process {
    fn exports(&self) -> &[String] {
        &self.exports
    }

    fn set_up(&mut self) -> Result<(), Failure> {
        if self.child.is_none() {
            self.start()?;
        }
        if !self.is_set_up {
            self.hook("setup")?;
            self.is_set_up = true;
        }
        Ok(())
    }

    /// While the process works on one request, the last reply is read and the next request is written.
    fn handle<'a>(
        &mut self,
        instance: Option<InstanceId>,
        events: &[Event<'a>],
        arena: &'a Arena,
        answers: &mut Vec<Answer<'a>>,
    ) -> Result<(), Failure> {
        let (encoding, module, excerpt) = (self.encoding, self.module.clone(), self.excerpt.clone());
        let shown = |event: &Event<'a>| {
            excerpt.as_ref().map_or(event.record, |excerpt| excerpt.of(event.record, arena))
        };
        let prepare = |start: usize, most: usize| {
            let part = start..events.len().min(start + most);
            let body =
                encoding.encode(events[part.clone()].iter().map(|event| Value::Record(shown(event))), arena);
            (part, body)
        };
        let read = |body: Vec<u8>, answers: &mut Vec<Answer<'a>>| {
            for answer in encoding.split(arena.alloc_slice_copy(&body)) {
                let event = &events[answers.len()];
                let answer =
                    match answer.strip_prefix(b".").filter(|_| excerpt.is_some()) {
                        Some(edited) => marshal::read_changes(edited, shown(event), arena)
                            .map_err(str::to_owned)
                            .map(|changed| {
                                Value::Record(changed.map_or(event.record, |edited| {
                                    excerpt::merge(edited, event.record, arena)
                                }))
                            }),
                        None => encoding.decode(answer, Some(event.record), arena),
                    };
                answers.push(answer.map_err(|report| module.explain(&report)));
            }
        };
        // The suspects were in a request that broke the process, and are sent one at a time.
        let (mut next, mut unread, mut suspects) =
            (prepare(0, self.part), Vec::new(), Range::<usize>::default());
        while !next.0.is_empty() {
            self.set_up()?;
            // Its code was edited before it was started again.
            if self.excerpt != excerpt {
                let mut rest = Vec::new();
                read(unread, answers);
                return self
                    .handle(instance, &events[answers.len()..], arena, &mut rest)
                    .map(|()| answers.extend(rest));
            }
            let ((part, body), began) = (std::mem::take(&mut next), Instant::now());
            let most = if suspects.contains(&part.end) { 1 } else { self.part };
            let is_watched = suspects.contains(&part.start) && module.manifest.runtime == Runtime::Node;
            self.child.iter_mut().for_each(|child| child.watch_growth(is_watched));
            let exchanged = self.exchange(instance, part.len(), &body, || {
                read(std::mem::take(&mut unread), answers);
                next = prepare(part.end, most);
            });
            match exchanged {
                Ok(reply) => {
                    let reply = self.accept(reply)?;
                    self.states.extend(instance.zip(reply.state));
                    unread = reply.body;
                    let is_brief = began.elapsed() < BRIEF;
                    self.part = if is_brief {
                        self.part.max(2 * part.len()).min(PART)
                    } else {
                        part.len().div_ceil(2)
                    };
                }
                // A process may also die of what came before, so no event is blamed for the first death.
                Err(broken)
                    if suspects.contains(&part.start)
                        || (part.len() == 1 && matches!(broken, Broken::Late)) =>
                {
                    answers.push(Err(self.bury(&broken)));
                }
                Err(broken) => {
                    module.log(&format!("{}; starting it again", self.bury(&broken)));
                    (next, suspects) = (prepare(part.start, 1), part);
                }
            }
        }
        read(unread, answers);
        Ok(())
    }

    fn write(&mut self, events: &[&[u8]]) -> Result<(), Failure> {
        let arena = Arena::new();
        let parsed = events.iter().map(|event| json::parse(crate::runner::text(event, &arena)));
        let parsed = parsed.collect::<Result<Vec<_>, _>>().map_err(|invalid| invalid.to_string())?;
        let request = Request { op: "write", count: events.len(), ..Request::default() };
        let body = self.encoding.encode(parsed.into_iter(), &arena);
        self.call(request, &body, &after(self.module.manifest.timeout)).map(drop)
    }

    fn read(&mut self, is_stopping: Stopping) -> Result<Option<String>, Failure> {
        let reply = match self.call(Request { op: "read", ..Request::default() }, &[], &*is_stopping) {
            Err(_) if is_stopping() => return Ok(None),
            reply => reply?,
        };
        let arena = Arena::new();
        let yielded =
            self.encoding.split(&reply.body).next().map(|answer| self.encoding.decode(answer, None, &arena));
        Ok(yielded.transpose().map_err(|report| self.module.explain(&report))?.map(json::to_string))
    }

    fn tear_down(&mut self) -> Result<(), Failure> {
        let outcome = if std::mem::take(&mut self.is_set_up) { self.hook("teardown") } else { Ok(()) };
        self.child = None;
        outcome
    }

    fn restore(&mut self, instance: InstanceId, state: String) {
        self.states.extend(serde_json::from_str(&state).map(|state| (instance, state)));
    }

    fn save(&mut self, instance: InstanceId) -> Result<Option<String>, Failure> {
        Ok(self.states.get(&instance).map(ToString::to_string))
    }

    fn release(&mut self, instance: InstanceId) {
        self.states.remove(&instance);
        self.released.extend(self.made.take(&instance));
    }
}
