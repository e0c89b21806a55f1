//! A mapping of settings, from which each is taken once, so that one that nothing took is found.

use serde_json::{Map, Value};
use weir_api::{Diagnostic, Result};

pub struct Settings {
    /// With a dot after it, unless it is the whole file.
    path: String,
    members: Map<String, Value>,
    asked: Vec<&'static str>,
}

impl Settings {
    pub fn new(members: Map<String, Value>) -> Self {
        Self { path: String::new(), members, asked: Vec::new() }
    }

    pub fn of(value: Value, path: &str) -> Result<Self> {
        let members = match value {
            Value::Null => Map::new(),
            Value::Object(members) => members,
            _ => return Err(Diagnostic::error(format!("`{path}` must hold `name: value` lines"))),
        };
        Ok(Self { path: format!("{path}."), ..Self::new(members) })
    }

    /// The setting's whole name.
    pub fn name(&self, key: &str) -> String {
        format!("{}{key}", self.path)
    }

    pub fn error(&self, key: &str, complaint: &str) -> Diagnostic {
        Diagnostic::error(format!("`{}` {complaint}", self.name(key)))
    }

    pub fn has(&self, key: &str) -> bool {
        self.members.keys().any(|known| known.eq_ignore_ascii_case(key))
    }

    /// Letter case does not count. One that is not there is null.
    pub fn take(&mut self, key: &'static str) -> Value {
        self.asked.push(key);
        let spelling = self.members.keys().find(|known| known.eq_ignore_ascii_case(key)).cloned();
        spelling.and_then(|spelling| self.members.shift_remove(&spelling)).unwrap_or_default()
    }

    pub fn section(&mut self, key: &'static str) -> Result<Self> {
        Self::of(self.take(key), &self.name(key))
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        match self.take(key) {
            Value::Null => Ok(None),
            value => scalar(value)
                .map(Some)
                .ok_or_else(|| self.error(key, "must be text").help("put it in quotes")),
        }
    }

    /// Empty text counts as none.
    pub fn filled(&mut self, key: &'static str) -> Result<Option<String>> {
        Ok(self.text(key)?.filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, key: &'static str) -> Result<String> {
        self.filled(key)?.ok_or_else(|| self.error(key, "is missing"))
    }

    pub fn count(&mut self, key: &'static str) -> Result<Option<u64>> {
        let parsed = self.filled(key)?.map(|text| text.parse());
        parsed.transpose().map_err(|_| self.error(key, "must be a whole number"))
    }

    /// One item may stand for its list.
    pub fn items(&mut self, key: &'static str) -> Vec<Value> {
        items(self.take(key))
    }

    pub fn texts(&mut self, key: &'static str) -> Result<Vec<String>> {
        let texts: Option<_> = self.items(key).into_iter().map(scalar).collect();
        texts.ok_or_else(|| self.error(key, "must be a list of texts").help("put each in quotes"))
    }

    pub fn choice(&mut self, key: &'static str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let choose = |text: String| {
            choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(&text)).ok_or(text)
        };
        self.filled(key)?.map(choose).transpose().map_err(|text| {
            self.error(key, &format!("cannot be `{text}`"))
                .help(format!("choose from {}", choices.join(", ")))
        })
    }

    /// For a mapping whose keys are the user's own.
    pub fn into_members(self) -> Map<String, Value> {
        self.members
    }

    pub fn finish(self) -> Result<()> {
        self.members.keys().next().map_or(Ok(()), |key| {
            let error = self.error(key, "is not a setting that weir can honour");
            Err(error
                .help(format!("choose from {}", self.asked.join(", ")))
                .suggest(key, self.asked.iter().copied()))
        })
    }
}

pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    }
}

pub fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
