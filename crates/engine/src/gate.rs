//! A turnstile that lets numbered items through in order.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// The turn is usually microseconds away. Yielding sooner would hand a time slice to any other busy program.
const SPIN: Duration = Duration::from_micros(50);
/// Waking a thread can take longer than a whole item, above all in a virtual machine. The others would
/// then fall asleep waiting for it, and so on in turn.
const STAY_AWAKE: Duration = Duration::from_millis(3);

#[repr(align(128))]
pub struct Gate<T> {
    next: AtomicU64,
    /// The item inside is waiting for a peer, which may need the core.
    is_blocked: AtomicBool,
    value: Mutex<T>,
    turned: Condvar,
}

/// An item's place in the order.
#[derive(Clone, Copy)]
pub struct Ticket<'r> {
    pub number: u64,
    /// Set when the run is over, after which no turn comes.
    pub halted: &'r AtomicBool,
}

/// Dropping it lets the next item in.
pub struct Inside<'g, T> {
    gate: &'g Gate<T>,
    value: MutexGuard<'g, T>,
}

impl<T> Gate<T> {
    pub fn new(value: T) -> Self {
        Self {
            next: AtomicU64::new(0),
            is_blocked: false.into(),
            value: Mutex::new(value),
            turned: Condvar::new(),
        }
    }

    /// Waits for the items before this one. `None` if the run is over.
    pub fn enter(&self, ticket: Ticket) -> Option<Inside<'_, T>> {
        let is_due = || self.next.load(Ordering::Acquire) == ticket.number;
        let mut since = None;
        while !is_due() {
            match since.get_or_insert_with(Instant::now).elapsed() {
                _ if self.is_blocked.load(Ordering::Relaxed) => break,
                waited if waited < SPIN => std::hint::spin_loop(),
                waited if waited < STAY_AWAKE => std::thread::yield_now(),
                _ => break,
            }
        }
        let mut value = self.value.lock();
        while !ticket.halted.load(Ordering::Acquire) {
            if is_due() {
                return Some(Inside { gate: self, value });
            }
            self.turned.wait_for(&mut value, Duration::from_millis(200));
        }
        None
    }

    /// For the item inside: lets the others sleep while it waits for a peer.
    pub fn blocked<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.is_blocked.store(true, Ordering::Relaxed);
        let outcome = wait();
        self.is_blocked.store(false, Ordering::Relaxed);
        outcome
    }

    /// Takes the value out of turn, once the run is over. `None` if a worker is stuck inside.
    pub fn seize(&self) -> Option<MutexGuard<'_, T>> {
        self.turned.notify_all();
        self.value.try_lock_for(Duration::from_secs(2))
    }
}

impl<T> Drop for Inside<'_, T> {
    fn drop(&mut self) {
        self.gate.next.fetch_add(1, Ordering::Release);
        self.gate.turned.notify_all();
    }
}

impl<T> Deref for Inside<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Inside<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
