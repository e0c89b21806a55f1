//! One use of a module in a Furnace stack.

use std::path::Path;

use serde_json::Value;
use weir_api::{Diagnostic, Result, names_secret};

use super::Stack;
use crate::settings::{Settings, scalar};

impl Stack<'_> {
    /// The operator, which is also a connector.
    pub fn module(&mut self, name: &str, entry: &mut Settings) -> Result<String> {
        let module = entry.filled("module")?.unwrap_or_else(|| name.to_owned());
        let mut folders = ["modules", "src"].into_iter().map(|parent| Path::new(parent).join(&module));
        let folder = (folders
            .find(|folder| folder.is_dir() && !module.starts_with(['/', '.']) && !module.contains("/..")))
        .ok_or_else(|| {
            entry.error("module", &format!("is `{module}`, which is not under modules/ or src/"))
        })?;
        let groups = (self.read)(&folder.join("config.yaml"))?["config-groups"].clone();
        let mut words = vec!["module".to_owned(), self.out.word("module", &folder.display().to_string())];
        for (key, value) in
            entry.section("config")?.into_members().into_iter().filter(|(_, value)| !value.is_null())
        {
            let setting = entry.name(&format!("config.{key}"));
            let mut declared =
                groups.as_object().into_iter().flatten().filter_map(|(_, group)| group.get(&key));
            let Some(parameter) = declared.next() else {
                self.out
                    .notes
                    .push(format!("`{setting}` is left out, because the module does not declare it"));
                continue;
            };
            let text = spelling(value, parameter["type"] == "multi");
            let value = if text.contains("${") {
                self.with_references(&setting, &text)?
            } else if parameter["type"] == "password" || (names_secret(&key) && key != "key") {
                self.out.secret(&setting, &text)
            } else {
                self.out.stretch(&setting, &text)
            };
            words.push(format!("\"{}={value}\"", self.out.stretch(&setting, &key)));
        }
        let is_debugged = entry.filled("logging")?.is_some_and(|level| level == "debug");
        let variables = [format!("STACK_NAME={}", self.name), format!("STACK_ENV={}", self.environment)];
        for variable in variables.into_iter().chain(is_debugged.then(|| "DEBUG=1".into())) {
            words.push(format!("--env {}", self.out.word("name", &variable)));
        }
        self.out.modules.insert(folder);
        // As long as Furnace allows a function.
        Ok(words.join(" ") + " --timeout 1min")
    }

    /// Text for inside a word, in which each `${secret.NAME}` is looked up.
    fn with_references(&mut self, setting: &str, text: &str) -> Result<String> {
        let Some((before, rest)) = text.split_once("${") else { return Ok(self.out.stretch(setting, text)) };
        let (name, after) =
            rest.strip_prefix("secret.").and_then(|rest| rest.split_once('}')).ok_or_else(|| {
                Diagnostic::error(format!("`{setting}` refers to something that Furnace would have deployed"))
                    .help("write the value itself; only `${secret.NAME}` is looked up")
            })?;
        let (before, name) = (self.out.stretch(setting, before), crate::quoted(name));
        Ok(format!("{before}${{secret({name})}}{}", self.with_references(setting, after)?))
    }
}

fn spelling(value: Value, is_multi: bool) -> String {
    match value {
        Value::Array(items) if is_multi => {
            items.into_iter().map(|item| spelling(item, false)).collect::<Vec<_>>().join(",")
        }
        value => scalar(value.clone()).unwrap_or_else(|| value.to_string()),
    }
}
