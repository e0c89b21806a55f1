//! Writing to a connection.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{Fault, Framing, Limits, Message, Options, Refusal, Result, Sink, Target};

use super::Peering;
use super::link::{Link, Opener, is_silence};

/// How long the peer gets to close its side at the end. The kernel goes on delivering after that.
const PARTING: Duration = Duration::from_secs(2);

#[derive(Options)]
pub struct Sending {
    /// Waits for a client and writes to it. When it leaves, the next one gets the rest.
    #[option(short = 'l')]
    pub listen: bool,
    /// How long connecting may take, and how long the peer may take nothing, before weir connects again.
    #[option(default = "5min")]
    timeout: Duration,
}

impl Sending {
    pub fn target(self, peering: Peering) -> Target {
        Target::Messages(Box::new(Sender { timeout: self.timeout, peering, state: Mutex::default() }))
    }
}

struct Sender {
    timeout: Duration,
    peering: Peering,
    state: Mutex<(Option<Opener>, Option<Link>)>,
}

impl Sender {
    fn connect(&self, opener: &Opener) -> Result<Link, Fault> {
        let listener = match opener {
            Opener::Dialer(dialer) => return dialer.dial(self.timeout),
            Opener::Listener(listener) => listener,
        };
        let waiting = || Fault::Waiting(format!("no client has connected to {}", self.peering.address));
        let (socket, peer) = listener.accept()?.ok_or_else(waiting)?;
        // A client that fails its handshake has no claim to end the run.
        let mut link = listener.greet(socket, peer).map_err(|fault| Fault::Waiting(fault.to_string()))?;
        link.socket.set_write_timeout(Some(self.timeout)).map_err(|error| link.fault(&error))?;
        Ok(link)
    }

    /// A write to a peer that has gone would succeed once, and be lost.
    fn check(&self, link: &mut Link) -> Result<(), Fault> {
        link.socket.set_nonblocking(true).map_err(|error| link.fault(&error))?;
        let has_closed = discard_input(link);
        match link.socket.set_nonblocking(false).and(has_closed).map_err(|error| link.fault(&error))? {
            // A client with nothing to say may close its side and go on reading.
            true if !self.peering.listens => {
                Err(Fault::retry(format!("{} closed the connection", link.peer)))
            }
            _ => Ok(()),
        }
    }
}

/// Reads what the peer has said. Returns whether it has closed its side.
fn discard_input(link: &mut Link) -> io::Result<bool> {
    let begun = Instant::now();
    while begun.elapsed() < PARTING {
        match link.receive(&mut [0; 4096]) {
            Ok(0) => return Ok(true),
            Ok(_) => {}
            Err(error) if is_silence(&error) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

impl Sink for Sender {
    fn limits(&self) -> Limits {
        Limits { messages: usize::MAX, bytes: 1 << 20, age: Duration::ZERO, largest: usize::MAX }
    }

    fn framing(&self) -> Framing {
        Framing::Stream
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.peering.prepare().map(|opener| self.state.lock().0 = Some(opener))
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let (opener, current) = &mut *self.state.lock();
        let mut link = match current.take() {
            Some(mut link) => self.check(&mut link).map(|()| link)?,
            None => self.connect(opener.as_ref().ok_or(Fault::Closed)?)?,
        };
        messages
            .iter()
            .try_for_each(|message| link.send(message.body))
            .map_err(|error| link.fault(&error))?;
        *current = Some(link);
        Ok(Vec::new())
    }

    fn finish(&self) -> Result<(), Fault> {
        let (_, Some(mut link)) = std::mem::take(&mut *self.state.lock()) else { return Ok(()) };
        let ended = link.end();
        let parted = link.socket.set_read_timeout(Some(PARTING)).and_then(|()| discard_input(&mut link));
        parted.and(ended).map_err(|error| match link.fault(&error) {
            fault @ Fault::Fatal(_) => fault,
            fault => fault.into_error().help("the peer may not have read the last events").into(),
        })
    }
}
