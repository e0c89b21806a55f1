//! An event's own time.

use crate::{Arena, Fields, Path, Record, Time};

/// The fields that may hold it. The first that holds a time counts.
pub struct EventTime(Vec<Path>);

impl Default for EventTime {
    fn default() -> Self {
        Self(["ts", "timestamp", "@timestamp", "time", "window_start"].map(|name| Path::new(&[name])).into())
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
        self.0.iter().find_map(|field| Some((field, field.get(record, arena)?.open(arena).to_time()?)))
    }

    pub fn reads(&self) -> Fields {
        Fields::Only(self.0.clone())
    }
}
