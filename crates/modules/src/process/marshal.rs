//! Events in Python's `marshal` format, version 4. Python reads and writes it several times as fast as JSON.

use foldhash::HashMap;
use weir_api::{Arena, ArenaVec, Field, Key, MAX_DEPTH, MAX_RECORD, Number, Record, Value};

use crate::restore::Habits;

/// On a type: later values may refer to this one by its number.
const REFERABLE: u8 = 0x80;
/// The base of a long integer's digits.
const BASE: u32 = 1 << 15;

/// Writes a list. Each key is spelled once, so that Python makes one string of it.
pub fn write<'a>(values: impl ExactSizeIterator<Item = Value<'a>>, arena: &'a Arena, out: &mut Vec<u8>) {
    let mut writer = Writer { keys: HashMap::default(), arena, out };
    writer.sized(b'[', values.len() as u32);
    values.for_each(|value| writer.value(value));
}

struct Writer<'a, 'o> {
    keys: HashMap<&'a str, u32>,
    arena: &'a Arena,
    out: &'o mut Vec<u8>,
}

impl<'a> Writer<'a, '_> {
    fn sized(&mut self, kind: u8, size: u32) {
        let [first, second, third, fourth] = size.to_le_bytes();
        self.out.extend_from_slice(&[kind, first, second, third, fourth]);
    }

    fn text(&mut self, kind: u8, text: &str) {
        self.sized(kind, text.len() as u32);
        self.out.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: Value<'a>) {
        match value.open(self.arena) {
            Value::Null => self.out.push(b'N'),
            Value::Bool(value) => self.out.push(if value { b'T' } else { b'F' }),
            Value::Text(text) => self.text(if text.is_ascii() { b'a' } else { b'u' }, text),
            Value::List(items) => {
                self.sized(b'[', items.len() as u32);
                items.iter().for_each(|item| self.value(*item));
            }
            Value::Record(record) => {
                self.out.push(b'{');
                record.for_each_field(|Field { key, value }| {
                    match self.keys.get(key.name()) {
                        Some(&number) => self.sized(b'r', number),
                        None => {
                            self.keys.insert(key.name(), self.keys.len() as u32);
                            self.text(b't' | REFERABLE, key.name());
                        }
                    }
                    self.value(value);
                });
                self.out.push(b'0');
            }
            other => match other.is_number().then(|| other.to_number()).flatten() {
                Some(number) => self.number(number),
                None => self.text(b'u', other.display(self.arena)),
            },
        }
    }

    fn number(&mut self, number: Number) {
        match number {
            Number::Float(float) => {
                self.out.push(b'g');
                self.out.extend_from_slice(&float.to_le_bytes());
            }
            Number::Int(whole) if let Ok(small) = i32::try_from(whole) => self.sized(b'i', small as u32),
            Number::Int(whole) => {
                let size = whole.unsigned_abs();
                self.long(
                    whole < 0,
                    (0..=size.ilog2() / 15).map(|place| (size >> (15 * place)) as u32 % BASE),
                );
            }
            Number::Huge(text) => {
                let digits = text.bytes().filter(u8::is_ascii_digit).map(|digit| u32::from(digit - b'0'));
                self.long(text.starts_with('-'), rebase(digits, 10, BASE).into_iter());
            }
        }
    }

    fn long(&mut self, is_negative: bool, digits: impl Iterator<Item = u32> + Clone) {
        let count = digits.clone().count() as u32;
        self.sized(b'l', if is_negative { count.wrapping_neg() } else { count });
        self.out.extend(digits.flat_map(|digit| (digit as u16).to_le_bytes()));
    }
}

/// Takes the highest digit first, and gives the lowest first.
fn rebase(digits: impl Iterator<Item = u32>, from: u32, to: u32) -> Vec<u32> {
    let mut converted = Vec::new();
    for mut carry in digits {
        for digit in &mut converted {
            let sum = *digit * from + carry;
            (*digit, carry) = (sum % to, sum / to);
        }
        while carry > 0 {
            converted.push(carry % to);
            carry /= to;
        }
    }
    converted
}

/// Reads one value, which borrows from `bytes`. With the event that it answers, it is restored as it is read.
/// The error is why it cannot be an event's.
pub fn read<'a>(
    bytes: &'a [u8],
    event: Option<Record<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, &'static str> {
    let mut reader = Reader::new(bytes, arena);
    match event {
        Some(event) if reader.is_at_record() => {
            Ok(reader.changes(Value::Record(event), 0)?.unwrap_or(Value::Record(event)))
        }
        Some(event) => Ok(match reader.value(0)? {
            report @ Value::Text(_) => report,
            answer => Habits::Faithful.restore(event, answer, arena),
        }),
        None => reader.value(0),
    }
}

/// Reads a record that was made by editing this one. `None` if nothing has changed.
pub fn read_changes<'a>(
    bytes: &'a [u8],
    original: Record<'a>,
    arena: &'a Arena,
) -> Result<Option<Record<'a>>, &'static str> {
    let changed = Reader::new(bytes, arena).changes(Value::Record(original), 0)?;
    changed.map(|value| value.to_record(arena).ok_or("the result is no record")).transpose()
}

const MOVED: &str = "a field has moved";
const CUT_OFF: &str = "its reply is cut off";

struct Reader<'a> {
    bytes: &'a [u8],
    arena: &'a Arena,
    /// What may be referred to, once it is whole, and how many bytes it stands for.
    known: Vec<Option<(Value<'a>, usize)>>,
    /// How many bytes the references so far stand for.
    repeated: usize,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8], arena: &'a Arena) -> Self {
        Self { bytes, arena, known: Vec::with_capacity(64), repeated: 0 }
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8], &'static str> {
        self.bytes.split_off(..count).ok_or(CUT_OFF)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        self.take(N)?.try_into().map_err(|_| CUT_OFF)
    }

    #[inline]
    fn size(&mut self, is_short: bool) -> Result<usize, &'static str> {
        Ok(if is_short { self.array::<1>()?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    #[inline]
    fn text(&self, bytes: &'a [u8]) -> &'a str {
        if bytes.is_ascii() {
            // SAFETY: ASCII is UTF-8. The general check costs more than all else that is done for a short string.
            unsafe { std::str::from_utf8_unchecked(bytes) }
        } else {
            crate::runner::text(bytes, self.arena)
        }
    }

    fn is_at_record(&self) -> bool {
        self.bytes.first().is_some_and(|tag| tag & !REFERABLE == b'{')
    }

    /// Reads a value's type, lets `read` take the rest, and notes the value for references to it.
    #[inline(always)]
    fn tagged(
        &mut self,
        read: impl FnOnce(&mut Self, u8) -> Result<Value<'a>, &'static str>,
    ) -> Result<Value<'a>, &'static str> {
        let ([tag], left, repeated) = (self.array()?, self.bytes.len(), self.repeated);
        if tag & REFERABLE == 0 {
            return read(self, tag);
        }
        let number = self.known.len();
        self.known.push(None);
        let value = read(self, tag & !REFERABLE)?;
        self.known[number] = Some((value, left - self.bytes.len() + self.repeated - repeated));
        Ok(value)
    }

    /// Gives what [`Habits::changes`] would for the next value. Fields that are still in their places, as most are,
    /// are compared as they are read, and nothing is built for them.
    fn changes(&mut self, original: Value<'a>, depth: usize) -> Result<Option<Value<'a>>, &'static str> {
        if let (Value::Record(old), true) = (original, self.is_at_record() && depth < MAX_DEPTH) {
            let (start, mut is_same) = ((self.bytes, self.known.len(), self.repeated), false);
            let read = self.tagged(|reader, _| {
                let edited = reader.edits(old, depth + 1)?;
                is_same = edited.is_none();
                Ok(edited.unwrap_or(original))
            });
            if read.is_err_and(|reason| reason == MOVED) {
                (self.bytes, _, self.repeated) = start;
                self.known.truncate(start.1);
            } else {
                return read.map(|value| (!is_same).then_some(value));
            }
        }
        Ok(Habits::Faithful.changes(original, self.value(depth)?, self.arena))
    }

    /// For a record that begins with all of the old one's keys.
    fn edits(&mut self, old: Record<'a>, depth: usize) -> Result<Option<Value<'a>>, &'static str> {
        let (mut edited, arena) = (None, self.arena);
        for (index, field) in old.fields().enumerate() {
            if self.is_at_end() || self.name(depth)? != field.key.name() {
                return Err(MOVED);
            }
            if let Some(value) = self.changes(field.value, depth)? {
                edited.get_or_insert_with(|| old.to_vec(2, arena))[index].value = value;
            }
        }
        match edited {
            None if self.is_at_end() => self.take(1).map(|_| None),
            _ => self.record(edited.unwrap_or_else(|| old.to_vec(2, arena)), depth).map(Some),
        }
    }

    fn is_at_end(&self) -> bool {
        self.bytes.first() == Some(&b'0')
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<Value<'a>, &'static str> {
        self.tagged(|reader, kind| reader.of_kind(kind, depth))
    }

    fn of_kind(&mut self, kind: u8, depth: usize) -> Result<Value<'a>, &'static str> {
        Ok(match kind {
            kind @ (b'z' | b'Z' | b'a' | b'A' | b'u' | b't') => {
                let bytes = self.size(matches!(kind, b'z' | b'Z')).and_then(|size| self.take(size))?;
                Value::Text(self.text(bytes))
            }
            b'i' => Value::Int(i32::from_le_bytes(self.array()?).into()),
            b'N' => Value::Null,
            kind @ (b'T' | b'F') => Value::Bool(kind == b'T'),
            b'g' => Number::Float(f64::from_le_bytes(self.array()?)).to_value(self.arena).unwrap_or_default(),
            b'l' => self.long()?,
            b's' => Value::Bytes(self.size(false).and_then(|size| self.take(size))?),
            b'{' | b'[' | b'(' | b')' | b'<' | b'>' if depth >= MAX_DEPTH => {
                return Err("the result is nested deeper than 200 levels");
            }
            b'{' => self.record(ArenaVec::with_capacity_in(8, self.arena), depth + 1)?,
            kind @ (b'[' | b'(' | b')' | b'<' | b'>') => {
                let count = self.size(kind == b')')?;
                let mut items = ArenaVec::with_capacity_in(count.min(self.bytes.len()), self.arena);
                for _ in 0..count {
                    items.push(self.value(depth + 1)?);
                }
                Value::List(items.into_bump_slice())
            }
            b'r' => {
                let number = self.size(false)?;
                let (value, size) =
                    self.known.get(number).copied().flatten().ok_or("the result contains itself")?;
                self.repeated += size;
                if self.repeated > MAX_RECORD {
                    return Err("the result is larger than the limit of 64 MiB");
                }
                value
            }
            _ => return Err("the result has a value that JSON cannot hold"),
        })
    }

    #[inline]
    fn name(&mut self, depth: usize) -> Result<&'a str, &'static str> {
        match self.value(depth)? {
            Value::Text(name) => Ok(name),
            Value::List(_) => Err("the result has a key that JSON cannot hold"),
            other => Ok(other.display(self.arena)),
        }
    }

    /// Reads the fields that follow these.
    fn record(
        &mut self,
        mut fields: ArenaVec<'a, Field<'a>>,
        depth: usize,
    ) -> Result<Value<'a>, &'static str> {
        while !self.is_at_end() {
            let key = Key::in_arena(self.name(depth)?, self.arena);
            fields.push(Field { key, value: self.value(depth)? });
        }
        self.take(1)?;
        Ok(Value::Record(Record::new(fields.into_bump_slice())))
    }

    fn long(&mut self) -> Result<Value<'a>, &'static str> {
        let count = i32::from_le_bytes(self.array()?);
        let (digits, _) = self.take(2 * count.unsigned_abs() as usize)?.as_chunks();
        let highest_first = digits.iter().rev().map(|digit| u32::from(u16::from_le_bytes(*digit)) % BASE);
        match digits.len() {
            ..=8 => {
                let size = highest_first.fold(0, |size, digit| size << 15 | i128::from(digit));
                Ok(Number::Int(size * i128::from(count.signum())).to_value(self.arena).unwrap_or_default())
            }
            9..=953 => {
                let decimal = rebase(highest_first, BASE, 10)
                    .into_iter()
                    .rev()
                    .filter_map(|digit| char::from_digit(digit, 10));
                let text: String = (count < 0).then_some('-').into_iter().chain(decimal).collect();
                Ok(Value::Number(self.arena.alloc_str(&text)))
            }
            _ => Err("a number is longer than the limit of 4300 digits"),
        }
    }
}
