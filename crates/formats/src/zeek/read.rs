//! The reader of Zeek's tab-separated logs.

use std::sync::Arc;

use weir_api::{Arena, ArenaVec, Fields, Options, Record, Value, unique_names};

use super::kind::{Kind, Scalar};
use super::{EMPTY, UNSET};
use crate::cells::MAX_COLUMNS;
use crate::escapes::{self, unescape};
use crate::linewise::{LineFormat, Reason};
use crate::nesting::Nesting;
use crate::scan;
use crate::text::Text;

/// Reads Zeek's tab-separated logs, with the names and types that their headers give.
///
/// Logs may be joined end to end, as each header replaces the one before. The schema is `zeek.` and the
/// log's path, such as `zeek.conn`. Dotted names nest. Times, intervals, addresses and subnets get their
/// types, sets and vectors become lists, and an unset field is null. Escaped bytes that do not make UTF-8
/// stay as `\xNN`, as they do in Zeek's JSON. A row that does not fit its header is rejected.
#[derive(Options)]
pub struct ReadZeek {
    #[option(flatten)]
    pub text: Text,
}

#[derive(Clone)]
pub struct Header {
    separator: u8,
    set_separator: Arc<str>,
    empty: Arc<str>,
    unset: Arc<str>,
    schema: Arc<str>,
    names: Arc<[String]>,
    nesting: Arc<Nesting>,
    /// As many as there are names, or none while the header is missing or broken.
    kinds: Arc<[Kind]>,
}

impl Default for Header {
    fn default() -> Self {
        Self {
            separator: b'\t',
            set_separator: ",".into(),
            empty: EMPTY.into(),
            unset: UNSET.into(),
            schema: "zeek".into(),
            names: Arc::default(),
            nesting: Arc::default(),
            kinds: Arc::default(),
        }
    }
}

fn decoded<'a>(text: &'a str, arena: &'a Arena) -> &'a str {
    unescape(text, arena, |after| escapes::hex(after).or_else(|| escapes::literal(after, b"\\")))
}

impl Header {
    #[inline(always)]
    fn scalar<'a>(
        &self,
        cell: &'a str,
        scalar: Scalar,
        escaped: bool,
        arena: &'a Arena,
    ) -> Option<Value<'a>> {
        if is_marker(cell, &self.unset) {
            Some(Value::Null)
        } else if is_marker(cell, &self.empty) {
            scalar.read("")
        } else {
            scalar.read(if escaped { decoded(cell, arena) } else { cell })
        }
    }

    fn list<'a>(&self, cell: &'a str, scalar: Scalar, escaped: bool, arena: &'a Arena) -> Option<Value<'a>> {
        if is_marker(cell, &self.unset) {
            return Some(Value::Null);
        }
        let mut items = ArenaVec::new_in(arena);
        if !is_marker(cell, &self.empty) {
            for item in cell.split(&*self.set_separator) {
                items.push(self.scalar(item, scalar, escaped, arena)?);
            }
        }
        Some(Value::List(items.into_bump_slice()))
    }

    #[cold]
    fn misfit(&self, line: &str) -> Reason {
        if self.kinds.is_empty() {
            return "no usable `#fields` header comes before this row".into();
        }
        let count = memchr::memchr_iter(self.separator, line.as_bytes()).count() + 1;
        format!("the header has {} fields, but this row has {count}", self.kinds.len()).into()
    }
}

/// Most cells differ from a marker in length or first byte, which spares the call that compares the rest.
#[inline(always)]
fn is_marker(cell: &str, marker: &str) -> bool {
    cell.len() == marker.len()
        && cell.as_bytes().first() == marker.as_bytes().first()
        && (cell.len() == 1 || cell == marker)
}

impl LineFormat for Header {
    const HEADERS: bool = true;

    fn schema(&self) -> &str {
        &self.schema
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let escaped = memchr::memchr(b'\\', line.as_bytes()).is_some();
        let values = arena.alloc_slice_fill_copy(self.kinds.len().min(line.len() + 1), Value::Null);
        let (mut start, mut ends) = (0, scan::positions(line, self.separator));
        for (index, (slot, &kind)) in values.iter_mut().zip(&*self.kinds).enumerate() {
            let end = ends.next().unwrap_or(line.len());
            let Some(cell) = line.get(start..end) else { return Err(self.misfit(line)) };
            let value = match kind.is_list {
                true => self.list(cell, kind.scalar, escaped, arena),
                false => self.scalar(cell, kind.scalar, escaped, arena),
            };
            let Some(value) = value else {
                let (name, cell) = (Value::Text(&self.names[index]).excerpt(), Value::Text(cell).excerpt());
                return Err(format!("the field {name} has the type {}, but holds {cell}", kind.name()).into());
            };
            *slot = value;
            start = end + 1;
        }
        if values.len() < self.kinds.len() || start <= line.len() {
            return Err(self.misfit(line));
        }
        Ok(self.nesting.record(values, needed, arena))
    }

    fn is_header(line: &[u8]) -> bool {
        line.first() == Some(&b'#')
    }

    fn obey(&mut self, header: &str) -> Result<(), Reason> {
        let arena = Arena::new();
        if let Some(separator) = header.strip_prefix("#separator ") {
            *self = Self::default();
            let &[separator @ 1..=0x7f] = decoded(separator, &arena).as_bytes() else {
                return Err("the separator must be one ASCII character".into());
            };
            self.separator = separator;
            return Ok(());
        }
        let (directive, value) = header.split_once(char::from(self.separator)).unwrap_or((header, ""));
        let cells = value.split(char::from(self.separator));
        match directive {
            "#set_separator" if !value.is_empty() => self.set_separator = decoded(value, &arena).into(),
            "#empty_field" => self.empty = decoded(value, &arena).into(),
            "#unset_field" => self.unset = decoded(value, &arena).into(),
            "#path" => self.schema = format!("zeek.{}", decoded(value, &arena)).into(),
            "#fields" => {
                (self.names, self.kinds) = Default::default();
                if cells.clone().count() > MAX_COLUMNS {
                    return Err(format!("the header has more than the limit of {MAX_COLUMNS} fields").into());
                }
                self.names = unique_names(cells.map(|name| decoded(name, &arena).to_owned())).into();
                self.nesting = Arc::new(Nesting::new(&self.names));
                self.kinds = vec![Kind::UNKNOWN; self.names.len()].into();
            }
            "#types" if cells.clone().count() == self.names.len() => {
                self.kinds = cells.map(Kind::named).collect()
            }
            "#types" => {
                self.kinds = Arc::default();
                return Err("`#types` does not give one type for each name in `#fields`".into());
            }
            "#open" | "#close" => {}
            _ => return Err("this is not one of Zeek's header lines".into()),
        }
        Ok(())
    }
}
