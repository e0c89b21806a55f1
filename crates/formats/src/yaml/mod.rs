//! YAML.

mod simple;

use foldhash::{HashMap, HashSet};
use saphyr_parser::{Event as Token, Parser, ScalarStyle, StrInput};
use weir_api::{
    Arena, ArenaVec, Context, Event, Events, Example, Field, FormatDef, MAX_DEPTH, Options, Part, Record,
    Value, json,
};

use crate::documents::{self, DocumentFormat, Front, lasting};
use crate::linewise::Reason;
use crate::text::Text;

/// How many times its own size a document's aliases may add to it, and how many bytes besides.
const ALIAS_FACTOR: usize = 16;
const ALIAS_ALLOWANCE: usize = 1 << 20;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "yaml",
        extensions: &["yaml", "yml"],
        reader: Some(Part::new(|options: ReadYaml| documents::reader(options.clone(), options.text))),
        examples: vec![Example {
            pipeline: "read yaml",
            input: "host: db1\nports: [22, 443]\n---\n- country: no\n- zip: 00501",
            output: "{\"host\":\"db1\",\"ports\":[22,443]}\n{\"country\":\"no\"}\n{\"zip\":\"00501\"}",
        }],
        ..FormatDef::default()
    }
}

/// Reads YAML, as one event for each document, or for each item of a document that is a list.
///
/// A value that is not a mapping becomes `{"value": …}`. Without quotes, `null`, `~`, `true`, `false` and
/// numbers as JSON spells them get their types; all else is text, so `no` and `00501` stay as they are.
/// Aliases and `<<` are resolved, and tags other than `!!str` are ignored. A document is rejected if it is
/// not valid, is nested deeper than 200 levels, or its aliases add more than 1 MiB and 16 times its size.
#[derive(Clone, Options)]
struct ReadYaml {
    #[option(flatten)]
    text: Text,
}

impl DocumentFormat for ReadYaml {
    const HINT: &'static str = "part it into several documents with `---` lines";

    fn front(&self, input: &[u8], ended: bool) -> Option<Front> {
        let (mut start, mut has_content) = (0, false);
        for end in memchr::memchr_iter(b'\n', input).map(|at| at + 1).chain(ended.then_some(input.len())) {
            let line = &input[start..end];
            let is_marker =
                |marker| line.starts_with(marker) && line.get(3).is_none_or(u8::is_ascii_whitespace);
            if is_marker(b"---") && has_content {
                return Some(Front::Document(start));
            }
            if is_marker(b"...") {
                return Some(Front::Document(end));
            }
            has_content |= !matches!(line.trim_ascii_start().first(), None | Some(b'#' | b'%'));
            start = end;
        }
        None
    }

    fn read<'a>(&self, document: &'a str, out: &mut Events<'a>, cx: &'a Context) -> Result<(), Reason> {
        let arena = &cx.arena;
        let record = |value: &Value<'a>| {
            value.to_record(arena).unwrap_or_else(|| Record::from_pairs([("value", *value)], arena))
        };
        let mut add = |root: Value<'a>| match root {
            Value::Null => {}
            Value::List(items) => out.extend(items.iter().map(record).map(Event::new)),
            value => out.push(Event::new(record(&value))),
        };
        match simple::read(document, arena) {
            Some(root) => add(root),
            None => load(document, arena)?.into_iter().for_each(add),
        }
        Ok(())
    }
}

/// The outermost values, as the library parser reads them.
fn load<'a>(document: &'a str, arena: &'a Arena) -> Result<Vec<Value<'a>>, Reason> {
    // The parser would take it for the end of the input.
    if document.contains('\0') {
        return Err("invalid YAML: it holds a NUL character".into());
    }
    let parser = Parser::new_from_str(document.strip_prefix('\u{feff}').unwrap_or(document));
    let allowance = ALIAS_ALLOWANCE + ALIAS_FACTOR * document.len();
    let (mut loader, mut roots) =
        (Loader { parser, anchors: HashMap::default(), allowance, arena }, Vec::new());
    loop {
        match loader.next()? {
            Token::StreamEnd => return Ok(roots),
            Token::StreamStart | Token::DocumentStart(_) | Token::DocumentEnd | Token::Nothing => {}
            token => roots.push(loader.node(token, 1)?.value),
        }
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    value: Value<'a>,
    /// About how many bytes it takes with its aliases written out.
    size: usize,
    /// How many levels it has.
    height: usize,
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node<'a>>,
    /// How much more aliases may add.
    allowance: usize,
    arena: &'a Arena,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<Token<'a>, Reason> {
        match self.parser.next_event() {
            Some(Ok((token, _))) => Ok(token),
            Some(Err(error)) => Err(format!(
                "invalid YAML: {} in line {} of the document",
                error.info(),
                error.marker().line()
            )
            .into()),
            None => Err("invalid YAML: it is cut off".into()),
        }
    }

    fn node(&mut self, token: Token<'a>, depth: usize) -> Result<Node<'a>, Reason> {
        let too_deep =
            || Err(format!("the YAML is nested deeper than the limit of {MAX_DEPTH} levels").into());
        let (node, anchor) = match token {
            Token::Scalar(text, style, anchor, tag) => {
                let is_text = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                let text = lasting(text, self.arena);
                (
                    Node {
                        value: if is_text { Value::Text(text) } else { plain(text) },
                        size: text.len() + 2,
                        height: 0,
                    },
                    anchor,
                )
            }
            Token::Alias(anchor) => {
                let node = *self
                    .anchors
                    .get(&anchor)
                    .ok_or("invalid YAML: an alias stands inside its own anchor")?;
                let left = self.allowance.checked_sub(node.size);
                self.allowance = left
                    .ok_or("the document's aliases add more than the limit of 1 MiB and 16 times its size")?;
                return if depth + node.height > MAX_DEPTH + 1 { too_deep() } else { Ok(node) };
            }
            _ if depth > MAX_DEPTH => return too_deep(),
            Token::SequenceStart(anchor, _) => (self.members(depth, |items, _| Value::List(items))?, anchor),
            Token::MappingStart(anchor, _) => (self.members(depth, mapping)?, anchor),
            _ => return Err("invalid YAML: a value is missing".into()),
        };
        self.anchors.extend((anchor != 0).then_some((anchor, node)));
        Ok(node)
    }

    /// Reads up to the end of a list or a mapping.
    fn members(
        &mut self,
        depth: usize,
        build: fn(&'a [Value<'a>], &'a Arena) -> Value<'a>,
    ) -> Result<Node<'a>, Reason> {
        let (mut values, mut size, mut height) = (ArenaVec::new_in(self.arena), 2, 0);
        loop {
            let member = match self.next()? {
                Token::SequenceEnd | Token::MappingEnd => break,
                token => self.node(token, depth + 1)?,
            };
            values.push(member.value);
            (size, height) = (size + member.size, height.max(member.height));
        }
        Ok(Node { value: build(values.into_bump_slice(), self.arena), size, height: height + 1 })
    }
}

fn plain(text: &str) -> Value<'_> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        // An exponent with no point is more often part of a hash than a number.
        _ if text.contains('.') && text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
            if json::parse(text).is_ok() {
                Value::Number(text)
            } else {
                Value::Text(text)
            }
        }
        _ => Value::untyped(text),
    }
}

/// `members` are keys and values in turn. A mapping's own keys win over merged ones, and earlier merges over later.
fn mapping<'a>(members: &'a [Value<'a>], arena: &'a Arena) -> Value<'a> {
    let pairs = members.as_chunks().0.iter().map(|[key, value]| (key.display(arena), value));
    let (mut fields, mut taken) = (ArenaVec::with_capacity_in(members.len() / 2, arena), None);
    for (name, value) in pairs.clone() {
        let sources = crate::pairs::items(value).iter().map(|source| source.to_record(arena));
        if name != "<<" || sources.clone().any(|source| source.is_none()) {
            fields.push(Field::named(name, *value, arena));
            continue;
        }
        let taken = taken.get_or_insert_with(|| HashSet::from_iter(pairs.clone().map(|(name, _)| name)));
        fields.extend(
            sources.flatten().flat_map(Record::fields).filter(|field| taken.insert(field.key.name())),
        );
    }
    Value::Record(Record::new(fields.into_bump_slice()))
}
