//! `window`. Each window is a run of the block on a finite input.

mod counted;
mod pane;
mod sessions;
mod timed;

use std::num::NonZeroU64;
use std::time::Duration;

use pane::Frame;
use weir_api::{Block, Diagnostic, EventTime, FromWord, OperatorDef, Options, Path, Result, Step};

use crate::blocks::Compiler;
use crate::clock::{Micros, SECOND, micros};
use crate::node::Node;
use crate::program::Program;

/// How many windows one event may be in.
const MOST_OVERLAP: Micros = 1000;
const USUAL_LATENESS: Micros = 10 * SECOND;

pub fn definition() -> OperatorDef {
    OperatorDef::new("window", Window::steps)
        .example(
            "window 1min { summarize n = count() }",
            "{\"time\":\"2026-01-31T12:00:05Z\"}\n{\"time\":\"2026-01-31T12:01:05Z\"}\n{\"time\":\"2026-01-31T12:00:59Z\"}",
            "{\"n\":2,\"window_start\":\"2026-01-31T12:00:00Z\",\"window_end\":\"2026-01-31T12:01:00Z\"}\n\
             {\"n\":1,\"window_start\":\"2026-01-31T12:01:00Z\",\"window_end\":\"2026-01-31T12:02:00Z\"}",
        )
        .example(
            "window 2 --every 1 { summarize mean = mean(n) } | select mean",
            "{\"n\":1}\n{\"n\":3}\n{\"n\":7}",
            "{\"mean\":1.0}\n{\"mean\":2.0}\n{\"mean\":5.0}",
        )
}

/// Runs a pipeline on each window of the events, as on an input that ends.
///
/// Windows go by the events' own time, and are aligned to 1970 in UTC. One closes when the time has passed its end
/// by the lateness, or when the input ends; an empty one gives nothing. Results get `window_start` and `window_end`.
/// An event with no time is rejected, and so is one whose window has closed.
#[derive(Options)]
struct Window {
    /// A duration, or a number of events. The bounds of the latter are its events' first and last times.
    #[option(positional)]
    size: Length,
    /// What each window's events go through.
    #[option(positional)]
    block: Block,
    /// Begins a window this often, so that they overlap. An event may be in up to 1,000.
    every: Option<Length>,
    /// A window lasts until no event has come for the duration.
    session: bool,
    /// How far out of order events may be. By default the size or step, up to 10s, but 10min or more for flow logs.
    lateness: Option<Lateness>,
    /// Takes the late events, which are then no rejects. What comes out of it goes on.
    late: Option<Block>,
    /// The field with the time. By default, the first of `ts`, `timestamp`, `@timestamp`, `time` and `window_start`,
    /// or else `Timestamp` or `Time`, also in capitals.
    on: Option<Path>,
    #[option(flatten)]
    compiler: Compiler,
}

#[derive(Clone, Copy)]
enum Length {
    Time(Micros),
    Events(i64),
}

impl FromWord for Length {
    const PLACEHOLDER: &'static str = "LENGTH";

    fn from_word(word: &str) -> Result<Self, String> {
        let count = || NonZeroU64::from_word(word).map(|count| Self::Events(count.get().min(1 << 59) as i64));
        let length = Duration::from_word(word).map(|length| Self::Time(micros(length))).or_else(|_| count());
        length.map_err(|_| "a duration, such as 1min, or a number of events".into())
    }
}

struct Lateness(Micros);

impl FromWord for Lateness {
    const PLACEHOLDER: &'static str = "DURATION";

    fn from_word(word: &str) -> Result<Self, String> {
        let is_zero =
            word == "0" || weir_api::time::parse_duration(word).is_some_and(|length| length.is_zero());
        if is_zero { Ok(Self(0)) } else { Duration::from_word(word).map(|length| Self(micros(length))) }
    }
}

impl Window {
    fn steps(self) -> Result<Vec<Step>> {
        let Self { size, block, every, session, lateness, late, on, mut compiler } = self;
        let (Length::Time(length) | Length::Events(length)) = size;
        let step = match (size, every.unwrap_or(size)) {
            _ if session && every.is_some() => {
                return Err(Diagnostic::error("sessions do not overlap").help("leave out `--every`"));
            }
            (Length::Time(_), Length::Time(step)) | (Length::Events(_), Length::Events(step)) => step,
            _ => {
                return Err(Diagnostic::error(
                    "the size and `--every` must both be durations, or both numbers",
                ));
            }
        };
        if step > length || (length - 1) / step >= MOST_OVERLAP {
            return Err(Diagnostic::error("`--every` must lie between the size and a thousandth of it"));
        }
        if matches!(size, Length::Events(_)) && (session || lateness.is_some() || late.is_some()) {
            return Err(Diagnostic::error("a window of so many events does not go by time").help(
                "give a duration, such as `10s`, or leave out `--session`, `--lateness` and `--late`",
            ));
        }
        let ((root, ends), has_late) = (compiler.body(block)?, late.is_some());
        let frame = Frame {
            kept: weir_api::Fields::All,
            only_absorbs: root.traits().absorbs && !compiler.has_streams,
            traits: root.traits(),
            block: Program::new(root),
            fields: EventTime::new(on),
            size: length,
            step,
            is_lateness_given: lateness.is_some(),
            lateness: lateness.map_or(step.min(USUAL_LATENESS), |Lateness(lateness)| lateness),
            late: late.map(|block| compiler.route(block)).transpose()?,
            clock: 0,
        };
        let root: Box<dyn Node> = match size {
            Length::Events(_) => Box::new(pane::Windows(frame, counted::Counted)),
            Length::Time(_) if session => Box::new(pane::Windows(frame, sessions::Sessions)),
            Length::Time(_) => Box::new(pane::Windows(frame, timed::Timed)),
        };
        Ok(compiler.steps(root, ends && !has_late))
    }
}
