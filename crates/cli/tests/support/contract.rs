//! What every connector with a server owes its user, whatever the network does.

use std::io::{BufRead, BufReader, Read};

use super::binary::{Exit, Folder, SECRET};
use super::proxy::{Proxy, Trouble};
use super::{numbered, sorted};

/// A credential that no server knows. It is also valid base64.
pub const WRONG: &str = "d3JvbmctY3JlZGVudGlhbC0wMTIzNDU2Nzg5";
/// Where the proxy strikes: inside a record, and past what a connector says before its data.
const MIDWAY: usize = 100_003;

/// What a source's server holds, and what a sink finds in `events.json`.
pub fn events() -> String {
    numbered(0..30_000)
}

pub struct Contract<'c> {
    /// The server's port.
    pub port: u16,
    /// Gets the port to talk to and a credential. A source prints its events; a sink reads `events.json`.
    pub pipeline: &'c dyn Fn(u16, &str) -> String,
    /// The one that the server takes, if it checks any.
    pub credential: Option<&'c str>,
    /// For a sink: takes away what the server has been given, and returns it.
    pub delivered: Option<&'c dyn Fn() -> String>,
    /// Whether 429 and 503 mean something to it.
    pub speaks_http: bool,
    /// If not, the protocol cannot tell what arrived, and a cut need only be reported.
    pub survives_cuts: bool,
    /// The pipeline sets a timeout of about a second, so a silent peer can be tested.
    pub times_out: bool,
    pub messaging: Option<Messaging<'c>>,
}

/// For a broker, which gets fewer and longer events, and may repeat or reorder them after a broken connection.
pub struct Messaging<'m> {
    pub count: usize,
    /// For a source: gives the server a message for each line, before each run that must deliver them.
    pub fill: Option<&'m dyn Fn(&str)>,
    /// Whether the order is kept when nothing goes wrong.
    pub is_ordered: bool,
}

impl<'c> Contract<'c> {
    /// For a protocol with no credentials, answers or acknowledgements.
    pub fn bare(
        port: u16,
        pipeline: &'c dyn Fn(u16, &str) -> String,
        delivered: Option<&'c dyn Fn() -> String>,
    ) -> Self {
        Self {
            port,
            pipeline,
            credential: None,
            delivered,
            speaks_http: false,
            survives_cuts: false,
            times_out: false,
            messaging: None,
        }
    }

    /// For a sink whose server acknowledges each of `count` messages, in order. The pipeline sets a timeout.
    pub fn of_sink(
        port: u16,
        pipeline: &'c dyn Fn(u16, &str) -> String,
        count: usize,
        take: &'c dyn Fn() -> String,
    ) -> Self {
        let messaging = Some(Messaging { count, fill: None, is_ordered: true });
        Self { survives_cuts: true, times_out: true, messaging, ..Self::bare(port, pipeline, Some(take)) }
    }

    /// Likewise, for a source.
    pub fn of_source(
        port: u16,
        pipeline: &'c dyn Fn(u16, &str) -> String,
        count: usize,
        fill: &'c dyn Fn(&str),
    ) -> Self {
        let messaging = Some(Messaging { count, fill: Some(fill), is_ordered: true });
        Self { survives_cuts: true, times_out: true, messaging, ..Self::bare(port, pipeline, None) }
    }

    pub fn in_any_order(self) -> Self {
        Self {
            messaging: self.messaging.map(|messaging| Messaging { is_ordered: false, ..messaging }),
            ..self
        }
    }

    fn events(&self) -> String {
        let Some(Messaging { count, .. }) = self.messaging else { return events() };
        let padding = "x".repeat(2 * MIDWAY / count);
        (0..count).map(|n| format!("{{\"n\":{n},\"pad\":\"{padding}\"}}\n")).collect()
    }

    fn fill(&self) {
        self.messaging.iter().flat_map(|messaging| messaging.fill).for_each(|fill| fill(&self.events()));
    }

    pub fn check(&self) {
        self.a_refused_connection_is_tried_again_and_then_reported();
        self.delivers_through(Trouble::Slow);
        if self.survives_cuts {
            self.delivers_through(Trouble::Cut(MIDWAY));
        } else {
            let exit = self.cut();
            assert!(exit.stderr.contains("the connection was cut"), "{}", exit.stderr);
            self.delivered.map(|take| take());
        }
        if self.times_out {
            self.delivers_through(Trouble::Stall(MIDWAY));
        }
        if self.speaks_http {
            [429, 503].into_iter().for_each(|status| self.delivers_through(Trouble::Answer(status)));
        }
        if self.credential.is_some() {
            let exit = self.run(self.port, WRONG, "1ms", || {});
            assert_eq!(
                self.arrived(exit.ends(1, "credentials")),
                "",
                "a wrong credential got events through"
            );
        }
    }

    /// A run whose connection is cut inside a record.
    pub fn cut(&self) -> Exit {
        self.run(Proxy::new(self.port, Trouble::Cut(MIDWAY)).port, self.right(), "4ms", || {})
    }

    /// For a connector that never gives up on a peer that is not there, and says these words.
    pub fn waits_for_its_peer(&self, words: &str) {
        let proxy = Proxy::new(self.port, Trouble::Refuse);
        let exit = self.run(proxy.port, self.right(), "4ms", || proxy.mend());
        self.assert_nothing_is_lost(exit.ends(0, words), Trouble::Refuse);
    }

    fn right(&self) -> &str {
        self.credential.unwrap_or(SECRET)
    }

    pub fn a_refused_connection_is_tried_again_and_then_reported(&self) {
        let proxy = Proxy::new(self.port, Trouble::Refuse);
        self.fill();
        let exit = self.run(proxy.port, self.right(), "1ms", || {});
        assert!(exit.stderr.contains("gave up after 8 attempts"), "{}", exit.stderr);
        exit.ends(1, "refused");
        let exit = self.run(proxy.port, self.right(), "50ms", || proxy.mend());
        self.assert_nothing_is_lost(exit.ends(0, "trying again"), Trouble::Refuse);
    }

    pub fn delivers_through(&self, trouble: Trouble) {
        let attempt = |_| {
            let proxy = Proxy::new(self.port, trouble);
            self.fill();
            let exit = self.run(proxy.port, self.right(), "4ms", || {});
            assert_eq!(exit.status, 0, "{trouble:?}: {}", exit.stderr);
            if proxy.has_struck() {
                return Some(exit);
            }
            // A pool may spread the events over connections of which none gets as far as the trouble.
            self.assert_nothing_is_lost(exit.stdout, trouble);
            None
        };
        let exit = (0..3).find_map(attempt).unwrap_or_else(|| panic!("{trouble:?} never came about"));
        assert_eq!(
            exit.stderr.contains("trying again"),
            trouble != Trouble::Slow,
            "{trouble:?}: {}",
            exit.stderr
        );
        self.assert_nothing_is_lost(exit.stdout, trouble);
    }

    fn arrived(&self, stdout: String) -> String {
        self.delivered.map_or(stdout, |take| take())
    }

    /// A sink may repeat what was in flight when its connection broke.
    fn assert_nothing_is_lost(&self, stdout: String, trouble: Trouble) {
        let (arrived, mut seen) = (self.arrived(stdout), std::collections::HashSet::new());
        let (events, is_broken) = (self.events(), matches!(trouble, Trouble::Cut(_) | Trouble::Stall(_)));
        let may_repeat = is_broken && (self.delivered.is_some() || self.messaging.is_some());
        let mut kept: String =
            arrived.split_inclusive('\n').filter(|line| !may_repeat || seen.insert(*line)).collect();
        if self.messaging.as_ref().is_some_and(|messaging| is_broken || !messaging.is_ordered) {
            kept = sorted(&kept);
        }
        assert!(kept == events, "{trouble:?}: {} events arrived", arrived.lines().count());
    }

    /// Calls `then` when weir first says something. No output may hold the credential.
    fn run(&self, port: u16, credential: &str, retry_delay: &str, then: impl FnOnce()) -> Exit {
        let (folder, pipeline) = (Folder::new(), (self.pipeline)(port, credential));
        folder.write("events.json", self.events());
        let options = ["--stats", "--rejects", "rejects.json", "--retry-delay", retry_delay];
        let mut child = folder.start(&[&options[..], &[&pipeline]].concat());
        let (mut said, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        let exit = std::thread::scope(|scope| {
            let exit = scope.spawn(|| Exit::of(child));
            said.read_line(&mut stderr).unwrap();
            then();
            said.read_to_string(&mut stderr).unwrap();
            exit.join().unwrap()
        });
        let plan = folder.feed(&["explain", &pipeline], "").ok();
        let mistake = folder.run(&format!("{pipeline} --no-such-option")).stderr;
        // Long lines are cut short in messages, so a part of it counts.
        for shown in [&stderr, &exit.stdout, &plan, &mistake, &folder.read("rejects.json")] {
            let parts = [&credential[..10], &credential[credential.len() - 10..]];
            assert!(!parts.iter().any(|part| shown.contains(part)), "the credential is shown: {shown}");
        }
        Exit { stderr, ..exit }
    }
}
