//! What a Kafka message says about its lines, and how repeated lines are told from new ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_api::{Diagnostic, Result, state};

/// The name of the message's header.
pub const HEADER: &str = "weir";
const VERSION: u8 = 1;
/// For how many milliseconds of a partition's own time an origin that has fallen silent is remembered.
const MEMORY: i64 = 7 * 24 * 3600 * 1000;

/// Set in a lane whose events have come through an operator with state, which may itself wait for a takeover.
pub const HELD_UP: u64 = 1;

/// The offset of the message that an event came of, and which of that message's events it is.
pub type Id = (u64, u32);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Frame {
    /// The events of one lane are about in the order of their times.
    pub lane: u64,
    /// One `publish` and one partition that its pipeline reads.
    pub origin: u64,
    /// For each line, rising. Empty if the lines would not be the same when they are made again.
    pub ids: Vec<Id>,
    /// When the first line's message was written, and the latest such time of any line.
    pub times: (i64, i64),
}

impl Frame {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        state::save(&(VERSION, self))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [VERSION, rest @ ..] => Ok(state::restore(rest).unwrap_or_default()),
            _ => Err(Diagnostic::error("a topic holds events from a newer weir")),
        }
    }
}

/// How far one origin has come in one partition.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    id: Id,
    time: i64,
    /// When the message that set it was written.
    noted: i64,
}

/// A publisher that takes over begins no later than its predecessor stopped, and each writes in order. So
/// whatever is not above an origin's highest id has been here before.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen(BTreeMap<u64, Mark>);

impl Seen {
    /// Returns how many of the first lines are repeats, and the origin's new mark if there are others.
    pub fn admit(&mut self, frame: &Frame, noted: i64) -> (usize, Option<Mark>) {
        // An old offset with a new time means that the origin's topic was made anew.
        let known = self.0.get(&frame.origin).filter(|mark| frame.times.0 <= mark.time);
        let repeats = known.map_or(0, |mark| frame.ids.partition_point(|id| *id <= mark.id));
        let time = known.map_or(frame.times.1, |mark| mark.time.max(frame.times.1));
        let mark = frame.ids[repeats..].last().map(|&id| Mark { id, time, noted });
        mark.into_iter().for_each(|mark| self.note(frame.origin, mark));
        (repeats, mark)
    }

    pub fn note(&mut self, origin: u64, mark: Mark) {
        if self.0.insert(origin, mark).is_none() {
            self.0.retain(|_, other| other.noted >= mark.noted.saturating_sub(MEMORY));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(ids: &[Id], times: &[i64]) -> Frame {
        let times = (times[0], *times.iter().max().unwrap());
        Frame::from_bytes(&Frame { lane: 0, origin: 1, ids: ids.to_vec(), times }.to_bytes().unwrap())
            .unwrap()
    }

    #[test]
    fn publishers_that_overlap_and_interleave_give_each_event_once_and_in_order() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let ids: Vec<Id> =
                (0..60).flat_map(|offset| (0..random.u32(0..3)).map(move |n| (offset, n))).collect();
            let written: Vec<i64> = (0..60).map(|_| random.i64(0..1000)).collect();
            let times: Vec<_> = ids.iter().map(|id| written[id.0 as usize]).collect();
            let (mut seen, mut publishers, mut taken) = (Seen::default(), vec![0], Vec::new());
            while taken.len() < ids.len() {
                if random.u8(..5) == 0 {
                    publishers.push(random.usize(..=taken.len()));
                }
                let chosen = random.usize(..publishers.len());
                let start = publishers[chosen].min(ids.len() - 1);
                publishers[chosen] = (start + random.usize(1..9)).min(ids.len());
                let lines = start..publishers[chosen];
                let (repeats, _) = seen.admit(&frame(&ids[lines.clone()], &times[lines.clone()]), 0);
                taken.extend_from_slice(&ids[lines][repeats..]);
            }
            assert_eq!(taken, ids, "seed {seed}");
        }
    }

    #[test]
    fn offsets_that_begin_again_later_are_no_repeats() {
        let mut seen = Seen::default();
        assert_eq!(seen.admit(&frame(&[(7, 0)], &[100]), 0).0, 0);
        assert_eq!(seen.admit(&frame(&[(0, 0)], &[200]), 0).0, 0);
        assert_eq!(seen.admit(&frame(&[(0, 0), (1, 0)], &[200, 200]), 0).0, 1);
    }
}
