//! One file of the store, and reading it bit by bit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use foldhash::HashMap;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use weir_api::{Arena, Context, FieldTest, Fields, Value, Wishes, json};

use super::catalog::Entry;
use super::shape::Shape;
use super::slab::spell;
use super::template::{Piece, Template};
use crate::Attempt;
use crate::cells::Kind;
use crate::select::{Columns, Leaf, select};
use crate::table::{Rows, Table};

/// The columns that every file begins with.
pub const OWN_COLUMNS: [(&str, Kind); 4] =
    [("#shape", Kind::Text), ("#row", Kind::Int), ("#time", Kind::Time), ("#rest", Kind::Bytes)];
pub const SHAPE: usize = 0;
pub const ROW: usize = 1;
pub const TIME: usize = 2;
pub const REST: usize = 3;

pub const VERSION: &str = "weir.store";
/// A JSON list with the kind's letter and the field's name of each further column.
pub const COLUMNS: &str = "weir.columns";

pub struct Part<'e> {
    table: Table,
    entry: &'e Entry,
    /// The field that `#time` stands for.
    time_field: Option<&'e str>,
    columns: Vec<(String, Kind)>,
}

impl<'e> Part<'e> {
    pub fn open(folder: &Path, entry: &'e Entry, time_field: Option<&'e str>) -> Attempt<Self> {
        let (table, arena) = (Table::open(File::open(folder.join(&entry.path))?, VERSION)?, Arena::new());
        let listed = table
            .note(COLUMNS)
            .filter(|_| table.note(VERSION) == Some("1"))
            .and_then(|text| json::parse(text).ok());
        let Some(Value::List(listed)) = listed.map(|listed| listed.open(&arena)) else {
            return Err("it is not of a version that this weir reads".into());
        };
        let column = |listed: &Value| {
            let (letter, name) = listed.open(&arena).to_text(&arena)?.split_at_checked(1)?;
            Some((name.to_owned(), Kind::from_letter(letter)?))
        };
        let columns = listed.iter().map(column).collect::<Option<Vec<_>>>();
        let columns = columns
            .filter(|columns| OWN_COLUMNS.len() + columns.len() == table.metadata.schema().fields().len());
        Ok(Self { entry, time_field, columns: columns.ok_or("its list of columns is damaged")?, table })
    }

    fn leaf(&self, index: usize, kind: Kind) -> Leaf<'_> {
        Leaf {
            index,
            field: self.table.metadata.schema().field(index),
            kind: Some(kind),
            has_tidy_addresses: true,
        }
    }

    fn has_rest(&self) -> bool {
        self.table.groups().iter().any(|group| {
            group.column(REST).statistics().and_then(|found| found.null_count_opt())
                != u64::try_from(group.num_rows()).ok()
        })
    }
}

pub fn checksum(mut file: impl Read) -> io::Result<u32> {
    let (mut sum, mut block) = (crc32fast::Hasher::new(), vec![0; 64 << 10]);
    while let count @ 1.. = file.read(&mut block)? {
        sum.update(&block[..count]);
    }
    Ok(sum.finalize())
}

/// Whether the one dotted name is the other, or is inside it.
fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Columns for Part<'_> {
    fn table(&self) -> &Table {
        &self.table
    }

    fn schema(&self) -> Option<&str> {
        self.entry.schema.as_deref()
    }

    fn of(&self, test: &FieldTest, cx: &Context) -> Option<Vec<Leaf<'_>>> {
        let name = test.path.dotted().name();
        if self.has_rest() || self.columns.iter().any(|(column, _)| column != name && is_within(column, name))
        {
            return None;
        }
        let found = (OWN_COLUMNS.len()..).zip(&self.columns).filter(|(_, (column, _))| column == name);
        let leaves: Vec<_> = found.map(|(index, (_, kind))| self.leaf(index, *kind)).collect();
        if leaves.is_empty() {
            test.note_names(self.columns.iter().map(|(column, _)| column.as_str()), cx);
        }
        Some(leaves)
    }

    fn bounding(&self, test: &FieldTest, cx: &Context) -> Option<Leaf<'_>> {
        (test.is_of_times(cx) && self.time_field == Some(&spell(test.path)))
            .then(|| self.leaf(TIME, Kind::Time))
    }
}

pub struct Cursor<'c> {
    part: Part<'c>,
    wishes: &'c Wishes<'c>,
    /// Whether its rows are to be merged with those of other files.
    is_merged: bool,
    /// The indices in `Part::columns` of those that are read.
    wanted: Vec<usize>,
    /// The top-level fields that events are given.
    kept: &'c Fields,
    groups: std::ops::Range<usize>,
    reader: Option<ParquetRecordBatchReader>,
    templates: HashMap<Box<str>, Arc<Template>>,
    at_hand: Option<Piece>,
}

impl<'c> Cursor<'c> {
    pub fn new(part: Part<'c>, wishes: &'c Wishes<'c>, is_merged: bool) -> Self {
        let is_wanted = |name: &str| match wishes.fields {
            Fields::All => true,
            Fields::Only(paths) => paths
                .iter()
                .map(|path| path.dotted().name())
                .any(|path| is_within(name, path) || is_within(path, name)),
        };
        let wanted = (0..part.columns.len()).filter(|&column| is_wanted(&part.columns[column].0)).collect();
        let groups = 0..part.table.groups().len();
        // The keys stay if a field is missing, so that its warning can suggest a name.
        let has = |path: &weir_api::Path| {
            part.columns.iter().any(|(name, _)| is_within(name, path.dotted().name()))
        };
        let is_narrow =
            matches!(wishes.fields, Fields::Only(paths) if paths.iter().all(has)) && !part.has_rest();
        let kept = if is_narrow { wishes.fields } else { &Fields::All };
        Self {
            part,
            wishes,
            is_merged,
            kept,
            wanted,
            groups,
            reader: None,
            templates: HashMap::default(),
            at_hand: None,
        }
    }

    pub fn entry(&self) -> &'c Entry {
        self.part.entry
    }

    /// Reads on if no rows are at hand, and returns the number of the last that is.
    pub fn last_row(&mut self) -> Attempt<Option<i64>> {
        while self.at_hand.is_none() {
            if let Some(batch) = self.reader.as_mut().and_then(Iterator::next) {
                self.at_hand = Some(self.piece(batch?.columns())?);
                continue;
            }
            let Some(group) = self.groups.next() else { return Ok(None) };
            let (table, rows) = (&self.part.table, select(&self.part, group, &self.wishes.sieve)?);
            if !matches!(rows, Rows::None) {
                if self.reader.is_none() && checksum(table.file.clone())? != self.part.entry.checksum {
                    return Err("its checksum is not the one that it was written with".into());
                }
                let own = [SHAPE, REST].into_iter().chain(self.is_merged.then_some(ROW));
                let leaves = own.chain(self.wanted.iter().map(|column| OWN_COLUMNS.len() + column));
                let columns = ProjectionMask::leaves(table.metadata.parquet_schema(), leaves);
                self.reader = Some(table.read(group, columns, Some(SHAPE), rows, table.batch_rows(group))?);
            }
        }
        Ok(self.at_hand.as_ref().map(|piece| piece.numbers.last().copied().unwrap_or(i64::MAX)))
    }

    /// Gives the rows at hand whose numbers are at most `until`.
    pub fn take(&mut self, until: i64) -> Option<Piece> {
        let piece = self.at_hand.as_mut()?;
        match piece.numbers.partition_point(|&number| number <= until) {
            count if count == piece.numbers.len() => self.at_hand.take(),
            0 => None,
            count => Some(piece.split_front(count)),
        }
    }

    fn piece(&mut self, arrays: &[ArrayRef]) -> Attempt<Piece> {
        let (own, arrays) = arrays.split_at(arrays.len() - self.wanted.len());
        let damaged = "its own columns are damaged";
        let shapes = own[0].as_dictionary_opt::<Int32Type>().ok_or(damaged)?;
        let texts =
            shapes.values().as_string_opt::<i32>().filter(|_| shapes.null_count() == 0).ok_or(damaged)?;
        let (mut templates, mut places, mut uses) =
            (Vec::new(), vec![u32::MAX; texts.len()], Vec::with_capacity(shapes.len()));
        for key in shapes.keys().values().iter().map(|&key| key as usize) {
            if places[key] == u32::MAX {
                places[key] = templates.len() as u32;
                templates.push(self.template(texts.value(key))?);
            }
            uses.push(places[key]);
        }
        let numbers = match self.is_merged {
            true => own[1].as_primitive_opt::<Int64Type>().ok_or(damaged)?.values().clone(),
            false => Vec::new().into(),
        };
        let rows = self.part.table.metadata.metadata().file_metadata().num_rows();
        Ok(Piece {
            size: (self.part.entry.bytes * uses.len() as i64 / rows.max(1)) as u64,
            templates: templates.into(),
            uses: uses.into(),
            numbers,
            rest: own[own.len() - 1].as_binary_opt().ok_or(damaged)?.clone(),
            columns: arrays
                .iter()
                .cloned()
                .zip(self.wanted.iter().map(|&column| self.part.columns[column].1))
                .collect(),
        })
    }

    fn template(&mut self, shape: &str) -> Attempt<Arc<Template>> {
        if let Some(known) = self.templates.get(shape) {
            return Ok(known.clone());
        }
        let column_of = |name: &str, kind: Kind| {
            let column = self.part.columns.iter().position(|column| column.1 == kind && column.0 == name)?;
            Some(self.wanted.binary_search(&column).ok())
        };
        let mut parsed = Shape::parse(shape.as_bytes())?;
        parsed.members.retain(|member| self.kept.includes(&member.key));
        let template = Arc::new(Template::new(parsed, column_of));
        self.templates.insert(shape.into(), template.clone());
        Ok(template)
    }
}
