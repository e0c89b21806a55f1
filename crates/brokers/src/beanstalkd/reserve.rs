//! Reserving jobs, touching them while they are held, and deleting them.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Received, Result, Source, SourceFacts,
};
use weir_net::location::Location;
use weir_net::{Reaching, Server};

use super::check_tube;
use super::pipe::{Answer, Pipe};
use crate::link::{Link, for_good, lost};
use crate::pace::Appetite;

/// The server looks through all of a connection's jobs for each that is deleted, so the next go on a new one.
const MOST_HELD: usize = 4000;
/// A third of the least time to run.
const RENEWAL: Duration = Duration::from_millis(333);
const PAUSE: Duration = Duration::from_millis(50);

/// Reserves the jobs of beanstalkd tubes, and deletes each once its events are safe.
///
/// Each job is a whole input, JSON unless a format is given. Jobs are touched while weir holds them, and are free
/// again at once if it is killed. `--meta` gives `id`.
#[derive(Options)]
pub struct FromBeanstalkd {
    /// `HOST:PORT`.
    #[option(positional)]
    address: Location,
    /// It may be given several times. By default it is `default`.
    tube: Option<Vec<String>>,
    #[option(flatten)]
    consuming: Consuming,
    #[option(flatten)]
    reaching: Reaching,
}

#[derive(Clone)]
struct Subscription {
    server: Server,
    tubes: Vec<String>,
    consuming: Consuming,
    location: String,
}

impl FromBeanstalkd {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let tubes = self.tube.unwrap_or_else(|| vec!["default".into()]);
        tubes.iter().try_for_each(|tube| check_tube(tube)).map_err(Diagnostic::error)?;
        let mut server = super::server(&self.address, self.reaching)?;
        // The shortest wait for a job is a second.
        server.timeout = server.timeout.max(Duration::from_secs(2));
        let location = format!("beanstalkd://{} {}", server.name, tubes.join(" "));
        Ok(Box::new(Subscription { server, tubes, consuming: self.consuming, location }))
    }
}

impl Source for Subscription {
    fn facts(&self) -> SourceFacts {
        self.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.location)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let worker =
            Worker { of: self.clone(), line: Mutex::new(self.connect()?), appetite: Appetite::default() };
        inlet.consume(&self.location, Arc::new(worker))
    }
}

impl Subscription {
    fn connect(&self) -> Result<Arc<Line>, Fault> {
        let mut commands: Vec<_> = self.tubes.iter().map(|tube| format!("watch {tube}\r\n")).collect();
        commands.extend(self.tubes.iter().all(|tube| tube != "default").then(|| "ignore default\r\n".into()));
        let mut pipe = Pipe::connect(&self.server)?;
        let answers = pipe.ask(&self.server, commands.concat().as_bytes(), commands.len())?;
        match answers.iter().find(|answer| answer.word() != "WATCHING") {
            Some(answer) => Err(answer.fault(&self.server)),
            None => Ok(Arc::new(Line { pipe: Link::to(pipe), held: 0.into() })),
        }
    }
}

struct Worker {
    of: Subscription,
    line: Mutex<Arc<Line>>,
    appetite: Appetite,
}

/// Only the connection that has reserved a job can settle it. Closing it frees them all.
struct Line {
    pipe: Link<Pipe>,
    held: AtomicUsize,
}

struct Jobs {
    line: Arc<Line>,
    ids: Vec<u64>,
    touched: Cell<Instant>,
    /// The least of their times to run. It is asked for only if they are held for long.
    ttr: Cell<Option<Duration>>,
}

impl Worker {
    fn ask(&self, line: &Line, commands: &str, count: usize) -> Result<Vec<Answer>, Fault> {
        line.pipe
            .with(|| Err(lost(&self.of.server)), |pipe| pipe.ask(&self.of.server, commands.as_bytes(), count))
    }

    fn ask_of_each(&self, command: &str, jobs: &Jobs) -> Result<Vec<Answer>, Fault> {
        let commands: String = jobs.ids.iter().map(|id| format!("{command} {id}\r\n")).collect();
        self.ask(&jobs.line, &commands, jobs.ids.len())
    }

    fn touch_if_due(&self, jobs: &Jobs) -> Result<(), Fault> {
        if jobs.ttr.get().is_none() {
            let ttr = |answer: &Answer| {
                let stats = String::from_utf8_lossy(&answer.body);
                stats
                    .lines()
                    .find_map(|line| line.strip_prefix("ttr: ")?.parse().ok())
                    .map(Duration::from_secs)
            };
            jobs.ttr.set(
                self.ask_of_each("stats-job", jobs)?.iter().filter_map(ttr).min().or(Some(Duration::MAX)),
            );
        }
        if jobs.ttr.get().is_some_and(|ttr| jobs.touched.get().elapsed() + RENEWAL > ttr / 2) {
            jobs.touched.set(Instant::now());
            self.ask_of_each("touch", jobs)?;
        }
        Ok(())
    }
}

impl Consumer for Worker {
    type Ticket = Jobs;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Jobs>, Fault> {
        let (line, Subscription { server, consuming, .. }) = (&mut *self.line.lock(), &self.of);
        if line.held.load(Relaxed) >= MOST_HELD {
            *line = self.of.connect()?;
        }
        // Waiting at the server would hold up touching and deleting.
        let (may_wait, count) = (!consuming.exit && line.held.load(Relaxed) == 0, self.appetite.count());
        let first = format!("reserve-with-timeout {}\r\n", u8::from(may_wait));
        let touched = Cell::new(Instant::now());
        let answers = self.ask(line, &(first + &"reserve-with-timeout 0\r\n".repeat(count - 1)), count)?;
        let mut ids = Vec::new();
        for answer in &answers {
            match (answer.word(), answer.id()) {
                ("RESERVED", Some(id)) => {
                    consuming.add(messages, &answer.body, || json!({"id": id}));
                    ids.push(id);
                }
                ("TIMED_OUT" | "DEADLINE_SOON", _) => {}
                _ => {
                    line.pipe.take();
                    return Err(answer.fault(server));
                }
            }
        }
        self.appetite.learn(messages);
        line.held.fetch_add(ids.len(), Relaxed);
        Ok(match ids.is_empty() {
            false => Received::Messages(Jobs { line: line.clone(), ids, touched, ttr: Cell::new(None) }),
            true if consuming.exit => Received::End,
            true => {
                std::thread::sleep(if may_wait { Duration::ZERO } else { PAUSE });
                Received::Nothing
            }
        })
    }

    /// A job that is not found has run out of time, and is another worker's.
    fn acknowledge(&self, tickets: &[&Jobs]) -> Result<(), Fault> {
        let delete = |jobs: &&Jobs| {
            let answers = self.ask_of_each("delete", jobs);
            jobs.line.held.fetch_sub(jobs.ids.len(), Relaxed);
            answers.err()
        };
        tickets.iter().filter_map(delete).last().map(for_good).map_or(Ok(()), Err)
    }

    fn renewal(&self) -> Option<Duration> {
        Some(RENEWAL)
    }

    fn renew(&self, tickets: &[&Jobs]) -> Result<(), Fault> {
        // A connection that is lost is reported once.
        let faults = tickets
            .iter()
            .filter(|jobs| jobs.line.pipe.is_open())
            .filter_map(|jobs| self.touch_if_due(jobs).err());
        faults.last().map_or(Ok(()), Err)
    }
}
