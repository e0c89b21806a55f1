//! The JSON lines that a protocol's messages are translated into.

use weir_api::{Diagnostic, Fault, MAX_RECORD, Time, Value, json};

use crate::protobuf::Malformed;

/// What is sent once may stand in each of many events, so their size has a limit of its own.
pub const TOO_MUCH: Malformed = "its events come to more than 64 MiB";

#[derive(Default)]
pub struct Lines(pub Vec<u8>);

impl Lines {
    /// Begins an element of a list.
    pub fn next(&mut self) -> &mut Self {
        if !matches!(self.0.last(), None | Some(b'{' | b'[')) {
            self.0.push(b',');
        }
        self
    }

    /// Begins a member of a record.
    pub fn key(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.next().text(name.as_ref());
        self.raw(":")
    }

    pub fn raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(json.as_ref());
        self
    }

    /// Adds members that were written apart.
    pub fn members(&mut self, members: &Self) {
        if !members.0.is_empty() {
            self.next().raw(&members.0);
        }
    }

    pub fn value(&mut self, value: Value) {
        json::write(value, &mut self.0);
    }

    pub fn text(&mut self, text: &[u8]) {
        match str::from_utf8(text) {
            Ok(text) => json::write_string(text, &mut self.0),
            Err(_) => json::write_string(&String::from_utf8_lossy(text), &mut self.0),
        }
    }

    /// JSON has only finite numbers, so the others are text.
    pub fn float(&mut self, number: f64) {
        self.value(match number {
            _ if number.is_finite() => Value::Float(number),
            f64::INFINITY => Value::Text("+Inf"),
            f64::NEG_INFINITY => Value::Text("-Inf"),
            _ => Value::Text("NaN"),
        });
    }

    /// Without the digits that widening would add.
    pub fn short_float(&mut self, number: f32) {
        let is_exact = number.fract() == 0.0;
        self.float(if is_exact { number.into() } else { number.to_string().parse().unwrap_or(f64::NAN) });
    }

    pub fn time(&mut self, nanoseconds: i128) -> Result<(), Malformed> {
        let time = weir_api::time::from_nanos(nanoseconds).and_then(|since| Time::from_duration(since).ok());
        time.map(|time| self.value(Value::Time(time))).ok_or("a time is out of range")
    }

    pub fn end_event(&mut self) -> Result<(), Malformed> {
        self.raw("}\n").check()
    }

    pub fn check(&self) -> Result<(), Malformed> {
        if self.0.len() > MAX_RECORD { Err(TOO_MUCH) } else { Ok(()) }
    }

    /// What `write` makes of the body of a request.
    pub fn of_body(write: impl FnOnce(&mut Self) -> Result<(), Malformed>) -> Result<Vec<u8>, Fault> {
        let mut lines = Self::default();
        match write(&mut lines) {
            Ok(()) => Ok(lines.0),
            Err(TOO_MUCH) => Err(Fault::Reject(TOO_MUCH.into())),
            Err(reason) => Err(unreadable(reason)),
        }
    }
}

pub fn unreadable(reason: impl std::fmt::Display) -> Fault {
    Diagnostic::error(format!("the body cannot be read: {reason}")).into()
}
