//! Columns of single values: their kinds, and how they are filled.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DurationNanosecondArray, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray, TimestampNanosecondArray, UInt64Array,
};
use arrow_buffer::{Buffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};

use crate::Attempt;

/// The letters are stored in files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    Bool = b'b',
    Int = b'i',
    Unsigned = b'u',
    Float = b'f',
    Time = b't',
    Microseconds = b'm',
    Duration = b'd',
    Text = b's',
    Ip = b'a',
    Subnet = b'n',
    Json = b'j',
    Bytes = b'y',
    /// A value as `weir_api::encode` packs it.
    Packed = b'p',
}

const KIND: &str = "weir.kind";
pub const EXTENSION: &str = "ARROW:extension:name";

impl Kind {
    pub fn from_letter(letter: &str) -> Option<Self> {
        use Kind::*;
        [Bool, Int, Unsigned, Float, Time, Microseconds, Duration, Text, Ip, Subnet, Json, Bytes, Packed]
            .into_iter()
            .find(|kind| letter.as_bytes() == [*kind as u8])
    }

    /// What a field's annotations add to its Arrow type.
    pub fn noted_in(field: &Field) -> Option<Self> {
        match field.metadata().get(EXTENSION).map(String::as_str) {
            Some("arrow.json") => Some(Self::Json),
            _ => Self::from_letter(field.metadata().get(KIND)?).filter(|kind| *kind != Self::Packed),
        }
    }

    /// Whether its cells are 64-bit words rather than bytes.
    #[inline]
    pub fn is_word(self) -> bool {
        !matches!(self, Self::Text | Self::Ip | Self::Subnet | Self::Json | Self::Bytes | Self::Packed)
    }

    pub fn field(self, name: &str) -> Field {
        let data_type = match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Unsigned => DataType::UInt64,
            Self::Float => DataType::Float64,
            Self::Time => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            Self::Microseconds => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Duration => DataType::Duration(TimeUnit::Nanosecond),
            Self::Text | Self::Ip | Self::Subnet | Self::Json => DataType::Utf8,
            Self::Bytes | Self::Packed => DataType::Binary,
        };
        let notes = match self {
            Self::Json => {
                vec![(EXTENSION, "arrow.json".to_owned()), ("ARROW:extension:metadata", String::new())]
            }
            Self::Ip | Self::Subnet => vec![(KIND, char::from(self as u8).to_string())],
            _ => Vec::new(),
        };
        let notes: HashMap<_, _> = notes.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Field::new(name, data_type, true).with_metadata(notes)
    }
}

/// Which rows have a value. Rows that are passed over are null.
pub struct Presence(NullBufferBuilder);

impl Default for Presence {
    fn default() -> Self {
        Self(NullBufferBuilder::new(0))
    }
}

impl Presence {
    #[inline]
    pub fn mark(&mut self, row: usize) {
        self.pad(row);
        self.0.append_non_null();
    }

    #[inline]
    fn pad(&mut self, rows: usize) {
        if self.0.len() < rows {
            self.0.append_n_nulls(rows - self.0.len());
        }
    }

    pub fn finish(&mut self, rows: usize) -> Option<NullBuffer> {
        self.pad(rows);
        self.0.finish()
    }
}

/// A column that is being filled, in the order of its rows.
pub struct Cells {
    pub kind: Kind,
    presence: Presence,
    /// Only of the rows that have a value, as `starts` is too. So a column that is seldom used stays small.
    words: Vec<i64>,
    /// Where in `bytes` each starts.
    starts: Vec<i32>,
    bytes: Vec<u8>,
}

impl Cells {
    pub fn new(kind: Kind) -> Self {
        Self { kind, presence: Presence::default(), words: Vec::new(), starts: Vec::new(), bytes: Vec::new() }
    }

    #[inline]
    pub fn set_word(&mut self, row: usize, word: i64) {
        self.presence.mark(row);
        self.words.push(word);
    }

    /// Begins a row's bytes, or goes on with them. They are to be added to what it returns.
    #[inline]
    pub fn bytes_of(&mut self, row: usize) -> &mut Vec<u8> {
        if self.presence.0.len() <= row {
            self.presence.mark(row);
            self.starts.push(self.bytes.len() as i32);
        }
        &mut self.bytes
    }

    /// Gives the first `rows` rows, and begins again.
    pub fn finish(&mut self, rows: usize) -> Attempt<ArrayRef> {
        let nulls = self.presence.finish(rows);
        if !self.kind.is_word() {
            let mut starts = spread(&mut self.starts, nulls.as_ref());
            starts.resize(rows + 1, i32::try_from(self.bytes.len())?);
            let offsets = OffsetBuffer::new(starts.into());
            let array = BinaryArray::try_new(offsets, take(&mut self.bytes).into(), nulls)?;
            return Ok(match self.kind {
                Kind::Bytes | Kind::Packed => Arc::new(array),
                _ => Arc::new(StringArray::try_from_binary(array)?),
            });
        }
        let mut words = spread(&mut self.words, nulls.as_ref());
        words.resize(rows, 0);
        let words = Buffer::from_vec(words);
        Ok(match self.kind {
            Kind::Bool => {
                let bits = words.typed_data::<i64>().iter().map(|word| *word != 0);
                Arc::new(BooleanArray::new(bits.collect(), nulls))
            }
            Kind::Unsigned => Arc::new(UInt64Array::new(words.into(), nulls)),
            Kind::Float => Arc::new(Float64Array::new(words.into(), nulls)),
            Kind::Time => Arc::new(TimestampNanosecondArray::new(words.into(), nulls).with_timezone("UTC")),
            Kind::Microseconds => {
                Arc::new(TimestampMicrosecondArray::new(words.into(), nulls).with_timezone("UTC"))
            }
            Kind::Duration => Arc::new(DurationNanosecondArray::new(words.into(), nulls)),
            _ => Arc::new(Int64Array::new(words.into(), nulls)),
        })
    }
}

/// Takes the items, each repeated for the null rows before its own.
fn spread<T: Copy>(items: &mut Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return take(items) };
    let mut all = Vec::with_capacity(nulls.len() + 1);
    nulls.valid_indices().zip(items.drain(..)).for_each(|(row, item)| all.resize(row + 1, item));
    all
}

/// Leaves room for as many again.
fn take<T>(items: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(items, Vec::with_capacity(items.len()))
}

/// Appends the text of a value that is no list or record.
pub fn write_text(value: weir_api::Value, out: &mut Vec<u8>) {
    if let weir_api::Value::Text(text) = value {
        return out.extend_from_slice(text.as_bytes());
    }
    let start = out.len();
    weir_api::json::write(value, out);
    out.pop();
    out.remove(start);
}
