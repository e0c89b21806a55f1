use weir_api::{
    Context, Event, EventTime, Events, Expr, Fields, OperatorDef, Options, Record, Result, group_key,
};

use super::{Arrival, Rule, Watched};

pub fn definition() -> OperatorDef {
    OperatorDef::new("changed", Changed::steps).example(
        r#"changed state --initial "ok""#,
        "{\"state\":\"ok\"}\n{\"state\":\"critical\"}\n{\"state\":\"critical\"}\n{\"state\":\"ok\"}",
        "{\"state\":\"critical\"}\n{\"state\":\"ok\"}",
    )
}

/// Keeps each event whose value differs from that of the event before.
#[derive(Options)]
struct Changed {
    #[option(flatten)]
    value: Watched,
    /// The value before the first event, which otherwise always counts as a change.
    initial: Option<Expr>,
}

impl Changed {
    fn write_initial<'a>(&'a self, last: &mut Vec<u8>, cx: &'a Context) {
        let env = cx.env(&Event::new(Record::EMPTY));
        self.initial.iter().for_each(|initial| group_key(initial.eval(&env), last, &cx.arena));
    }
}

impl Rule for Changed {
    /// The last value. It is empty before the first.
    type State = Vec<u8>;

    fn time(&self) -> Option<&EventTime> {
        None
    }

    fn reads(&self) -> Option<&Fields> {
        Some(&self.value.0.reads)
    }

    fn see<'a>(&'a self, last: &mut Vec<u8>, arrival: Arrival<'a>, out: &mut Events<'a>) -> Result<()> {
        if last.is_empty() {
            self.write_initial(last, arrival.cx);
        }
        out.extend(self.value.update(last, &arrival).then_some(arrival.event));
        Ok(())
    }
}
