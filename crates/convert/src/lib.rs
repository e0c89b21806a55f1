//! Translating the configurations of other systems into pipelines.

mod blob_to_queue;
mod eevy;
pub mod furnace;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Map, Value};
use settings::Settings;
use weir_api::{Diagnostic, Level, Result, redact};

/// What a configuration amounts to.
#[derive(Default)]
pub struct Translation {
    /// By name. They look their secrets up, and spell none out.
    pub pipelines: BTreeMap<String, String>,
    pub secrets: Vec<Secret>,
    /// What the user should know about how it runs.
    pub notes: Vec<String>,
    /// The folders of the modules that the pipelines use.
    pub modules: BTreeSet<PathBuf>,
    pub logging: Logging,
    /// Saving the file is not to reload it.
    pub is_fixed: bool,
}

pub struct Secret {
    pub name: String,
    pub value: String,
    /// The setting that it comes from.
    pub setting: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Logging {
    pub level: Option<Level>,
    /// The first that fits an entry gets it.
    pub books: Vec<Book>,
}

/// One of a node's logs.
#[derive(Clone, PartialEq)]
pub struct Book {
    /// How the names of its pipelines begin. An empty one also takes the node's own entries.
    pub pipelines: &'static str,
    pub place: Place,
    /// Every warning is a failure, and so an error.
    pub is_strict: bool,
    pub setting: String,
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Stdout,
    Stderr,
    File(PathBuf),
}

/// The system is known by the settings. Files that they name are looked for from the working folder.
pub fn translate(settings: Map<String, Value>) -> Result<Translation> {
    let (settings, mut translation) = (Settings::new(settings), Translation::default());
    if ["sources", "listeners", "handlers"].iter().any(|key| settings.has(key)) {
        eevy::translate(settings, &mut translation)?;
    } else if ["accountName", "containerName"].iter().any(|key| settings.has(key)) {
        blob_to_queue::translate(settings, &mut translation)?;
    } else {
        return Err(Diagnostic::error("this is not a configuration of eevy or blob-to-queue").help(
            "the first has `sources` and `listeners`, and the second `accountName` and `containerName`",
        ));
    }
    Ok(translation)
}

impl Translation {
    /// Returns the `${…}` that looks the value up.
    fn secret(&mut self, setting: &str, value: &str) -> String {
        let letters = setting.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
        let stem = format!("WEIR_{}", letters.collect::<String>().to_ascii_uppercase());
        let name = unique(&stem, '_', |name| self.secrets.iter().any(|secret| secret.name == name));
        let lookup = format!("${{secret(\"{name}\")}}");
        self.secrets.push(Secret { name, value: value.to_owned(), setting: setting.to_owned() });
        lookup
    }

    /// Text for inside a double-quoted word. It becomes a secret if it holds a URL's credentials.
    fn stretch(&mut self, setting: &str, text: &str) -> String {
        if redact(text) != text {
            return self.secret(setting, text);
        }
        let quoted = quoted(text);
        quoted[1..quoted.len() - 1].replace('$', "\\$")
    }

    fn word(&mut self, setting: &str, text: &str) -> String {
        format!("\"{}\"", self.stretch(setting, text))
    }

    /// Adds a pipeline under a name that is as near as it can be to this one.
    fn add(&mut self, name: &str, text: String) {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        let stem: String =
            name.chars().take(80).map(|letter| if is_plain(letter) { letter } else { '_' }).collect();
        self.pipelines.insert(unique(&stem, '-', |name| self.pipelines.contains_key(name)), text + "\n");
    }
}

fn unique(stem: &str, joint: char, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}{joint}{number}")));
    names.find(|name| !is_taken(name)).expect("the numbers do not end")
}

/// A string of the language, which is never filled in.
pub fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\u{{{:x}}}", u32::from(letter)),
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
