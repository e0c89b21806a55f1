//! A run of imported events, and how it is divided into files.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use foldhash::{HashMap, HashSet};
use jiff::tz::Offset;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use tempfile::TempPath;
use weir_api::state::{KeySet, hash};
use weir_api::{Arena, Time, Value, json};

use super::catalog::Entry;
use super::part::{COLUMNS, OWN_COLUMNS, REST, ROW, SHAPE, TIME, VERSION, checksum};
use super::shape::Shape;
use super::shred::{Row, Shredder, take_sized, take_word};
use crate::cells::{Cells, Kind};
use crate::{Attempt, table};

/// How many bytes of memory a full slab takes.
pub const FULL: usize = 24 << 20;
const MAX_COLUMNS: usize = 500;
const GROUP_ROWS: usize = 1 << 16;
const DAY: i64 = 86_400_000_000_000;

#[derive(Default)]
pub struct Slab {
    shapes: KeySet,
    rows: Vec<Placed>,
    cells: Vec<u8>,
    pub size: usize,
}

struct Placed {
    shape: u32,
    /// Where its cells start.
    start: usize,
    time: Option<(u8, i64)>,
}

/// What the events of one file share: their schema, their time field and a part of their date.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Partition<'s> {
    schema: Option<&'s str>,
    time_field: Option<u8>,
    period: String,
}

impl Slab {
    pub fn add(&mut self, row: &Row) {
        if self.rows.is_empty() {
            // Blocks this large go back to the system when they are freed, and cost nothing until they are used.
            self.cells.reserve(2 * FULL);
            self.rows.reserve(2 * FULL / size_of::<Placed>());
        }
        let (shape, is_new) = self.shapes.insert(row.shape, hash(row.shape));
        self.rows.push(Placed { shape, start: self.cells.len(), time: row.time });
        self.cells.extend_from_slice(row.cells);
        // A shape takes about this much more once it is parsed.
        self.size += size_of::<Placed>() + row.cells.len() + if is_new { 16 * row.shape.len() } else { 0 };
    }

    /// Writes at most `most` files into `folder`.
    pub fn write(&self, most: usize, shredder: &Shredder, folder: &Path) -> Attempt<Vec<(TempPath, Entry)>> {
        let shapes = self.shapes.keys().iter().map(Shape::parse_holes).collect::<Attempt<Vec<_>>>()?;
        let write = |(partition, rows): (Partition, Vec<u32>)| {
            let (file, path) = tempfile::Builder::new().tempfile_in(folder)?.into_parts();
            Sheet::new(self, &shapes, &rows).write(&file)?;
            file.sync_data()?;
            let times = rows.iter().filter_map(|&row| Some(self.rows[row as usize].time?.1));
            let entry = Entry {
                path: Entry::name(partition.schema, &partition.period),
                schema: partition.schema.map(str::to_owned),
                time_field: partition
                    .time_field
                    .map(|field| spell(&shredder.time_fields[usize::from(field)])),
                times: times.clone().min().zip(times.max()),
                bytes: file.metadata()?.len() as i64,
                checksum: checksum(File::open(&path)?)?,
            };
            Ok((path, entry))
        };
        self.divide(&shapes, most).into_iter().map(write).collect()
    }

    /// Divides by day if that gives few enough files; else by month, by year, by schema alone, or not at all.
    fn divide<'s>(&self, shapes: &'s [Shape], most: usize) -> BTreeMap<Partition<'s>, Vec<u32>> {
        let mut days: HashMap<_, Vec<u32>> = HashMap::default();
        for (number, row) in (0..).zip(&self.rows) {
            let day = row.time.map(|(field, time)| (field, time.div_euclid(DAY)));
            days.entry((shapes[row.shape as usize].schema.as_str(), day)).or_default().push(number);
        }
        let partition = |&(schema, day): &(&'s str, Option<(u8, i64)>), digits: Option<usize>| {
            let date = |(_, day): (u8, i64)| {
                Some(Offset::UTC.to_datetime(Time::from_second(day * 86_400).ok()?).to_string())
            };
            let period = day.and_then(date).zip(digits).map(|(date, digits)| date[..digits].to_owned());
            Partition {
                schema: digits.map(|_| schema),
                time_field: digits.and(day).map(|(field, _)| field),
                period: period.unwrap_or_default(),
            }
        };
        let is_few = |&digits: &usize| {
            let mut seen = std::collections::BTreeSet::new();
            days.keys().all(|key| (seen.insert(partition(key, Some(digits))), seen.len() <= most).1)
        };
        let (digits, mut files) = ([10, 7, 4, 0].into_iter().find(is_few), BTreeMap::<_, Vec<u32>>::new());
        days.iter().for_each(|(key, rows)| files.entry(partition(key, digits)).or_default().extend(rows));
        files.values_mut().for_each(|rows| rows.sort());
        files
    }
}

/// A path as text that keeps `a.b` and `` `a.b` `` apart.
pub fn spell(path: &weir_api::Path) -> String {
    format!("[{}]", path.segments().map(|key| key.quoted()).collect::<Vec<_>>().join(","))
}

/// The rows and columns of one file.
struct Sheet<'s> {
    slab: &'s Slab,
    rows: &'s [u32],
    columns: Vec<(&'s str, Kind)>,
    /// For each shape, the kind and column of each hole.
    holes: HashMap<u32, Vec<(Kind, Option<usize>)>>,
}

impl<'s> Sheet<'s> {
    fn new(slab: &'s Slab, shapes: &'s [Shape], rows: &'s [u32]) -> Self {
        let (mut columns, mut places, mut holes) = (Vec::new(), HashMap::default(), HashMap::default());
        for shape in rows.iter().map(|&row| slab.rows[row as usize].shape) {
            let mut place = |column: (&'s str, Kind)| {
                let known = places.get(&column).copied();
                if known.is_some() || columns.len() >= MAX_COLUMNS {
                    return known;
                }
                places.insert(column, columns.len());
                columns.push(column);
                Some(columns.len() - 1)
            };
            holes.entry(shape).or_insert_with(|| {
                let holes = shapes[shape as usize].holes.iter();
                holes
                    .map(|hole| (hole.kind, hole.name.as_deref().and_then(|name| place((name, hole.kind)))))
                    .collect()
            });
        }
        Self { slab, rows, columns, holes }
    }

    fn write(&self, file: &File) -> Attempt<()> {
        let mut taken: HashSet<String> = OWN_COLUMNS.iter().map(|(name, _)| name.to_string()).collect();
        let named = self.columns.iter().map(|&(name, kind)| {
            let mut names =
                std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}#{number}")));
            kind.field(
                &names
                    .find(|name| !name.is_empty() && taken.insert(name.to_lowercase()))
                    .expect("some number is free"),
            )
        });
        let own = OWN_COLUMNS.iter().map(|(name, kind)| kind.field(name));
        let schema = Arc::new(Schema::new(own.chain(named).collect::<Vec<_>>()));
        let kinds = OWN_COLUMNS.iter().chain(&self.columns).map(|&(_, kind)| kind);
        let (mut cells, mut writer) = (kinds.map(Cells::new).collect::<Vec<_>>(), None);
        for rows in self.rows.chunks(2048) {
            for (place, &row) in rows.iter().enumerate() {
                self.fill(place, row, &mut cells).ok_or("a row does not fit its shape")?;
            }
            let arrays = cells.iter_mut().map(|cells| cells.finish(rows.len())).collect::<Attempt<_>>()?;
            let batch = RecordBatch::try_new(schema.clone(), arrays)?;
            let writer = match &mut writer {
                Some(writer) => writer,
                none => {
                    let options = ArrowWriterOptions::new()
                        .with_skip_arrow_metadata(true)
                        .with_properties(self.properties(&batch));
                    none.insert(ArrowWriter::try_new_with_options(file, schema.clone(), options)?)
                }
            };
            writer.write(&batch)?;
        }
        Ok(writer.map(ArrowWriter::close).transpose().map(drop)?)
    }

    #[inline]
    fn fill(&self, place: usize, number: u32, columns: &mut [Cells]) -> Option<()> {
        let row = &self.slab.rows[number as usize];
        columns[SHAPE].bytes_of(place).extend_from_slice(self.slab.shapes.keys().get(row.shape as usize));
        columns[ROW].set_word(place, number.into());
        row.time.into_iter().for_each(|(_, time)| columns[TIME].set_word(place, time));
        let mut cells = &self.slab.cells[row.start..];
        for &(kind, column) in &self.holes[&row.shape] {
            let before = cells;
            match (column.map(|column| &mut columns[OWN_COLUMNS.len() + column]), kind.is_word()) {
                (Some(column), true) => column.set_word(place, take_word(&mut cells)?),
                (Some(column), false) => column.bytes_of(place).extend_from_slice(take_sized(&mut cells)?),
                (None, is_word) => {
                    if is_word { take_word(&mut cells).map(drop) } else { take_sized(&mut cells).map(drop) }?;
                    columns[REST].bytes_of(place).extend_from_slice(&before[..before.len() - cells.len()]);
                }
            }
        }
        Some(())
    }

    /// `first` shows which columns hold addresses. They get a Bloom filter.
    fn properties(&self, first: &RecordBatch) -> WriterProperties {
        let (arena, names) = (Arena::new(), first.schema_ref().fields());
        let listed = self
            .columns
            .iter()
            .map(|&(name, kind)| Value::Text(arena.alloc_str(&format!("{}{name}", char::from(kind as u8)))));
        let listed = json::to_string(Value::List(arena.alloc_slice_fill_iter(listed)));
        let path = |column: usize| ColumnPath::new(vec![names[column].name().clone()]);
        let mut properties = table::properties([(VERSION, "1".to_owned()), (COLUMNS, listed)])
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_column_dictionary_page_size_limit(path(SHAPE), FULL);
        for (column, array) in first.columns().iter().enumerate() {
            let texts = arrow_array::cast::AsArray::as_string_opt::<i32>(array);
            if texts.is_some_and(|texts| {
                texts.iter().flatten().take(8).any(|text| text.parse::<IpAddr>().is_ok())
            }) {
                properties = properties
                    .set_column_bloom_filter_max_ndv(path(column), self.rows.len().min(GROUP_ROWS) as u64)
                    .set_column_bloom_filter_fpp(path(column), 0.01);
            } else if column == ROW || matches!(array.data_type(), arrow_schema::DataType::Timestamp(..)) {
                properties = properties
                    .set_column_dictionary_enabled(path(column), false)
                    .set_column_encoding(path(column), Encoding::DELTA_BINARY_PACKED);
            }
        }
        properties.build()
    }
}
