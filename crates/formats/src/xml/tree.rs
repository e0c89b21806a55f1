//! One element as a record.

use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event as Token};
use weir_api::{Arena, ArenaString, Event, Field, Record, Value};

use crate::documents::lasting;
use crate::linewise::Reason;
use crate::pairs::{Pairs, Typing};

/// Each level may become a list and a record.
const MAX_DEPTH: usize = weir_api::MAX_DEPTH / 2;

fn invalid(fault: impl std::fmt::Display) -> Reason {
    format!("invalid XML: {fault}").into()
}

pub fn read<'a>(document: &'a str, typing: Typing, arena: &'a Arena) -> Result<Event<'a>, Reason> {
    let mut parser = quick_xml::Reader::from_str(document);
    parser.config_mut().expand_empty_elements = true;
    let Token::Start(tag) = parser.read_event().map_err(invalid)? else {
        return Err(invalid("this is outside any element"));
    };
    let may_be_windows = tag.name().0 == "Event";
    let is_literal = memchr::memchr2(b'&', b'\r', document.as_bytes()).is_none();
    let mut tree = Tree { document, is_literal, parser, typing, may_be_windows, arena };
    let record = match tree.element(&tag, 1)?.0 {
        Value::Record(record) => record,
        text => Record::from_pairs([("text", text)], arena),
    };
    let member = |record: Record<'a>, name| record.get_named(name)?.to_record(arena);
    let Some(system) = member(record, "System").filter(|_| may_be_windows) else {
        return Ok(Event { schema: arena.alloc_str(&["xml.", tag.name().0].concat()), ..Event::new(record) });
    };
    let created =
        member(system, "TimeCreated").and_then(|created| created.get_named("SystemTime")?.to_time());
    let timestamp = created.map(|time| Field::named("timestamp", Value::Time(time), arena));
    Ok(Event {
        schema: "windows.event",
        ..Event::new(Record::collect(timestamp.into_iter().chain(record.fields()), arena))
    })
}

/// An element's text. It is copied only if it comes in several parts.
enum Content<'a> {
    Whole(&'a str),
    Joined(ArenaString<'a>),
}

impl<'a> Content<'a> {
    #[inline]
    fn add(&mut self, part: &'a str, arena: &'a Arena) {
        match self {
            Self::Whole("") => *self = Self::Whole(part),
            Self::Whole(first) => {
                *self = Self::Joined(ArenaString::from_str_in(first, arena));
                self.add(part, arena);
            }
            Self::Joined(text) => text.push_str(part),
        }
    }

    fn finish(self) -> &'a str {
        match self {
            Self::Whole(text) => text,
            Self::Joined(text) => text.into_bump_str(),
        }
    }
}

struct Tree<'a> {
    document: &'a str,
    /// It has no entity to resolve and no line break to convert.
    is_literal: bool,
    parser: quick_xml::Reader<&'a [u8]>,
    typing: Typing,
    may_be_windows: bool,
    arena: &'a Arena,
}

impl<'a> Tree<'a> {
    /// The parser lends a part of the document only as long as its token lasts. This finds it again.
    #[inline]
    fn kept(&self, part: &str) -> &'a str {
        let start = part.as_ptr().addr().wrapping_sub(self.document.as_ptr().addr());
        self.document.get(start..start.wrapping_add(part.len())).unwrap_or_else(|| self.arena.alloc_str(part))
    }

    /// Reads up to the end of the element that `tag` began. Returns its value, and the attribute that
    /// Windows gives a meaning outside it: the `Name` of `Data` or the `Qualifiers` of `EventID`.
    fn element(&mut self, tag: &BytesStart, depth: usize) -> Result<(Value<'a>, Option<&'a str>), Reason> {
        if depth > MAX_DEPTH {
            return Err(format!("the XML is nested deeper than the limit of {MAX_DEPTH} levels").into());
        }
        let arena = self.arena;
        let (mut fields, mut text, mut lifted) = (Pairs::new(0, arena), Content::Whole(""), None);
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(invalid)?;
            let value = match self.is_literal {
                true => self.kept(&attribute.value),
                false => self.kept(&unescape(&attribute.value).map_err(invalid)?),
            };
            match (tag.name().0, attribute.key.0) {
                ("Data", "Name") | ("EventID", "Qualifiers") if self.may_be_windows => lifted = Some(value),
                (_, name) if name == "xmlns" || name.starts_with("xmlns:") => {}
                (_, name) => fields.push(self.kept(name), self.typing.value(value)),
            }
        }
        loop {
            match self.parser.read_event().map_err(invalid)? {
                Token::Start(child) => match (self.element(&child, depth + 1)?, child.name().0) {
                    ((value, Some(name)), "Data") => fields.push(name, value),
                    ((value, qualifiers), name) => {
                        fields.push(self.kept(name), value);
                        qualifiers
                            .into_iter()
                            .for_each(|text| fields.push("Qualifiers", self.typing.value(text)));
                    }
                },
                Token::Text(part) if self.is_literal => text.add(self.kept(&part), arena),
                Token::Text(part) => text.add(lasting(part.xml10_content(), arena), arena),
                Token::CData(part) => text.add(lasting(part.xml10_content(), arena), arena),
                Token::GeneralRef(entity) => match entity.resolve_char_ref().map_err(invalid)? {
                    Some(character) => text.add(arena.alloc_str(character.encode_utf8(&mut [0; 4])), arena),
                    None => text.add(
                        resolve_xml_entity(&entity).ok_or_else(|| {
                            invalid(format_args!(
                                "the entity {} is not one of XML's own",
                                Value::Text(&entity).excerpt()
                            ))
                        })?,
                        arena,
                    ),
                },
                Token::End(_) => break,
                Token::Eof => return Err(invalid("an element is cut off")),
                _ => {}
            }
        }
        let text = text.finish();
        if fields.is_empty() {
            return Ok((if text.is_empty() { Value::Null } else { self.typing.value(text) }, lifted));
        }
        if !text.trim_ascii().is_empty() {
            fields.push("text", self.typing.value(text.trim_ascii()));
        }
        Ok((Value::Record(fields.finish()), lifted))
    }
}
