use weir_api::{
    Context, Demand, Events, Field, Flow, Operator, OperatorDef, Options, Path, Record, Result, Step, Turn,
    Value,
};

pub fn definition() -> OperatorDef {
    OperatorDef::new("enumerate", |Enumerate { field }| {
        Ok(vec![Step::ordered(Numbering(field.unwrap_or_else(|| Path::new(&["#"]))))])
    })
    .example("enumerate row", "{\"a\":7}\n{\"a\":8}", "{\"row\":0,\"a\":7}\n{\"row\":1,\"a\":8}")
}

/// Numbers the events from zero, in a new first field.
#[derive(Options)]
struct Enumerate {
    /// Where the number goes; `#` by default.
    #[option(positional)]
    field: Option<Path>,
}

struct Numbering(Path);

impl Operator for Numbering {
    /// The next number.
    type State = u64;

    fn push<'a>(&'a self, turn: Turn<u64>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let next = turn.take()?;
        for event in events {
            let (record, value) = (event.record, Value::from(std::mem::replace(next, *next + 1)));
            event.record = match self.0.roots() {
                [key] if record.position(key).is_none() => {
                    Record::collect([Field { key, value }].into_iter().chain(record.fields()), &cx.arena)
                }
                _ => self.0.set(record, value, &cx.arena),
            };
        }
        Ok(Flow::Continue)
    }

    fn needs(&mut self, mut downstream: Demand) -> Demand {
        downstream.fields.add(&self.0);
        downstream
    }
}
