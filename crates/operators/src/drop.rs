use weir_api::{Context, Demand, Events, FieldRef, OperatorDef, Options, Transform};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Drop>("drop").example(
        "drop token, user.id",
        r#"{"token":"x","user":{"id":7,"name":"ada"}}"#,
        r#"{"user":{"name":"ada"}}"#,
    )
}

/// Removes fields.
#[derive(Options)]
struct Drop {
    /// An event that lacks one is left as it is.
    #[option(positional)]
    fields: Vec<FieldRef>,
}

impl Transform for Drop {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in events {
            for field in &self.fields {
                event.record = field.remove(event.record, &cx.arena).unwrap_or(event.record);
            }
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        self.fields.iter().for_each(|field| downstream.fields.add(&field.path));
        downstream
    }
}
