//! Reading Parquet files, whoever wrote them.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{RecordBatch, StructArray};
use arrow_schema::{DataType, Field};
use parquet::arrow::ProjectionMask;
use weir_api::{
    Ahead, Batch, Chunk, Context, Cut, Decoder, Diagnostic, Emit, Event, Events, Fault, FieldTest, Fields,
    Options, Reader, Record, Result, Scanner, Splitter, Supply, Value, Wishes,
};

use super::{OWN, REST, SCHEMA};
use crate::cells::Kind;
use crate::select::{Columns, Leaf, select};
use crate::table::Table;
use crate::values::{unreadable, values};
use crate::{Attempt, diagnose};

/// Reads Parquet files, one event for each row.
///
/// A `where` right after it skips row groups and pages, and only the columns that are used are read.
/// Input that is not a plain file is first copied to a temporary one.
///
/// Structs and maps become records. A timestamp with a zone becomes a time. One without a zone, a date, a
/// time of day, a UUID, NaN and infinity become text. Decimals keep every digit. An `INTERVAL` column is
/// refused.
#[derive(Options)]
pub struct ReadParquet {}

impl Reader for ReadParquet {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(Self {})
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Self {})
    }

    fn encoding(&self) -> Option<&str> {
        None
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn scanner(&self) -> Option<&dyn Scanner> {
        Some(self)
    }
}

impl Splitter for ReadParquet {
    fn split(&mut self, _: &[u8], _: Supply, _: &Context) -> Result<Option<Cut>> {
        Err(Diagnostic::error("Parquet can be read only from whole files")
            .help("save it to a file, and read that"))
    }
}

impl Decoder for ReadParquet {
    fn decode<'a>(&'a mut self, _: Chunk<'a>, _: &mut Events<'a>, _: &'a Context) {}
}

impl Scanner for ReadParquet {
    fn scan(
        &self,
        file: File,
        wishes: &Wishes,
        give: &mut dyn FnMut(Box<dyn Batch>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let damaged = |failure| {
            diagnose("this is not a whole Parquet file")(failure)
                .help("fetch it again, or wait until it is fully written")
        };
        let file = Foreign(Table::open(file, OWN).map_err(|error| damaged(error.into()))?);
        let roots = file.roots(wishes.fields);
        let columns = file.0.metadata.schema();
        if let Some(column) = roots.iter().find_map(|&root| unreadable(columns.field(root))) {
            let message = format!("the column `{}` has a type that weir cannot read exactly", column.name());
            return Err(Diagnostic::error(message)
                .help("leave it out with `select`, or store it as text")
                .into());
        }
        Ahead { threads: wishes.threads, units: wishes.threads, items: 8 }.run(
            0..file.0.groups().len(),
            |group, emit| file.read(group, &roots, wishes, emit).map_err(|failure| damaged(failure).into()),
            |mut batches| batches.try_for_each(|batch| give(Box::new(batch?))),
        )
    }
}

struct Foreign(Table);

impl Foreign {
    /// The top-level columns to read. If a field has none, all that can be read are, so that its warning
    /// can suggest a name.
    fn roots(&self, needed: &Fields) -> Vec<usize> {
        let columns = self.0.metadata.schema().fields();
        let is_found =
            |path: &weir_api::Path| path.roots().iter().any(|root| columns.find(root.name()).is_some());
        let is_missing = matches!(needed, Fields::Only(paths) if !paths.iter().all(is_found));
        let is_wanted = |column: &Field| {
            needed.wants(column.name())
                || column.name() == REST
                || (is_missing && unreadable(column).is_none())
        };
        (0..columns.len()).filter(|&root| is_wanted(&columns[root])).collect()
    }

    fn read(&self, group: usize, roots: &[usize], wishes: &Wishes, emit: Emit<Rows>) -> Attempt<()> {
        let (table, rows) = (&self.0, select(self, group, &wishes.sieve)?);
        let columns = ProjectionMask::roots(table.metadata.parquet_schema(), roots.iter().copied());
        let has_rest = table.note(OWN).is_some() && table.metadata.schema().fields().find(REST).is_some();
        let (schema, sizes): (Arc<str>, _) =
            (self.schema().unwrap_or_default().into(), &table.groups()[group]);
        for batch in table.read(group, columns, None, rows, table.batch_rows(group))? {
            let batch: RecordBatch = batch?;
            let size =
                (sizes.compressed_size() as f64 * batch.num_rows() as f64 / sizes.num_rows() as f64) as u64;
            if !emit(Rows { array: batch.into(), schema: schema.clone(), has_rest, size }) {
                break;
            }
        }
        Ok(())
    }
}

impl Columns for Foreign {
    fn table(&self) -> &Table {
        &self.0
    }

    fn schema(&self) -> Option<&str> {
        Some(self.0.note(SCHEMA).unwrap_or_default())
    }

    fn of(&self, test: &FieldTest, _: &Context) -> Option<Vec<Leaf<'_>>> {
        let columns = self.0.metadata.parquet_schema().columns();
        let names = || test.path.segments().map(|key| key.name());
        let is_nested = |parts: &[String]| parts.iter().map(String::as_str).eq(names());
        let is_flat = |parts: &[String]| parts == [test.path.dotted().name()];
        let mut fields = self.0.metadata.schema().fields();
        // With two ways to spell it, or fields that have no column, the field may be elsewhere.
        let roots =
            fields.iter().filter(|field| test.path.roots().iter().any(|root| root.name() == field.name()));
        if roots.count() != 1 || fields.find(REST).is_some() {
            return None;
        }
        let index = columns
            .iter()
            .position(|column| is_nested(column.path().parts()) || is_flat(column.path().parts()))?;
        let (last, parents) = columns[index].path().parts().split_last()?;
        for parent in parents {
            let DataType::Struct(members) = fields.find(parent)?.1.data_type() else { return None };
            fields = members;
        }
        let field = fields.find(last)?.1;
        let is_plain =
            !field.data_type().is_nested() && !matches!(field.data_type(), DataType::FixedSizeBinary(_));
        let leaf = Leaf { index, field, kind: Kind::noted_in(field), has_tidy_addresses: false };
        (is_plain && unreadable(field).is_none()).then(|| vec![leaf])
    }
}

struct Rows {
    array: StructArray,
    schema: Arc<str>,
    has_rest: bool,
    size: u64,
}

impl Batch for Rows {
    fn size(&self) -> u64 {
        self.size
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        let arena = &cx.arena;
        let spread = |field: weir_api::Field<'a>| match field
            .value
            .to_record(arena)
            .filter(|_| field.key.name() == REST)
        {
            Some(rest) => rest,
            None => Record::new(arena.alloc([field])),
        };
        for row in values(&self.array, None, arena) {
            let Value::Record(mut record) = *row else { continue };
            if self.has_rest {
                record = Record::collect(record.fields().map(spread).flat_map(Record::fields), arena);
            }
            out.push(Event { schema: &self.schema, ..Event::new(record) });
        }
    }
}
