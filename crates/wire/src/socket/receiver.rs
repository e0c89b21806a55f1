//! Reading from connections.

use std::io::{self, Read};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use weir_api::{Diagnostic, Fault, Inlet, Options, Result, Source, SourceFacts, Supervisor};

use super::Peering;
use super::alarm::Alarm;
use super::link::{Link, Listener, Opener, is_silence};
use crate::GLANCE;
use crate::notices::Complaints;

const CONNECTING: Duration = Duration::from_secs(30);
/// How long a peer may leave its answers unread.
const ANSWERING: Duration = Duration::from_secs(30);
/// Once the run is stopping, a connection that is silent for this long has given all that it had sent.
const DRAINED: Duration = Duration::from_millis(20);

#[derive(Options)]
pub struct Receiving {
    /// Waits for clients, and never ends. A client's fault ends only its own connection.
    #[option(short = 'l')]
    pub listen: bool,
    /// With `--listen`: takes one client, and ends when it does.
    once: bool,
    /// Changes nothing, since a listener goes on after a client has left unless it is given `--once`.
    #[option(name = "keep-listening", short = 'k')]
    _keep_listening: bool,
    /// With `--listen`: how many clients may be connected at once. One more is closed at once, with a warning.
    #[option(default = "1000")]
    max_connections: NonZeroU64,
    /// Without `--listen`: connects again whenever the connection ends, so the input never does.
    #[option(short = 'f')]
    follow: bool,
}

impl Receiving {
    pub fn source(self, peering: Peering) -> Result<Box<dyn Source>> {
        if self.once && (self.follow || !self.listen) {
            return Err(Diagnostic::error("`--once` goes with `--listen`, and not with `--follow`"));
        }
        Ok(Box::new(Receiver { options: self, peering }))
    }
}

struct Receiver {
    options: Receiving,
    peering: Peering,
}

impl Source for Receiver {
    fn facts(&self) -> SourceFacts {
        let endless = self.options.follow || (self.options.listen && !self.options.once);
        SourceFacts { endless, may_trickle: true, replayable: false }
    }

    fn drains(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let supervisor = inlet.supervisor();
        let alarm = &Alarm::new(&*supervisor).map_err(Diagnostic::from)?;
        let link = match self.peering.prepare()? {
            Opener::Dialer(dialer) => dialer.dial(CONNECTING)?,
            Opener::Listener(listener) if !self.options.once => {
                let limit = self.options.max_connections.get();
                return listener.take_clients(limit, supervisor, |incoming| incoming.feed(inlet));
            }
            Opener::Listener(listener) => loop {
                match listener.accept()? {
                    Some((socket, peer)) => break listener.greet(socket, peer)?,
                    None if supervisor.is_stopping() => return Ok(()),
                    None => alarm.wait_for(&listener.bound.socket),
                }
            },
        };
        let closed = format!("{} closed the connection", link.peer);
        match Incoming::new(link, &supervisor, alarm).and_then(|incoming| incoming.feed(inlet)) {
            _ if supervisor.is_stopping() => Ok(()),
            Ok(()) if self.options.follow => Err(Fault::retry(closed)),
            Err(Fault::Fatal(error)) if self.options.follow => Err(Fault::retry(error.message())),
            outcome => outcome,
        }
    }
}

/// How long a listener that is to stop takes clients, if they come without a pause.
const LAST_CALL: Duration = Duration::from_secs(1);

impl Listener {
    /// Serves each client on a thread of its own, until the run stops.
    pub fn take_clients(
        &self,
        limit: u64,
        supervisor: Arc<dyn Supervisor>,
        serve: impl Fn(Incoming) -> Result<(), Fault> + Sync,
    ) -> Result<(), Fault> {
        let (complaints, connected) = (&Complaints::new(supervisor.clone()), &AtomicU64::new(0));
        let (alarm, supervisor, serve) =
            (&Alarm::new(&*supervisor).map_err(Diagnostic::from)?, &supervisor, &serve);
        std::thread::scope(|scope| {
            let mut stopped = None;
            loop {
                // Those that have connected are still served, but no more are waited for.
                if supervisor.is_stopping() {
                    self.bound.socket.set_nonblocking(true).map_err(Diagnostic::from)?;
                    if stopped.get_or_insert_with(Instant::now).elapsed() > LAST_CALL {
                        return Ok(());
                    }
                }
                let (socket, peer) = match self.accept() {
                    Ok(Some(client)) => client,
                    Ok(None) | Err(_) if supervisor.is_stopping() => return Ok(()),
                    Ok(None) => {
                        alarm.wait_for(&self.bound.socket);
                        continue;
                    }
                    Err(fault) => {
                        complaints.tell(fault);
                        std::thread::sleep(GLANCE);
                        continue;
                    }
                };
                if connected.load(Relaxed) >= limit {
                    let reason =
                        format!("{peer} is turned away: `--max-connections` is {limit}, and all are in use");
                    complaints.tell(Fault::Reject(reason));
                    continue;
                }
                connected.fetch_add(1, Relaxed);
                let serve = move || {
                    let outcome = self
                        .greet(socket, peer)
                        .and_then(|link| Incoming::new(link, supervisor, alarm))
                        .and_then(serve);
                    connected.fetch_sub(1, Relaxed);
                    outcome.unwrap_or_else(|fault| complaints.tell(fault));
                };
                if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, serve) {
                    connected.fetch_sub(1, Relaxed);
                    complaints.tell(Fault::Reject(format!("cannot start a thread for a client: {error}")));
                }
            }
        })
    }
}

/// A connection whose reads fail with [`Fault::Closed`] once the run is stopping and it has been drained.
pub struct Incoming {
    link: Link,
    supervisor: Arc<dyn Supervisor>,
    alarm: Arc<Alarm>,
}

impl Incoming {
    fn new(mut link: Link, supervisor: &Arc<dyn Supervisor>, alarm: &Arc<Alarm>) -> Result<Self, Fault> {
        let timed = link.socket.set_read_timeout(Some(GLANCE));
        timed
            .and_then(|()| link.socket.set_write_timeout(Some(ANSWERING)))
            .map_err(|error| link.fault(&error))?;
        Ok(Self { link, supervisor: supervisor.clone(), alarm: alarm.clone() })
    }

    fn feed(self, inlet: &dyn Inlet) -> Result<(), Fault> {
        inlet.serve(&self.link.peer.clone(), Box::new(self))
    }

    pub fn peer(&self) -> &str {
        &self.link.peer
    }

    pub fn answer(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.link.send(bytes).map_err(|error| self.link.fault(&error))
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let is_stopping = self.supervisor.is_stopping();
            if is_stopping {
                self.link.socket.set_read_timeout(Some(DRAINED))?;
            }
            match self.link.receive(buffer) {
                Err(error) if !is_silence(&error) => {
                    return Err(io::Error::other(Fault::Reject(weir_net::fault::describe(&error))));
                }
                Err(_) if is_stopping => return Err(io::Error::other(Fault::Closed)),
                Err(_) => self.alarm.wait_for(&self.link.socket),
                count => return count,
            }
        }
    }
}
