//! Protobuf messages, in either of their encodings, translated by tables of their fields.

use prost::encoding::WireType;
use weir_api::{Arena, Value, json};

use crate::lines::Lines;
use crate::protobuf::{self, Malformed, WRONG_TYPE, Wire, unzigzag};

/// How deep lists and records may lie in an attribute.
const DEEPEST: usize = 64;

/// A field's number, its name in JSON, its name in the event, and its kind.
pub type Table = &'static [(u32, &'static str, &'static str, Kind)];

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// Bytes, in hexadecimal.
    Id,
    Flag,
    Unsigned,
    Fixed,
    Signed,
    Zigzag,
    Float,
    /// Nanoseconds since 1970.
    Time,
    /// An enumeration.
    Words(&'static [&'static str]),
    /// OpenTelemetry's `AnyValue`.
    Any,
    /// Its `KeyValue`s, as a record.
    Attributes,
    Record(Table),
    List(&'static Kind),
}

/// A message, or the value of one of its fields.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Binary(Wire<'a>),
    /// Opened.
    Json(Value<'a>, &'a Arena),
}

impl<'a> Item<'a> {
    pub fn binary(message: &'a [u8]) -> Self {
        Self::Binary(Wire::Bytes(message))
    }

    pub fn json(message: &'a [u8], arena: &'a Arena) -> Result<Self, Malformed> {
        let value = str::from_utf8(message).ok().and_then(|text| json::parse(text).ok());
        Ok(Self::Json(value.ok_or("it is not JSON, or is nested more than 200 deep")?.open(arena), arena))
    }

    /// Visits each value of a field.
    pub fn each(
        self,
        number: u32,
        name: &str,
        mut visit: impl FnMut(Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        match self {
            Self::Binary(message) => protobuf::fields(message.bytes()?).try_for_each(|field| match field? {
                (found, value) if found == number => visit(Self::Binary(value)),
                _ => Ok(()),
            }),
            Self::Json(Value::Record(record), arena) => {
                match record.get_named(name).unwrap_or_default().open(arena) {
                    Value::Null => Ok(()),
                    Value::List(values) => {
                        values.iter().try_for_each(|value| visit(Self::Json(value.open(arena), arena)))
                    }
                    value => visit(Self::Json(value, arena)),
                }
            }
            Self::Json(..) => Err(WRONG_TYPE),
        }
    }

    pub fn get(self, number: u32, name: &str) -> Result<Option<Self>, Malformed> {
        let mut last = None;
        self.each(number, name, |value| {
            last = Some(value);
            Ok(())
        })?;
        Ok(last)
    }

    /// Zero if it is missing.
    pub fn count(self, number: u32, name: &str) -> Result<i128, Malformed> {
        self.get(number, name)?.map_or(Ok(0), |value| value.whole(Kind::Unsigned))
    }

    pub fn text(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Binary(value) => value.bytes(),
            Self::Json(Value::Text(text), _) => Ok(text.as_bytes()),
            Self::Json(..) => Err(WRONG_TYPE),
        }
    }

    fn whole(self, kind: Kind) -> Result<i128, Malformed> {
        match (self, kind) {
            (Self::Binary(Wire::Varint(bits)), Kind::Zigzag) => Ok(unzigzag(bits).into()),
            (Self::Binary(Wire::Varint(bits) | Wire::Fixed64(bits)), Kind::Signed) => {
                Ok((bits as i64).into())
            }
            (Self::Binary(Wire::Varint(bits) | Wire::Fixed64(bits)), _) => Ok(bits.into()),
            (Self::Binary(Wire::Fixed32(bits)), _) => Ok(bits.into()),
            (Self::Json(Value::Bool(truth), _), Kind::Flag) => Ok(truth.into()),
            (Self::Json(value, _), _) => {
                let whole = value.to_number().and_then(|number| number.to_int());
                whole.filter(|whole| whole.unsigned_abs() <= u64::MAX.into()).ok_or(WRONG_TYPE)
            }
            (Self::Binary(Wire::Bytes(_)), _) => Err(WRONG_TYPE),
        }
    }

    fn float(self) -> Result<f64, Malformed> {
        match self {
            Self::Binary(Wire::Fixed64(bits)) => Ok(f64::from_bits(bits)),
            Self::Json(value, arena) => {
                value.to_text(arena).and_then(|text| text.parse().ok()).ok_or(WRONG_TYPE)
            }
            Self::Binary(_) => Err(WRONG_TYPE),
        }
    }

    /// Writes the fields that the message has, as members of a record.
    pub fn members(self, table: Table, out: &mut Lines) -> Result<(), Malformed> {
        for &(number, name, key, kind) in table {
            let Some(last) = self.get(number, name)? else { continue };
            match kind {
                Kind::Text | Kind::Id if last.text()?.is_empty() => {}
                Kind::Attributes => self.attributes(number, name, 0, out.key(key))?,
                Kind::List(kind) => {
                    out.key(key).raw("[");
                    self.each(number, name, |value| value.elements(*kind, out))?;
                    out.raw("]");
                }
                _ => last.write(kind, out.key(key))?,
            }
        }
        Ok(())
    }

    /// Numbers may be packed, many in one value.
    fn elements(self, kind: Kind, out: &mut Lines) -> Result<(), Malformed> {
        let packing = match kind {
            Kind::Fixed | Kind::Float => Some(WireType::SixtyFourBit),
            Kind::Unsigned | Kind::Zigzag => Some(WireType::Varint),
            _ => None,
        };
        let (Self::Binary(Wire::Bytes(mut packed)), Some(packing)) = (self, packing) else {
            return self.write(kind, out.next());
        };
        while !packed.is_empty() {
            Self::Binary(Wire::take(packing, &mut packed)?).write(kind, out.next())?;
        }
        Ok(())
    }

    pub fn write(self, kind: Kind, out: &mut Lines) -> Result<(), Malformed> {
        match (kind, self) {
            (Kind::Text, _) => out.text(self.text()?),
            (Kind::Id, Self::Binary(bytes)) => out.text(hex::encode(bytes.bytes()?).as_bytes()),
            (Kind::Id, _) => out.text(&self.text()?.to_ascii_lowercase()),
            (Kind::Flag, _) => out.value(Value::Bool(self.whole(kind)? != 0)),
            (Kind::Float, _) => out.float(self.float()?),
            (Kind::Time, _) => out.time(self.whole(kind)?)?,
            // Some senders spell out `SPAN_KIND_SERVER`.
            (Kind::Words(_), Self::Json(Value::Text(name), _)) => {
                out.text(name.rsplit('_').next().unwrap_or(name).to_ascii_lowercase().as_bytes())
            }
            (Kind::Words(words), _) if let Some(word) = words.get(self.whole(kind)? as usize) => {
                out.text(word.as_bytes())
            }
            (Kind::Any, _) => self.any(0, out)?,
            (Kind::Record(table), _) => {
                self.members(table, out.raw("{"))?;
                out.raw("}");
            }
            _ => _ = out.raw(self.whole(kind)?.to_string()),
        }
        out.check()
    }

    fn attributes(self, number: u32, name: &str, depth: usize, out: &mut Lines) -> Result<(), Malformed> {
        out.raw("{");
        self.each(number, name, |pair| {
            out.key(pair.get(1, "key")?.map_or(Ok(&[][..]), Self::text)?);
            pair.get(2, "value")?.unwrap_or(Self::binary(&[])).any(depth, out)
        })?;
        out.raw("}").check()
    }

    fn any(self, depth: usize, out: &mut Lines) -> Result<(), Malformed> {
        const PLAIN: [(u32, &str, Kind); 4] = [
            (1, "stringValue", Kind::Text),
            (2, "boolValue", Kind::Flag),
            (3, "intValue", Kind::Signed),
            (4, "doubleValue", Kind::Float),
        ];
        if depth > DEEPEST {
            return Err("a value is nested more than 64 deep");
        }
        for (number, name, kind) in PLAIN {
            if let Some(value) = self.get(number, name)? {
                return value.write(kind, out);
            }
        }
        if let Some(list) = self.get(5, "arrayValue")? {
            out.raw("[");
            list.each(1, "values", |value| value.any(depth + 1, out.next()))?;
            return out.raw("]").check();
        }
        if let Some(record) = self.get(6, "kvlistValue")? {
            return record.attributes(1, "values", depth + 1, out);
        }
        match self.get(7, "bytesValue")? {
            Some(Self::Binary(bytes)) => out.value(Value::Bytes(bytes.bytes()?)),
            Some(base64) => out.text(base64.text()?),
            None => out.value(Value::Null),
        }
        out.check()
    }
}
