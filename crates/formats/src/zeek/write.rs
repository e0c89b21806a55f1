//! The writer of Zeek's tab-separated logs.

use std::io::{self, Write};
use std::ops::Range;

use weir_api::state::{KeySet, hash};
use weir_api::{
    Arena, Context, Diagnostic, Document, Duration, Event, Options, Printed, Refused, Result, Setting, Time,
    Value, Writer,
};

use super::declared::declared;
use super::kind::{Kind, Scalar};
use crate::cells::{END, MAX_COLUMNS};
use crate::escapes::write_hex;
use crate::pairs::Leaves;

/// How many bytes of rows are held back to learn the types of their columns.
const LOOKAHEAD: usize = 256 << 10;

/// Writes Zeek's tab-separated logs, with a new header wherever the schema, the fields or their types change.
///
/// Nested fields get dotted names. In Zeek's standard logs, ports, enums and sets keep those types. Other types
/// follow from the values: a whole number is a `count`, a list is a `vector`, and a column of nothing but nulls
/// is a `string`. The items of a list of mixed types become strings, and a list of one null is written as unset.
#[derive(Clone, Options)]
pub struct WriteZeek {
    /// The character between the items of a list.
    #[option(short = 's', default = ",")]
    set_separator: String,
    /// What stands for an empty string or list.
    #[option(short = 'e', default = "(empty)")]
    empty_field: String,
    /// What stands for null.
    #[option(short = 'u', default = "-")]
    unset_field: String,
    /// Leaves out the `#open` and `#close` lines, which hold the time of writing.
    #[option(short = 'd')]
    disable_timestamp_tags: bool,
}

/// The detail of printed rows.
#[derive(Default)]
struct Rows {
    /// Each is a path and the names of the columns, all ended by [`END`].
    shapes: KeySet,
    /// Each row's shape, and where its types are in `kinds`.
    rows: Vec<(u32, Range<usize>)>,
    kinds: Vec<Kind>,
}

impl WriteZeek {
    pub fn checked(self) -> Result<Self> {
        let is_safe = |byte: u8| byte.is_ascii_graphic() && !b"\\#".contains(&byte);
        let is_marker =
            |text: &str| !text.is_empty() && text.bytes().all(is_safe) && !text.contains(&self.set_separator);
        if !matches!(self.set_separator.as_bytes(), &[byte] if is_safe(byte) && byte.is_ascii_punctuation()) {
            return Err(Diagnostic::error(
                "`--set-separator` must be one punctuation mark other than `\\` and `#`",
            ));
        }
        if !is_marker(&self.empty_field)
            || !is_marker(&self.unset_field)
            || self.empty_field == self.unset_field
        {
            return Err(Diagnostic::error("`--empty-field` and `--unset-field` must be two different words")
                .help("use printable ASCII without `\\`, `#` or the set separator"));
        }
        Ok(self)
    }

    fn write_cell<'a>(&self, value: Value<'a>, out: &mut Vec<u8>, arena: &'a Arena) -> Kind {
        let Value::List(items) = value else {
            let scalar = Scalar::of(value);
            self.write_scalar(value, Kind { scalar, is_list: false }, out, arena);
            return Kind { scalar, is_list: false };
        };
        let opened = items.iter().map(|item| item.open(arena));
        let scalar = opened.clone().try_fold(Scalar::Unknown, |scalar, item| scalar.join(Scalar::of(item)));
        let kind = Kind { scalar: scalar.unwrap_or(Scalar::String), is_list: true };
        match items {
            [] => out.extend(self.empty_field.bytes()),
            // The marker would stand for the empty list.
            [only] if matches!(only.open(arena), Value::Text("")) => {}
            _ => opened.enumerate().for_each(|(index, item)| {
                out.extend(self.set_separator.bytes().filter(|_| index > 0));
                self.write_scalar(item, kind, out, arena);
            }),
        }
        kind
    }

    fn write_scalar<'a>(&self, value: Value<'a>, kind: Kind, out: &mut Vec<u8>, arena: &'a Arena) {
        let text = match (value, kind.scalar) {
            (Value::Null, _) => return out.extend(self.unset_field.bytes()),
            (Value::Text(""), _) => return out.extend(self.empty_field.bytes()),
            (Value::Bool(value), Scalar::Bool) => ["F", "T"][usize::from(value)],
            (Value::Time(time), Scalar::Time) => seconds(time.as_duration(), arena),
            (Value::Duration(duration), Scalar::Interval) => seconds(duration, arena),
            _ => value.display(arena),
        };
        let is_lookalike =
            text == self.unset_field || text == self.empty_field || text.starts_with(['#', '\u{feff}']);
        let (first, rest) = text.split_at(if is_lookalike { text.ceil_char_boundary(1) } else { 0 });
        first.bytes().for_each(|byte| write_hex(byte, out));
        write_escaped(rest.as_bytes(), self.set_separator.bytes().next().filter(|_| kind.is_list), out);
    }
}

fn write_escaped(text: &[u8], separator: Option<u8>, out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            _ if byte.is_ascii_control() || Some(byte) == separator => write_hex(byte, out),
            _ => out.push(byte),
        }
    }
}

/// With Zeek's six decimals, or nine where they are needed.
fn seconds(duration: Duration, arena: &Arena) -> &str {
    let (sign, length) = (if duration.is_negative() { "-" } else { "" }, duration.unsigned_abs());
    let mut text = weir_api::ArenaString::with_capacity_in(24, arena);
    std::fmt::Write::write_fmt(
        &mut text,
        format_args!("{sign}{}.{:09}", length.as_secs(), length.subsec_nanos()),
    )
    .expect("writing to memory cannot fail");
    let text = text.into_bump_str();
    text.strip_suffix("000").unwrap_or(text)
}

fn now() -> String {
    Time::now().strftime("%Y-%m-%d-%H-%M-%S").to_string()
}

impl Writer for WriteZeek {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        let (mut rows, mut leaves, mut shape) = (Rows::default(), Leaves::default(), Vec::new());
        for event in events {
            let (start, first) = (out.bytes.len(), rows.kinds.len());
            for (index, value) in leaves.of(event.record, &cx.arena).values.iter().enumerate() {
                out.bytes.extend((index > 0).then_some(b'\t'));
                rows.kinds.push(self.write_cell(*value, &mut out.bytes, &cx.arena));
            }
            out.bytes.extend((out.bytes.len() > start).then_some(b'\n'));
            out.end_record();
            let path = event.schema.strip_prefix("zeek.").unwrap_or(event.schema);
            shape.clear();
            shape.extend(if path.is_empty() { "events" } else { path }.bytes().chain([END]));
            shape.extend_from_slice(&leaves.names);
            rows.rows.push((rows.shapes.insert(&shape, hash(&shape)).0, first..rows.kinds.len()));
        }
        out.detail = Some(Box::new(rows));
    }

    fn document(&self, _: &[u8]) -> Result<Box<dyn Document>> {
        let (shape, kinds, rows) = Default::default();
        Ok(Box::new(Log { options: self.clone(), shape, kinds, rows, has_header: false }))
    }
}

struct Log {
    options: WriteZeek,
    shape: Vec<u8>,
    kinds: Vec<Kind>,
    /// Not yet written.
    rows: Vec<u8>,
    /// Whether the header of `shape` is written, which fixes its types.
    has_header: bool,
}

impl Log {
    fn fits(&self, kinds: &[Kind]) -> bool {
        let fits = |(&column, &cell): (&Kind, &Kind)| {
            column.join(cell).is_some_and(|both| !self.has_header || both == column)
        };
        self.kinds.iter().zip(kinds).all(fits)
    }

    fn write_header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let WriteZeek { set_separator, empty_field, unset_field, disable_timestamp_tags } = &self.options;
        let mut text = Vec::new();
        write!(text, "#separator \\x09\n#set_separator\t{set_separator}\n")?;
        write!(text, "#empty_field\t{empty_field}\n#unset_field\t{unset_field}\n#path\t")?;
        let mut names = self.shape.split(|&byte| byte == END);
        let path = names.next().unwrap_or_default();
        write_escaped(path, None, &mut text);
        if !disable_timestamp_tags {
            write!(text, "\n#open\t{}", now())?;
        }
        text.extend(b"\n#fields");
        for name in names.clone().take(self.kinds.len()) {
            text.push(b'\t');
            write_escaped(name, None, &mut text);
        }
        text.extend(b"\n#types");
        for (kind, name) in self.kinds.iter_mut().zip(names) {
            let holds_values =
                |declared: &&str| Kind::named(declared).join(*kind) == Some(Kind::named(declared));
            let spelled =
                declared(path, name).filter(holds_values).map_or_else(|| kind.name(), str::to_owned);
            *kind = Kind::named(&spelled);
            write!(text, "\t{spelled}")?;
        }
        text.push(b'\n');
        out.write_all(&text)
    }

    /// Ends the rows under one header.
    fn close(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.flush(out)?;
        if std::mem::take(&mut self.has_header) && !self.options.disable_timestamp_tags {
            out.write_all(format!("#close\t{}\n", now()).as_bytes())?;
        }
        Ok(())
    }
}

impl Document for Log {
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.close(out)
    }

    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let detail: Option<&Rows> = printed.detail.as_deref().and_then(|detail| detail.downcast_ref());
        let (detail, mut refused) = (detail.expect("the rows were printed by this writer"), Vec::new());
        for record in records {
            let (shape, kinds) = detail.rows[record].clone();
            let (shape, kinds) = (detail.shapes.keys().get(shape as usize), &detail.kinds[kinds]);
            let row = &printed.bytes[printed.extent(record..record + 1)];
            if row.is_empty() || kinds.len() > MAX_COLUMNS {
                refused.push((record, format!("a row needs some text, and at most {MAX_COLUMNS} fields")));
                continue;
            }
            if shape != self.shape {
                self.close(out)?;
                (self.shape, self.kinds) = (shape.to_vec(), kinds.to_vec());
            } else if !self.fits(kinds) {
                self.close(out)?;
            }
            if !self.has_header {
                self.kinds
                    .iter_mut()
                    .zip(kinds)
                    .for_each(|(column, &cell)| *column = column.join(cell).unwrap_or(cell));
            }
            self.rows.extend_from_slice(row);
            if self.rows.len() >= LOOKAHEAD {
                self.flush(out)?;
            }
        }
        if self.has_header {
            self.flush(out)?;
        }
        Ok(refused)
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if !self.rows.is_empty() && !std::mem::replace(&mut self.has_header, true) {
            self.write_header(out)?;
        }
        out.write_all(&std::mem::take(&mut self.rows))
    }
}
