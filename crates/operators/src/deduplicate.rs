use std::num::NonZeroU64;

use weir_api::state::{KeySet, Strings, hash, over_budget};
use weir_api::{
    Context, Demand, Events, Expr, Flow, Operator, OperatorDef, Options, Result, Turn, Value, group_key,
};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Deduplicate>("deduplicate").example(
        "deduplicate host",
        "{\"host\":\"a\",\"n\":1}\n{\"host\":\"b\",\"n\":2}\n{\"host\":\"a\",\"n\":3}",
        "{\"host\":\"a\",\"n\":1}\n{\"host\":\"b\",\"n\":2}",
    )
}

/// Keeps the first event with each key.
///
/// The keys must fit in the memory budget: a million short ones take about 40 MB.
#[derive(Options)]
struct Deduplicate {
    /// What makes events the same; the whole event by default.
    #[option(positional)]
    keys: Option<Vec<Expr>>,
    /// Forgets a key once between N and twice N other keys have come since it last did.
    keep: Option<NonZeroU64>,
}

impl Operator for Deduplicate {
    /// The keys of the current generation and, with `keep`, of the one before.
    type State = (KeySet, KeySet);

    fn push<'a>(&'a self, turn: Turn<Self::State>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let mut keys = Strings::default();
        let hashes = Vec::from_iter(events.iter().map(|event| {
            hash(keys.push_with(|key| match &self.keys {
                Some(exprs) => {
                    exprs.iter().for_each(|expr| group_key(expr.eval(&cx.env(event)), key, &cx.arena))
                }
                None => group_key(Value::Record(event.record), key, &cx.arena),
            }))
        }));
        let (recent, older) = turn.take()?;
        if let Some(keep) = self.keep {
            let mut keys = keys.iter().zip(hashes);
            events.retain(|_| {
                let (key, hash) = keys.next().expect("each event has a key");
                let is_new = recent.insert(key, hash).1 && older.find(key, hash).is_none();
                if recent.keys().len() as u64 > keep.get() {
                    *older = std::mem::take(recent);
                }
                is_new
            });
        } else {
            let mut unused = recent.keys().len() as u32;
            let mut numbers = recent.insert_all(&keys, &hashes).into_iter();
            events.retain(|_| {
                numbers.next().filter(|&number| number == unused).inspect(|_| unused += 1).is_some()
            });
        }
        if recent.size() + older.size() > cx.budget {
            return Err(over_budget("the keys", cx.budget, "forget old keys with `--keep N`"));
        }
        Ok(Flow::Continue)
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.keys
            .as_ref()
            .map_or_else(Demand::default, |keys| downstream.filtered(keys.iter().map(|key| &key.reads)))
    }
}
