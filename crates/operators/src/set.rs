use weir_api::{Assignment, Context, Demand, Diagnostic, Events, OperatorDef, Options, Step, Transform};

use crate::builder::assign;

pub fn definition() -> OperatorDef {
    OperatorDef::new("set", |set: Set| match set.assignments.iter().find(|assignment| !assignment.is_named) {
        Some(unnamed) => {
            Err(Diagnostic::error("this value has no name").at(unnamed.span).help("write `set NAME = VALUE`"))
        }
        None => Ok(vec![Step::transform(set)]),
    })
    .example(
        "set size.kb = bytes / 1000, large = size.kb > 1",
        r#"{"bytes":2500}"#,
        r#"{"bytes":2500,"size":{"kb":2.5},"large":true}"#,
    )
    .example("set this = {id: 7, ...user}", r#"{"user":{"name":"ada"}}"#, r#"{"id":7,"name":"ada"}"#)
}

/// Gives fields new values.
///
/// A field that exists keeps its place, and a new one comes last. Where `a` is not a record, `a.b`
/// becomes a key spelled `"a.b"`, so that `a` is not lost.
#[derive(Options)]
struct Set {
    /// Each sees what those before it did. `this` is the whole event.
    #[option(positional)]
    assignments: Vec<Assignment>,
}

impl Transform for Set {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in events {
            for assignment in &self.assignments {
                let env = cx.env(event);
                event.record = assign(assignment, event.record, &env);
            }
        }
    }

    fn needs(&self, downstream: Demand) -> Demand {
        let mut demand =
            downstream.reading(self.assignments.iter().map(|assignment| &assignment.value.reads));
        self.assignments
            .iter()
            .flat_map(|assignment| &assignment.target)
            .for_each(|target| demand.fields.add(target));
        demand
    }
}
