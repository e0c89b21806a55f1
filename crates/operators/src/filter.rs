use weir_api::{Context, Demand, Events, Expr, OperatorDef, Options, Transform};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Where>("where").example(
        "where src in 10.0.0.0/8 and port != 22",
        "{\"src\":\"10.1.2.3\",\"port\":443}\n{\"src\":\"192.0.2.1\",\"port\":443}",
        r#"{"src":"10.1.2.3","port":443}"#,
    )
}

/// Keeps the events for which a condition is true.
#[derive(Options)]
struct Where {
    /// Null counts as false.
    #[option(positional)]
    condition: Expr,
}

impl Transform for Where {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        events.retain(|event| self.condition.test(&cx.env(event)));
    }

    fn needs(&self, downstream: Demand) -> Demand {
        downstream.filtered([&self.condition.reads])
    }

    fn condition(&self) -> Option<&Expr> {
        Some(&self.condition)
    }
}
