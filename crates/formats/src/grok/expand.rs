//! Turning a grok pattern into a regular expression.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use weir_api::{Diagnostic, Result, Value, nearest};

/// Each line is a name, a space and its pattern.
const LIBRARY: &str = include_str!("patterns.txt");
const MAX_DEPTH: usize = 32;
const MAX_LENGTH: usize = 1 << 20;

/// An escape, which is passed over, a reference to a pattern, or the start of a named group.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\.|%\{([[:word:]]+)(?::([^:{}]+))?(?::([[:word:]]+))?\}|\(\?P?<([^=!>][^>]*)>")
        .expect("it is valid")
});

#[derive(Clone, Copy)]
pub enum Conversion {
    Text,
    Int,
    Float,
}

impl Conversion {
    /// Text that is no such number stays text.
    pub fn apply(self, text: &str) -> Value<'_> {
        let number = match self {
            Self::Text => None,
            _ if weir_api::is_plain_number(text) => Some(Value::Number(text)),
            Self::Int => text.parse().ok().map(Value::Int),
            Self::Float => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
        };
        number.unwrap_or(Value::Text(text))
    }
}

#[derive(Default)]
pub struct Expansion {
    pub regex: String,
    /// The field and conversion of each group. The one at index 3 is named `g3`.
    pub captures: Vec<(String, Conversion)>,
}

/// The user's `definitions` come before the library's.
pub fn expand(pattern: &str, definitions: &[(&str, &str)]) -> Result<Expansion> {
    let library =
        LIBRARY.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    let known: Vec<_> = definitions.iter().copied().chain(library).collect();
    let mut expansion = Expansion::default();
    expansion.add(pattern, &known, 0)?;
    Ok(expansion)
}

impl Expansion {
    fn add(&mut self, pattern: &str, known: &[(&str, &str)], depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || self.regex.len() > MAX_LENGTH {
            let limits =
                format!("the pattern is nested deeper than {MAX_DEPTH} levels or expands to more than 1 MiB");
            return Err(Diagnostic::error(limits).help("check whether a definition refers to itself"));
        }
        let mut done = 0;
        for token in TOKEN.captures_iter(pattern).filter(|token| !token[0].starts_with('\\')) {
            let part = |index| token.get(index).map(|part| part.as_str());
            self.regex.push_str(&pattern[done..token.get_match().start()]);
            done = token.get_match().end();
            let conversion = match part(3) {
                None | Some("string") => Conversion::Text,
                Some("int" | "long") => Conversion::Int,
                Some("float" | "double") => Conversion::Float,
                Some(other) => {
                    return Err(
                        Diagnostic::error(format!("grok has no type `{other}`")).help("use `int` or `float`")
                    );
                }
            };
            match part(2).or(part(4)) {
                Some(field) => {
                    write!(self.regex, "(?<g{}>", self.captures.len()).expect("writing to memory");
                    self.captures.push((field.replace("][", ".").replace(['[', ']'], ""), conversion));
                }
                None => self.regex.push_str("(?:"),
            }
            if let Some(name) = part(1) {
                let (_, inner) =
                    known.iter().find(|(known, _)| *known == name).ok_or_else(|| unknown(name, known))?;
                self.add(inner, known, depth + 1)?;
                self.regex.push(')');
            }
        }
        self.regex.push_str(&pattern[done..]);
        Ok(())
    }
}

fn unknown(name: &str, known: &[(&str, &str)]) -> Diagnostic {
    let help = match nearest(name, known.iter().map(|(name, _)| *name)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("define it with `--define {name}=PATTERN`"),
    };
    Diagnostic::error(format!("there is no grok pattern named `{name}`")).help(help)
}
