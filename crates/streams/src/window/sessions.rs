//! Windows that last until there is a gap. Events wait until no earlier one can come, which could join two sessions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_api::state::over_budget;
use weir_api::{Event, Events, Result};

use super::pane::{Desk, Kind};
use crate::clock::{Micros, NEVER, UNKNOWN};

pub struct Sessions;

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    /// Packed, by time and then by arrival.
    events: BTreeMap<(Micros, u64), Vec<u8>>,
    arrived: u64,
    size: usize,
    /// An event from before this is late.
    until: Micros,
}

impl Default for Waiting {
    fn default() -> Self {
        Self { events: BTreeMap::new(), arrived: 0, size: 0, until: UNKNOWN }
    }
}

/// The end of the open session, if there is one.
fn end(desk: &Desk) -> Option<Micros> {
    desk.panes.0.first_key_value()?.1.bounds[1]
}

impl Kind for Sessions {
    type State = Waiting;

    fn add<'a>(
        waiting: &mut Waiting,
        desk: &mut Desk<'a, '_>,
        event: Event<'a>,
        time: Option<Micros>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let (time, mut packed) = (time.unwrap_or_default(), Vec::new());
        if time < waiting.until {
            desk.refuse_late(event, out);
            return Ok(());
        }
        Event { record: desk.frame.kept.keep(event.record, &desk.cx.arena), ..event }.pack(&mut packed);
        (waiting.size, waiting.arrived) = (waiting.size + packed.len(), waiting.arrived + 1);
        waiting.events.insert((time, waiting.arrived), packed);
        match waiting.size > desk.cx.budget {
            true => Err(over_budget(
                "the events that wait for their session",
                desk.cx.budget,
                "lower `--lateness`",
            )),
            false => Ok(()),
        }
    }

    fn close<'a>(
        waiting: &mut Waiting,
        desk: &mut Desk<'a, '_>,
        until: Micros,
        out: &mut Events<'a>,
    ) -> Result<()> {
        waiting.until = waiting.until.max(until);
        let until = waiting.until.min(desk.last);
        while let Some(first) = waiting.events.first_entry().filter(|first| first.key().0 < until) {
            let ((time, _), packed) = first.remove_entry();
            if end(desk).is_some_and(|end| end <= time) {
                desk.close_first(out)?;
            }
            let (start, gap, event) =
                (desk.first().unwrap_or(time), desk.frame.size, Event::unpack(&packed, &desk.cx.arena)?);
            desk.add(start, event, |bounds| *bounds = [Some(start), Some(time + gap)], out)?;
            waiting.size -= packed.len();
        }
        if end(desk).is_some_and(|end| end <= until) { desk.close_first(out) } else { Ok(()) }
    }

    fn due(waiting: &Waiting, desk: &Desk) -> Option<Micros> {
        waiting.events.first_key_value().map(|((time, _), _)| time + 1).into_iter().chain(end(desk)).min()
    }

    fn finish<'a>(waiting: &mut Waiting, desk: &mut Desk<'a, '_>, out: &mut Events<'a>) -> Result<()> {
        Self::close(waiting, desk, NEVER, out)
    }
}
