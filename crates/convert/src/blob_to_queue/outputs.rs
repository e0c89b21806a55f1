//! The branch that each of blob-to-queue's outputs becomes.

use weir_api::{Diagnostic, Result};

use crate::Translation;
use crate::settings::Settings;

/// Each has a section of its name. RabbitMQ's is spelled both ways.
const NAMES: [&str; 15] = [
    "stdout",
    "file",
    "summary",
    "elasticsearch",
    "eventhub",
    "kafka",
    "ampq",
    "amqp",
    "mqtt",
    "keyval",
    "zeromq",
    "redis",
    "fluent",
    "logstash",
    "fluxdb",
];

const FLOW_TAGS: &str = "mac,rule,src_ip,src_port,dst_ip,dst_port,protocol,direction,action,state";

/// A section that `output` does not list is passed over. Topics, queues and indexes are named after the
/// container unless their section names them.
pub fn all(settings: &mut Settings, container: &str, out: &mut Translation) -> Result<Vec<String>> {
    let listed = settings.texts("output")?.join(",").to_ascii_lowercase();
    let listed = if listed.is_empty() { vec!["stdout"] } else { listed.split(',').map(str::trim).collect() };
    if let Some(name) = listed.iter().find(|name| !NAMES.contains(name)) {
        let error = Diagnostic::error(format!("`output` has `{name}`, which is not an output"));
        return Err(error.help(format!("choose from {}", NAMES.join(", "))).suggest(name, NAMES));
    }
    let mut branches = Vec::new();
    for name in NAMES {
        let section = settings.take(name);
        if listed.contains(&name) {
            let mut output = Output { section: Settings::of(section, name)?, container, out };
            branches.push(output.branch(name)?);
            output.section.finish()?;
        }
    }
    Ok(branches)
}

struct Output<'o> {
    section: Settings,
    container: &'o str,
    out: &'o mut Translation,
}

impl Output<'_> {
    fn word(&mut self, key: &'static str, default: &str) -> Result<String> {
        let text = self.section.filled(key)?.unwrap_or_else(|| default.to_owned());
        Ok(self.out.word(&self.section.name(key), &text))
    }

    fn named(&mut self, key: &'static str) -> Result<String> {
        Ok(format!("--{key} {}", self.word(key, self.container)?))
    }

    fn secret(&mut self, key: &'static str) -> Result<Option<String>> {
        Ok(self.section.filled(key)?.map(|secret| self.out.secret(&self.section.name(key), &secret)))
    }

    fn words(&mut self, key: &'static str) -> Result<String> {
        let (texts, setting) = (self.section.texts(key)?, self.section.name(key));
        Ok(texts.iter().map(|text| format!(" {}", self.out.word(&setting, text))).collect())
    }

    fn branch(&mut self, name: &str) -> Result<String> {
        if name == "fluxdb" {
            return self.points();
        }
        let formats: &[_] = match name {
            "summary" => &["json", "flat", "csv"],
            "elasticsearch" | "fluent" | "logstash" => &["json", "flat", "ecs"],
            _ => &["json", "flat", "csv", "ecs"],
        };
        let format = self.section.choice("format", formats)?.unwrap_or("json");
        let (writer, ending) = if format == "csv" { ("csv --no-header", "csv") } else { ("json", "json") };
        let shaping = match (name, format) {
            ("summary", _) => match self.section.count("udp_timeout")? {
                Some(seconds) => {
                    format!("if protocol == 17 {{ connections --timeout {seconds}s }} else {{ connections }}")
                }
                None => "connections".to_owned(),
            },
            (_, "ecs") => "normalize ecs".to_owned(),
            _ => "flat".to_owned(),
        };
        Ok(format!("{shaping} | to {} write {writer}", self.sink(name, ending)?))
    }

    fn sink(&mut self, name: &str, ending: &str) -> Result<String> {
        Ok(match name {
            "stdout" => name.to_owned(),
            "file" => format!("file {}", self.word("filename", &format!("flows.{ending}"))?),
            "summary" => format!("file {}", self.word("filename", &format!("summary.{ending}"))?),
            "elasticsearch" => {
                let token = self.secret("serviceToken")?.map(|token| format!(" --bearer {token}"));
                format!(
                    "elasticsearch{} {}{}",
                    self.words("addresses")?,
                    self.named("index")?,
                    token.unwrap_or_default()
                )
            }
            "eventhub" => {
                let text = self.section.required("connectionString")?;
                let has_hub = text.to_ascii_lowercase().contains("entitypath=") && !self.section.has("hub");
                let hub = if has_hub { String::new() } else { format!(" {}", self.named("hub")?) };
                format!("eventhub {}{hub}", self.out.secret(&self.section.name("connectionString"), &text))
            }
            "kafka" => {
                format!("kafka {} {}", self.word("bootstrapserver", "127.0.0.1:9092")?, self.named("topic")?)
            }
            "ampq" | "amqp" => {
                let server = self.section.required("server")?.replacen("ampq", "amqp", 1);
                format!(
                    "amqp {} {}",
                    self.out.word(&self.section.name("server"), &server),
                    self.named("queue")?
                )
            }
            "mqtt" => format!("mqtt {} {}", self.word("server", "127.0.0.1:1883")?, self.named("topic")?),
            "redis" => format!("redis {} {}", self.word("server", "127.0.0.1:6379")?, self.named("stream")?),
            "fluent" => format!("fluent {} {}", self.word("server", "127.0.0.1:24224")?, self.named("tag")?),
            "keyval" => format!("etcd{}", self.words("server")?),
            "zeromq" => format!("zmq{}", self.words("server")?),
            _ => format!("logstash{}", self.words("server")?),
        })
    }

    /// All that tells two flows of the same second apart is a tag, or InfluxDB would keep only the later one.
    fn points(&mut self) -> Result<String> {
        let place = match self.section.has("bucket") {
            true => format!("{} --org {}", self.named("bucket")?, self.word("org", "")?),
            false => self.named("database")?,
        };
        let token = self.secret("token")?.map(|token| format!(" --token {token}")).unwrap_or_default();
        Ok(format!(
            "to influxdb {} {place}{token} --measurement flows --tags {FLOW_TAGS}",
            self.word("server", "127.0.0.1:8086")?
        ))
    }
}
