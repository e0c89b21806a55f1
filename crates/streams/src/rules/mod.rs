//! Operators with a small state and at most one timer.

pub mod alert;
pub mod changed;
pub mod derivative;
pub mod ewma;
pub mod expire;
pub mod latest;
pub mod stable;
pub mod sustained;
pub mod throttle;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_api::{
    Args, Context, Demand, Drain, Event, EventTime, Events, Expr, Fields, Options, Param, Path, Result,
    State, Step, state,
};

use crate::clock::{FAR, Micros, NEVER, NO_TIME, Timing, time_of};
use crate::node::{Node, Occasion, Run, Traits, each, more_if, typed};
use crate::stream::step;

/// An event's time that is further ahead of the watermark sets off no timer.
const BELIEVABLE: Micros = 24 * FAR;

#[derive(Options)]
pub struct On {
    /// The field with the time. By default, the first of `ts`, `timestamp`, `@timestamp`, `time` and `window_start`,
    /// or else `Timestamp` or `Time`, also in capitals.
    on: Option<Path>,
}

/// As a flattened field, `--on`.
pub struct TimeField(pub EventTime);

impl Options for TimeField {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        On::params()
    }

    fn bind(args: &Args) -> Result<Self> {
        On::bind(args).map(|On { on }| Self(EventTime::new(on)))
    }
}

/// An event at a rule.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub event: Event<'a>,
    pub time: Micros,
    /// The same, or the watermark if that is later. Timers begin here, so a clock that is behind sets none off.
    pub now: Micros,
    pub cx: &'a Context,
}

pub trait Rule: Send + Sync + Sized + 'static {
    /// Checkpoints hold it.
    type State: Default + Serialize + DeserializeOwned + Send;

    /// `None` if it does not go by time.
    fn time(&self) -> Option<&EventTime>;

    /// What it reads of events that it passes on. `None` if it keeps or makes events.
    fn reads(&self) -> Option<&Fields> {
        None
    }

    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn see<'a>(&'a self, state: &mut Self::State, arrival: Arrival<'a>, out: &mut Events<'a>) -> Result<()>;

    /// It is rung once the time is past this.
    fn due(&self, _state: &Self::State) -> Option<Micros> {
        None
    }

    /// Afterwards it is not due before `now`.
    fn ring<'a>(
        &'a self,
        _state: &mut Self::State,
        _now: Micros,
        _out: &mut Events<'a>,
        _cx: &'a Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether its key must be kept though it has no timer.
    fn holds(&self, _state: &Self::State) -> bool {
        false
    }

    fn finish<'a>(&'a self, _state: &mut Self::State, _out: &mut Events<'a>, _cx: &'a Context) -> Result<()> {
        Ok(())
    }

    fn node(self) -> Ruled<Self> {
        Ruled { rule: self, clock: 0 }
    }

    fn steps(self) -> Result<Vec<Step>> {
        Ok(vec![step(self.node())])
    }
}

pub struct Ruled<R> {
    rule: R,
    clock: usize,
}

impl<R: Rule> Ruled<R> {
    #[inline]
    fn ring<'a>(
        &'a self,
        state: &mut R::State,
        now: Micros,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        if self.rule.due(state).is_some_and(|due| due < now) {
            self.rule.ring(state, now, out, cx)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn set_alarm(&self, state: &R::State, run: &mut Run) {
        if self.rule.time().is_some() {
            run.clocks[self.clock].alarm = self.rule.due(state).unwrap_or(NEVER);
        }
    }
}

impl<R: Rule> Node for Ruled<R> {
    fn traits(&self) -> Traits {
        self.rule.traits()
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        let time = self.rule.time().map_or(Fields::NONE, EventTime::reads);
        self.rule.reads().map_or_else(Demand::default, |reads| downstream.filtered([reads, &time]))
    }

    fn enrol(&mut self, timings: &mut Vec<Timing>) {
        self.clock = timings.len();
        timings.extend(self.rule.time().map(|_| Timing { lateness: 0, far: FAR }));
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        self
    }

    fn start(&self) -> Box<State> {
        Box::<R::State>::default()
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        state::save(typed::<R::State>(state))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        Ok(Box::new(state::restore::<R::State>(saved)?))
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let (state, cx) = (typed::<R::State>(state), run.cx);
        each(events, |_, event, out| {
            let Some(fields) = self.rule.time() else {
                return self.rule.see(state, Arrival { event, time: 0, now: 0, cx }, out);
            };
            let Some(time) = time_of(fields, &event, cx) else {
                cx.reject_event(&event, NO_TIME);
                return Ok(());
            };
            let mark = run.observe(self.clock, time, &event);
            let now = time.max(mark);
            let is_believable = time - mark <= BELIEVABLE || run.pulse.holds_time;
            self.ring(state, if is_believable { now } else { mark }, out, cx)?;
            self.rule.see(state, Arrival { event, time, now, cx }, out)
        })?;
        self.set_alarm(state, run);
        Ok(())
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let state = typed::<R::State>(state);
        if self.rule.time().is_some() {
            self.ring(state, run.clocks[self.clock].mark, out, run.cx)?;
        }
        if occasion == Occasion::End {
            return self.rule.finish(state, out, run.cx).map(|()| Drain::Finished);
        }
        self.set_alarm(state, run);
        Ok(more_if(self.rule.due(state).is_some() || self.rule.holds(state)))
    }
}

/// The number that an expression gives. Anything else but null earns a warning.
fn number_of<'a>(value: &'a Expr, Arrival { event, cx, .. }: &Arrival<'a>) -> Option<weir_api::Number<'a>> {
    let env = cx.env(event);
    let found = value.open(&env);
    found.to_number().or_else(|| {
        value.give_up(weir_api::Stop::not("a number", found), &env);
        None
    })
}

fn pack_into(event: &Event, packed: &mut Vec<u8>) {
    packed.clear();
    event.pack(packed);
}

/// A field of the event that is read and replaced: `metric`, unless the user names another.
#[derive(Options)]
pub struct Measure {
    /// The field with the number. By default, `metric`.
    #[option(positional)]
    field: Option<weir_api::FieldRef>,
    /// The field that gets the result, if not the same.
    into: Option<Path>,
}

pub struct Metric {
    pub value: Expr,
    pub target: Path,
}

impl Options for Metric {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Measure::params()
    }

    fn bind(args: &Args) -> Result<Self> {
        let Measure { field, into } = Measure::bind(args)?;
        let field = field.unwrap_or_else(|| args.scope.field("metric", args.span));
        Ok(Self { target: into.unwrap_or_else(|| field.path.clone()), value: Expr::field(field, args.span) })
    }
}

/// An expression whose values are compared: `state`, unless the user gives another.
pub struct Watched(pub Expr);

#[derive(Options)]
struct Given {
    /// What is compared. By default, `state`.
    #[option(positional)]
    value: Option<Expr>,
}

impl Options for Watched {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Given::params()
    }

    fn bind(args: &Args) -> Result<Self> {
        Ok(Self(
            Given::bind(args)?
                .value
                .unwrap_or_else(|| Expr::field(args.scope.field("state", args.span), args.span)),
        ))
    }
}

impl Watched {
    /// Replaces `last` with the event's value. Returns whether that differs.
    #[inline]
    fn update<'a>(&'a self, last: &mut Vec<u8>, Arrival { event, cx, .. }: &Arrival<'a>) -> bool {
        let length = last.len();
        weir_api::group_key(self.0.eval(&cx.env(event)), last, &cx.arena);
        let differs = last[..length] != last[length..];
        last.drain(..length);
        differs
    }
}
