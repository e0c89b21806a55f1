//! A connection that is made when it is needed, and given up after a fault.

use parking_lot::Mutex;
use weir_api::Fault;
use weir_net::Server;

pub struct Link<T>(Mutex<Option<T>>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Link<T> {
    pub fn to(connection: T) -> Self {
        Self(Mutex::new(Some(connection)))
    }

    pub fn with<R>(
        &self,
        connect: impl FnOnce() -> Result<T, Fault>,
        work: impl FnOnce(&mut T) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let mut link = self.0.lock();
        let mut connection = link.take().map_or_else(connect, Ok)?;
        let outcome = work(&mut connection)?;
        *link = Some(connection);
        parking_lot::MutexGuard::unlock_fair(link);
        Ok(outcome)
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn take(&self) -> Option<T> {
        self.0.lock().take()
    }
}

pub fn lost(server: &Server) -> Fault {
    server.fault(&std::io::Error::from(std::io::ErrorKind::ConnectionReset))
}

/// Messages that came on one connection cannot be settled on another.
pub fn for_good(fault: Fault) -> Fault {
    Fault::Reject(fault.to_string())
}
