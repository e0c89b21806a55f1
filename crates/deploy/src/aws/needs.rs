//! What a pipeline needs as a function, or why it cannot be one.

use serde_json::{Value, json};
use weir_api::{Asked, Diagnostic, Publication, Result, TopicPattern, Use};
use weir_cloud::aws::{DOMAINS, is_region};
use weir_engine::Plan;
use weir_node::Folder;

use crate::contents::Unit;

pub struct Function {
    pub name: String,
    pub trigger: Trigger,
    /// With their stages.
    pub publications: Vec<(usize, Publication)>,
    /// What its sinks do, and to what.
    pub grants: Vec<(&'static [&'static str], Value)>,
    pub asked: Asked,
    /// The variables whose values are in its role or trigger, and so cannot be parameters.
    pub fixed: std::collections::BTreeMap<String, String>,
}

#[derive(Clone)]
pub enum Trigger {
    Topic(TopicPattern),
    Queue { arn: Value, has_notifications: bool },
    Stream { arn: Value, is_from_end: bool },
    Objects(Objects),
    Http { token: Option<String>, path: Option<String> },
}

#[derive(Clone)]
pub struct Objects {
    pub bucket: String,
    pub key: String,
}

/// `parts` follow the partition. None of them is read as a template.
pub fn arn(parts: impl IntoIterator<Item = Value>) -> Value {
    let all = [json!("arn:"), json!({"Ref": "AWS::Partition"})].into_iter().chain(parts);
    json!({"Fn::Join": ["", Vec::from_iter(all)]})
}

fn own_arn(service: &str, region: Option<&str>, resource: String) -> Value {
    let region = region.map_or(json!({"Ref": "AWS::Region"}), Value::from);
    arn([
        json!(format!(":{service}:")),
        region,
        json!(":"),
        json!({"Ref": "AWS::AccountId"}),
        json!(resource),
    ])
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte))
}

impl Objects {
    /// `None` if the bucket's name is not one of S3's.
    fn of(used: &Use) -> Option<Self> {
        let word = used.stretches("location").first()?;
        let address = word.strip_prefix("s3://").unwrap_or(word);
        let is_option = |at: &usize| {
            address[at + 1..]
                .split_once('=')
                .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_'))
        };
        let end = address.match_indices('?').map(|(at, _)| at).find(is_option).unwrap_or(address.len());
        let (bucket, key) = address[..end].split_once('/').unwrap_or((&address[..end], ""));
        is_plain(bucket).then(|| Self { bucket: bucket.into(), key: key.into() })
    }

    /// What every key begins with, as far as neither a pattern, a policy nor a template reads anything into it.
    fn prefix(&self) -> &str {
        self.key.split(['*', '?', '[', '$', '{']).next().unwrap_or_default()
    }

    pub fn arn(&self) -> Value {
        arn([json!(format!(":s3:::{}/{}*", self.bucket, self.prefix()))])
    }

    fn reading(&self) -> [(&'static [&'static str], Value); 2] {
        [
            (&["s3:GetObject"], self.arn()),
            (&["s3:ListBucket"], arn([json!(format!(":s3:::{}", self.bucket))])),
        ]
    }

    /// As a followed location chooses its objects.
    pub fn holds(&self, bucket: &str, key: &str) -> bool {
        let own = if self.key.ends_with("**") { format!("{}/*", self.key) } else { self.key.clone() };
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let is_below =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || own.is_empty() || own.ends_with('/');
        bucket == self.bucket
            && (key.strip_prefix(&own).is_some_and(is_below)
                || glob::Pattern::new(&own).is_ok_and(|pattern| pattern.matches_with(key, options)))
    }
}

fn refuse<T>(used: &Use, reason: &str, help: &str) -> Result<T> {
    Err(Diagnostic::error(format!("`{}` {reason}", used.connector)).at(used.span).help(help))
}

fn queue_arn(used: &Use) -> Result<Value> {
    let url = used.word("url").and_then(|word| url::Url::parse(word).ok());
    let host =
        url.as_ref().and_then(url::Url::domain).filter(|host| DOMAINS.iter().any(|own| host.ends_with(own)));
    let region = used.word("region").or(host.and_then(|host| host.split('.').find(|label| is_region(label))));
    match url.as_ref().and_then(|url| url.path().strip_prefix('/')?.split_once('/')).zip(region) {
        Some(((account, name), region)) if is_plain(account) && is_plain(name) && is_region(region) => {
            Ok(arn([json!(format!(":sqs:{region}:{account}:{name}"))]))
        }
        _ => refuse(
            used,
            "must name one queue, so that a role can allow it",
            "write its whole URL, with the region",
        ),
    }
}

/// Of a stream or a function, whose name events may end.
fn named_arn(used: &Use, argument: &str, service: &str, kind: &str) -> Result<Value> {
    let stretches = used.stretches(argument);
    let name = stretches.first().filter(|name| !name.is_empty() && is_plain(name));
    match name.map(|name| format!("{name}{}", if stretches.len() > 1 { "*" } else { "" })) {
        Some(name) if name.starts_with("arn:") => Ok(name.into()),
        Some(name) => {
            Ok(own_arn(service, used.word("region").filter(|name| is_region(name)), format!(":{kind}{name}")))
        }
        None => refuse(
            used,
            "must begin its name with fixed text, so that a role can allow it",
            "write `NAME` or `NAME-${…}`",
        ),
    }
}

impl Trigger {
    pub fn of(plan: &Plan) -> Result<Self> {
        let source = plan.stages()[0].span;
        let triggers = "a function is started by `subscribe`, `from sqs`, `from kinesis`, `from s3 --follow` or `from webhook`";
        if !plan.source().facts().endless {
            return Err(Diagnostic::error("this source ends, and nothing would start its function")
                .at(source)
                .help(triggers));
        }
        if let Some(pattern) = plan.source().subscribes() {
            if plan.source().following().is_some_and(|own| own.start() != weir_api::Start::Stored) {
                let error = Diagnostic::error("`--start` cannot move a trigger on Lambda");
                return Err(error.at(source).help("leave it out"));
            }
            return Ok(Self::Topic(pattern.clone()));
        }
        let Some(used) = plan.source_use() else {
            return Err(Diagnostic::error("Lambda has no trigger for this source").at(source).help(triggers));
        };
        let (trigger, kept): (_, &[&str]) = match &*used.connector {
            "sqs" => (
                Self::Queue { arn: queue_arn(used)?, has_notifications: used.has("s3") },
                &["url", "region", "s3"],
            ),
            "kinesis" => {
                let arn = named_arn(used, "stream", "kinesis", "stream/")?;
                (
                    Self::Stream { arn, is_from_end: used.word("start") == Some("end") },
                    &["stream", "region", "start"],
                )
            }
            "s3" => match Objects::of(used) {
                Some(objects) => (Self::Objects(objects), &["location", "follow", "interval"]),
                None => return refuse(used, "names no bucket of AWS's", triggers),
            },
            "webhook" => {
                let [token, path] = ["token", "path"].map(|name| used.word(name).map(str::to_owned));
                (Self::Http { token, path }, &["address", "token", "path"])
            }
            _ => return refuse(used, "has no trigger on Lambda", triggers),
        };
        match used.given().find(|name| !kept.contains(name)) {
            Some(name) => refuse(
                used,
                &format!("cannot have `--{name}` on Lambda, which does the receiving itself"),
                "leave it out",
            ),
            None => Ok(trigger),
        }
    }
}

fn grant(used: &Use, trigger: &Trigger) -> Result<Option<(&'static [&'static str], Value)>> {
    if used.has("certfile") || used.has("keyfile") {
        return refuse(
            used,
            "has a private key in a file, which weir does not put into a bundle",
            "use a token, from `secret(\"NAME\")`",
        );
    }
    Ok(Some(match &*used.connector {
        "file" | "unix" | "index" | "table" => {
            return refuse(
                used,
                "writes to the function's own machine, which Lambda discards",
                "write to a bucket: `to s3://BUCKET/KEY`",
            );
        }
        "exec" => {
            return refuse(
                used,
                "runs a program that Lambda's image does not have",
                "use `to lambda`, or a module in JavaScript",
            );
        }
        "tcp" | "zmq" if used.has("listen") || (used.connector == "zmq" && !used.has("connect")) => {
            return refuse(
                used,
                "would wait for peers, but nothing can connect to a function",
                "connect to them",
            );
        }
        "s3" => {
            let Some(mut to) = Objects::of(used) else { return Ok(None) };
            // Each object's number goes before the ending.
            to.key = weir_api::split_endings(&to.key).0.to_owned();
            if let Trigger::Objects(from) = trigger
                && from.bucket == to.bucket
                && (to.prefix().starts_with(from.prefix()) || from.prefix().starts_with(to.prefix()))
            {
                return refuse(
                    used,
                    "writes where the function reads, so it would start itself for ever",
                    "write under another prefix",
                );
            }
            (&["s3:PutObject", "s3:AbortMultipartUpload"], to.arn())
        }
        "sqs" => (&["sqs:SendMessage"], queue_arn(used)?),
        "kinesis" => (&["kinesis:PutRecords"], named_arn(used, "stream", "kinesis", "stream/")?),
        "lambda" => (&["lambda:InvokeFunction"], named_arn(used, "function", "lambda", "function:")?),
        _ => return Ok(None),
    }))
}

pub fn of(unit: &Unit, folder: &Folder) -> Result<Function> {
    let (plan, trigger) = (&unit.plan, Trigger::of(&unit.plan)?);
    let elsewhere = "run this pipeline in a node, as with `weir deploy kubernetes`";
    if let Some(span) = weir_cluster::first_stateful(plan, unit.locator.text(), folder.registry()) {
        let error = Diagnostic::error("a function keeps nothing from one batch to the next");
        return Err(error.label(span, "needs to").help(elsewhere));
    }
    if let Some(stage) = plan.stages().iter().find(|stage| ["import", "index"].contains(&&*stage.name)) {
        return Err(Diagnostic::error("a function has no state folder").at(stage.span).help(elsewhere));
    }
    if let Some(module) = unit.processes(folder).first() {
        return Err(Diagnostic::error(format!(
            "the module `{module}` may run as a process, and Lambda's image has no language for it"
        ))
        .help(format!("write it with `runtime: js`, or {elsewhere}")));
    }
    let mut publications = Vec::new();
    unit.pipeline.plan().map_err(|problem| Diagnostic::error(problem.message))?.0.replace_topics(
        |stage, publish, _| {
            if publish.name().is_none() {
                let error = Diagnostic::error(
                    "events cannot name a topic here, since each is made before the function runs",
                );
                return Err(error.help("publish to fixed names, in `if` branches"));
            }
            if publish.key.is_some() {
                crate::lambda::outlet(unit.pipeline, &publish, "events", true)?;
            }
            publications.push((stage, publish));
            Ok(None)
        },
    )?;
    let sinks = plan.uses().iter().filter(|used| !used.is_source);
    let mut grants =
        sinks.filter_map(|used| grant(used, &trigger).transpose()).collect::<Result<Vec<_>>>()?;
    for table in unit.tables() {
        match &*table.connector {
            "s3" => grants.extend(Objects::of(table).iter().flat_map(Objects::reading)),
            "file" if table.words("paths").all(|path| !path.starts_with('/')) => {}
            "http" | "https" | "ftp" | "ftps" | "gcs" | "azure-blob" => {}
            _ => {
                return refuse(
                    table,
                    "cannot be a function's table",
                    "use a file in the stack, a bucket or a URL",
                );
            }
        }
    }
    let shown = format!("{grants:?}")
        + &match &trigger {
            Trigger::Queue { arn, .. } | Trigger::Stream { arn, .. } => arn.to_string(),
            Trigger::Objects(objects) => objects.arn().to_string(),
            _ => String::new(),
        };
    if unit.locator.mask(&shown) != shown {
        return Err(Diagnostic::error(
            "a secret names a queue, a stream or a bucket, and would be written into the template",
        )
        .help("use a variable of weir.yaml for it"));
    }
    let (name, asked) = (unit.pipeline.name.clone(), plan.asked().clone());
    let places =
        plan.uses().iter().filter(|used| ["s3", "sqs", "kinesis", "lambda"].contains(&&*used.connector));
    let places = Vec::from_iter(
        places
            .flat_map(|used| {
                ["location", "url", "stream", "function", "region"].map(|name| used.stretches(name))
            })
            .flatten(),
    );
    let values = asked.variables.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let fixed = values
        .filter(|(_, value)| !value.is_empty() && places.iter().any(|place| place.contains(value)))
        .collect();
    Ok(Function { name, trigger, publications, grants, asked, fixed })
}
