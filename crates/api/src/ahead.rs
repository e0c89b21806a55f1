//! Fetching several things at once, while using them in order.

use std::sync::mpsc::{IntoIter, sync_channel};

use parking_lot::Mutex;

/// Hands an item on. It returns false once no more are wanted.
pub type Emit<'e, T> = &'e mut dyn FnMut(T) -> bool;

/// How far work may run ahead of its use.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub threads: usize,
    /// How many units may be begun before the one in use is finished.
    pub units: usize,
    /// How many items of one unit may wait.
    pub items: usize,
}

/// Values are walked by recursion. Pages that are never touched cost nothing.
pub const STACK: usize = 64 << 20;

impl Ahead {
    /// Turns units into items on several threads. `consume` gets each unit's items in turn, on this one.
    /// The first error in that order ends the work.
    pub fn run<U, T: Send, E: Send>(
        self,
        units: impl Iterator<Item = U> + Send,
        produce: impl Fn(U, Emit<T>) -> Result<(), E> + Sync,
        mut consume: impl FnMut(IntoIter<Result<T, E>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (queue, begun) = sync_channel(self.units);
        let (units, produce) = (&Mutex::new(units.fuse()), &produce);
        std::thread::scope(|scope| {
            for queue in std::iter::repeat_n(queue, self.threads.max(1)) {
                let begin = move || {
                    let (mut units, (sender, items)) = (units.lock(), sync_channel(self.items));
                    let unit = units.next()?;
                    queue.send(items).ok().map(|()| (unit, sender))
                };
                let work = move || {
                    while let Some((unit, sender)) = begin() {
                        let outcome = produce(unit, &mut |item| sender.send(Ok(item)).is_ok());
                        _ = outcome.map_err(|error| sender.send(Err(error)));
                    }
                };
                let started = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
                started.expect("a thread can be started");
            }
            begun.into_iter().try_for_each(|items| consume(items.into_iter()))
        })
    }
}
