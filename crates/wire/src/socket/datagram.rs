//! Sockets whose messages stand alone.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recvfrom, sockopt};
use socket2::{Socket, Type};
use weir_api::{
    Diagnostic, Fault, Inlet, Limits, Message, Messages, Refusal, Sink, Source, SourceFacts, Supervisor,
};
use weir_net::fault;

use super::alarm::Alarm;
use super::{Address, Bound};
use crate::notices::{Complaints, Drops};

/// What IPv4 can carry.
const LARGEST_SENT: usize = 65_507;
/// A Unix socket can carry more, if its sender has raised the kernel's limits.
const LARGEST_RECEIVED: usize = 1 << 20;
const LONGEST_BURST: usize = 1024;
const SENDING: Duration = Duration::from_secs(30);

pub struct DatagramReceiver {
    pub address: Address,
    /// How many bytes the kernel is asked to hold.
    pub buffer_size: Option<u64>,
}

impl Source for DatagramReceiver {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, ..SourceFacts::default() }
    }

    fn drains(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let name = self.address.to_string();
        self.receive(&self.bind()?, inlet.supervisor(), |burst| inlet.serve_burst(&name, burst))
    }
}

impl DatagramReceiver {
    pub fn bind(&self) -> Result<Bound, Diagnostic> {
        let bound = self.address.listen(Type::DGRAM)?;
        if let Some(size) = self.buffer_size.map(|size| size.min(1 << 29) as usize) {
            // Only a privileged process may go past the system's limit.
            sockopt::set_socket_recv_buffer_size_force(&bound.socket, size)
                .or_else(|_| sockopt::set_socket_recv_buffer_size(&bound.socket, size))
                .map_err(|error| Diagnostic::error(format!("cannot size the buffer: {error}")))?;
        }
        Ok(bound)
    }

    /// Gives `take` the datagrams that have come, with their senders, until the run stops.
    pub fn receive(
        &self,
        bound: &Bound,
        supervisor: Arc<dyn Supervisor>,
        take: impl Fn(&Messages) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let alarm = Alarm::new(&*supervisor).map_err(Diagnostic::from)?;
        let complaints = Complaints::new(supervisor.clone());
        let mut drops = Drops::new(supervisor.clone(), format!("datagrams for {}", self.address));
        let (mut buffer, mut burst) = (vec![0; LARGEST_RECEIVED], Messages::default());
        loop {
            let is_stopping = supervisor.is_stopping();
            let may_wait = !is_stopping && burst.bodies.is_empty();
            let flags = RecvFlags::TRUNC | if may_wait { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
            let received = recvfrom(&bound.socket, &mut buffer[..], flags).map(|(_, length, peer)| {
                let peer = bound.name(peer.and_then(|peer| peer.try_into().ok()));
                match buffer.get(..length) {
                    Some(datagram) => {
                        (_, _) = (burst.bodies.push(datagram), burst.senders.push(peer.as_bytes()))
                    }
                    None => complaints
                        .tell(Fault::Reject(format!("{peer}: a datagram is longer than the limit of 1 MiB"))),
                }
            });
            if received.is_ok() && !burst.is_full() && burst.bodies.len() < LONGEST_BURST {
                continue;
            }
            drops.observe(dropped(&bound.socket), is_stopping && received.is_err());
            if !burst.bodies.is_empty() {
                match take(&std::mem::take(&mut burst)) {
                    Err(Fault::Closed) => return Ok(()),
                    outcome => outcome.unwrap_or_else(|fault| complaints.tell(fault)),
                }
            }
            match received {
                Err(Errno::AGAIN) if is_stopping => return Ok(()),
                Err(Errno::AGAIN) if may_wait && drops.has_told(dropped(&bound.socket)) => {
                    alarm.wait_for(&bound.socket)
                }
                Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(error) => return Err(fault::of_transport(&self.address.to_string(), &error)),
            }
        }
    }
}

/// How many datagrams found the socket's buffer full.
fn dropped(socket: &Socket) -> u64 {
    let mut counters = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut size = size_of_val(&counters) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes. If it fails, the counters stay zero.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            counters.as_mut_ptr().cast(),
            &mut size,
        )
    };
    counters[libc::SK_MEMINFO_DROPS as usize].into()
}

pub struct DatagramSender {
    address: Address,
    socket: Mutex<Option<Socket>>,
}

impl DatagramSender {
    pub fn new(address: Address) -> Self {
        Self { address, socket: Mutex::default() }
    }
}

impl Sink for DatagramSender {
    /// Each call sends one, so that trying again never repeats a whole batch.
    fn limits(&self) -> Limits {
        Limits { messages: 1, bytes: LARGEST_SENT, age: Duration::ZERO, largest: LARGEST_SENT }
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let (mut current, fault) =
            (self.socket.lock(), |error| fault::of_transport(&self.address.to_string(), &error));
        let socket =
            current.take().map_or_else(|| self.address.connect(Type::DGRAM, SENDING), Ok).map_err(fault)?;
        for message in messages {
            socket.send(message.body).map_err(fault)?;
            // Where the refusal has already come, as on this machine, the datagram is known to be lost.
            socket.take_error().map_err(fault)?.map_or(Ok(()), |error| Err(fault(error)))?;
        }
        *current = Some(socket);
        Ok(Vec::new())
    }
}
