//! eevy's `conf.yml`. Its sources publish to one topic, and each handler is a subscriber.

mod handlers;

use serde_json::Value;
use weir_api::{Diagnostic, Level, Result};

use crate::settings::{Settings, items, scalar};
use crate::{Book, Place, Translation, quoted};

const TOPIC: &str = "events";
const LEVELS: [&str; 6] = ["CRITICAL", "ERROR", "WARNING", "NOTICE", "INFO", "DEBUG"];

struct Handler {
    name: String,
    sink: String,
    /// The patterns that call it, each as often as it names it.
    listeners: Vec<String>,
}

pub fn translate(mut settings: Settings, out: &mut Translation) -> Result<()> {
    let sources = settings.items("sources");
    if sources.is_empty() {
        return Err(settings.error("sources", "is missing"));
    }
    for (index, source) in sources.into_iter().enumerate() {
        add_source(Settings::of(source, &format!("sources[{index}]"))?, out)?;
    }
    let handlers = handlers(&mut settings, out)?;
    for Handler { name, sink, listeners } in &handlers {
        out.add(&format!("handler-{name}"), format!("subscribe {TOPIC}\n{}| {sink}", calls(listeners)));
    }
    let is_logged = settings.has("logs") && add_logs(settings.section("logs")?, &handlers, out)?;
    if handlers.is_empty() && !is_logged {
        out.add("unheard", format!("subscribe {TOPIC} | discard"));
    }
    settings.finish()
}

fn add_source(mut source: Settings, out: &mut Translation) -> Result<()> {
    let kind = source.choice("type", &["http", "sqs"])?.ok_or_else(|| source.error("type", "is missing"))?;
    let (name, from) = if kind == "http" {
        let port = source.count("port")?.ok_or_else(|| source.error("port", "is missing"))?;
        let host = source.filled("bindIp")?.unwrap_or_else(|| {
            let setting = source.name("bindIp");
            out.notes.push(format!(
                "port {port} listens on 127.0.0.1 only; for other machines, set `{setting}` to 0.0.0.0"
            ));
            "127.0.0.1".into()
        });
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        (
            port.to_string(),
            format!("from webhook {} --path /event --echo", out.word(&source.name("bindIp"), &address)),
        )
    } else {
        let url = source.required("url")?;
        let region =
            source.filled("region")?.map(|region| format!(" --region {}", out.word("region", &region)));
        let queue = out.word(&source.name("url"), &url);
        let name =
            url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_owned();
        (name, format!("from sqs {queue}{}\n| set id = uuid()", region.unwrap_or_default()))
    };
    out.add(
        &format!("source-{kind}-{name}"),
        format!("{from}\n| set event = this.get(\"event\") ?? \"\"\n| publish {TOPIC}"),
    );
    source.finish()
}

/// Those that a listener calls. A listener may also spell a handler out in place of its name.
fn handlers(settings: &mut Settings, out: &mut Translation) -> Result<Vec<Handler>> {
    let hosts = settings.texts("allowHosts")?;
    let mut make = |name: String, value: Value, path: String| {
        let sink = handlers::sink(Settings::of(value, &path)?, &hosts, out)?;
        Result::<_>::Ok(Handler { name, sink, listeners: Vec::new() })
    };
    let mut handlers = Vec::new();
    for (name, value) in settings.section("handlers")?.into_members() {
        handlers.push(make(name.clone(), value, format!("handlers.{name}"))?);
    }
    for (pattern, called) in settings.section("listeners")?.into_members() {
        if pattern.split('.').rev().skip(1).any(|segment| segment == "*") {
            return Err(Diagnostic::error(format!("`listeners.{pattern}` has a star before its last part")));
        }
        for (index, item) in items(called).into_iter().enumerate() {
            let path = format!("listeners.{pattern}[{index}]");
            let name = scalar(item.clone());
            let handler = match &name {
                None => handlers.push_mut(make(format!("{pattern}-{}", index + 1), item, path)?),
                Some(name) => {
                    let Some(known) = handlers.iter().position(|handler| handler.name == *name) else {
                        let error = Diagnostic::error(format!(
                            "`{path}` names `{name}`, which is not among `handlers`"
                        ));
                        return Err(error.suggest(name, handlers.iter().map(|handler| &*handler.name)));
                    };
                    &mut handlers[known]
                }
            };
            handler.listeners.push(pattern.clone());
        }
    }
    handlers.retain(|handler| !handler.listeners.is_empty());
    Ok(handlers)
}

fn condition(pattern: &str) -> String {
    match pattern.strip_suffix(".*") {
        _ if ["_", "*"].contains(&pattern) => "true".to_owned(),
        Some(stem) => format!(
            "(event == {} or string(event).starts_with({}))",
            quoted(stem),
            quoted(&format!("{stem}."))
        ),
        None => format!("event == {}", quoted(pattern)),
    }
}

/// Gives an event once for each of the choices whose pattern it matches, with the choice in `field`.
fn each_match<'c>(field: &str, choices: impl Iterator<Item = (&'c String, &'c String)>) -> String {
    let choices: Vec<_> = choices
        .map(|(choice, pattern)| format!("\n    {} if {} else null", quoted(choice), condition(pattern)))
        .collect();
    format!(
        "set {field} = compact([{}\n  ])\n| where not {field}.is_empty()\n| unroll {field}",
        choices.join(",")
    )
}

fn calls(listeners: &[String]) -> String {
    match listeners {
        [only] if condition(only) == "true" => String::new(),
        [only] => format!("| where {}\n", condition(only)),
        _ => format!("| {}\n", each_match("listener", listeners.iter().zip(listeners))),
    }
}

/// Returns whether a log reads the events.
fn add_logs(mut logs: Settings, handlers: &[Handler], out: &mut Translation) -> Result<bool> {
    let level = logs.choice("level", &LEVELS)?.unwrap_or("INFO");
    out.logging.level = Some(match level {
        "CRITICAL" | "ERROR" => Level::Error,
        "WARNING" => Level::Warning,
        "DEBUG" => Level::Debug,
        _ => Level::Info,
    });
    for (key, pipelines) in [("event", "event-"), ("handler", "handler"), ("app", "")] {
        let place = match logs.filled(key)?.as_deref() {
            Some("stdout") => Place::Stdout,
            Some("stderr") | None => Place::Stderr,
            Some(path) => Place::File(path.into()),
        };
        let is_strict = key == "handler" && level != "CRITICAL";
        out.logging.books.push(Book { pipelines, place, is_strict, setting: logs.name(key) });
    }
    let has_entries = ["INFO", "DEBUG"].contains(&level);
    if has_entries {
        out.add("event-log", format!("subscribe {TOPIC} | to log"));
    }
    if has_entries && !handlers.is_empty() {
        let choices = handlers
            .iter()
            .flat_map(|handler| handler.listeners.iter().map(|pattern| (&handler.name, pattern)));
        let calls = each_match("handler", choices);
        out.add(
            "handlers-log",
            format!("subscribe {TOPIC}\n| {calls}\n| select handler, event, id\n| to log"),
        );
    }
    logs.finish().map(|()| has_entries)
}
