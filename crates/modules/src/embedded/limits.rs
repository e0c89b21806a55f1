//! The limits of time and memory on embedded code.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rquickjs::allocator::{Allocator, RustAllocator};

use crate::runner::Stopping;

/// What code that has run out of memory gets for the error and its trace.
const HEADROOM: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    Time,
    Memory,
    /// The run is stopping.
    Stop,
}

pub struct Limits {
    pub memory: usize,
    timeout: Duration,
    pub used: Cell<usize>,
    /// Allocations succeed whatever is used.
    is_lifted: Cell<bool>,
    deadline: Cell<Instant>,
    /// In place of the deadline, for a source.
    pub stopping: RefCell<Option<Stopping>>,
    pub breach: Cell<Option<Breach>>,
}

impl Limits {
    pub fn new(memory: usize, timeout: Duration) -> Self {
        Self {
            memory,
            timeout,
            used: Cell::new(0),
            is_lifted: Cell::new(false),
            deadline: Cell::new(Instant::now() + timeout),
            stopping: RefCell::new(None),
            breach: Cell::new(None),
        }
    }

    /// Begins a call.
    pub fn renew(&self) {
        self.breach.set(None);
        self.deadline.set(Instant::now() + self.timeout);
    }

    /// Whether the call must end. It stays so, whatever the code catches.
    pub fn is_breached(&self) -> bool {
        let found = || match &*self.stopping.borrow() {
            Some(is_stopping) => is_stopping().then_some(Breach::Stop),
            None => (Instant::now() >= self.deadline.get()).then_some(Breach::Time),
        };
        self.breach.update(|breach| breach.or_else(found));
        self.breach.get().is_some()
    }

    /// How long a wait for the network may be.
    pub fn time_left(&self) -> Duration {
        let left = || self.deadline.get().saturating_duration_since(Instant::now());
        if self.stopping.borrow().is_some() { self.timeout } else { left() }
    }

    /// For weir's own work in the heap, which must not fail.
    pub fn lifted<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.is_lifted.replace(true);
        let outcome = work();
        self.is_lifted.set(before);
        outcome
    }

    fn admits(&self, more: usize) -> bool {
        let headroom = if self.breach.get().is_some() { HEADROOM } else { 0 };
        let fits = self.is_lifted.get() || self.used.get().saturating_add(more) <= self.memory + headroom;
        if !fits {
            self.breach.update(|breach| breach.or(Some(Breach::Memory)));
        }
        fits
    }
}

/// The allocator of one runtime.
pub struct Heap(pub Rc<Limits>);

impl Heap {
    /// Counts the block that `allocate` makes in place of one of `freed` bytes.
    fn count(&self, size: usize, freed: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let block = if self.0.admits(size.saturating_sub(freed)) { allocate() } else { std::ptr::null_mut() };
        if !block.is_null() {
            // SAFETY: the block is the inner allocator's.
            self.0.used.update(|used| used - freed + unsafe { Self::usable_size(block) });
        }
        block
    }
}

// SAFETY: every block is the inner allocator's, as it gave it.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.count(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.count(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller gives a block of this allocator.
        unsafe {
            self.0.used.update(|used| used - Self::usable_size(block));
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller gives a block of this allocator.
        unsafe { self.count(size, Self::usable_size(block), || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller gives a block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
