//! `weir.yaml`.

use std::sync::Arc;

use serde_json::{Map, Value};
use weir_api::{Asked, Diagnostic, FromWord, Options, Result, Secret, Secrets, Size};
use weir_cluster::Cluster;
use weir_convert::quoted;
use weir_engine::Plan;

use super::folder::{CONFIG, Folder};
use crate::state::check_token;

const KEYS: [&str; 7] = ["listen", "token", "hosts", "queue_size", "topics", "variables", "environments"];

#[derive(Default)]
pub struct Config {
    pub listen: Option<String>,
    /// The API's, if it is not to be the one in the state folder, and the secret that it came from.
    pub(crate) token: Option<(Secret, Asked)>,
    pub(crate) environments: Vec<String>,
    /// The names under which the API may be called, beside its addresses.
    pub hosts: Vec<String>,
    /// The most that each sink's queue holds.
    pub(crate) queue_size: u64,
    /// As it is written, if topics are not to be in the state folder.
    pub(crate) topics: Option<String>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    /// With those of the chosen environment laid over them.
    variables: Map<String, Value>,
}

impl Config {
    pub(super) fn parse(text: &str, folder: &Folder) -> Result<Self> {
        let parsed = read_yaml(text, folder).and_then(|keys| Self::of(keys, folder));
        parsed
            .and_then(|config| config.check_queue_size(folder))
            .and_then(|config| config.with_cluster(folder))
            .map_err(|error| error.about(&folder.show(CONFIG)))
    }

    fn of(mut keys: Map<String, Value>, folder: &Folder) -> Result<Self> {
        let chosen = folder.own_environment();
        if let Some(key) = keys.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let error = Diagnostic::error(format!("there is no setting named `{key}`"));
            return Err(error.help(format!("choose from {}", KEYS.join(", "))).suggest(key, KEYS));
        }
        let mut take = |key: &str| keys.remove(key).unwrap_or_default();
        let [listen, token, queue_size, topics] =
            ["listen", "token", "queue_size", "topics"].map(|key| match take(key) {
                Value::Null => None,
                Value::String(word) => Some(word),
                other => Some(other.to_string()),
            });
        let Size(queue_size) = Size::from_word(queue_size.as_deref().unwrap_or("1Gi"))
            .map_err(|wanted| Diagnostic::error(format!("`queue_size` must be {wanted}")))?;
        let hosts = serde_json::from_value::<Option<Vec<String>>>(take("hosts")).map_err(|_| {
            Diagnostic::error("`hosts` must be a list of names").help("write `hosts: [a.example]`")
        })?;
        let mut variables = variables_in(take("variables"), "variables")?;
        let environments = mapping(take("environments"), "environments")?;
        if let Some(name) = chosen.filter(|name| !environments.contains_key(*name)) {
            return Err(Diagnostic::error(format!("there is no environment named `{name}`"))
                .help("add it under `environments`")
                .suggest(name, environments.keys().map(String::as_str)));
        }
        let (token, names) =
            (token.map(|word| token_of(&word, folder)).transpose()?, environments.keys().cloned().collect());
        for (name, own) in environments {
            let own = variables_in(own, &format!("environments.{name}"))?;
            variables.extend(own.into_iter().filter(|_| chosen == Some(&name)));
        }
        Ok(Self {
            listen,
            token,
            environments: names,
            hosts: hosts.unwrap_or_default(),
            queue_size,
            topics,
            cluster: None,
            variables,
        })
    }

    fn with_cluster(self, folder: &Folder) -> Result<Self> {
        let Some(setting) = self.topics.as_ref().filter(|_| !folder.ignores_topics) else { return Ok(self) };
        if setting.split_whitespace().next() != Some("kafka") {
            return Err(Diagnostic::error("`topics` must be one line that begins with `kafka`").help(
                "write `topics: kafka HOST:PORT`, or leave it out to keep topics in the state folder",
            ));
        }
        let (text, secrets) = (self.declarations() + setting, Secrets::default());
        match Cluster::new(&text, folder.environment.as_deref(), &folder.registry, &secrets) {
            Ok(cluster) => Ok(Self { cluster: Some(cluster), ..self }),
            Err(error) => {
                let plain = Diagnostic::error(secrets.mask(error.message())).about("`topics`");
                Err(error.advice().into_iter().fold(plain, |plain, help| plain.help(secrets.mask(help))))
            }
        }
    }

    /// The operator that fills a sink's queue. No later subscriber will want what the sink has had.
    pub(crate) fn filling(&self, topic: &str) -> String {
        format!("publish \"{topic}\" --max-age 1m --max-size {}", self.queue_size)
    }

    fn check_queue_size(self, folder: &Folder) -> Result<Self> {
        match Plan::new(&self.filling("queue"), folder.registry.clone(), Default::default()) {
            Ok(_) => Ok(self),
            Err(error) => Err(Diagnostic::error(error.message()).about("`queue_size`")),
        }
    }

    /// A `let` for each variable.
    pub(super) fn declarations(&self) -> String {
        self.variables.iter().map(|(name, value)| format!("let ${name} = {};\n", literal(value))).collect()
    }
}

#[derive(Options)]
struct Token {
    /// What the API's clients must send.
    #[option(positional)]
    token: Secret,
}

fn token_of(word: &str, folder: &Folder) -> Result<(Secret, Asked)> {
    if !word.starts_with("${secret(") {
        return Err(Diagnostic::error("`token` must name a secret, so that the stack's files hold none")
            .help(r#"write `token: ${secret("WEIR_TOKEN")}`"#));
    }
    let (Token { token }, asked) =
        weir_api::bind("token", &format!("token {word}"), &folder.registry, &Secrets::default())
            .map_err(|error| Diagnostic::error(error.message()).about("`token`"))?;
    check_token(token.expose(), "the secret of `token`").map(|()| (token, asked))
}

pub(super) fn read_yaml(text: &str, folder: &Folder) -> Result<Map<String, Value>> {
    serde_json::from_str(&folder.registry.yaml_as_json(text)?)
        .map_err(|error| Diagnostic::error(error.to_string()))
}

fn mapping(value: Value, key: &str) -> Result<Map<String, Value>> {
    match value {
        Value::Null => Ok(Map::new()),
        Value::Object(members) => Ok(members),
        _ => Err(Diagnostic::error(format!("`{key}` must hold `name: value` lines"))),
    }
}

fn variables_in(value: Value, key: &str) -> Result<Map<String, Value>> {
    let variables = mapping(value, key)?;
    let is_name = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    match variables.keys().find(|name| !is_name(name)) {
        Some(name) => Err(Diagnostic::error(format!("`{name}` in `{key}` cannot be a variable's name"))
            .help("use letters, digits and `_`, and begin with a letter")),
        None => Ok(variables),
    }
}

/// Spells a value in the language, where text stays text whatever is in it.
fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{}: {}", quoted(key), literal(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        plain => plain.to_string(),
    }
}
