//! Prometheus's remote write, version 1.

pub mod receiver;
mod sender;

use weir_api::{ConnectorDef, Part};

/// The NaN that marks the end of a series.
const STALE: u64 = 0x7ff0_0000_0000_0002;
const NAME: &str = "__name__";

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "prometheus",
        source: Some(Part::new(receiver::FromPrometheus::build)),
        target: Some(Part::new(sender::ToPrometheus::build)),
        remote_examples: &[
            r#"from prometheus | where name == "up" | by attributes.instance { alert metric == 0 --for 2min } | to slack"#,
            "from riemann | to prometheus http://victoria.example.org:8428",
        ],
        ..ConnectorDef::default()
    }
}
