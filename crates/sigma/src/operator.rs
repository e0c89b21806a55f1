//! The operator.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use weir_api::{
    Arena, Args, Context, Diagnostic, Drain, Edition, Event, EventTime, Events, Facts, Field, Flow, Key,
    Librarian, Listing, Operator, OperatorDef, Options, Param, Path, Record, Reference, References, Result,
    Scope, Step, Time, Transform, Turn, Value, time,
};
use weir_streams::{Clock, FAR, Micros, NEVER, NO_TIME, SECOND, Timing, micros, time_of};

use crate::correlator::{Correlator, Counter};
use crate::fields::{Mapping, View};
use crate::rulebook::{Heading, Rulebook};

const SCHEMA: &str = "sigma.match";
const USUAL_LATENESS: Micros = 10 * SECOND;

static KEYS: LazyLock<[Key; 3]> = LazyLock::new(|| ["rule", "event", "correlation"].map(Key::new));

pub fn definition() -> OperatorDef {
    OperatorDef::new("sigma", |Planned(steps)| Ok(steps)).example(
        "sigma examples/detection/rules/dns-mining-pool.yml | select title = rule.title, event",
        "{\"query\":\"eu.Pool.example\"}\n{\"query\":\"www.example.org\"}",
        r#"{"title":"DNS query for a mining pool","event":{"query":"eu.Pool.example"}}"#,
    )
}

/// Gives `{rule, event}` for each Sigma rule that an event matches, and nothing for other events.
///
/// A correlation's match also has `correlation`: its `group`, `count`, `window_start` and `window_end`. A rule that
/// cannot be honoured is left out whole, with a warning that names it. On a live input, the rules are read again when
/// they change. docs/detection.md says which rules are meant for which events, and where their fields are found.
#[derive(Options)]
struct Sigma {
    /// A rule's file, or a folder with .yml and .yaml files at any depth.
    #[option(positional)]
    path: String,
    /// A YAML file that gives, for names that rules use, the field or list of fields where events have them.
    fields: Option<String>,
    /// For correlations: the field with the time. By default, the one that `window` would use.
    on: Option<Path>,
    /// For correlations on a live input: how long matches wait for earlier ones. By default 10s, but 10min or more for
    /// flow logs.
    lateness: Option<Duration>,
    #[option(flatten)]
    references: References,
}

struct Planned(Vec<Step>);

impl Options for Planned {
    const DOC: &'static str = Sigma::DOC;

    fn params() -> Vec<Param> {
        Sigma::params()
    }

    fn bind(args: &Args) -> Result<Self> {
        let Sigma { path, fields, on, lateness, references } = Sigma::bind(args)?;
        let (files, mut edition) =
            (Listing { paths: vec![PathBuf::from(path)], is_in_flux: false }, Edition::default());
        let mapping = fields.as_ref().map(|file| mapping(file, args.scope)).transpose()?.unwrap_or_default();
        let book = edition
            .renew(&files, || Rulebook::load(&files.paths[0], mapping.clone()))?
            .expect("the first is always read");
        let is_stateful = !book.correlations.is_empty();
        // The first correlation needs another plan, which a node can make.
        args.scope.depend_on(&Vec::from_iter(
            fields.map(PathBuf::from).into_iter().chain(files.paths.iter().filter(|_| !is_stateful).cloned()),
        ));
        let rules = Arc::new(Rules {
            files,
            mapping,
            is_stateful,
            last: Mutex::new((edition, Vec::new())),
            book: RwLock::new(book.into()),
        });
        references.add(rules.clone());
        Ok(Self(vec![match is_stateful {
            true => {
                Step::ordered(Correlating { rules, time: EventTime::new(on), lateness: lateness.map(micros) })
            }
            false => Step::transform(Matching(rules)),
        }]))
    }
}

fn mapping(file: &str, scope: &Scope) -> Result<Mapping> {
    let unusable = |reason: &str| Diagnostic::error(format!("cannot use {file}: {reason}"));
    let text = std::fs::read_to_string(file).map_err(|error| unusable(&error.to_string()))?;
    let json = scope.registry().yaml_as_json(&text).map_err(|error| unusable(error.message()))?;
    let entries: serde_json::Map<_, _> =
        serde_json::from_str(&json).map_err(|error| unusable(&error.to_string()))?;
    let entry = |(name, places): (String, serde_json::Value)| {
        let places = serde_json::from_value(if places.is_array() { places } else { [places].into() });
        let places = places
            .map_err(|_| unusable(&format!("`{name}` must have a field's name, or a list of those")))?;
        Ok((name, places))
    };
    entries.into_iter().map(entry).collect()
}

struct Rules {
    files: Listing,
    mapping: Mapping,
    is_stateful: bool,
    /// With the complaints that the user has heard.
    last: Mutex<(Edition, Vec<String>)>,
    book: RwLock<Arc<Rulebook>>,
}

impl Reference for Rules {
    fn update(&self, run: &dyn Librarian) -> Result<()> {
        let (edition, told) = &mut *self.last.lock();
        if let Some(book) =
            edition.renew(&self.files, || Rulebook::load(&self.files.paths[0], self.mapping.clone()))?
        {
            if !self.is_stateful && !book.correlations.is_empty() {
                return Err(Diagnostic::error(
                    "the rules now have a correlation, for which the pipeline must be started anew",
                ));
            }
            *self.book.write() = book.into();
        }
        let book = self.book.read().clone();
        book.complaints
            .iter()
            .filter(|complaint| !told.contains(complaint))
            .for_each(|complaint| run.warn(Diagnostic::warning(complaint)));
        told.clone_from(&book.complaints);
        Ok(())
    }
}

pub fn hit<'a>(
    rule: &Heading,
    event: &Event<'a>,
    correlation: Option<Record<'a>>,
    arena: &'a Arena,
) -> Event<'a> {
    let values = [Value::Json(arena.alloc_str(&rule.json)), Value::Record(event.record)]
        .into_iter()
        .chain(correlation.map(Value::Record));
    let record = Record::collect(KEYS.iter().zip(values).map(|(key, value)| Field { key, value }), arena);
    Event { record, schema: SCHEMA, ..*event }
}

/// For rules with no correlation among them.
struct Matching(Arc<Rules>);

impl Transform for Matching {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        let book = self.0.book.read().clone();
        let mut matcher = book.matcher(&cx.arena);
        for event in std::mem::take(events) {
            events.extend(
                matcher
                    .matches(&event)
                    .filter(|rule| rule.is_shown)
                    .map(|rule| hit(rule, &event, None, &cx.arena)),
            );
        }
    }
}

struct Correlating {
    rules: Arc<Rules>,
    time: EventTime,
    lateness: Option<Micros>,
}

/// Each form that it has had in checkpoints.
#[derive(Serialize, Deserialize)]
enum State {
    Version1(Clock, Correlator),
}

impl Default for State {
    fn default() -> Self {
        Self::Version1(Clock::default(), Correlator::default())
    }
}

impl Correlating {
    fn timing(&self) -> Timing {
        Timing { lateness: self.lateness.unwrap_or(USUAL_LATENESS), far: FAR }
    }

    /// No event from before this is waited for. An input that ends is waited for whole, as far as memory allows.
    fn until(&self, clock: &Clock, cx: &Context) -> Micros {
        if cx.pulse.get().is_live {
            clock.mark - self.lateness.unwrap_or(USUAL_LATENESS.max(clock.delay))
        } else {
            Micros::MIN
        }
    }
}

fn counter<'a, 'c>(
    state: &'c mut Correlator,
    book: &'c Rulebook,
    out: &'c mut Events<'a>,
    cx: &'a Context,
) -> Counter<'a, 'c> {
    Counter { state, book, view: View::new(&book.names, &cx.arena), out, cx }
}

impl Operator for Correlating {
    type State = State;

    fn facts(&self) -> Facts {
        Facts { absorbs: true, resumes: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<State>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let (book, given) = (self.rules.book.read().clone(), std::mem::take(events));
        let mut matcher = book.matcher(&cx.arena);
        let matches = given.iter().map(|event| (event, Vec::from_iter(matcher.matches(event))));
        let matches = Vec::from_iter(matches.filter(|(_, rules)| !rules.is_empty()));
        let (State::Version1(clock, state), wall) = (turn.take()?, time::now().as_microsecond());
        let mut counter = counter(state, &book, events, cx);
        for (event, mut rules) in matches {
            let before = counter.out.len();
            counter.out.extend(
                rules.iter().filter(|rule| rule.is_shown).map(|rule| hit(rule, event, None, &cx.arena)),
            );
            rules.retain(|rule| !rule.feeds.is_empty());
            match (!rules.is_empty()).then(|| time_of(&self.time, event, cx)) {
                Some(Some(time)) => {
                    clock.observe(time, event, self.timing(), &cx.pulse.get(), wall);
                    counter.add(event, time, &rules)?;
                    counter.advance(self.until(clock, cx), usize::MAX)?;
                }
                Some(None) => cx.reject_event(event, NO_TIME),
                None => {}
            }
            counter.out[before..].iter_mut().for_each(|made| made.order = event.order);
        }
        Ok(Flow::Continue)
    }

    fn tick<'a>(
        &'a self,
        State::Version1(clock, state): &mut State,
        now: Time,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> bool {
        let book = self.rules.book.read().clone();
        clock.tick(self.timing(), &cx.pulse.get(), now.as_microsecond());
        // The next event or the end reports a failure.
        _ = counter(state, &book, out, cx).advance(self.until(clock, cx), 1 << 14);
        if !state.has_timer() {
            clock.rest();
        }
        state.has_timer()
    }

    fn finish<'a>(
        &'a self,
        State::Version1(_, state): &mut State,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<Drain> {
        let (book, most) = (self.rules.book.read().clone(), out.len() + 1024);
        Ok(if counter(state, &book, out, cx).advance(NEVER, most)? { Drain::Finished } else { Drain::More })
    }
}
