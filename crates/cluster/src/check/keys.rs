//! Follows a topic's key through a pipeline. An operator with state is right on a share only if all the events
//! that it groups together have the same key.

use weir_api::ast::{ArgKind, Call, Declaration, Definition, Expr, ExprKind, Piece};
use weir_api::{Diagnostic, Publication, Registry, Result, Span};
use weir_engine::Plan;

/// They change no field.
const PASSING: [&str; 14] = [
    "subscribe",
    "from",
    "load",
    "read",
    "decompress",
    "where",
    "discard",
    "to",
    "save",
    "write",
    "compress",
    "publish",
    "import",
    "index",
];
/// They keep nothing, but may change any field.
const RESHAPING: [&str; 7] =
    ["flatten", "unflatten", "parse", "normalize", "decapsulate", "unroll", "module"];
/// Inside a `by` of the key, their results have the key that their input had.
const KEEPING: [&str; 19] = [
    "summarize",
    "sort",
    "head",
    "tail",
    "top",
    "rare",
    "deduplicate",
    "sample",
    "measure",
    "alert",
    "changed",
    "stable",
    "sustained",
    "throttle",
    "derivative",
    "ewma",
    "latest",
    "expire",
    "enumerate",
];

/// What is known of the events at one place.
#[derive(Clone)]
enum Events {
    /// Those with equal values of these expressions are in the same share. With none, all are.
    Keyed(Vec<String>),
    /// The key was such, before the operator at this span.
    Changed(Span),
    /// Why there never was a key.
    Scattered(String),
}

/// Inside one of the user's own operators: its definition, its call, and the same for that call.
#[derive(Clone, Copy)]
struct Site<'p>(Option<(&'p Definition, &'p Call, &'p Site<'p>)>);

struct Walk<'p> {
    text: &'p str,
    definitions: Vec<&'p Definition>,
    stateful: Vec<Span>,
    /// The topic that is read, if any.
    topic: Option<&'p str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Pipeline,
    /// The plan has no stages for what is in such a block.
    Try,
    /// A window that is the same for all keys.
    Window,
    /// A `by` of the key, where anything is right.
    Key,
}

pub fn check(
    plan: &Plan,
    text: &str,
    registry: &Registry,
    published: &[(String, Publication)],
) -> Result<()> {
    let (program, pattern) = (weir_api::parse(text, registry, None)?, plan.source().subscribes());
    let definitions = program.declarations.iter().filter_map(|declaration| match declaration {
        Declaration::Def(definition) => Some(definition),
        Declaration::Let(..) => None,
    });
    let topic = pattern.map(|pattern| pattern.as_str());
    let walk = Walk { text, definitions: definitions.collect(), stateful: plan.stateful(), topic };
    let mut feeders =
        published.iter().filter(|(_, publish)| pattern.is_some_and(|own| publish.may_feed(own)));
    let mut events = match feeders.next() {
        None if topic.is_none() => Events::Scattered("each node gets only some of these events".into()),
        None => Events::Scattered("no pipeline of the stack publishes to it with a key".into()),
        Some((first, publish)) => {
            match (&publish.key, feeders.find(|(_, other)| other.key_text() != publish.key_text())) {
                (None, _) => Events::Scattered(format!("`{first}` publishes to it with no key")),
                (_, Some((other, _))) => {
                    Events::Scattered(format!("`{first}` and `{other}` give it different keys"))
                }
                (Some(key), None) => {
                    let varying = key.iter().filter(|part| part.value.as_constant().is_none());
                    let parts = Vec::from_iter(varying.map(|part| part.text.clone()));
                    match parts.iter().find(|part| !is_repeatable(part, registry)) {
                        Some(part) => {
                            Events::Scattered(format!("`{part}` need not be the same here as in `{first}`"))
                        }
                        None => Events::Keyed(parts),
                    }
                }
            }
        }
    };
    walk.block(&program.pipeline, &mut events, Site(None), Within::Pipeline)
}

fn blocks<'c>(call: &'c Call, name: &str) -> impl Iterator<Item = &'c [Call]> {
    call.args.iter().filter(move |(given, _)| *given == name).filter_map(|(_, arg)| match &arg.kind {
        ArgKind::Block(calls) => Some(&calls[..]),
        _ => None,
    })
}

/// The target, if it is given, and the value of each argument of this name.
fn terms<'c>(call: &'c Call, name: &str) -> impl Iterator<Item = (Option<&'c Expr>, &'c Expr)> {
    call.args.iter().filter(move |(given, _)| *given == name).filter_map(|(_, arg)| match &arg.kind {
        ArgKind::Assignment { target, value } => Some((target.as_ref(), value)),
        ArgKind::Expr(value) => Some((None, value)),
        _ => None,
    })
}

/// A session, or so many events, would be cut differently in each share.
fn is_aligned(window: &Call) -> bool {
    window.args.iter().all(|(name, arg)| match (*name, &arg.kind) {
        ("size", ArgKind::Word(pieces)) => {
            matches!(&pieces[..], [Piece::Text(size)] if weir_api::time::parse_duration(size).is_some() && size.parse::<u64>().is_err())
        }
        _ => *name != "session",
    })
}

fn is_path(text: &str) -> bool {
    text.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter))
}

/// Whether this expression gives the same value for an event in every pipeline and at every time.
fn is_repeatable(text: &str, registry: &Registry) -> bool {
    let mut volatile = registry.functions.iter().filter(|function| function.volatile);
    !text.contains('$') && !volatile.any(|function| text.contains(&format!("{}(", function.name)))
}

/// Whether writing to `field` may change the value of `key`.
fn touches(field: &str, key: &str) -> bool {
    let is_below = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let words = |text| {
        str::split(text, |letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
    };
    match is_path(field) && is_path(key) {
        _ if field.starts_with('$') || words(field).chain(words(key)).any(|word| word == "this") => true,
        true => is_below(field, key) || is_below(key, field),
        false => words(field).next().is_none_or(|root| words(key).any(|word| word == root)),
    }
}

impl Events {
    fn change_if(&mut self, span: Span, is_changed: impl Fn(&str) -> bool) {
        if matches!(self, Self::Keyed(key) if key.iter().any(|part| is_changed(part))) {
            *self = Self::Changed(span);
        }
    }
}

impl Walk<'_> {
    fn spell(&self, expr: &Expr, site: Site) -> String {
        if let (ExprKind::Variable(name), Some((definition, call, caller))) = (&expr.kind, site.0)
            && let Some(index) = definition.params.iter().position(|param| param.text == *name)
            && let ArgKind::Expr(argument) = &call.args[index].1.kind
        {
            return self.spell(argument, *caller);
        }
        self.text[expr.span.range()].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn block(&self, calls: &[Call], events: &mut Events, site: Site, within: Within) -> Result<()> {
        calls.iter().try_for_each(|call| self.call(call, events, site, within))
    }

    /// Goes through blocks that each get some of the events, and whose results come together again.
    fn branches(
        &self,
        call: &Call,
        names: &[&str],
        events: &mut Events,
        site: Site,
        within: Within,
    ) -> Result<()> {
        let before = events.clone();
        for block in names.iter().flat_map(|name| blocks(call, name)) {
            let mut own = before.clone();
            self.block(block, &mut own, site, within)?;
            if !matches!(own, Events::Keyed(_)) {
                *events = own;
            }
        }
        Ok(())
    }

    fn call(&self, call: &Call, events: &mut Events, site: Site, within: Within) -> Result<()> {
        let (name, span) = (&*call.name.text, call.span);
        let spelled = |argument| {
            let spell = |(target, value)| {
                (self.spell(Option::unwrap_or(target, value), site), self.spell(value, site))
            };
            terms(call, argument).map(spell).collect::<Vec<(String, String)>>()
        };
        let is_written =
            |terms: &[(String, String)], key: &str| terms.iter().any(|(target, _)| touches(target, key));
        let is_kept = |terms: &[(String, String)], key: &str| {
            terms.iter().all(|(target, value)| target == value || !touches(target, key))
                && terms.iter().any(|(target, _)| target == key && is_path(key))
        };
        let is_replaced =
            |terms: &[(String, String)], key: &str| is_written(terms, key) && !is_kept(terms, key);
        if let Some(definition) = self.definitions.iter().find(|definition| definition.name.text == name) {
            return self.block(&definition.body, events, Site(Some((definition, call, &site))), within);
        }
        match name {
            "if" => self.branches(call, &["then", "else"], events, site, within)?,
            "fork" => self.branches(call, &["pipeline"], &mut events.clone(), site, within)?,
            "try" => {
                let inside = if within == Within::Pipeline { Within::Try } else { within };
                self.branches(call, &["block"], events, site, inside)?;
                let mut errors = events.clone();
                errors.change_if(span, |_| true);
                self.branches(call, &["catch"], &mut errors, site, inside)?;
                let goes_on = |block: &[Call]| {
                    block.last().is_none_or(|last| !["to", "publish", "discard"].contains(&&*last.name.text))
                };
                events.change_if(span, |_| blocks(call, "catch").any(goes_on));
            }
            "set" => events.change_if(span, |key| is_written(&spelled("assignments"), key)),
            "drop" => events.change_if(span, |key| is_written(&spelled("fields"), key)),
            "enrich" => events.change_if(span, |key| is_written(&spelled("into"), key)),
            "rename" => events.change_if(span, |key| {
                spelled("pairs").iter().any(|(new, old)| touches(new, key) || touches(old, key))
            }),
            "select" if within == Within::Key => {
                events.change_if(span, |key| !is_path(key) || is_replaced(&spelled("fields"), key))
            }
            "select" => events.change_if(span, |key| !is_kept(&spelled("fields"), key)),
            "by" => {
                let keys = spelled("keys");
                self.require(call, events, &keys, within)?;
                self.branches(call, &["block"], events, site, Within::Key)?;
                events.change_if(span, |key| match within {
                    Within::Key => is_replaced(&keys, key),
                    _ => !is_kept(&keys, key),
                });
            }
            "window" if within == Within::Key || is_aligned(call) => {
                let inside = if within == Within::Key { within } else { Within::Window };
                self.branches(call, &["block"], events, site, inside)?;
                let mut late = events.clone();
                self.branches(
                    call,
                    &["late"],
                    &mut late,
                    site,
                    if within == Within::Key { within } else { Within::Try },
                )?;
                // With no key, it would still hand out each share's windows apart.
                self.require_some_key(call, &late, within)?;
                *events = late;
            }
            _ if PASSING.contains(&name) => {}
            _ if within == Within::Key => events.change_if(span, |key| {
                let assigned =
                    ["by", "keys", "key", "field"].map(|argument| is_replaced(&spelled(argument), key));
                let is_target =
                    ["results", "into"].iter().any(|argument| is_written(&spelled(argument), key));
                !KEEPING.contains(&name) || !is_path(key) || is_target || assigned.contains(&true)
            }),
            "summarize" => {
                let keys = spelled("by");
                self.require(call, events, &keys, within)?;
                events.change_if(span, |key| !is_kept(&keys, key));
            }
            "deduplicate" if spelled("keys").is_empty() => self.require_some_key(call, events, within)?,
            "deduplicate" => self.require(call, events, &spelled("keys"), within)?,
            _ => {
                let is_hidden = within != Within::Pipeline && !RESHAPING.contains(&name);
                if is_hidden || self.stateful.contains(&span) {
                    self.require(call, events, &[], within)?;
                }
                events.change_if(span, |_| true);
            }
        }
        Ok(())
    }

    /// For an operator that is right with any key.
    fn require_some_key(&self, call: &Call, events: &Events, within: Within) -> Result<()> {
        match events {
            Events::Scattered(_) | Events::Changed(_)
                if call.name.text != "window" || self.topic.is_none() =>
            {
                self.require(call, events, &[], within)
            }
            _ => Ok(()),
        }
    }

    /// `groups` are the names and values of what the operator groups by.
    fn require(
        &self,
        call: &Call,
        events: &Events,
        groups: &[(String, String)],
        within: Within,
    ) -> Result<()> {
        let is_grouped = |part: &String| groups.iter().any(|(_, value)| value == part);
        if within == Within::Key || matches!(events, Events::Keyed(key) if key.iter().all(is_grouped)) {
            return Ok(());
        }
        let (name, what) =
            (&call.name.text, if groups.is_empty() { "all events" } else { "all events of a key" });
        let error = Diagnostic::error(format!("`{name}` must see {what}, but the nodes share them out"))
            .label(call.name.span, "would get only a part");
        let key = match groups {
            [] => "--key 0".to_owned(),
            _ => format!("--key {}", groups.iter().map(|(_, value)| &**value).collect::<Vec<_>>().join(", ")),
        };
        let or_by = if groups.is_empty() {
            ", which sends all to one node; or put it in `by KEY { … }` and use that key"
        } else {
            ""
        };
        let again = format!(
            "end the pipeline before it in `publish TOPIC {key}`{or_by}. Then go on in another, from `subscribe TOPIC`"
        );
        Err(match (events, self.topic) {
            (Events::Scattered(why), Some(topic)) => error.help(format!(
                "it reads `{topic}`, and {why}; give every `publish` to that topic `{key}`{or_by}"
            )),
            (Events::Scattered(why), None) => error.help(format!("{why}; {again}")),
            (Events::Changed(span), _) => error.label(*span, "may change the topic's key").help(again),
            (Events::Keyed(own), _) => {
                error.help(format!("they are shared by `{}`; group by that too, or {again}", own.join(", ")))
            }
        })
    }
}
