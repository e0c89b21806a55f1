//! Finding the rows of a row group that may meet the pipeline's conditions.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, Int32Array, Int64Array, make_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field};
use foldhash::HashSet;
use parquet::arrow::ProjectionMask;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::file::statistics::Statistics;
use weir_api::{Context, FieldTest, Sieve, Value};

use crate::Attempt;
use crate::cells::Kind;
use crate::table::{Rows, Table};
use crate::values::values;

/// A column of single values, one for each row.
pub struct Leaf<'t> {
    pub index: usize,
    pub field: &'t Field,
    pub kind: Option<Kind>,
    /// Each address in its text is spelled as weir spells it.
    pub has_tidy_addresses: bool,
}

/// How one file holds its events.
pub trait Columns {
    fn table(&self) -> &Table;

    /// The schema, if all events have the same.
    fn schema(&self) -> Option<&str>;

    /// Every column that may hold the tested field, or `None` if there is no telling.
    fn of(&self, test: &FieldTest, cx: &Context) -> Option<Vec<Leaf<'_>>>;

    /// A column whose statistics bound the field, besides its own.
    fn bounding(&self, _test: &FieldTest, _cx: &Context) -> Option<Leaf<'_>> {
        None
    }
}

/// Whether any event may pass, by what is known of the schema and of each field.
pub fn may_pass(
    sieve: &Sieve,
    schema: Option<&str>,
    field: &impl Fn(&FieldTest) -> bool,
    cx: &Context,
) -> bool {
    match sieve {
        Sieve::All(members) => members.iter().all(|member| may_pass(member, schema, field, cx)),
        Sieve::Any(members) => members.iter().any(|member| may_pass(member, schema, field, cx)),
        Sieve::Schema(test) => schema.is_none_or(|schema| test.may_pass(schema, cx)),
        Sieve::Field(test) => field(test),
    }
}

pub fn select(columns: &dyn Columns, group: usize, sieve: &Sieve) -> Attempt<Rows> {
    let selector = Selector { columns, table: columns.table(), group, cx: &Context::new(usize::MAX) };
    let is_in_range = |test: &FieldTest| selector.leaves(test).is_none_or(|leaves| !leaves.is_empty());
    match may_pass(sieve, columns.schema(), &is_in_range, selector.cx) {
        true => selector.rows(sieve),
        false => Ok(Rows::None),
    }
}

struct Selector<'s> {
    columns: &'s dyn Columns,
    table: &'s Table,
    group: usize,
    cx: &'s Context,
}

impl Selector<'_> {
    fn rows(&self, sieve: &Sieve) -> Attempt<Rows> {
        match sieve {
            Sieve::All(members) => members.iter().try_fold(Rows::All, |rows, member| {
                if matches!(rows, Rows::None) { Ok(rows) } else { Ok(both(rows, self.rows(member)?)) }
            }),
            Sieve::Any(members) => members.iter().try_fold(Rows::None, |rows, member| {
                if matches!(rows, Rows::All) { Ok(rows) } else { Ok(either(rows, self.rows(member)?)) }
            }),
            Sieve::Schema(_) => Ok(match may_pass(sieve, self.columns.schema(), &|_| true, self.cx) {
                true => Rows::All,
                false => Rows::None,
            }),
            Sieve::Field(test) => self.leaves(test).map_or(Ok(Rows::All), |leaves| {
                leaves.iter().try_fold(Rows::None, |rows, leaf| Ok(either(rows, self.search(test, leaf)?)))
            }),
        }
    }

    /// The field's columns, without those that their statistics rule out.
    fn leaves(&self, test: &FieldTest) -> Option<Vec<Leaf<'_>>> {
        let mut leaves = self.columns.of(test, self.cx)?;
        if !leaves.is_empty() {
            test.note_names([test.path.dotted().name()], self.cx);
        }
        let is_bounded =
            self.columns.bounding(test, self.cx).is_some_and(|leaf| !self.is_in_range(test, &leaf));
        leaves.retain(|leaf| !is_bounded && self.is_in_range(test, leaf));
        Some(leaves)
    }

    fn is_in_range(&self, test: &FieldTest, leaf: &Leaf) -> bool {
        let Some(bounds) = self.table.groups()[self.group]
            .column(leaf.index)
            .statistics()
            .and_then(|found| bounds(found, leaf.field))
        else {
            return true;
        };
        match *values(&bounds, leaf.kind, &self.cx.arena) {
            [low, high] if [low, high].iter().all(|bound| !matches!(bound, Value::Null | Value::Text(_))) => {
                test.may_pass_between(low, high, self.cx)
            }
            _ => true,
        }
    }

    /// The only texts that can pass, if they are known.
    fn spellings<'a>(&'a self, test: &'a FieldTest, leaf: &Leaf) -> Option<HashSet<&'a str>> {
        let arena = &self.cx.arena;
        let spell = |candidate: &Value<'a>| match (*candidate, leaf.kind.unwrap_or(Kind::Text)) {
            (Value::Text(text), Kind::Text) => Some(text),
            (Value::Ip(_), Kind::Text) | (Value::Ip(_) | Value::Text(_), Kind::Ip)
                if leaf.has_tidy_addresses =>
            {
                Some(Value::Ip(candidate.to_ip()?).display(arena))
            }
            _ => None,
        };
        test.candidates(self.cx)
            .filter(|_| *leaf.field.data_type() == DataType::Utf8)?
            .iter()
            .map(spell)
            .collect()
    }

    fn search(&self, test: &FieldTest, leaf: &Leaf) -> Attempt<Rows> {
        let (chunk, spellings) =
            (self.table.groups()[self.group].column(leaf.index), self.spellings(test, leaf));
        if let Some(spellings) = &spellings
            && let Some(filter) = Sbbf::read_from_column_chunk(chunk, &self.table.file)?
            && !spellings.iter().any(|spelling| filter.check(*spelling))
        {
            return Ok(Rows::None);
        }
        let schema = self.table.metadata.parquet_schema();
        let is_keyed =
            chunk.page_encoding_stats_mask().is_some_and(|used| used.is_only(Encoding::RLE_DICTIONARY))
                && *leaf.field.data_type() == DataType::Utf8
                && chunk.column_path().parts().len() == 1;
        let as_dictionary = is_keyed.then(|| schema.get_column_root_idx(leaf.index));
        let only = spellings.iter().filter(|spellings| spellings.len() == 1).flatten().next();
        let passing = |array: &dyn Array| match (only, &spellings) {
            (Some(only), _) => each_text(array, |text| text == *only),
            (_, Some(spellings)) => each_text(array, |text| spellings.contains(text)),
            _ => {
                let cx = Context::new(usize::MAX);
                let values = values(array, leaf.kind, &cx.arena);
                BooleanBuffer::collect_bool(values.len(), |row| {
                    !values[row].is_null() && test.may_pass(values[row], &cx)
                })
            }
        };
        let (column, mut mask) = (ProjectionMask::leaves(schema, [leaf.index]), BooleanBufferBuilder::new(0));
        let batch = if is_keyed { 1 << 16 } else { self.table.batch_rows(self.group) };
        for batch in self.table.read(self.group, column, as_dictionary, Rows::All, batch)? {
            let batch = batch?;
            let mut array = batch.column(0);
            while let Some(record) = array.as_struct_opt() {
                array = record.column(0);
            }
            mask.append_buffer(&match array.as_dictionary_opt::<arrow_array::types::Int32Type>() {
                None => passing(array),
                Some(keyed) => {
                    let (passes, keys) = (passing(keyed.values()), keyed.keys());
                    BooleanBuffer::collect_bool(keys.len(), |row| {
                        keys.is_valid(row) && passes.value(keys.value(row) as usize)
                    })
                }
            });
        }
        Ok(some(mask.finish()))
    }
}

fn each_text(array: &dyn Array, passes: impl Fn(&str) -> bool) -> BooleanBuffer {
    let texts = array.as_string::<i32>();
    BooleanBuffer::collect_bool(texts.len(), |row| passes(texts.value(row)))
}

/// The least and the greatest value, as an array of the column's type.
fn bounds(statistics: &Statistics, field: &Field) -> Option<ArrayRef> {
    let array = match (statistics, field.data_type()) {
        (Statistics::Int32(found), DataType::Int32) => {
            Int32Array::from(vec![*found.min_opt()?, *found.max_opt()?]).into_data()
        }
        (
            Statistics::Int64(found),
            DataType::Int64 | DataType::Timestamp(_, Some(_)) | DataType::Duration(_),
        ) => Int64Array::from(vec![*found.min_opt()?, *found.max_opt()?]).into_data(),
        (Statistics::Double(found), _) => {
            Float64Array::from(vec![*found.min_opt()?, *found.max_opt()?]).into_data()
        }
        _ => return None,
    };
    array.into_builder().data_type(field.data_type().clone()).build().ok().map(make_array)
}

fn some(mask: BooleanBuffer) -> Rows {
    match mask.count_set_bits() {
        0 => Rows::None,
        count if count == mask.len() => Rows::All,
        _ => Rows::Some(mask),
    }
}

fn both(first: Rows, second: Rows) -> Rows {
    match (first, second) {
        (Rows::Some(first), Rows::Some(second)) => some(&first & &second),
        (Rows::All, other) | (other, Rows::All) => other,
        _ => Rows::None,
    }
}

fn either(first: Rows, second: Rows) -> Rows {
    match (first, second) {
        (Rows::Some(first), Rows::Some(second)) => some(&first | &second),
        (Rows::None, other) | (other, Rows::None) => other,
        _ => Rows::All,
    }
}
