//! Opening a loader's objects in order, with the small ones fetched ahead.

use std::io::{Cursor, Read};
use std::sync::Arc;

use weir_api::{Ahead, Fault, Loader, Object, Stream, Supervisor};

use super::unreadable_fault;

/// No more than this is fetched of an object before its turn.
const SMALL: u64 = 2 << 20;

/// Opens each object at its offset.
pub fn fetch_all(
    loader: &dyn Loader,
    wanted: &[(&Object, u64)],
    run: &Arc<dyn Supervisor>,
    mut take: impl FnMut(Result<Option<Stream>, Fault>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let open = |&(object, offset): &(&Object, u64)| run.persist(|| loader.open(object, offset, run));
    let threads = loader.in_flight().min(wanted.len());
    if threads <= 1 {
        return wanted.iter().try_for_each(|wanted| take(open(wanted)));
    }
    let fetch = |wanted: &(&Object, u64)| -> Result<Option<Stream>, Fault> {
        let Some(mut stream) = open(wanted)? else { return Ok(None) };
        let mut start = Vec::with_capacity(wanted.0.size.saturating_sub(wanted.1) as usize + 1);
        stream.by_ref().take(SMALL).read_to_end(&mut start).map_err(unreadable_fault)?;
        Ok(Some(Box::new(Cursor::new(start).chain(stream))))
    };
    let mut turns = wanted.iter();
    Ahead { threads, units: threads, items: 1 }.run(
        wanted.iter(),
        |wanted, emit| {
            if wanted.0.size.saturating_sub(wanted.1) < SMALL {
                emit(fetch(wanted));
            }
            Ok(())
        },
        |mut fetched| {
            let wanted = turns.next().expect("each is begun once");
            take(fetched.next().unwrap_or_else(|| Ok(open(wanted)))?)
        },
    )
}
