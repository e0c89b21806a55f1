//! `try`.

use weir_api::{
    Block, Context, Demand, Drain, Event, Events, Notes, OperatorDef, Options, Record, Result, State, Value,
    json,
};

use super::Compiler;
use super::chain::{Chain, same_state};
use crate::clock::Timing;
use crate::node::{Node, Occasion, Run, Traits, each, more_if};

/// Marks what comes of the event that is being tried. No sink has this route.
const TRIED: u8 = u8::MAX;

pub fn definition() -> OperatorDef {
    OperatorDef::new("try", |Try { block, catch, mut compiler }| {
        let ((block, first), (catch, second)) = (compiler.body(block)?, compiler.body(catch)?);
        Ok(compiler.steps(Box::new(Guard(Chain(vec![block, catch]))), first && second))
    })
    .example(
        "try { set n = n * 2 } catch { select failed = event }",
        "{\"n\":1}\n{\"n\":\"many\"}",
        "{\"n\":2}\n{\"failed\":{\"n\":\"many\"}}",
    )
}

/// Turns the errors of a block into events.
///
/// An event that the block rejects, or that earns a warning in it, does not come out of it. The second block gets
/// `{error, event}` in its place, with the reason and the event as it went in, and the schema `weir.error`. What
/// comes out of either block goes on. What a sink refuses is not caught, and is a reject as ever.
#[derive(Options)]
struct Try {
    /// What is tried.
    #[option(positional)]
    block: Block,
    /// What is done with the errors.
    #[option(keyword)]
    catch: Block,
    #[option(flatten)]
    compiler: Compiler,
}

/// The block, and the one for its errors.
struct Guard(Chain);

/// Runs `work`, and returns an event for each of its errors. `input` is the event that it works on.
fn errors_of<'a, T>(input: Option<&Event<'a>>, cx: &'a Context, work: impl FnOnce() -> T) -> (T, Events<'a>) {
    let earlier = cx.notes.take();
    let outcome = work();
    let Notes { warnings, rejections } = cx.notes.replace(earlier);
    let first =
        warnings.into_iter().next().filter(|_| rejections.is_empty()).map(|warning| (warning.message, None));
    let reasons = rejections.into_iter().map(|rejection| (rejection.reason, rejection.data)).chain(first);
    let error = |(reason, data): (String, Option<Vec<u8>>)| {
        let held = data.map(|data| &*cx.arena.alloc_str(&String::from_utf8_lossy(&data)));
        let event = held.map(|text| json::parse(text).unwrap_or(Value::Text(text)));
        let event = event.or(input.map(|input| Value::Record(input.record))).unwrap_or_default();
        let record = Record::from_pairs(
            [("error", Value::Text(cx.arena.alloc_str(&reason))), ("event", event)],
            &cx.arena,
        );
        Event { schema: "weir.error", ..Event::new(record) }
    };
    (outcome, reasons.map(error).collect())
}

impl Guard {
    fn both<'a, 's>(&'a self, state: &'s mut State) -> [(&'a dyn Node, &'s mut State); 2] {
        let mut members = self.0.members(state);
        [(); 2].map(|()| members.next().expect("there are two blocks"))
    }
}

impl Node for Guard {
    same_state!(0);

    fn traits(&self) -> Traits {
        self.0.0[0].traits().beside(self.0.0[1].traits())
    }

    /// An error may lie in a field that nothing later uses.
    fn needs(&mut self, _: Demand) -> Demand {
        self.0.0.iter_mut().for_each(|block| _ = block.needs(Demand::default()));
        Demand::default()
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        Box::new(Self(self.0.each_unkeyed()))
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let ([(block, state), (catch, caught)], mut one) = (self.both(state), Vec::new());
        each(events, |_, event, out| {
            one.push(Event { route: TRIED, ..event });
            let (outcome, mut errors) = errors_of(Some(&event), run.cx, || block.push(state, &mut one, run));
            let kept = one.drain(..).filter(|made| made.route != TRIED || errors.is_empty());
            out.extend(
                kept.map(
                    |made| if made.route == TRIED { Event { route: event.route, ..made } } else { made },
                ),
            );
            if !errors.is_empty() {
                catch.push(caught, &mut errors, run)?;
                out.append(&mut errors);
            }
            outcome
        })
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let [(block, state), (catch, caught)] = self.both(state);
        let (drain, mut errors) = errors_of(None, run.cx, || block.wake(state, occasion, out, run));
        let mut holds = drain? == Drain::More;
        if !errors.is_empty() {
            catch.push(caught, &mut errors, run)?;
            out.append(&mut errors);
        }
        if !(holds && occasion == Occasion::End) {
            holds |= catch.wake(caught, occasion, &mut errors, run)? == Drain::More;
            out.append(&mut errors);
        }
        Ok(more_if(holds))
    }
}
