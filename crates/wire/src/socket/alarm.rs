//! Waiting for a socket with no timeout, and still noticing at once that the run stops.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use socket2::Socket;
use weir_api::{Sleeper, Supervisor};

/// It is readable for good once the run is stopping, so any number of threads can share it.
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new(run: &dyn Supervisor) -> io::Result<Arc<Self>> {
        let alarm = Arc::new(Self(eventfd(0, EventfdFlags::CLOEXEC)?));
        run.wake_at_stop(Arc::<Self>::downgrade(&alarm));
        Ok(alarm)
    }

    /// Follows a call that has timed out. If this fails, the caller only tries that call again sooner.
    pub fn wait_for(&self, socket: &Socket) {
        _ = poll(&mut [PollFd::new(socket, PollFlags::IN), PollFd::new(&self.0, PollFlags::IN)], None);
    }
}

impl Sleeper for Alarm {
    fn wake(&self) {
        _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}
