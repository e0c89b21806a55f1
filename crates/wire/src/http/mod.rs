//! HTTP and HTTPS.

mod calls;
mod items;
mod links;

mod source;
mod target;

use weir_api::{ConnectorDef, Part};

const PLAIN: &[&str] = &["http", "https"];
const SECURE: &[&str] = &["https"];

pub fn definitions() -> [ConnectorDef; 2] {
    let http = ConnectorDef {
        name: "http",
        schemes: &["http"],
        source: Some(Part::new(|options: source::FromHttp| options.build(PLAIN))),
        target: Some(Part::new(|options: target::ToHttp| options.build(PLAIN))),
        remote_examples: &[
            "from http://example.org/day.csv.gz | head 10",
            "from http PUT pie.dev/put X-API-Token:123 foo=bar",
            "from events.json | to http :8080/ingest --batch-events 500 --compress gzip",
            "from orders.json | to http PUT shop.example.org/orders/${id} X-Shop:${shop} --jobs 8",
            r#"from orders.json | to http ${callback} --allow-host *.example.org --body '{"paid": "'${id}'"}'"#,
        ],
        ..ConnectorDef::default()
    };
    let https = ConnectorDef {
        name: "https",
        schemes: SECURE,
        source: Some(Part::new(|options: source::FromHttp| options.build(SECURE))),
        target: Some(Part::new(|options: target::ToHttp| options.build(SECURE))),
        remote_examples: &[
            r#"from https api.example.org/alerts state==open --interval 1min --bearer ${secret("WEIR_EXAMPLE_TOKEN")}"#,
            r#"to https logs.example.org/ingest --array --oauth-url login.example.org/token --client-id weir --client-secret ${secret("WEIR_EXAMPLE_TOKEN")}"#,
        ],
        ..ConnectorDef::default()
    };
    [http, https]
}
