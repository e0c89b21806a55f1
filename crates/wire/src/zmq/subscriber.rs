use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{Diagnostic, Fault, Inlet, Options, Result, Source, SourceFacts, Supervisor};
use zmq::{Error, Socket};

use super::{Endpoint, Monitor, Place};
use crate::GLANCE;
use crate::notices::Complaints;

/// How many messages libzmq holds while the pipeline is behind.
const QUEUED: i32 = 256;
/// How long there may be no publisher before the user is told.
const PATIENCE: Duration = Duration::from_secs(2);

/// Subscribes to a ZeroMQ publisher, and never ends.
///
/// It connects unless told to bind, and waits for a publisher to come or come back. Messages and their
/// frames are joined into one stream, which is JSON unless a format is given. A publisher that sends a
/// message of more than 64 MiB is disconnected. What is published while weir is not connected is lost, so
/// this connector cannot promise at-least-once delivery.
#[derive(Options)]
pub struct FromZmq {
    #[option(flatten)]
    place: Place,
    /// Takes only the messages that begin with this. It stays part of them.
    #[option(short = 'f')]
    filter: Option<String>,
    /// Each message is a whole input, which needs no last line break and has its own header.
    separate: bool,
}

impl FromZmq {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let (endpoint, filter) = (self.place.endpoint(false)?, self.filter.unwrap_or_default());
        Ok(Box::new(Subscriber { endpoint, filter, separate: self.separate }))
    }
}

struct Subscriber {
    endpoint: Endpoint,
    filter: String,
    separate: bool,
}

impl Source for Subscriber {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, ..SourceFacts::default() }
    }

    fn drains(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (supervisor, name) = (inlet.supervisor(), &self.endpoint.address);
        let feed = Arc::new(Mutex::new(self.subscribe(supervisor.clone())?));
        let complaints = Complaints::new(supervisor);
        loop {
            // A stream that cannot be read any further is begun anew at the next message.
            let message = feed.lock().next()?;
            let outcome = match self.separate {
                true => inlet.serve_whole(name, message),
                false => {
                    inlet.serve(name, Box::new(Joined { feed: feed.clone(), message: Cursor::new(message) }))
                }
            };
            match outcome {
                Err(Fault::Closed) => return Ok(()),
                outcome => outcome.unwrap_or_else(|fault| complaints.tell(fault)),
            }
        }
    }
}

impl Subscriber {
    fn subscribe(&self, supervisor: Arc<dyn Supervisor>) -> Result<Feed> {
        let (socket, monitor) = self.endpoint.open(zmq::SUB, |socket| {
            socket.set_rcvhwm(QUEUED)?;
            socket.set_rcvtimeo(GLANCE.as_millis() as i32)?;
            socket.set_subscribe(self.filter.as_bytes())
        })?;
        let connects = !self.endpoint.binds;
        Ok(Feed {
            socket,
            monitor,
            address: self.endpoint.address.clone(),
            supervisor,
            connects,
            alone_since: connects.then(Instant::now),
            is_told: false,
            has_connected: false,
        })
    }
}

struct Feed {
    socket: Socket,
    monitor: Monitor,
    connects: bool,
    address: String,
    supervisor: Arc<dyn Supervisor>,
    alone_since: Option<Instant>,
    is_told: bool,
    has_connected: bool,
}

impl Feed {
    /// Waits for a message. The feed is closed once the run is stopping and no more come.
    fn next(&mut self) -> Result<Vec<u8>, Fault> {
        loop {
            let watched = match self.socket.recv_multipart(0) {
                Ok(frames) => {
                    self.note_changes();
                    return Ok(frames.concat());
                }
                Err(Error::EAGAIN) if self.supervisor.is_stopping() => return Err(Fault::Closed),
                Err(Error::EAGAIN | Error::EINTR) => self.watch(),
                Err(error) => Err(error),
            };
            watched.map_err(|error| Fault::retry(format!("{}: {error}", self.address)))?;
        }
    }

    fn note_changes(&mut self) {
        for came in self.monitor.changes().filter(|_| self.connects) {
            if came {
                if std::mem::replace(&mut self.has_connected, true) {
                    let gap =
                        format!("connected to {} again; what was published in between is lost", self.address);
                    self.supervisor.warn(Diagnostic::warning(gap));
                }
                (self.alone_since, self.is_told) = (None, false);
            } else {
                self.alone_since.get_or_insert_with(Instant::now);
            }
        }
    }

    fn watch(&mut self) -> zmq::Result<()> {
        self.note_changes();
        if self.alone_since.is_some_and(|since| since.elapsed() > PATIENCE)
            && !std::mem::replace(&mut self.is_told, true)
        {
            self.supervisor
                .warn(Diagnostic::warning(format!("no publisher is at {}; waiting", self.address)));
            // libzmq does not connect again by itself after a breach of the protocol, such as too long a message.
            _ = self.socket.disconnect(&self.address);
            self.socket.connect(&self.address)?;
        }
        Ok(())
    }
}

struct Joined {
    feed: Arc<Mutex<Feed>>,
    message: Cursor<Vec<u8>>,
}

impl Read for Joined {
    /// Gives all that has come, since small messages one by one would keep the workers idle.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut feed, mut length) = (self.feed.lock(), 0);
        loop {
            length += self.message.read(&mut buffer[length..])?;
            self.message = Cursor::new(match length {
                _ if length == buffer.len() => return Ok(length),
                0 => feed.next().map_err(io::Error::other)?,
                _ => match feed.socket.recv_multipart(zmq::DONTWAIT) {
                    Ok(frames) => frames.concat(),
                    Err(_) => return Ok(length),
                },
            });
        }
    }
}
