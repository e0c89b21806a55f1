//! A use's `key=value` words, checked against the module's `config.yaml`.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};
use weir_api::{Diagnostic, FromWord, Result, Scope, is_plain_number, names_secret};

use crate::manifest::{Manifest, read_yaml};

#[derive(Deserialize)]
struct Config {
    #[serde(rename = "config-groups")]
    groups: Option<BTreeMap<String, Option<Group>>>,
}

type Group = BTreeMap<String, Option<Parameter>>;

#[derive(Default, Deserialize)]
struct Parameter {
    mandatory: Option<bool>,
    default: Option<Value>,
    #[serde(rename = "type")]
    kind: Option<String>,
    validator: Option<String>,
    optionset: Option<Vec<Value>>,
    help: Option<String>,
}

#[derive(Default)]
pub struct Settings {
    pub config: Map<String, Value>,
    /// `None` for a parameter with no value, which a variable of the host must not stand in for.
    pub environment: BTreeMap<String, Option<String>>,
}

impl Settings {
    pub fn new(manifest: &Manifest, words: &[String], scope: &Scope) -> Result<Self> {
        let mut given = BTreeMap::new();
        for word in words {
            let (key, value) = pair(word)?;
            if given.insert(key, value).is_some() {
                return Err(Diagnostic::error(format!("`{key}` is given twice")));
            }
        }
        let declared: BTreeMap<String, Parameter> = if manifest.is_lone {
            given.keys().map(|key| (key.to_string(), Parameter::default())).collect()
        } else {
            let Config { groups } = read_yaml(&manifest.shown.join("config.yaml"), scope.registry())?;
            let all = groups.unwrap_or_default().into_values().flatten().flatten();
            all.map(|(key, parameter)| (key, parameter.unwrap_or_default())).collect()
        };
        for (key, parameter) in &declared {
            if parameter.is_secret(key) {
                let default = parameter.default.as_ref().map(spelling);
                given.get(&**key).copied().or(default.as_deref()).inspect(|secret| scope.conceal(secret));
            }
        }
        let known = || declared.keys().map(String::as_str);
        if let Some(key) = given.keys().find(|key| !declared.contains_key(**key)) {
            let help = match known().collect::<Vec<_>>().join(", ") {
                none if none.is_empty() => "declare it in the module's config.yaml".to_owned(),
                all => format!("choose from {all}"),
            };
            let error =
                Diagnostic::error(format!("the module `{}` has no setting named `{key}`", manifest.name));
            return Err(error.help(help).suggest(key, known()));
        }
        let mut settings = Self::default();
        for (key, parameter) in &declared {
            let chosen = match (given.get(&**key), &parameter.default) {
                (Some(word), _) => Some((word.to_string(), parameter.accept(key, word)?)),
                (None, Some(default)) if parameter.is("multi") && default.is_string() => {
                    Some((spelling(default), parameter.accept(key, &spelling(default))?))
                }
                (None, Some(default)) => Some((spelling(default), default.clone())),
                (None, None) if parameter.mandatory == Some(true) => {
                    let about = parameter.help.as_ref().map(|help| format!(": {help}")).unwrap_or_default();
                    return Err(Diagnostic::error(format!("the module `{}` needs `{key}`", manifest.name))
                        .help(format!("add `{key}=VALUE`{about}")));
                }
                (None, None) => None,
            };
            let (word, value) = chosen.unzip();
            settings.environment.insert(key.to_uppercase().replace('-', "_"), word);
            settings.config.extend(value.map(|value| (key.clone(), value)));
        }
        Ok(settings)
    }
}

impl Parameter {
    fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// A setting that is only called `key` mostly names a field.
    fn is_secret(&self, key: &str) -> bool {
        self.is("password") || (names_secret(key) && key != "key")
    }

    /// The messages leave the word out, as it may be a secret.
    fn accept(&self, key: &str, word: &str) -> Result<Value> {
        if self.is("multi") {
            let items = word.split(',').filter(|item| !item.is_empty());
            return items.map(|item| self.check(key, item).map(|()| untyped(item))).collect();
        }
        self.check(key, word)?;
        let wanted =
            |kind: &str| Err(Diagnostic::error(format!("`{key}` must be {kind}, as its default is")));
        match (&self.default, serde_json::from_str::<Value>(word).ok()) {
            (Some(Value::Number(_)), Some(value @ Value::Number(_))) => Ok(value),
            (Some(Value::Number(_)), _) => wanted("a number"),
            (Some(Value::Bool(_)), Some(value @ Value::Bool(_))) => Ok(value),
            (Some(Value::Bool(_)), _) => wanted("true or false"),
            (Some(Value::String(_)), _) => Ok(word.into()),
            _ if self.is_secret(key) => Ok(word.into()),
            _ => Ok(untyped(word)),
        }
    }

    fn check(&self, key: &str, word: &str) -> Result<()> {
        if let Some(validator) = &self.validator {
            let regex = Regex::from_word(validator)
                .map_err(|fault| Diagnostic::error(format!("the validator of `{key}` is not {fault}")))?;
            if !regex.is_match(word) {
                return Err(Diagnostic::error(format!("`{key}` must match /{}/", regex.as_str())));
            }
        }
        let option = |option: &Value| match option {
            Value::Object(labelled) => labelled.keys().cloned().collect(),
            plain => vec![spelling(plain)],
        };
        let options: Vec<_> = self.optionset.iter().flatten().flat_map(option).collect();
        if options.is_empty() || options.iter().any(|option| option == word) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("`{key}` must be one of {}", options.join(", "))))
    }
}

pub fn pair(word: &str) -> Result<(&str, &str)> {
    word.split_once('=').filter(|(key, _)| !key.is_empty() && !word.contains('\0')).ok_or_else(|| {
        Diagnostic::error("a module's settings are written as `key=value`")
            .help("put no space around the `=`")
    })
}

/// A plain number, `true`, `false`, and a list or record in JSON get their types. All else is text.
fn untyped(word: &str) -> Value {
    let is_typed = is_plain_number(word) || ["true", "false"].contains(&word) || word.starts_with(['[', '{']);
    is_typed.then(|| serde_json::from_str(word).ok()).flatten().unwrap_or_else(|| word.into())
}

pub fn spelling(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
