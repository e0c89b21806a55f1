//! A TCP proxy that gets in the way of a loopback server.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Connections are refused until the proxy is mended.
    Refuse,
    /// The first connection to carry this many bytes one way is reset there.
    Cut(usize),
    /// The same, but it is kept open and falls silent.
    Stall(usize),
    /// The first bytes come one by one, and the rest in small pieces.
    Slow,
    /// The first two HTTP requests get this status, with `Retry-After: 0`.
    Answer(u16),
    /// Nothing, until the proxy is told to [`interrupt`](Proxy::interrupt).
    None,
}

pub struct Proxy {
    pub port: u16,
    socket: Arc<Socket>,
    upstream: u16,
    state: Arc<State>,
}

struct State {
    trouble: Trouble,
    strikes: AtomicUsize,
    is_dropped: AtomicBool,
    /// The clients' connections. There is no list during an interruption.
    clients: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

impl Proxy {
    pub fn new(upstream: u16, trouble: Trouble) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        let state =
            State { trouble, strikes: 0.into(), is_dropped: false.into(), clients: Some(Vec::new()).into() };
        let proxy = Self { port, socket: Arc::new(socket), upstream, state: Arc::new(state) };
        if trouble != Trouble::Refuse {
            proxy.mend();
        }
        proxy
    }

    /// Begins to take connections.
    pub fn mend(&self) {
        let (socket, upstream, state) = (self.socket.clone(), self.upstream, self.state.clone());
        socket.listen(128).unwrap();
        thread::spawn(move || {
            while let Ok((client, _)) = socket.accept() {
                let state = state.clone();
                thread::spawn(move || state.relay(client.into(), upstream));
            }
        });
    }

    /// Cuts every connection, also those that are made until `meanwhile` returns. It stands in for the restart
    /// of a server that would forget its data.
    pub fn interrupt(&self, meanwhile: &dyn Fn()) {
        let clients = self.state.clients.lock().take();
        clients
            .iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .for_each(|client| _ = client.shutdown(Shutdown::Both));
        meanwhile();
        thread::sleep(Duration::from_millis(200));
        *self.state.clients.lock() = Some(Vec::new());
    }

    /// Whether the trouble has come about.
    pub fn has_struck(&self) -> bool {
        self.state.strikes.load(SeqCst) > 0
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        // This ends `accept`, and fails if the proxy never listened.
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl State {
    fn strike(&self) -> usize {
        self.strikes.fetch_add(1, SeqCst)
    }

    fn relay(self: &Arc<Self>, mut client: TcpStream, upstream: u16) -> io::Result<()> {
        if let Trouble::Answer(status) = self.trouble
            && self.strike() < 2
        {
            client.read_exact(&mut [0])?;
            write!(
                client,
                "HTTP/1.1 {status} Busy\r\nRetry-After: 0\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )?;
            return io::copy(&mut client, &mut io::sink()).map(drop);
        }
        let client = Arc::new(client);
        self.clients.lock().as_mut().ok_or(io::ErrorKind::ConnectionReset)?.push(Arc::downgrade(&client));
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?;
        let is_reset = AtomicBool::new(false);
        thread::scope(|scope| {
            for (from, to) in [(&*client, &server), (&server, &*client)] {
                let is_reset = &is_reset;
                scope.spawn(move || {
                    if self.copy(from, to).is_err() {
                        is_reset.store(true, SeqCst);
                        // With no time to linger, closing resets. The other direction must let go first.
                        for stream in [from, to] {
                            _ = (
                                SockRef::from(stream).set_linger(Some(Duration::ZERO)),
                                stream.shutdown(Shutdown::Read),
                            );
                        }
                    } else if !is_reset.load(SeqCst) {
                        _ = to.shutdown(Shutdown::Write);
                    }
                });
            }
        });
        Ok(())
    }

    /// Puts itself in the way of the data connection that an FTP server offers.
    fn redirect_passive(self: &Arc<Self>, reply: &[u8]) -> Option<String> {
        let numbers = std::str::from_utf8(reply).ok()?.strip_prefix("227 ")?.split(['(', ')']).nth(1)?;
        let upstream =
            numbers.split(',').skip(4).fold(0, |port, byte| port * 256 + byte.parse::<u16>().unwrap());
        let ((listener, port), state) = (super::services::listener(), self.clone());
        thread::spawn(move || state.relay(listener.accept()?.0, upstream));
        // The host is one that a client must not believe, since nothing listens there.
        Some(format!("227 Passive (127,0,0,2,{},{})\r\n", port / 256, port % 256))
    }

    fn copy(self: &Arc<Self>, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let (mut buffer, mut carried) = (vec![0; 64 << 10], 0);
        loop {
            let most = match self.trouble {
                Trouble::Slow if carried < 8 => 1,
                Trouble::Slow => 4093,
                Trouble::Cut(at) | Trouble::Stall(at) if carried < at => buffer.len().min(at - carried),
                _ => buffer.len(),
            };
            let count @ 1.. = from.read(&mut buffer[..most])? else { return Ok(()) };
            let redirected = self.redirect_passive(&buffer[..count]);
            to.write_all(redirected.as_ref().map_or(&buffer[..count], String::as_bytes))?;
            carried += count;
            match self.trouble {
                Trouble::Slow => {
                    self.strike();
                    thread::sleep(Duration::from_millis(2));
                }
                Trouble::Cut(at) if carried == at && self.strike() == 0 => {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
                Trouble::Stall(at) if carried == at && self.strike() == 0 => {
                    while !self.is_dropped.load(SeqCst) {
                        thread::sleep(Duration::from_millis(10));
                    }
                    return Err(io::ErrorKind::TimedOut.into());
                }
                _ => {}
            }
        }
    }
}
