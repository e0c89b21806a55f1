//! The watermark: how far the events' own time has come at one operator, for all of its keys.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::{Context, Event, EventTime, Pulse, Time, Value};

/// Microseconds, since 1970 or as a length.
pub type Micros = i64;

pub const NEVER: Micros = Micros::MAX;
/// Before any time. Lengths can be taken from it.
pub const UNKNOWN: Micros = Micros::MIN / 2;
pub const SECOND: Micros = 1_000_000;
const MINUTE: Micros = 60 * SECOND;
/// A time that is further ahead than this counts only once the lane's next event agrees.
pub const FAR: Micros = 60 * MINUTE;
/// How long a lane may be silent before its time goes on with the wall clock: at first, and at the most.
const PATIENCE: [Micros; 2] = [SECOND, 15 * MINUTE];
/// A lane that has been silent for this long no longer holds the others back.
const ACTIVE: Micros = 30 * SECOND;
/// How long a run that has taken over a clock gives its source to begin.
const RESUMING: Micros = MINUTE;

/// And how long it waits for the other lanes, once one is back.
const GATHERING: Micros = 3 * SECOND;

/// No length is so great that adding it to a time could overflow.
pub fn micros(length: Duration) -> Micros {
    length.as_micros().clamp(1, 1 << 59) as Micros
}

pub fn as_value(time: Micros) -> Value<'static> {
    Time::from_microsecond(time).map_or(Value::Null, Value::Time)
}

pub fn time_of<'a>(fields: &EventTime, event: &Event<'a>, cx: &'a Context) -> Option<Micros> {
    fields.of(event.record, &cx.arena).map(|time| time.as_microsecond())
}

pub const NO_TIME: &str = "the event has no time; set `time`, or name the field with `--on`";

/// How late, and how far out of order, the events of some sources usually are.
fn delay_of(schema: &str) -> Micros {
    match schema {
        "azure.nsg_flow" | "azure.vnet_flow" | "suricata.flow" => 10 * MINUTE,
        // Zeek stamps an exchange with its beginning, and logs it at its end.
        _ if schema.starts_with("zeek.") => 10 * MINUTE,
        "aws.vpc_flow" | "aws.cloudtrail" => 20 * MINUTE,
        _ => 0,
    }
}

/// What a clock must know of its operator.
#[derive(Clone, Copy)]
pub struct Timing {
    /// How far behind the watermark an event may be and still be of use.
    pub lateness: Micros,
    pub far: Micros,
}

#[derive(Serialize, Deserialize)]
pub struct Clock {
    /// It never goes back.
    pub mark: Micros,
    /// The operator is to be woken when the mark has passed this.
    pub alarm: Micros,
    /// The longest that is usual for the kinds of event that it has seen.
    pub delay: Micros,
    patience: Micros,
    #[serde(skip)]
    lanes: Vec<Lane>,
    /// The lane of the last event, and the least mark of the others.
    #[serde(skip)]
    current: Option<(usize, Micros)>,
    #[serde(skip)]
    last_tick: Option<Micros>,
}

struct Lane {
    id: (u64, u16),
    mark: Micros,
    previous: Micros,
    /// How long it has been silent, and how much of that the source has been caught up.
    silent: Micros,
    quiet: Micros,
}

impl Default for Clock {
    fn default() -> Self {
        let (lanes, patience) = (Vec::new(), PATIENCE[0]);
        Self { mark: UNKNOWN, alarm: NEVER, delay: 0, patience, lanes, current: None, last_tick: None }
    }
}

impl Clock {
    /// Returns the mark after an event. `wall` is the time of day.
    #[inline]
    pub fn observe(
        &mut self,
        time: Micros,
        event: &Event,
        timing: Timing,
        pulse: &Pulse,
        wall: Micros,
    ) -> Micros {
        if !event.schema.is_empty() {
            self.delay = self.delay.max(delay_of(event.schema));
        }
        let id = (pulse.lane, event.part);
        let (index, others) = match self.current {
            Some((index, others)) if self.lanes[index].id == id => (index, others),
            _ => self.enter(id, time, timing, pulse),
        };
        let lane = &mut self.lanes[index];
        let is_near = time <= lane.mark.max(lane.previous).max(self.mark) + timing.far;
        let is_seconded = lane.previous <= time + timing.far;
        let believed =
            [(time, is_near), (lane.previous, is_seconded)].map(|(time, is)| if is { time } else { UNKNOWN });
        lane.mark = lane.mark.max(believed[0]).max(believed[1]);
        lane.previous = time;
        let least = lane.mark.min(others);
        self.raise(least, pulse, wall)
    }

    fn raise(&mut self, to: Micros, pulse: &Pulse, wall: Micros) -> Micros {
        if !pulse.holds_time {
            self.mark = self.mark.max(if pulse.is_endless { to.min(wall) } else { to });
        }
        self.mark
    }

    #[cold]
    fn enter(&mut self, id: (u64, u16), time: Micros, timing: Timing, pulse: &Pulse) -> (usize, Micros) {
        // The lanes of a finite input come one after the other.
        if !pulse.is_endless {
            self.lanes.retain(|lane| lane.id.0 == id.0);
        }
        let index = self.lanes.iter().position(|lane| lane.id == id).unwrap_or_else(|| {
            self.lanes.push(Lane { id, mark: UNKNOWN, previous: UNKNOWN, silent: 0, quiet: 0 });
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[index];
        // The wall clock has run ahead of a lane that comes in bursts.
        if lane.quiet > self.patience
            && (lane.mark - timing.lateness..self.mark - timing.lateness).contains(&time)
        {
            self.patience = (lane.quiet + lane.quiet / 4).min(PATIENCE[1]);
        }
        (lane.silent, lane.quiet) = (0, 0);
        *self.current.insert((index, self.least(Some(index), timing, pulse).unwrap_or(NEVER)))
    }

    /// A lane that is far behind the mark has only late events, so waiting for it would gain nothing.
    fn least(&self, except: Option<usize>, timing: Timing, pulse: &Pulse) -> Option<Micros> {
        let patience = self.patience.max(self.delay) + pulse.pause.as_micros() as Micros;
        let base = |lane: &Lane| if lane.mark == UNKNOWN { lane.previous } else { lane.mark };
        let lanes = self.lanes.iter().enumerate().filter(|(index, _)| Some(*index) != except);
        let marks = lanes.map(|(_, lane)| base(lane) + (lane.quiet - patience).max(0));
        let hopeless = self.mark - timing.lateness.max(self.delay).max(MINUTE);
        marks.filter(|&mark| mark >= hopeless).min()
    }

    /// Lets the time of a live source go on while it has nothing to give.
    pub fn tick(&mut self, timing: Timing, pulse: &Pulse, wall: Micros) {
        let elapsed = (wall - self.last_tick.replace(wall).unwrap_or(wall)).max(0);
        if !pulse.is_live || pulse.holds_time {
            return;
        }
        // It was restored, or its lanes have all fallen behind: the mark itself goes on.
        if self.mark != UNKNOWN && self.least(None, timing, pulse).is_none() {
            let quiet = if self.lanes.is_empty() { -RESUMING } else { 0 };
            self.lanes.push(Lane {
                id: (u64::MAX, 0),
                mark: self.mark,
                previous: self.mark,
                silent: ACTIVE - GATHERING,
                quiet,
            });
        }
        for lane in &mut self.lanes {
            lane.silent += elapsed;
            lane.quiet += if pulse.is_caught_up { elapsed } else { 0 };
        }
        let foremost = self.lanes.iter().max_by_key(|lane| lane.mark + lane.quiet).map(|lane| lane.id);
        let is_active = |lane: &Lane| lane.silent <= ACTIVE + pulse.pause.as_micros() as Micros;
        self.lanes.retain(|lane| is_active(lane) || Some(lane.id) == foremost);
        self.current = None;
        if let Some(least) = self.least(None, timing, pulse) {
            self.raise(least, pulse, wall);
        }
    }

    /// Nothing waits for time, so ticks may stop. Silence until the next is not counted.
    pub fn rest(&mut self) {
        self.last_tick = None;
    }
}
