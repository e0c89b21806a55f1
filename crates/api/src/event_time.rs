//! An event's own time.

use crate::{Arena, Fields, Path, Record, Time, Value};

const USUAL: [&str; 9] =
    ["ts", "timestamp", "@timestamp", "time", "window_start", "Timestamp", "Time", "TIMESTAMP", "TIME"];

/// The fields that may hold it. The first that holds a time counts.
pub struct EventTime(Vec<Path>);

impl Default for EventTime {
    fn default() -> Self {
        Self(USUAL.map(|name| Path::new(&[name])).into())
    }
}

impl EventTime {
    /// The usual fields, unless the user has named one.
    pub fn new(named: Option<Path>) -> Self {
        named.map_or_else(Self::default, |field| Self(vec![field]))
    }

    pub fn of<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Option<Time> {
        self.find(record, arena).map(|(_, time)| time)
    }

    /// Also returns the field.
    #[inline]
    pub fn find<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Option<(&Path, Time)> {
        self.0.iter().find_map(|field| Some((field, time_in(field.get(record, arena)?.open(arena))?)))
    }

    pub fn reads(&self) -> Fields {
        Fields::Only(self.0.clone())
    }
}

/// A number that as seconds would be past the year 9999 counts milli-, micro- or nanoseconds: the first that fits.
#[inline]
fn time_in(value: Value) -> Option<Time> {
    value.to_time().or_else(|| {
        let in_unit = |nanos| Time::from_duration(crate::time::from_nanos(value.scaled(nanos)?)?).ok();
        [1_000_000, 1_000, 1].into_iter().find_map(in_unit)
    })
}
