use weir_api::state::{Sorter, Strings};
use weir_api::{
    Context, Demand, Drain, Event, Events, Facts, Flow, Operator, OperatorDef, Options, Result, SortKey,
    Turn, sort_key,
};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Sort>("sort").example(
        "sort n desc, host",
        "{\"host\":\"b\",\"n\":9}\n{\"host\":\"c\",\"n\":10}\n{\"host\":\"a\",\"n\":9}",
        "{\"host\":\"c\",\"n\":10}\n{\"host\":\"a\",\"n\":9}\n{\"host\":\"b\",\"n\":9}",
    )
}

/// Orders events. Ties keep their order, and null comes last in either direction.
///
/// Text that plainly spells a number, time or address sorts as one. What does not fit in the memory
/// budget goes to a temporary file; with `head` after it, only the first events are held.
#[derive(Options)]
pub struct Sort {
    /// Later keys settle the ties of earlier ones.
    #[option(positional)]
    keys: Vec<SortKey>,
    #[option(skip)]
    wanted: Demand,
}

impl Sort {
    pub fn by(key: SortKey) -> Self {
        Self { keys: vec![key], wanted: Demand::default() }
    }

    fn pack<'a>(&self, event: &Event<'a>, out: &mut Vec<u8>, cx: &'a Context) {
        Event { record: self.wanted.fields.keep(event.record, &cx.arena), ..*event }.pack(out);
    }
}

impl Operator for Sort {
    type State = Sorter;

    fn facts(&self) -> Facts {
        Facts { needs_end: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<Sorter>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let (mut keys, mut payloads) = (Strings::default(), Strings::default());
        for event in &*events {
            let env = cx.env(event);
            keys.push_with(|out| {
                self.keys.iter().for_each(|by| sort_key(by.key.eval(&env), by.descending, out, &cx.arena))
            });
        }
        let Some(limit) = self.wanted.limit.and_then(|limit| usize::try_from(limit).ok()) else {
            events.drain(..).for_each(|event| _ = payloads.push_with(|out| self.pack(&event, out, cx)));
            let sorter = turn.take()?;
            keys.iter()
                .zip(payloads.iter())
                .try_for_each(|(key, payload)| sorter.push(key, payload, cx.budget))?;
            return Ok(Flow::Continue);
        };
        let sorter = turn.take()?;
        for (key, event) in keys.iter().zip(events.drain(..)) {
            if sorter.keep_first(limit).is_none_or(|cutoff| key < cutoff) {
                sorter.push(key, payloads.push_with(|out| self.pack(&event, out, cx)), cx.budget)?;
            }
        }
        Ok(Flow::Continue)
    }

    fn finish<'a>(&'a self, sorter: &mut Sorter, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        Drain::batch(out, cx, || {
            sorter.pop()?.map(|(_, packed)| Event::unpack(packed, &cx.arena)).transpose()
        })
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        let downstream = downstream.held();
        self.wanted = downstream.clone();
        downstream.filtered(self.keys.iter().map(|by| &by.key.reads))
    }
}
