use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{
    Batching, Diagnostic, Fault, Framing, Limits, Message, Options, Refusal, Result, Sink, Target, bodies,
};
use zmq::{Error, Socket};

use super::framer::Framer;
use super::{Endpoint, Monitor, Place};
use crate::GLANCE;

const LIMITS: Limits =
    Limits { messages: usize::MAX, bytes: 256 << 10, age: Duration::ZERO, largest: weir_api::MAX_RECORD };
/// How many messages libzmq holds for each subscriber.
const QUEUED: i32 = 64;

/// Publishes on a ZeroMQ socket.
///
/// It binds unless told to connect. It holds its data while there is no subscriber or one is behind, and
/// lets the last messages leave before it ends. Each message is one frame of up to 256 KiB of whole events.
/// Of bytes that were never events, it holds whole lines, or a whole capture with its file header.
///
/// A subscriber that leaves loses what was on its way, which earns a warning. So this connector cannot promise
/// at-least-once delivery.
#[derive(Options)]
pub struct ToZmq {
    #[option(flatten)]
    place: Place,
    /// Each message is a whole document, so that one who subscribes late gets the header of a format such
    /// as CSV. Read it with `--separate` too.
    separate: bool,
    #[option(flatten)]
    batching: Batching,
    /// How long the last messages may take to leave.
    #[option(default = "1min")]
    linger: Duration,
}

impl ToZmq {
    pub fn build(self) -> Result<Target> {
        let (endpoint, limits) = (self.place.endpoint(true)?, self.batching.over(LIMITS)?);
        let (separate, linger) = (self.separate, self.linger);
        Ok(Target::Messages(Box::new(Publisher {
            endpoint,
            limits,
            separate,
            linger,
            open: Mutex::default(),
            has_lost: AtomicBool::new(false),
        })))
    }
}

struct Publisher {
    endpoint: Endpoint,
    limits: Limits,
    separate: bool,
    linger: Duration,
    open: Mutex<Option<Open>>,
    /// A subscriber has left, and the user has not been told.
    has_lost: AtomicBool,
}

struct Open {
    /// An XPUB socket: a PUB to its peers, which also tells of their subscriptions.
    socket: Socket,
    monitor: Monitor,
    /// How many different prefixes are subscribed to.
    subscriptions: usize,
    has_sent: bool,
    framer: Framer,
    /// What the framer has made of the bytes that the engine is trying to send.
    unsent: Option<Vec<u8>>,
}

impl Open {
    /// Returns whether a peer has left.
    fn count_subscriptions(&mut self) -> zmq::Result<bool> {
        // The subscriptions of a peer that has left end only while this thread waits on the socket.
        let has_left = self.monitor.changes().filter(|came| !came).count() > 0;
        loop {
            match self
                .socket
                .recv_bytes(if has_left || self.subscriptions == 0 { 0 } else { zmq::DONTWAIT })
                .as_deref()
            {
                Ok([1, ..]) => self.subscriptions += 1,
                Ok([0, ..]) => self.subscriptions = self.subscriptions.saturating_sub(1),
                Ok(_) => {}
                Err(Error::EAGAIN | Error::EINTR) => return Ok(has_left),
                Err(error) => return Err(*error),
            }
        }
    }
}

impl Publisher {
    fn publish(&self, open: &mut Open, message: &[u8]) -> Result<(), Fault> {
        let address = &self.endpoint.address;
        let has_left = open.count_subscriptions().map_err(|error| self.endpoint.failure(error))?;
        self.has_lost.fetch_or(has_left && open.has_sent, Relaxed);
        if message.is_empty() {
            return Ok(());
        }
        if open.subscriptions == 0 {
            return Err(Fault::Waiting(format!("no subscriber is at {address}")));
        }
        open.has_sent = true;
        open.socket.send(message, 0).map_err(|error| match error {
            Error::EAGAIN | Error::EINTR => Fault::Waiting(format!("a subscriber at {address} is behind")),
            error => self.endpoint.failure(error).into(),
        })
    }
}

impl Sink for Publisher {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn framing(&self) -> Framing {
        if self.separate { Framing::Documents } else { Framing::Stream }
    }

    fn open(&self, _: &'static str) -> Result<()> {
        let (socket, monitor) = self.endpoint.open(zmq::XPUB, |socket| {
            socket.set_sndhwm(QUEUED)?;
            socket.set_sndtimeo(GLANCE.as_millis() as i32)?;
            socket.set_rcvtimeo(GLANCE.as_millis() as i32)?;
            // Otherwise a subscription would outlast its connection.
            socket.set_immediate(true)?;
            wait_when_full(socket)
        })?;
        *self.open.lock() = Some(Open {
            socket,
            monitor,
            subscriptions: 0,
            has_sent: false,
            framer: Framer::default(),
            unsent: None,
        });
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut open = self.open.lock();
        let open = open.as_mut().ok_or(Fault::Closed)?;
        let message = match open.unsent.take() {
            Some(message) => message,
            None if self.separate => bodies(messages).concat(),
            None => open.framer.next(&bodies(messages).concat()),
        };
        self.publish(open, &message).inspect_err(|_| open.unsent = Some(message)).map(|()| Vec::new())
    }

    fn take_warning(&self) -> Option<Diagnostic> {
        let address = &self.endpoint.address;
        let warning = || format!("a subscriber at {address} has left; what was on its way to it is lost");
        self.has_lost.swap(false, Relaxed).then(|| Diagnostic::warning(warning()))
    }

    fn finish(&self) -> Result<(), Fault> {
        let mut guard = self.open.lock();
        let Some(open) = guard.as_mut() else { return Ok(()) };
        let rest = open.framer.rest().to_vec();
        self.publish(open, &rest)?;
        let linger = self.linger.min(Duration::from_millis(i32::MAX as u64));
        open.socket.set_linger(linger.as_millis() as i32).map_err(|error| self.endpoint.failure(error))?;
        let closing = Instant::now();
        // The sockets hold the last handles to their context, whose end waits for the messages.
        *guard = None;
        if closing.elapsed() + Duration::from_millis(2) >= linger {
            let error = format!("a subscriber at {} did not take the last messages", self.endpoint.address);
            return Err(Diagnostic::error(error).help("give it longer with `--linger`").into());
        }
        Ok(())
    }
}

/// By default a publisher drops the messages that a subscriber has no room for.
fn wait_when_full(socket: &mut Socket) -> zmq::Result<()> {
    let (option, on) = (zmq_sys::ZMQ_XPUB_NODROP as i32, 1_i32);
    // SAFETY: the socket is open, and the option takes an `int`.
    let status = unsafe {
        zmq_sys::zmq_setsockopt(socket.as_mut_ptr(), option, (&raw const on).cast(), size_of_val(&on))
    };
    if status == 0 { Ok(()) } else { Err(Error::EINVAL) }
}
