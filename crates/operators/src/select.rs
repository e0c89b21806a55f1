use weir_api::{Assignment, Context, Demand, Events, Expr, Fields, OperatorDef, Options, Step, Transform};

use crate::builder::Builder;

pub fn definition() -> OperatorDef {
    OperatorDef::new("select", |Select { fields }| {
        let (mut builder, mut values) = (Builder::default(), Vec::new());
        for field in fields {
            builder.add(field.target, field.span)?;
            values.push(field.value);
        }
        Ok(vec![Step::transform(Projection { builder, values })])
    })
    .example(
        "select user.name, kb = bytes / 1000",
        r#"{"bytes":2000,"user":{"id":7,"name":"ada"}}"#,
        r#"{"user":{"name":"ada"},"kb":2}"#,
    )
}

/// Builds a new event from the fields and values listed.
#[derive(Options)]
struct Select {
    /// A field keeps its name, nested as it is written here. A missing one is null.
    #[option(positional)]
    fields: Vec<Assignment>,
}

struct Projection {
    builder: Builder,
    values: Vec<Expr>,
}

impl Transform for Projection {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in events {
            let env = cx.env(event);
            event.record = self.builder.build(|index| self.values[index].eval(&env), &cx.arena);
        }
    }

    fn needs(&self, downstream: Demand) -> Demand {
        Demand { fields: Fields::NONE, ..downstream }.reading(self.values.iter().map(|value| &value.reads))
    }
}
