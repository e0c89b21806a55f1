//! Writing Parquet. A file has one schema, so its events are put aside until all their types are known.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use weir_api::state::Spool;
use weir_api::{
    Ahead, Arena, Context, Diagnostic, Document, Event, Options, Printed, Record, Refused, Result, Setting,
    Value, Writer, decode,
};

use super::fill::Columns;
use super::infer::{Members, Tally};
use super::{OWN, SCHEMA};
use crate::{Attempt, table};

/// How many bytes of packed events make a row group.
const GROUP: usize = 12 << 20;

/// Writes a Parquet file with a typed column for each field.
///
/// Records become structs and lists become lists. Addresses are text, and durations count nanoseconds. A
/// field whose values share no exact type becomes a JSON column, so nothing is lost when types change.
/// Beyond 2,000 columns, further fields go into the JSON column `#rest`, which weir's reader spreads again.
///
/// What changes: keys come in the columns' order, numbers lose their spelling, of a repeated key the last
/// value is kept, and a field that is sometimes null is also null where it was missing. `import` changes
/// nothing.
///
/// Events wait in a temporary file until the output ends. An endless run begins a new file every minute,
/// or as `--max-age` says.
#[derive(Options)]
pub struct WriteParquet {}

impl Writer for WriteParquet {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        let mut found = Found::default();
        for event in events {
            found.add(event.schema, event.record, &cx.arena);
            event.pack(&mut out.bytes);
            out.end_record();
        }
        out.detail = Some(Box::new(found));
    }

    fn document(&self, existing: &[u8]) -> Result<Box<dyn Document>> {
        match existing {
            [] => Ok(Box::<Pending>::default()),
            _ => {
                Err(Diagnostic::error("a Parquet file cannot grow")
                    .help("write another file, or use `import`"))
            }
        }
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn is_whole(&self) -> bool {
        true
    }
}

/// What is known of some events.
#[derive(Default)]
struct Found {
    members: Members,
    columns: Tally,
    /// The schema that they share. It is empty if they differ.
    schema: Option<String>,
}

impl Found {
    fn add<'a>(&mut self, schema: &str, record: Record<'a>, arena: &'a Arena) {
        self.members.add(record, 0, &mut self.columns, arena);
        self.note_schema(schema);
    }

    fn note_schema(&mut self, schema: &str) {
        let shared = self.schema.get_or_insert_with(|| schema.to_owned());
        if shared != schema {
            shared.clear();
        }
    }
}

#[derive(Default)]
struct Pending {
    found: Found,
    spool: Spool,
    /// How many bytes of the spool each row group takes.
    groups: Vec<usize>,
}

impl Document for Pending {
    fn add(&mut self, printed: &Printed, records: Range<usize>, _: &mut dyn Write) -> io::Result<Refused> {
        let packed = &printed.bytes[printed.extent(records.clone())];
        match printed.detail.as_ref().and_then(|detail| detail.downcast_ref::<Found>()) {
            // A field that found no room there may have a column here.
            Some(found) if records.len() == printed.ends.len() && !found.members.has_rest => {
                self.found.members.merge(&found.members, &mut self.found.columns);
                found.schema.iter().for_each(|schema| self.found.note_schema(schema));
            }
            _ => {
                let (mut rest, arena) = (packed, Arena::new());
                while let Some((schema, record)) = unpack(&mut rest, &arena) {
                    self.found.add(schema, record, &arena);
                }
            }
        }
        match self.groups.last_mut() {
            Some(size) if *size < GROUP => *size += packed.len(),
            _ => self.groups.push(packed.len()),
        }
        self.spool.buffer.extend_from_slice(packed);
        self.spool.settle().map(|()| Vec::new())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        std::mem::take(self).write(out).map_err(|failure| match failure.downcast() {
            Ok(error) => *error,
            Err(failure) => io::Error::other(failure),
        })
    }

    fn rest(&mut self) -> io::Result<()> {
        self.spool.rest()
    }
}

impl Pending {
    fn write(self, out: &mut dyn Write) -> Attempt<()> {
        let Self { found, spool, groups } = self;
        let schema = Arc::new(Schema::new(Columns::new(&found.members).fields()));
        let notes = [(OWN, "1".to_owned()), (SCHEMA, found.schema.clone().unwrap_or_default())];
        let writer =
            ArrowWriter::try_new(Vec::new(), schema.clone(), Some(table::properties(notes).build()))?;
        let (mut file, factory) = writer.into_serialized_writer()?;
        let mut spool = spool.into_reader()?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4).min(groups.len());
        let groups = groups.into_iter().enumerate().map(|(number, size)| {
            let mut packed = vec![0; size];
            spool.read_exact(&mut packed).map(|()| (number, packed))
        });
        Ahead { threads, units: threads, items: 1 }.run(
            groups,
            |group, emit| {
                let (number, packed) = group?;
                encode(&packed, &found, &schema, &factory, number).map(|chunks| _ = emit(chunks))
            },
            |encoded| {
                let mut group = file.next_row_group()?;
                for chunks in encoded {
                    chunks?.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
                }
                group.close()?;
                Ok(out.write_all(&std::mem::take(file.inner_mut()))?)
            },
        )?;
        Ok(out.write_all(&file.into_inner()?)?)
    }
}

fn encode(
    mut packed: &[u8],
    found: &Found,
    schema: &SchemaRef,
    factory: &ArrowRowGroupWriterFactory,
    number: usize,
) -> Attempt<Vec<ArrowColumnChunk>> {
    let (mut columns, mut arena, mut rows) = (Columns::new(&found.members), Arena::new(), 0);
    while !packed.is_empty() {
        let mut rest = packed;
        columns.set(rows, unpack(&mut rest, &arena).ok_or("the temporary file is damaged")?.1, &arena);
        (packed, rows) = (&packed[packed.len() - rest.len()..], rows + 1);
        arena.reset();
    }
    // One column at a time, since a writer that is in use holds much.
    let (mut writers, mut chunks) = (factory.create_column_writers(number)?.into_iter(), Vec::new());
    for (field, array) in schema.fields().iter().zip(columns.finish(rows)) {
        for (leaf, mut writer) in compute_leaves(field, &array?)?.iter().zip(&mut writers) {
            writer.write(leaf)?;
            chunks.push(writer.close()?);
        }
    }
    Ok(chunks)
}

fn unpack<'a>(packed: &mut &'a [u8], arena: &'a Arena) -> Option<(&'a str, Record<'a>)> {
    let Value::Text(schema) = decode(packed, arena)? else { return None };
    Some((schema, decode(packed, arena)?.open_deep(arena).to_record(arena)?))
}
