//! Windows of a fixed length of time, which tumble or slide.

use serde::{Deserialize, Serialize};
use weir_api::{Event, Events, Result, Span};

use super::pane::{Desk, Kind};
use crate::clock::{Micros, UNKNOWN};

pub struct Timed;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    /// Windows that end here or before are closed.
    closed: Micros,
    /// How many more may be opened before their memory is looked at.
    unchecked: usize,
}

impl Default for Progress {
    fn default() -> Self {
        Self { closed: UNKNOWN, unchecked: 4 }
    }
}

/// Closes the oldest windows early if they take more than the budget, as they may while time is held back.
#[cold]
fn limit<'a>(progress: &mut Progress, desk: &mut Desk<'a, '_>, out: &mut Events<'a>) -> Result<()> {
    let (sizes, mut total) = (desk.sizes()?, 0);
    let fitting = sizes.iter().rev().take_while(|&&size| (total += size, total <= desk.cx.budget).1).count();
    let overlap = (desk.frame.size / desk.frame.step) as usize + 2;
    progress.unchecked = sizes.len() / 16;
    if let Some(&last) =
        sizes.len().checked_sub(fitting.max(overlap) + 1).and_then(|last| desk.panes.0.keys().nth(last))
    {
        desk.cx.warn(Span::default(), "windows", || {
            "the open windows fill the memory budget, so the oldest close early; raise `--memory` if events are then late".into()
        });
        desk.last = desk.last.max(last + desk.frame.size);
        Timed::close(progress, desk, last + desk.frame.size, out)?;
    }
    Ok(())
}

impl Kind for Timed {
    type State = Progress;

    const IS_ALIGNED: bool = true;

    #[inline]
    fn add<'a>(
        progress: &mut Progress,
        desk: &mut Desk<'a, '_>,
        event: Event<'a>,
        time: Option<Micros>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let (time, size, step, open) =
            (time.unwrap_or_default(), desk.frame.size, desk.frame.step, desk.panes.0.len());
        let mut start = ((time - size).div_euclid(step) + 1) * step;
        // It is in all of its windows or in none.
        if start + size <= progress.closed {
            desk.refuse_late(event, out);
            return Ok(());
        }
        while start <= time {
            desk.add(start, event, |bounds| *bounds = [Some(start), Some(start + size)], out)?;
            start += step;
        }
        if desk.panes.0.len() > open {
            match progress.unchecked.checked_sub(1) {
                Some(left) => progress.unchecked = left,
                None => limit(progress, desk, out)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn close<'a>(
        progress: &mut Progress,
        desk: &mut Desk<'a, '_>,
        until: Micros,
        out: &mut Events<'a>,
    ) -> Result<()> {
        progress.closed = progress.closed.max(until);
        while Self::due(progress, desk).is_some_and(|end| end <= progress.closed.min(desk.last)) {
            desk.close_first(out)?;
        }
        Ok(())
    }

    #[inline]
    fn due(_: &Progress, desk: &Desk) -> Option<Micros> {
        desk.first().map(|start| start + desk.frame.size)
    }
}
