//! Sockets whose messages stand alone.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recvfrom, sockopt};
use socket2::{Socket, Type};
use weir_api::{Diagnostic, Fault, Inlet, Limits, Message, Refusal, Sink, Source, SourceFacts, Supervisor};
use weir_net::fault;

use super::alarm::Alarm;
use super::{Address, Bound};
use crate::notices::{Complaints, Drops};

/// What IPv4 can carry.
const LARGEST_SENT: usize = 65_507;
/// A Unix socket can carry more, if its sender has raised the kernel's limits.
const LARGEST_RECEIVED: usize = 1 << 20;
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
        self.receive(&self.bind()?, inlet.supervisor(), |peer, datagram| {
            inlet.serve_whole(peer, datagram.to_vec())
        })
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

    /// Gives each datagram to `take`, with its sender, until the run stops.
    pub fn receive(
        &self,
        bound: &Bound,
        supervisor: Arc<dyn Supervisor>,
        take: impl Fn(&str, &[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let alarm = Alarm::new(&*supervisor).map_err(Diagnostic::from)?;
        let complaints = Complaints::new(supervisor.clone());
        let mut drops = Drops::new(supervisor.clone(), format!("datagrams for {}", self.address));
        let (mut buffer, mut count) = (vec![0; LARGEST_RECEIVED], 0_u64);
        loop {
            let is_stopping = supervisor.is_stopping();
            let flags = RecvFlags::TRUNC | if is_stopping { RecvFlags::DONTWAIT } else { RecvFlags::empty() };
            let received = recvfrom(&bound.socket, &mut buffer[..], flags);
            count += 1;
            if received.is_err() || count.is_multiple_of(1024) {
                drops.observe(dropped(&bound.socket), is_stopping && received.is_err());
            }
            let (length, peer) = match received {
                Ok((_, length, peer)) => (length, bound.name(peer.and_then(|peer| peer.try_into().ok()))),
                Err(Errno::AGAIN) if is_stopping => return Ok(()),
                Err(Errno::AGAIN) if drops.has_told(dropped(&bound.socket)) => {
                    alarm.wait_for(&bound.socket);
                    continue;
                }
                Err(Errno::AGAIN | Errno::INTR) => continue,
                Err(error) => return Err(fault::of_transport(&self.address.to_string(), &error)),
            };
            let outcome = match buffer.get(..length) {
                Some(datagram) => take(&peer, datagram),
                None => Err(Fault::Reject(format!("{peer}: a datagram is longer than the limit of 1 MiB"))),
            };
            match outcome {
                Err(Fault::Closed) => return Ok(()),
                outcome => outcome.unwrap_or_else(|fault| complaints.tell(fault)),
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
