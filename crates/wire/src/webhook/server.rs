//! The connections of a webhook.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use weir_api::{Fault, Supervisor};

use super::exchange::Desk;
use crate::GLANCE;
use crate::notices::Complaints;
use crate::socket::Bound;

/// How many clients over the limit are told so at once, and how long each may take. The rest wait their turn.
const SURPLUS: usize = 64;
const BRIEF: Duration = Duration::from_secs(2);
/// How long a stopping server lets its last answers leave.
const PARTING: Duration = Duration::from_millis(2500);
/// The most that a connection buffers, and the longest head of a request.
const BUFFER: usize = 64 << 10;

pub struct Server {
    accepting: JoinHandle<()>,
    connections: Arc<GracefulShutdown>,
}

struct Door {
    desk: Desk,
    tls: Option<TlsAcceptor>,
    complaints: Complaints,
}

impl Server {
    pub fn start(
        bound: &Bound,
        tls: Option<ServerConfig>,
        desk: Desk,
        max_connections: u64,
        run: Arc<dyn Supervisor>,
    ) -> io::Result<Self> {
        let _inside = weir_net::runtime().enter();
        bound.socket.set_nonblocking(true)?;
        let listener = TcpListener::from_std(bound.socket.try_clone()?.into())?;
        let door =
            Door { desk, tls: tls.map(|config| Arc::new(config).into()), complaints: Complaints::new(run) };
        let (connections, limit) = (Arc::new(GracefulShutdown::new()), max_connections.min(1 << 24) as usize);
        Ok(Self {
            accepting: tokio::spawn(Arc::new(door).accept(listener, limit, connections.clone())),
            connections,
        })
    }

    /// Closes the port, and then each connection once it has answered.
    pub fn stop(self) {
        self.accepting.abort();
        weir_net::block_on(async {
            _ = self.accepting.await;
            if let Some(connections) = Arc::into_inner(self.connections) {
                _ = timeout(PARTING, connections.shutdown()).await;
            }
        });
    }
}

impl Door {
    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        limit: usize,
        connections: Arc<GracefulShutdown>,
    ) {
        let [sockets, places] = [limit + SURPLUS, limit].map(|count| Arc::new(Semaphore::new(count)));
        while let Ok(socket_permit) = sockets.clone().acquire_owned().await {
            let (socket, peer) = match listener.accept().await {
                Ok(client) => client,
                Err(error) => {
                    self.complaints.tell(Fault::retry(format!("cannot accept a client: {error}")));
                    sleep(GLANCE).await;
                    continue;
                }
            };
            let (door, place, watcher) =
                (self.clone(), places.clone().try_acquire_owned(), connections.watcher());
            tokio::spawn(async move {
                let (_permit, serving) =
                    (socket_permit, door.greet(socket, peer.to_string().into(), place.is_err(), watcher));
                if place.is_ok() {
                    return serving.await;
                }
                let reason =
                    format!("{peer} is turned away: `--max-connections` is {limit}, and all are in use");
                door.complaints.tell(Fault::Reject(reason));
                _ = timeout(BRIEF, serving).await;
            });
        }
    }

    async fn greet(&self, socket: TcpStream, peer: Arc<str>, is_surplus: bool, watcher: Watcher) {
        _ = socket.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve(socket, peer, is_surplus, watcher).await };
        match timeout(self.desk.timeout, tls.accept(socket)).await {
            Ok(Ok(stream)) => self.serve(stream, peer, is_surplus, watcher).await,
            Ok(Err(error)) => self.complaints.tell(weir_net::fault::of_transport(&peer, &error)),
            Err(_) => {}
        }
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        peer: Arc<str>,
        is_surplus: bool,
        watcher: Watcher,
    ) {
        let service = service_fn(|request| {
            let answer = self.desk.answer(request, peer.clone(), is_surplus);
            async { Ok::<_, Infallible>(answer.await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.desk.timeout)
            .max_buf_size(BUFFER)
            .max_header_size(BUFFER)
            // A client may close its side as soon as it has sent its request.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        // A client that breaks off or talks nonsense has been told all that it can be.
        _ = watcher.watch(connection).await;
    }
}
