//! Windows of so many events. One ends after each step, so the first few of those that overlap are short.

use weir_api::{Event, Events, Result};

use super::pane::{Desk, Kind};
use crate::clock::Micros;

pub struct Counted;

impl Kind for Counted {
    /// How many events have come.
    type State = i64;

    const GOES_BY_TIME: bool = false;

    fn add<'a>(
        count: &mut i64,
        desk: &mut Desk<'a, '_>,
        event: Event<'a>,
        time: Option<Micros>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let (size, step) = (desk.frame.size, desk.frame.step);
        let ends = (*count / step + 1..).map(|steps| steps * step);
        for start in ends.map(|end| end - size).take_while(|start| start <= count) {
            desk.add(start, event, |bounds| *bounds = [bounds[0].or(time), time.or(bounds[1])], out)?;
        }
        *count += 1;
        if *count % step == 0 { desk.close_first(out) } else { Ok(()) }
    }

    /// Only the first can have events that no closed window has had.
    fn finish<'a>(count: &mut i64, desk: &mut Desk<'a, '_>, out: &mut Events<'a>) -> Result<()> {
        if *count % desk.frame.step != 0 {
            desk.close_first(out)?;
        }
        desk.panes.0.clear();
        Ok(())
    }
}
