//! Putting values into nested columns of known types.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Fields};
use weir_api::{Arena, ArenaVec, Number, Record, Value, json};

use super::REST;
use super::infer::{Form, Members, Type};
use crate::Attempt;
use crate::cells::{Cells, Kind, Presence, write_text};
use crate::values::MISSING;

enum Column<'t> {
    Single(Cells),
    List { item: Box<Column<'t>>, starts: Vec<i32>, items: usize, presence: Presence },
    Record(Columns<'t>, Presence),
}

/// The columns of a record's fields.
pub struct Columns<'t> {
    members: &'t Members,
    /// Each with the last row that it has a value for.
    columns: Vec<(Column<'t>, Option<usize>)>,
    rest: Option<Cells>,
}

impl<'t> Columns<'t> {
    pub fn new(members: &'t Members) -> Self {
        let columns = members.types.iter().map(|(_, found)| (Column::new(found), None)).collect();
        // A file needs at least one column.
        let rest = (members.has_rest || members.types.is_empty()).then(|| Cells::new(Kind::Json));
        Self { members, columns, rest }
    }

    pub fn fields(&self) -> Fields {
        let with_note = |field: Field, is_missing: bool| {
            let mut notes = field.metadata().clone();
            if is_missing {
                notes.insert(MISSING.to_owned(), String::new());
            }
            field.with_metadata(notes)
        };
        let own = self
            .members
            .types
            .iter()
            .zip(&self.columns)
            .map(|((name, found), (column, _))| with_note(column.field(name), !found.has_null));
        own.chain(self.rest.as_ref().map(|_| with_note(Kind::Json.field(REST), true))).collect()
    }

    /// Of a key that repeats, the last value counts.
    pub fn set<'a>(&mut self, row: usize, record: Record<'a>, arena: &'a Arena) {
        let (mut rest, mut guess) = (ArenaVec::new_in(arena), record.len().wrapping_sub(1));
        for field in record.fields().rev() {
            let Some(position) = self.members.position(field.key.name(), guess) else {
                rest.push(field);
                continue;
            };
            let (column, filled) = &mut self.columns[position];
            if filled.replace(row) != Some(row) {
                column.set(row, field.value, arena);
            }
            guess = position.wrapping_sub(1);
        }
        if let Some(cells) = self.rest.as_mut().filter(|_| !rest.is_empty()) {
            rest.reverse();
            json::write_record(Record::new(&rest), cells.bytes_of(row));
        }
    }

    /// Makes each array only when it is asked for.
    pub fn finish(&mut self, rows: usize) -> impl Iterator<Item = Attempt<ArrayRef>> {
        let own = self.columns.iter_mut().map(move |(column, filled)| {
            *filled = None;
            column.finish(rows)
        });
        own.chain(self.rest.iter_mut().map(move |cells| cells.finish(rows)))
    }
}

impl<'t> Column<'t> {
    fn new(found: &'t Type) -> Self {
        match &found.form {
            Form::List(item) => Self::List {
                item: Self::new(item).into(),
                starts: Vec::new(),
                items: 0,
                presence: Presence::default(),
            },
            Form::Record(members) if !members.has_rest && !members.types.is_empty() => {
                Self::Record(Columns::new(members), Presence::default())
            }
            form => Self::Single(Cells::new(form.kind())),
        }
    }

    fn field(&self, name: &str) -> Field {
        match self {
            Self::Single(cells) => cells.kind.field(name),
            Self::List { item, .. } => Field::new(name, DataType::List(item.field("element").into()), true),
            Self::Record(columns, _) => Field::new(name, DataType::Struct(columns.fields()), true),
        }
    }

    fn set<'a>(&mut self, row: usize, value: Value<'a>, arena: &'a Arena) {
        if value.is_null() {
            return;
        }
        if let Self::Single(cells @ Cells { kind: Kind::Json, .. }) = self {
            return json::write(value, cells.bytes_of(row));
        }
        match (self, value.open_deep(arena)) {
            (Self::Record(columns, presence), Value::Record(record)) => {
                presence.mark(row);
                columns.set(row, record, arena);
            }
            (Self::List { item, starts, items, presence }, Value::List(values)) => {
                presence.mark(row);
                starts.resize(row + 1, *items as i32);
                (*items..).zip(values).for_each(|(position, value)| item.set(position, *value, arena));
                *items += values.len();
            }
            (Self::Single(cells), Value::Bytes(bytes)) => cells.bytes_of(row).extend_from_slice(bytes),
            (Self::Single(cells), value) if cells.kind.is_word() => {
                cells.set_word(row, word(value, cells.kind))
            }
            (Self::Single(cells), value) => write_text(value, cells.bytes_of(row)),
            _ => unreachable!("the types were inferred from the same values"),
        }
    }

    fn finish(&mut self, rows: usize) -> Attempt<ArrayRef> {
        Ok(match self {
            Self::Single(cells) => cells.finish(rows)?,
            Self::List { item, starts, items, presence } => {
                starts.resize(rows + 1, i32::try_from(*items)?);
                let (offsets, values) =
                    (OffsetBuffer::new(std::mem::take(starts).into()), item.finish(std::mem::take(items))?);
                Arc::new(ListArray::try_new(
                    item.field("element").into(),
                    offsets,
                    values,
                    presence.finish(rows),
                )?)
            }
            Self::Record(columns, presence) => Arc::new(StructArray::try_new(
                columns.fields(),
                columns.finish(rows).collect::<Attempt<_>>()?,
                presence.finish(rows),
            )?),
        })
    }
}

/// The kind was chosen so that the value fits.
fn word(value: Value, kind: Kind) -> i64 {
    match (value, kind) {
        (Value::Bool(value), _) => value.into(),
        (Value::Time(time), Kind::Microseconds) => time.as_microsecond(),
        (Value::Time(time), _) => time.as_nanosecond() as i64,
        (Value::Duration(duration), _) => duration.as_nanos() as i64,
        (_, Kind::Float) => value.to_number().map_or(0.0, Number::to_f64).to_bits() as i64,
        _ => value.to_number().and_then(Number::to_int).unwrap_or_default() as i64,
    }
}
