//! Events as rows of cells, for the formats that have columns. Nested fields get dotted names.

use weir_api::state::{KeySet, hash};
use weir_api::{Arena, Event, Printed, Record, Value, unique_names};

/// As many columns as a spreadsheet can show.
pub const MAX_COLUMNS: usize = 16_384;
/// Ends each name in a list of names. UTF-8 never holds it.
pub const END: u8 = 0xff;

/// The detail of printed rows. Each cell is followed by one byte: a separator or the line break.
#[derive(Default)]
pub struct Cells {
    /// The distinct lists of column names.
    shapes: KeySet,
    /// Each row's shape, and the index of its first cell.
    rows: Vec<(u32, usize)>,
    /// Where each cell ends.
    ends: Vec<usize>,
}

impl Cells {
    /// Prints each event's cells in its own order. `cell` gets opened values that are not records with fields.
    pub fn print<'a>(
        events: &[Event<'a>],
        separator: u8,
        out: &mut Printed,
        arena: &'a Arena,
        cell: impl Fn(Value<'a>, &mut Vec<u8>),
    ) {
        let (mut cells, mut names, mut prefix) = (Self::default(), Vec::new(), Vec::new());
        for event in events {
            let first = cells.ends.len();
            names.clear();
            flatten(event.record, &mut prefix, &mut names, arena, &mut |value| {
                cell(value, &mut out.bytes);
                cells.ends.push(out.bytes.len());
                out.bytes.push(separator);
            });
            out.bytes.truncate(out.bytes.len() - usize::from(cells.ends.len() > first));
            out.bytes.push(b'\n');
            out.end_record();
            cells.rows.push((cells.shapes.insert(&names, hash(&names)).0, first));
        }
        out.detail = Some(Box::new(cells));
    }

    pub fn of(printed: &Printed) -> &Self {
        printed
            .detail
            .as_deref()
            .and_then(|detail| detail.downcast_ref())
            .expect("the rows were printed as cells")
    }

    pub fn shape(&self, row: usize) -> u32 {
        self.rows[row].0
    }

    pub fn names(&self, row: usize) -> &[u8] {
        self.shapes.keys().get(self.shape(row) as usize)
    }

    /// The text of a row's cell, counted in the event's own order.
    #[inline]
    pub fn cell<'p>(&self, printed: &'p Printed, row: usize, index: usize) -> &'p [u8] {
        let at = self.rows[row].1 + index;
        let start = if index == 0 { printed.extent(row..row).start } else { self.ends[at - 1] + 1 };
        &printed.bytes[start..self.ends[at]]
    }
}

pub fn flatten<'a>(
    record: Record<'a>,
    prefix: &mut Vec<u8>,
    names: &mut Vec<u8>,
    arena: &'a Arena,
    cell: &mut impl FnMut(Value<'a>),
) {
    for field in record.fields() {
        let name = field.key.name().as_bytes();
        let value = match field.value {
            Value::Json(list) if list.starts_with('[') => field.value,
            value => value.open(arena),
        };
        match value {
            Value::Record(inner) if !inner.is_empty() => {
                let outer = prefix.len();
                prefix.extend_from_slice(name);
                prefix.push(b'.');
                flatten(inner, prefix, names, arena, cell);
                prefix.truncate(outer);
            }
            _ => {
                names.extend_from_slice(prefix);
                names.extend_from_slice(name);
                names.push(END);
                cell(value);
            }
        }
    }
}

/// The columns of one output, in the order in which they first came.
#[derive(Default)]
pub struct Columns {
    names: KeySet,
    /// No more may be added.
    pub fixed: bool,
    shapes: KeySet,
    placings: Vec<Placing>,
}

/// How rows of one shape fill the columns.
pub struct Placing {
    /// For each column up to the last that is filled, the index of the row's cell.
    pub cells: Vec<Option<u32>>,
    /// Whether the row's cells are the first columns, in order.
    pub in_order: bool,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.names.keys().len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().iter().map(|name| std::str::from_utf8(name).unwrap_or_default())
    }

    pub fn add(&mut self, name: &str) -> usize {
        self.names.insert(name.as_bytes(), hash(name.as_bytes())).0 as usize
    }

    /// Makes room for rows with these names. The error is a name for which there is no column.
    pub fn place(&mut self, names: &[u8]) -> Result<usize, String> {
        if let Some(known) = self.shapes.find(names, hash(names)) {
            return Ok(known as usize);
        }
        let listed = names.split_inclusive(|&byte| byte == END).map(|name| &name[..name.len() - 1]);
        let listed = unique_names(listed.map(|name| String::from_utf8_lossy(name).into_owned()));
        let mut new =
            listed.iter().filter(|name| self.names.find(name.as_bytes(), hash(name.as_bytes())).is_none());
        if let Some(name) = new.nth(if self.fixed { 0 } else { MAX_COLUMNS.saturating_sub(self.len()) }) {
            return Err(name.clone());
        }
        let mut cells = Vec::new();
        for (index, name) in listed.iter().enumerate() {
            let column = self.add(name);
            cells.resize(cells.len().max(column + 1), None);
            cells[column] = Some(index as u32);
        }
        if self.placings.len() * self.len() > 1 << 20 {
            (self.shapes, self.placings) = Default::default();
        }
        let in_order = cells.iter().zip(0..).all(|(cell, column)| *cell == Some(column));
        self.placings.push(Placing { cells, in_order });
        Ok(self.shapes.insert(names, hash(names)).0 as usize)
    }

    /// What the last call to [`Self::place`] returned stands for this.
    pub fn placing(&self, placed: usize) -> &Placing {
        &self.placings[placed]
    }
}
