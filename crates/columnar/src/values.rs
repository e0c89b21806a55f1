//! From Arrow arrays to values.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor, ArrowPrimitiveType, StructArray};
use arrow_schema::{DataType, Field as Column, TimeUnit};
use jiff::tz::Offset;
use weir_api::{Arena, ArenaVec, Duration, Field, Key, Record, Time, Value, decode, json};

use crate::cells::{EXTENSION, Kind};

/// Marks a column whose nulls stand for a field that was missing.
pub const MISSING: &str = "weir.missing";

/// The value of each row. `kind` says what text or bytes stand for.
pub fn values<'a>(array: &'a dyn Array, kind: Option<Kind>, arena: &'a Arena) -> &'a [Value<'a>] {
    let text = |shown: &dyn Display| Value::Text(arena.alloc_str(&shown.to_string()));
    let number = |digits: &str| Value::Number(arena.alloc_str(digits));
    let float = |value: f64| if value.is_finite() { Value::Float(value) } else { text(&value) };
    let short_float = |value: f32| match value.is_finite() {
        true => number(zmij::Buffer::new().format_finite(value)),
        false => text(&value),
    };
    // One that the calendar cannot hold, such as the stand-in for infinity, stays the number that it is.
    let instant = |since_1970: Duration, count: i64, is_utc: bool| match Time::from_duration(since_1970) {
        Ok(time) if is_utc => Value::Time(time),
        Ok(time) => text(&Offset::UTC.to_datetime(time)),
        Err(_) => Value::Int(count),
    };
    let clock =
        |since_midnight| text(&jiff::civil::Time::midnight().saturating_add::<Duration>(since_midnight));
    match array.data_type() {
        DataType::Boolean => each(array.as_boolean(), arena, Value::Bool),
        DataType::Int8 => integers::<Int8Type>(array, arena),
        DataType::Int16 => integers::<Int16Type>(array, arena),
        DataType::Int32 => integers::<Int32Type>(array, arena),
        DataType::Int64 if kind == Some(Kind::Duration) => {
            of::<Int64Type>(array, arena, |nanos| Value::Duration(Duration::from_nanos(nanos)))
        }
        DataType::Int64 => integers::<Int64Type>(array, arena),
        DataType::UInt8 => integers::<UInt8Type>(array, arena),
        DataType::UInt16 => integers::<UInt16Type>(array, arena),
        DataType::UInt32 => integers::<UInt32Type>(array, arena),
        DataType::UInt64 => of::<UInt64Type>(array, arena, |value| {
            i64::try_from(value).map_or_else(|_| number(itoa::Buffer::new().format(value)), Value::Int)
        }),
        DataType::Float16 => of::<Float16Type>(array, arena, |value| short_float(value.to_f32())),
        DataType::Float32 => of::<Float32Type>(array, arena, short_float),
        DataType::Float64 => of::<Float64Type>(array, arena, float),
        &DataType::Decimal128(_, scale) => {
            of::<Decimal128Type>(array, arena, |value| number(&decimal(value, scale)))
        }
        &DataType::Decimal256(_, scale) => {
            of::<Decimal256Type>(array, arena, |value| number(&decimal(value, scale)))
        }
        DataType::Timestamp(TimeUnit::Millisecond, zone) => {
            of::<TimestampMillisecondType>(array, arena, |count| {
                instant(Duration::from_millis(count), count, zone.is_some())
            })
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            of::<TimestampMicrosecondType>(array, arena, |count| {
                instant(Duration::from_micros(count), count, zone.is_some())
            })
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            of::<TimestampNanosecondType>(array, arena, |count| {
                instant(Duration::from_nanos(count), count, zone.is_some())
            })
        }
        DataType::Date32 => of::<Date32Type>(array, arena, |days| {
            let date = jiff::civil::date(1970, 1, 1).checked_add(Duration::from_hours(24 * i64::from(days)));
            date.map_or(Value::Int(days.into()), |date| text(&date))
        }),
        DataType::Time32(TimeUnit::Millisecond) => {
            of::<Time32MillisecondType>(array, arena, |count| clock(Duration::from_millis(count.into())))
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            of::<Time64MicrosecondType>(array, arena, |count| clock(Duration::from_micros(count)))
        }
        DataType::Time64(TimeUnit::Nanosecond) => {
            of::<Time64NanosecondType>(array, arena, |count| clock(Duration::from_nanos(count)))
        }
        DataType::Duration(TimeUnit::Nanosecond) => {
            of::<DurationNanosecondType>(array, arena, |nanos| Value::Duration(Duration::from_nanos(nanos)))
        }
        DataType::Utf8 => {
            each(array.as_string::<i32>(), arena, |text| from_text(text, kind.unwrap_or(Kind::Text)))
        }
        DataType::Binary => each(array.as_binary::<i32>(), arena, |bytes| {
            from_bytes(bytes, kind.unwrap_or(Kind::Bytes), arena).unwrap_or(Value::Bytes(bytes))
        }),
        DataType::FixedSizeBinary(_) => each(array.as_fixed_size_binary(), arena, Value::Bytes),
        DataType::Struct(_) => records(array.as_struct(), arena),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            nested(array, list.offsets(), column(item, list.values(), arena), arena, Value::List)
        }
        DataType::Map(..) => {
            let (map, (key, value)) = (array.as_map(), array.as_map().entries_fields());
            let pairs = column(key, map.keys(), arena).iter().zip(column(value, map.values(), arena));
            let fields = pairs.map(|(key, value)| Field::named(key.display(arena), *value, arena));
            nested(array, map.offsets(), arena.alloc_slice_fill_iter(fields), arena, |fields| {
                Value::Record(Record::new(fields))
            })
        }
        other => {
            assert!(*other == DataType::Null, "columns are checked before they are read");
            arena.alloc_slice_fill_default(array.len())
        }
    }
}

#[inline(always)]
fn from_text(text: &str, kind: Kind) -> Value<'_> {
    match kind {
        Kind::Ip => text.parse().map_or(Value::Text(text), Value::Ip),
        Kind::Subnet => text.parse().map_or(Value::Text(text), Value::Subnet),
        Kind::Json => json::parse(text).unwrap_or(Value::Text(text)),
        _ => Value::Text(text),
    }
}

pub fn from_bytes<'a>(mut bytes: &'a [u8], kind: Kind, arena: &'a Arena) -> Option<Value<'a>> {
    match kind {
        Kind::Bytes => Some(Value::Bytes(bytes)),
        Kind::Packed => decode(&mut bytes, arena),
        _ => Some(from_text(std::str::from_utf8(bytes).ok()?, kind)),
    }
}

pub fn from_word(word: i64, kind: Kind) -> Option<Value<'static>> {
    match kind {
        Kind::Bool => Some(Value::Bool(word != 0)),
        Kind::Int => Some(Value::Int(word)),
        Kind::Float => Some(f64::from_bits(word as u64)).filter(|float| float.is_finite()).map(Value::Float),
        Kind::Time => Time::from_nanosecond(word.into()).ok().map(Value::Time),
        Kind::Duration => Some(Value::Duration(Duration::from_nanos(word))),
        _ => None,
    }
}

/// The first column of a type that [`values`] cannot convert without loss.
pub fn unreadable(column: &Column) -> Option<&Column> {
    use DataType::*;
    match column.data_type() {
        Struct(members) => members.iter().find_map(|member| unreadable(member)),
        List(item) | Map(item, _) => unreadable(item).map(|_| column),
        Timestamp(TimeUnit::Second, _) | Time32(TimeUnit::Second) => Some(column),
        Null | Boolean | Utf8 | Binary | FixedSizeBinary(_) | Date32 | Duration(TimeUnit::Nanosecond) => None,
        Timestamp(..) | Time32(_) | Time64(_) | Decimal128(..) | Decimal256(..) => None,
        other => (!other.is_integer() && !other.is_floating()).then_some(column),
    }
}

fn column<'a>(column: &Column, array: &'a dyn Array, arena: &'a Arena) -> &'a [Value<'a>] {
    match array.as_fixed_size_binary_opt() {
        Some(array) if column.metadata().get(EXTENSION).is_some_and(|name| name == "arrow.uuid") => {
            each(array, arena, |bytes| {
                let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part]));
                Value::Text(arena.alloc_str(&parts.join("-")))
            })
        }
        _ => values(array, Kind::noted_in(column), arena),
    }
}

fn records<'a>(array: &'a StructArray, arena: &'a Arena) -> &'a [Value<'a>] {
    let members = array.fields().iter().zip(array.columns()).map(|(member, cells)| {
        (
            Key::in_arena(member.name(), arena),
            member.metadata().contains_key(MISSING),
            column(member, cells, arena),
        )
    });
    let members = arena.alloc_slice_fill_iter(members);
    arena.alloc_slice_fill_with(array.len(), |row| {
        if array.is_null(row) {
            return Value::Null;
        }
        let mut fields = ArenaVec::with_capacity_in(members.len(), arena);
        for &(key, may_be_missing, values) in &*members {
            if !(may_be_missing && matches!(values[row], Value::Null)) {
                fields.push(Field { key, value: values[row] });
            }
        }
        Value::Record(Record::new(fields.into_bump_slice()))
    })
}

fn nested<'a, T>(
    array: &dyn Array,
    offsets: &[i32],
    members: &'a [T],
    arena: &'a Arena,
    wrap: impl Fn(&'a [T]) -> Value<'a>,
) -> &'a [Value<'a>] {
    arena.alloc_slice_fill_with(array.len(), |row| match array.is_null(row) {
        true => Value::Null,
        false => wrap(&members[offsets[row] as usize..offsets[row + 1] as usize]),
    })
}

fn each<'a, A: ArrayAccessor>(
    array: A,
    arena: &'a Arena,
    convert: impl Fn(A::Item) -> Value<'a>,
) -> &'a [Value<'a>] {
    let Some(nulls) = array.nulls() else {
        return arena.alloc_slice_fill_with(array.len(), |row| convert(array.value(row)));
    };
    let values = arena.alloc_slice_fill_copy(array.len(), Value::Null);
    nulls.valid_indices().for_each(|row| values[row] = convert(array.value(row)));
    values
}

fn of<'a, T: ArrowPrimitiveType>(
    array: &dyn Array,
    arena: &'a Arena,
    convert: impl Fn(T::Native) -> Value<'a>,
) -> &'a [Value<'a>] {
    each(array.as_primitive::<T>(), arena, convert)
}

fn integers<'a, T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &dyn Array,
    arena: &'a Arena,
) -> &'a [Value<'a>] {
    of::<T>(array, arena, |value| Value::Int(value.into()))
}

fn decimal(unscaled: impl Display, scale: i8) -> String {
    let (text, scale) = (unscaled.to_string(), usize::try_from(scale).unwrap_or(0));
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let mut spelled = format!("{sign}{digits:0>width$}", width = scale + 1);
    if scale > 0 {
        spelled.insert(spelled.len() - scale, '.');
    }
    spelled
}
