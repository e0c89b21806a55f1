//! A record of a MaxMind database as JSON, without the parts that no one wants.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use maxminddb::{LookupResult, MaxMindDbError};
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use weir_api::{FieldRef, Value, json};

/// Some keys of a record, each with the parts of its value, or `None` for all of it.
#[derive(Default)]
pub struct Wanted(Vec<(String, Option<Wanted>)>);

impl Wanted {
    pub fn of(fields: &[FieldRef]) -> Arc<Self> {
        let mut wanted = Self::default();
        for field in fields {
            wanted.add(&Vec::from_iter(field.path.segments().map(|key| key.name())));
        }
        wanted.into()
    }

    fn add(&mut self, path: &[&str]) {
        let [first, rest @ ..] = path else { return };
        let known = self.0.iter().position(|(name, _)| name == first);
        let (_, inner) = match known {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut((first.to_string(), Some(Self::default()))),
        };
        match inner {
            Some(inner) if !rest.is_empty() => inner.add(rest),
            _ => *inner = None,
        }
    }

    /// A key with a dot in it may stand for a path.
    fn inside(&self, key: &str) -> Option<Option<&Self>> {
        let known = self.0.iter().find(|(name, _)| name == key).map(|(_, inner)| inner.as_ref());
        known.or(key.contains('.').then_some(None))
    }
}

thread_local! {
    /// The library's `decode` takes no seed.
    static WANTED: RefCell<Option<Arc<Wanted>>> = const { RefCell::new(None) };
}

pub fn print(
    found: &LookupResult<Vec<u8>>,
    wanted: Option<Arc<Wanted>>,
) -> Result<Option<String>, MaxMindDbError> {
    WANTED.set(wanted);
    Ok(found.decode()?.map(|Printed(text)| text))
}

struct Printed(String);

impl<'de> Deserialize<'de> for Printed {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let wanted = WANTED.take();
        let mut out = Vec::with_capacity(if wanted.is_some() { 256 } else { 2048 });
        value.deserialize_any(Printer(&mut out, wanted.as_deref()))?;
        String::from_utf8(out).map(Self).map_err(Error::custom)
    }
}

struct Printer<'o>(&'o mut Vec<u8>, Option<&'o Wanted>);

impl<'de> DeserializeSeed<'de> for Printer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl Printer<'_> {
    fn print<E>(self, value: Value) -> Result<(), E> {
        json::write(value, self.0);
        Ok(())
    }

    fn close<E>(self, bracket: u8) -> Result<(), E> {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
        Ok(())
    }
}

impl<'de> Visitor<'de> for Printer<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.print(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.print(Value::Int(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        match value.try_into() {
            Ok(small) => self.visit_i64(small),
            Err(_) => self.visit_u128(value.into()),
        }
    }

    fn visit_u128<E>(self, value: u128) -> Result<(), E> {
        self.print(Value::Number(&value.to_string()))
    }

    /// With the digits that it has as a short float.
    fn visit_f32<E: Error>(self, value: f32) -> Result<(), E> {
        self.visit_f64(value.to_string().parse().unwrap_or(f64::NAN))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.print(if value.is_finite() { Value::Float(value) } else { Value::Null })
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.print(Value::Text(value))
    }

    fn visit_bytes<E>(self, value: &[u8]) -> Result<(), E> {
        self.print(Value::Bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while list.next_element_seed(Printer(self.0, None))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = map.next_key()? {
            let Some(inner) = self.1.map_or(Some(None), |wanted| wanted.inside(key)) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            json::write_string(key, self.0);
            self.0.push(b':');
            map.next_value_seed(Printer(self.0, inner))?;
            self.0.push(b',');
        }
        self.close(b'}')
    }
}
