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
    let mut tree = Tree { parser, typing, may_be_windows, arena };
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

struct Tree<'a> {
    parser: quick_xml::Reader<&'a [u8]>,
    typing: Typing,
    may_be_windows: bool,
    arena: &'a Arena,
}

impl<'a> Tree<'a> {
    /// Reads up to the end of the element that `tag` began. Returns its value, and the attribute that
    /// Windows gives a meaning outside it: the `Name` of `Data` or the `Qualifiers` of `EventID`.
    fn element(&mut self, tag: &BytesStart, depth: usize) -> Result<(Value<'a>, Option<&'a str>), Reason> {
        if depth > MAX_DEPTH {
            return Err(format!("the XML is nested deeper than the limit of {MAX_DEPTH} levels").into());
        }
        let arena = self.arena;
        let (mut fields, mut text, mut lifted) = (Pairs::new(0, arena), ArenaString::new_in(arena), None);
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(invalid)?;
            let value = &*arena.alloc_str(&unescape(&attribute.value).map_err(invalid)?);
            match (tag.name().0, attribute.key.0) {
                ("Data", "Name") | ("EventID", "Qualifiers") if self.may_be_windows => lifted = Some(value),
                (_, name) if name == "xmlns" || name.starts_with("xmlns:") => {}
                (_, name) => fields.push(arena.alloc_str(name), self.typing.value(value)),
            }
        }
        loop {
            match self.parser.read_event().map_err(invalid)? {
                Token::Start(child) => match (self.element(&child, depth + 1)?, child.name().0) {
                    ((value, Some(name)), "Data") => fields.push(name, value),
                    ((value, qualifiers), name) => {
                        fields.push(arena.alloc_str(name), value);
                        qualifiers
                            .into_iter()
                            .for_each(|text| fields.push("Qualifiers", self.typing.value(text)));
                    }
                },
                Token::Text(part) => text.push_str(lasting(part.xml10_content(), arena)),
                Token::CData(part) => text.push_str(lasting(part.xml10_content(), arena)),
                Token::GeneralRef(entity) => match entity.resolve_char_ref().map_err(invalid)? {
                    Some(character) => text.push(character),
                    None => text.push_str(resolve_xml_entity(&entity).ok_or_else(|| {
                        invalid(format_args!(
                            "the entity {} is not one of XML's own",
                            Value::Text(&entity).excerpt()
                        ))
                    })?),
                },
                Token::End(_) => break,
                Token::Eof => return Err(invalid("an element is cut off")),
                _ => {}
            }
        }
        let text = text.into_bump_str();
        if fields.is_empty() {
            return Ok((if text.is_empty() { Value::Null } else { self.typing.value(text) }, lifted));
        }
        if !text.trim_ascii().is_empty() {
            fields.push("text", self.typing.value(text.trim_ascii()));
        }
        Ok((Value::Record(fields.finish()), lifted))
    }
}
