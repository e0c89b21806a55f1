//! The one runtime on which async clients run.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Its threads only move bytes. The engine's workers do the rest.
const MOST_THREADS: usize = 4;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let built = Builder::new_multi_thread().worker_threads(threads).thread_name("net").enable_all().build();
    built.expect("the network's threads can be started")
});

pub fn runtime() -> &'static Runtime {
    &RUNTIME
}

/// Runs a future on the calling thread, which must not be one of the runtime's own. Anything that sets a
/// timer, such as a request, must be made inside the future.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
