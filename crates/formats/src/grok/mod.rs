//! Grok: regular expressions made of named patterns.

mod backtrack;
mod expand;

use std::sync::Arc;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, PatternID};
use weir_api::{Arena, Diagnostic, Example, Fields, FormatDef, Options, Part, Record, Result, Value};

use crate::linewise::{self, LineFormat, Reason};
use crate::nesting::Nesting;
use crate::text::Text;
use backtrack::Backtracker;
use expand::{Conversion, expand};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "grok",
        reader: Some(Part::new(|options: ReadGrok| linewise::reader(options.compile()?, options.text))),
        examples: vec![
            Example {
                pipeline: r#"read grok "%{IP:client.ip} %{WORD:verb} took %{NUMBER:ms:float}ms""#,
                input: "192.0.2.1 GET took 4.5ms",
                output: r#"{"client":{"ip":"192.0.2.1"},"verb":"GET","ms":4.5}"#,
            },
            Example {
                pipeline: r#"parse message grok "closed %{TICKET:ticket}.*" --define "TICKET=[A-Z]+-[0-9]+""#,
                input: r#"{"message":"closed OPS-12 today"}"#,
                output: r#"{"message":"closed OPS-12 today","ticket":"OPS-12"}"#,
            },
        ],
        ..FormatDef::default()
    }
}

/// Reads each line by a regular expression in which `%{PATTERN:field}` stands for a named pattern.
///
/// A pattern must match the whole line, so end it with `.*` to leave the rest out. A line that none matches
/// is rejected. Fields are text unless they are written as `%{PATTERN:field:int}` or `:float`, and null if
/// their part took no share in the match. `a.b` and `[a][b]` nest, and `(?<field>…)` also makes a field.
/// Matching takes linear time, so there is no look-around and there are no back-references.
///
/// The usual names are built in, among them `WORD`, `NOTSPACE`, `DATA`, `GREEDYDATA`, `INT`, `NUMBER`, `QS`,
/// `UUID`, `LOGLEVEL`, `USER`, `EMAILADDRESS`, `IP`, `HOSTNAME`, `IPORHOST`, `MAC`, `PATH`, `URI`, `TIME`,
/// `TIMESTAMP_ISO8601`, `HTTPDATE`, `SYSLOGTIMESTAMP`, `SYSLOGBASE` and `COMBINEDAPACHELOG`.
#[derive(Options)]
struct ReadGrok {
    /// The patterns to try, in order.
    #[option(positional)]
    patterns: Vec<String>,
    /// A pattern of your own, as `NAME=PATTERN`.
    define: Option<Vec<String>>,
    #[option(flatten)]
    text: Text,
}

impl ReadGrok {
    fn compile(&self) -> Result<Grok> {
        let definitions = self.define.iter().flatten().map(|definition| {
            definition
                .split_once('=')
                .ok_or_else(|| Diagnostic::error(format!("`{definition}` is not `NAME=PATTERN`")))
        });
        let definitions = definitions.collect::<Result<Vec<_>>>()?;
        self.patterns
            .iter()
            .map(|pattern| Pattern::new(pattern, &definitions))
            .collect::<Result<_>>()
            .map(Grok)
    }
}

struct Pattern {
    regex: Regex,
    shortcut: Option<Backtracker>,
    /// For each named group: the slot of its start, its column and its type.
    groups: Vec<(usize, usize, Conversion)>,
    nesting: Nesting,
}

impl Pattern {
    fn new(pattern: &str, definitions: &[(&str, &str)]) -> Result<Self> {
        let expansion = expand(pattern, definitions)?;
        let whole = format!(r"(?s:{})\z", expansion.regex);
        let shortcut = regex_syntax::parse(&whole).ok().as_ref().and_then(Backtracker::new);
        let regex = Regex::new(&whole).map_err(|error| {
            let fault = error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string);
            let fault = fault.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Diagnostic::error(format!("`{pattern}` is not usable: {fault}"))
        })?;
        let (mut names, mut groups) = (Vec::new(), Vec::new());
        for (index, (name, conversion)) in expansion.captures.into_iter().enumerate() {
            let Some(group) = regex.group_info().to_index(PatternID::ZERO, &format!("g{index}")) else {
                continue;
            };
            let column = names.iter().position(|known| *known == name).unwrap_or(names.len());
            names.extend((column == names.len()).then_some(name));
            groups.push((2 * group, column, conversion));
        }
        if groups.is_empty() {
            let error = Diagnostic::error(format!("`{pattern}` names no field"));
            return Err(error.help("name one as in `%{IP:client}`"));
        }
        Ok(Self { regex, shortcut, groups, nesting: Nesting::new(&names) })
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Option<Record<'a>> {
        let slots = arena.alloc_slice_fill_copy(self.regex.group_info().slot_len(), None);
        let known = self.shortcut.as_ref().and_then(|shortcut| shortcut.matches(line.as_bytes(), slots));
        let searched = || {
            slots.fill(None);
            self.regex.search_slots(&Input::new(line).anchored(Anchored::Yes), slots).is_some()
        };
        known.unwrap_or_else(searched).then_some(())?;
        let fields = self.nesting.blank(arena);
        for &(slot, column, conversion) in &self.groups {
            let Some((start, end)) = slots[slot].zip(slots[slot + 1]) else { continue };
            let value = conversion.apply(&line[start.get()..end.get()]);
            let held = &mut fields[self.nesting.places()[column]].value;
            *held = match *held {
                Value::Null => value,
                Value::List(earlier) => Value::List(arena.alloc_slice_copy(&[earlier, &[value]].concat())),
                earlier => Value::List(arena.alloc([earlier, value])),
            };
        }
        Some(self.nesting.record(fields, needed, arena))
    }
}

#[derive(Clone)]
struct Grok(Arc<[Pattern]>);

impl LineFormat for Grok {
    fn schema(&self) -> &str {
        ""
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let record = self.0.iter().find_map(|pattern| pattern.read(line, needed, arena));
        record.ok_or("no grok pattern matches the whole line".into())
    }
}
