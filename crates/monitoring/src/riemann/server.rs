use std::io::Read;
use std::num::NonZeroU64;
use std::sync::Arc;

use weir_api::{
    Context, Diagnostic, EventTime, Fault, Inlet, MAX_RECORD, Messages, Options, Result, Size, Source,
    SourceFacts, Unreadable, time,
};
use weir_net::Tls;
use weir_wire::handover::Queue;
use weir_wire::socket::{Address, DatagramReceiver, HostAndPort, Incoming, Listener};

use super::message::{self, put_answer, put_event};
use super::query::Query;
use crate::lines::Lines;

/// How much is read at once. The frames in it are answered together.
const READ: usize = 128 << 10;
/// The events of so many bytes are handed over before more frames are looked at.
const GROUP: usize = 1 << 20;

/// Takes events from Riemann's clients, and acknowledges each request only once every sink has its events safe.
///
/// An event has `time`, `host`, `service`, `state`, `description`, `metric`, `ttl`, `tags` and `attributes`, as far as
/// they were sent; one with no time gets the present. A query is answered from what `index` keeps. UDP has no
/// acknowledgements, so over it this connector cannot promise at-least-once delivery.
#[derive(Options)]
pub struct FromRiemann {
    /// Where to listen, for both TCP and UDP unless it begins with `tcp://`, `udp://` or `tls://`. With no host it is
    /// 127.0.0.1; to listen on every address, give 0.0.0.0. With TLS there is no UDP.
    #[option(positional, default = "127.0.0.1:5555")]
    address: HostAndPort,
    /// The largest request, up to 64Mi. A larger one is refused, and its connection is closed.
    #[option(default = "4Mi")]
    max_frame: Size,
    /// How many clients may be connected at once. One more is closed at once, with a warning.
    #[option(default = "1000")]
    max_connections: NonZeroU64,
    /// How many bytes of datagrams the kernel is asked to hold.
    #[option(default = "4Mi")]
    buffer_size: Size,
    #[option(flatten)]
    tls: Tls,
}

impl FromRiemann {
    pub fn build(self) -> Result<Box<dyn Source>> {
        self.address.clone().with_one_of(&["riemann", "tcp", "tls", "udp"])?;
        let mistake = if self.max_frame.0 > MAX_RECORD as u64 {
            "`--max-frame` is above the limit of 64Mi"
        } else if self.tls.insecure {
            "`--insecure` is for a client"
        } else if self.has_scheme("udp") && self.is_secure() {
            "there is no TLS over UDP"
        } else {
            return Ok(Box::new(self));
        };
        Err(Diagnostic::error(mistake))
    }

    fn has_scheme(&self, scheme: &str) -> bool {
        self.address.scheme.as_deref() == Some(scheme)
    }

    fn is_secure(&self) -> bool {
        self.tls.is_set() || self.has_scheme("tls")
    }
}

impl Source for FromRiemann {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, may_trickle: true, replayable: false }
    }

    fn drains(&self) -> bool {
        true
    }

    fn has_waiting_clients(&self) -> bool {
        !self.has_scheme("udp")
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (address, run) = (Address::Internet(self.address.clone()), inlet.supervisor());
        let receiver = DatagramReceiver { address: address.clone(), buffer_size: Some(self.buffer_size.0) };
        let has_udp = !self.is_secure() && !self.has_scheme("tcp");
        let datagrams = has_udp.then(|| receiver.bind()).transpose()?;
        let receive = || {
            let take = |burst: &Messages| take_datagrams(&address.to_string(), burst, inlet);
            datagrams.iter().try_for_each(|bound| receiver.receive(bound, run.clone(), take))
        };
        if !self.has_waiting_clients() {
            return receive();
        }
        let listener = Listener::new(&address, self.is_secure().then_some(&self.tls))?;
        let (queue, posts) = Queue::new(&*run);
        let converse = |incoming: Incoming| {
            let (peer, limit) = (incoming.peer().into(), self.max_frame.0 as usize);
            Conversation {
                incoming,
                peer,
                limit,
                queue: &queue,
                inlet,
                events: Lines::default(),
                answers: Vec::new(),
            }
            .run()
        };
        std::thread::scope(|scope| {
            let warn =
                |outcome: Result<(), Fault>| outcome.unwrap_or_else(|fault| run.warn(fault.into_error()));
            scope.spawn(move || warn(receive()));
            let (listener, run) = (&listener, &run);
            scope.spawn(move || {
                warn(listener.take_clients(self.max_connections.get(), run.clone(), converse))
            });
            posts.hand_over(inlet, 2 * MAX_RECORD as u64)
        })
    }
}

fn take_datagrams(listener: &str, burst: &Messages, inlet: &dyn Inlet) -> Result<(), Fault> {
    let mut read = Messages::default();
    for (peer, datagram) in burst.senders.iter().zip(burst.bodies.iter()) {
        let mut events = Lines::default();
        match message::read(datagram, time::now(), &mut events) {
            Ok(_) => (_, _) = (read.bodies.push(&events.0), read.senders.push(peer)),
            Err(reason) => {
                let peer = String::from_utf8_lossy(peer);
                inlet.give(Box::new(Unreadable(format!("{peer}: a datagram cannot be read: {reason}"))))?;
            }
        }
    }
    inlet.serve_burst(listener, &read)
}

/// One connection.
struct Conversation<'c> {
    incoming: Incoming,
    peer: Arc<str>,
    limit: usize,
    queue: &'c Queue,
    inlet: &'c dyn Inlet,
    events: Lines,
    /// They leave once those events are safe.
    answers: Vec<u8>,
}

impl Conversation<'_> {
    fn run(mut self) -> Result<(), Fault> {
        let (mut buffer, mut filled) = (Vec::new(), 0);
        loop {
            // It grows as the bytes come, so that a client cannot take memory by announcing them.
            buffer.resize(filled + READ, 0);
            match self.incoming.read(&mut buffer[filled..]) {
                Ok(0) if filled > 0 => {
                    return Err(Fault::Reject(format!("{} left inside a request", self.peer)));
                }
                Ok(0) => return Ok(()),
                Ok(count) => filled += count,
                Err(error) => return Err(Fault::Reject(format!("{}: {error}", self.peer))),
            }
            let mut rest = &buffer[..filled];
            while let Some((length, after)) = rest.split_first_chunk() {
                let length = u32::from_be_bytes(*length) as usize;
                if length > self.limit {
                    return self
                        .refuse(&format!("it has {length} bytes, and `--max-frame` is {}", self.limit));
                }
                let Some((request, after)) = after.split_at_checked(length) else { break };
                self.take(request)?;
                rest = after;
            }
            let taken = filled - rest.len();
            if taken > 0 {
                buffer.copy_within(taken..filled, 0);
                filled -= taken;
                buffer.truncate(filled + READ);
                buffer.shrink_to(2 * READ);
                self.settle()?;
            }
        }
    }

    fn take(&mut self, request: &[u8]) -> Result<(), Fault> {
        match message::read(request, time::now(), &mut self.events) {
            Ok(None) => put_answer(Ok(&[]), &mut self.answers),
            Ok(Some(query)) => {
                // It is to find what this client has sent before it.
                self.settle()?;
                let found = self.search(query);
                put_answer(found.as_deref().map_err(Diagnostic::message), &mut self.answers);
            }
            Err(reason) => return self.refuse(reason),
        }
        if self.events.0.len() + self.answers.len() >= GROUP { self.settle() } else { Ok(()) }
    }

    /// If the events do not become safe, the connection ends with no answer, and the client sends them again.
    fn settle(&mut self) -> Result<(), Fault> {
        let events = std::mem::take(&mut self.events.0);
        if !events.is_empty() {
            self.queue
                .post(self.peer.clone(), || Ok(events))
                .blocking_recv()
                .map_err(|_| Fault::Closed)??;
        }
        self.incoming.answer(&std::mem::take(&mut self.answers))
    }

    /// Ends the conversation.
    fn refuse(&mut self, reason: &str) -> Result<(), Fault> {
        let reason = format!("a request cannot be read: {reason}");
        self.inlet.give(Box::new(Unreadable(format!("{}: {reason}", self.peer))))?;
        put_answer(Err(&reason), &mut self.answers);
        self.settle().and(Err(Fault::Closed))
    }

    fn search(&self, query: &[u8]) -> Result<Vec<u8>> {
        let query = Query::parse(&String::from_utf8_lossy(query))
            .map_err(|reason| Diagnostic::error(format!("parse error: {reason}")))?;
        let (time, mut found) = (EventTime::default(), Vec::new());
        weir_index::read(self.inlet.state().ok_or_else(|| Diagnostic::error("no index"))?, |page| {
            let (cx, mut events) = (Context::new(usize::MAX), Vec::new());
            page.unpack(&mut events, &cx);
            let matching =
                events.iter().map(|event| cx.env(event)).filter(|event| query.matches(event, &time));
            matching.for_each(|event| put_event(&event, &time, &mut found));
            match found.len() > MAX_RECORD {
                true => {
                    Err(Diagnostic::error("the events that match come to more than 64 MiB; ask for fewer"))
                }
                false => Ok(()),
            }
        })?;
        Ok(found)
    }
}
