//! The HTTP API. `openapi.json` describes it.

mod allowance;
mod answer;
mod body;
mod draft;
mod flow;
mod guard;
mod index;
mod metrics;
mod page;
mod push;
mod reference;
mod rejects;
mod results;
mod routes;
mod runs;
mod tap;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use guard::Guard;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;
use weir_api::{Diagnostic, Result};

use crate::Level;
use crate::node::Node;

/// More clients wait until one has left.
const MOST_CONNECTIONS: usize = 256;
/// Each holds its body in memory. More wait for their turn.
const MOST_PUSHES: usize = 8;
const MOST_TAPS: usize = 16;
const MOST_RUNS: usize = 8;
/// How long a client may take over a request's head, or its body.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 64 << 10;

struct Api {
    node: Arc<Node>,
    guard: Guard,
    runs: Arc<Semaphore>,
    taps: Arc<Semaphore>,
    pushes: Arc<Semaphore>,
}

/// Takes `[HOST:]PORT`. With no host it is loopback.
pub fn bind(address: &str) -> Result<TcpListener> {
    let bound = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    bound.map_err(|error| {
        Diagnostic::error(format!("cannot listen on {address}: {error}"))
            .help("choose another address, as in `--listen 127.0.0.1:5161`")
    })
}

/// An address for a browser on this machine, which sends no one the part that has the token.
pub fn link(mut address: SocketAddr, token: &str) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!(
        "http://{address}/#token={}",
        url::form_urlencoded::byte_serialize(token.as_bytes()).collect::<String>()
    )
}

/// Answers requests for as long as the process lives.
pub fn start(listener: TcpListener, node: Arc<Node>, token: &str) -> Result<()> {
    let guard = Guard::new(token, listener.local_addr()?.ip().is_loopback());
    let [runs, taps, pushes] =
        [MOST_RUNS, MOST_TAPS, MOST_PUSHES].map(|count| Arc::new(Semaphore::new(count)));
    let api = Arc::new(Api { node, guard, runs, taps, pushes });
    let _inside = weir_net::runtime().enter();
    listener.set_nonblocking(true)?;
    tokio::spawn(accept(tokio::net::TcpListener::from_std(listener)?, api));
    Ok(())
}

async fn accept(listener: tokio::net::TcpListener, api: Arc<Api>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                api.node.log.say(Level::Warning, None, &format!("the API cannot accept a client: {error}"));
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let api = api.clone();
        let service = service_fn(move |request| {
            let api = api.clone();
            async { Ok::<_, Infallible>(api.answer(request).await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(LONGEST_HEAD)
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        tokio::spawn(async {
            // A client that breaks off or talks nonsense has been told all that it can be.
            _ = connection.with_upgrades().await;
            drop(place);
        });
    }
}
