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
    /// Always ASCII.
    separator: u8,
    set_separator: Arc<str>,
    empty: Arc<str>,
    unset: Arc<str>,
    /// The bytes that those two begin with.
    marker_starts: [bool; 256],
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
            marker_starts: first_bytes([EMPTY, UNSET]),
            schema: "zeek".into(),
            names: Arc::default(),
            nesting: Arc::default(),
            kinds: Arc::default(),
        }
    }
}

fn first_bytes(texts: [&str; 2]) -> [bool; 256] {
    let mut firsts = [false; 256];
    texts.iter().filter_map(|text| text.bytes().next()).for_each(|first| firsts[usize::from(first)] = true);
    firsts
}

fn decoded<'a>(text: &'a str, arena: &'a Arena) -> &'a str {
    unescape(text, arena, |after| escapes::hex(after).or_else(|| escapes::literal(after, b"\\")))
}

impl Header {
    /// Leaves `slot` null if the cell is unset.
    #[inline(always)]
    fn scalar<'a>(
        &self,
        cell: &'a str,
        scalar: Scalar,
        slot: &mut Value<'a>,
        arena: &'a Arena,
    ) -> Option<()> {
        if is_marker(cell, &self.unset) {
            Some(())
        } else {
            scalar.read(if is_marker(cell, &self.empty) { "" } else { decoded(cell, arena) }, slot)
        }
    }

    /// Reads any cell. `slot` is null.
    #[inline(never)]
    fn cell<'a>(&self, cell: &'a str, kind: Kind, slot: &mut Value<'a>, arena: &'a Arena) -> Option<()> {
        if !kind.is_list || is_marker(cell, &self.unset) {
            return self.scalar(cell, kind.scalar, slot, arena);
        }
        let mut items = ArenaVec::new_in(arena);
        if !is_marker(cell, &self.empty) {
            for item in cell.split(&*self.set_separator) {
                items.push(Value::Null);
                self.scalar(item, kind.scalar, items.last_mut()?, arena)?;
            }
        }
        *slot = Value::List(items.into_bump_slice());
        Some(())
    }

    #[cold]
    fn mistyped(&self, column: usize, cell: &str) -> Reason {
        let (name, cell) = (Value::Text(&self.names[column]).excerpt(), Value::Text(cell).excerpt());
        format!("the field {name} has the type {}, but holds {cell}", self.kinds[column].name()).into()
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
        if self.kinds.is_empty() || self.kinds.len() > line.len() + 1 {
            return Err(self.misfit(line));
        }
        let is_escaped = memchr::memchr(b'\\', line.as_bytes()).is_some();
        let needs_care = if is_escaped { &[true; 256] } else { &self.marker_starts };
        let fields = self.nesting.blank(arena);
        let (mut start, mut ends) = (0, scan::positions(line, self.separator));
        for (index, (&place, &kind)) in self.nesting.places().iter().zip(&*self.kinds).enumerate() {
            let end = ends.next().unwrap_or(line.len());
            let Some(bytes) = line.as_bytes().get(start..end) else { return Err(self.misfit(line)) };
            // SAFETY: the separator is ASCII, so what lies between two, or one and an end of the line, is UTF-8.
            let cell = unsafe { std::str::from_utf8_unchecked(bytes) };
            let read = match bytes {
                &[first, ..] if !needs_care[usize::from(first)] && !kind.is_list => {
                    kind.scalar.read(cell, &mut fields[place].value)
                }
                _ => self.cell(cell, kind, &mut fields[place].value, arena),
            };
            if read.is_none() {
                return Err(self.mistyped(index, cell));
            }
            start = end + 1;
        }
        if start <= line.len() {
            return Err(self.misfit(line));
        }
        Ok(self.nesting.record(fields, needed, arena))
    }

    fn may_hold_header(lines: &[u8]) -> bool {
        memchr::memchr(b'#', lines).is_some()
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
        self.marker_starts = first_bytes([&self.empty, &self.unset]);
        Ok(())
    }
}
