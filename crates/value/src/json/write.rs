//! Printing values as compact JSON.

use std::io::Write;
use std::net::IpAddr;

use base64::Engine;

use crate::address::write_dotted;
use crate::{Field, Record, Value, time};

pub fn to_string(value: Value) -> String {
    let mut out = Vec::with_capacity(48);
    write(value, &mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// Whether the value has only types that JSON has, so that writing and reading it changes nothing.
pub fn keeps_types(value: Value) -> bool {
    match value {
        Value::List(items) => items.iter().all(|item| keeps_types(*item)),
        Value::Record(record) => {
            record.compact_json().is_some() || record.fields().all(|field| keeps_types(field.value))
        }
        Value::Bytes(_) | Value::Time(_) | Value::Duration(_) | Value::Ip(_) | Value::Subnet(_) => false,
        // The parser has a limit on digits, which other formats lack.
        Value::Number(text) => text.len() < 4000,
        _ => true,
    }
}

/// The text form of bytes.
pub fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

#[inline(always)]
pub fn write(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Json(text) if !matches!(text.as_bytes()[0], b'{' | b'[') => {
            out.extend_from_slice(text.as_bytes())
        }
        Value::Number(text) => out.extend_from_slice(text.as_bytes()),
        Value::Text(text) => write_string(text, out),
        _ => write_other(&value, out),
    }
}

fn write_other(value: &Value, out: &mut Vec<u8>) {
    let mut displayed =
        |value: &dyn std::fmt::Display| write!(out, "\"{value}\"").expect("writing to memory");
    match *value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Value::Float(value) => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
        Value::Bytes(bytes) => displayed(&base64(bytes)),
        Value::Time(time) => quoted(out, |out| time::write_time(time, out)),
        Value::Duration(duration) => quoted(out, |out| time::write_duration(duration, out)),
        Value::Ip(IpAddr::V4(address)) => quoted(out, |out| write_dotted(address, out)),
        Value::Ip(address) => displayed(&address),
        Value::Subnet(subnet) => displayed(&subnet),
        Value::List(items) => {
            out.push(b'[');
            for item in items {
                write(*item, out);
                out.push(b',');
            }
            close(b']', !items.is_empty(), out);
        }
        Value::Record(record) => write_record(record, out),
        Value::Json(text) => write_without_spaces(text.as_bytes(), out),
        Value::Number(_) | Value::Text(_) => write(*value, out),
    }
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

pub fn write_record(record: Record, out: &mut Vec<u8>) {
    if let Some(text) = record.compact_json() {
        return out.extend_from_slice(text.as_bytes());
    }
    out.push(b'{');
    match record.listed() {
        Some(fields) => fields.iter().for_each(
            #[inline(always)]
            |field| write_field(field, out),
        ),
        None => record.for_each_field(
            #[inline(always)]
            |field| write_field(&field, out),
        ),
    }
    close(b'}', !record.is_empty(), out);
}

/// With a comma after it.
#[inline(always)]
fn write_field(field: &Field, out: &mut Vec<u8>) {
    let key = field.key.quoted().as_bytes();
    match field.value {
        Value::Number(text) => append(out, [key, b":", text.as_bytes(), b","]),
        Value::Json(text) if !matches!(text.as_bytes().first(), Some(b'{' | b'[')) => {
            append(out, [key, b":", text.as_bytes(), b","])
        }
        Value::Text(text) if !needs_escape(text.as_bytes()) => {
            append(out, [key, b":\"", text.as_bytes(), b"\","])
        }
        Value::Null => append(out, [key, b":null,"]),
        Value::Bool(true) => append(out, [key, b":true,"]),
        Value::Bool(false) => append(out, [key, b":false,"]),
        _ => {
            append(out, [key, b":"]);
            write_other(&field.value, out);
            out.push(b',');
        }
    }
}

/// Appends several parts for the price of one check for room.
#[inline(always)]
fn append<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    // No machine has the memory for a few slices whose lengths overflow 64 bits.
    let total = parts.iter().fold(0, |total, part| total + part.len() as u64);
    out.reserve(total.try_into().unwrap_or(usize::MAX));
    let (start, mut length) = (out.as_mut_ptr(), out.len());
    for part in parts {
        // SAFETY: there is room for all the parts, and they cannot overlap a vector that is borrowed mutably.
        unsafe { copy(part, start.add(length)) };
        length += part.len();
    }
    // SAFETY: every byte up to `length` has been written, within the capacity.
    unsafe { out.set_len(length) };
}

/// Copies short text as two words that may overlap, which costs less than a call.
///
/// # Safety
///
/// `to` must have room for the bytes, apart from them.
#[inline(always)]
pub(crate) unsafe fn copy(bytes: &[u8], to: *mut u8) {
    let (from, length) = (bytes.as_ptr(), bytes.len());
    // SAFETY: each arm stays within the first `length` bytes of both.
    unsafe {
        let ends = |size: usize| {
            to.copy_from_nonoverlapping(from, size);
            to.add(length - size).copy_from_nonoverlapping(from.add(length - size), size);
        };
        if length >= 8 {
            if length <= 16 {
                ends(8)
            } else if length <= 32 {
                ends(16)
            } else {
                to.copy_from_nonoverlapping(from, length)
            }
        } else if length >= 4 {
            ends(4)
        } else if length > 0 {
            ends(1);
            *to.add(length / 2) = bytes[length / 2];
        }
    }
}

#[inline]
fn close(bracket: u8, after_comma: bool, out: &mut Vec<u8>) {
    out.truncate(out.len() - usize::from(after_comma));
    out.push(bracket);
}

/// Copies valid JSON, leaving out the white space between its tokens.
fn write_without_spaces(json: &[u8], out: &mut Vec<u8>) {
    if json.iter().fold(u8::MAX, |least, &byte| least.min(byte)) > b' ' {
        return out.extend_from_slice(json);
    }
    let (mut start, mut index) = (0, 0);
    while let Some(&byte) = json.get(index) {
        index += 1;
        if byte == b'"' {
            while json[index] != b'"' {
                index += if json[index] == b'\\' { 2 } else { 1 };
            }
            index += 1;
        } else if byte <= b' ' {
            if start + 1 < index {
                out.extend_from_slice(&json[start..index - 1]);
            }
            start = index;
        }
    }
    out.extend_from_slice(&json[start..]);
}

/// Whether the bytes hold a quote, a backslash or a control character.
#[inline(always)]
pub fn needs_escape(bytes: &[u8]) -> bool {
    let special = |word: u64| specials(word) != 0;
    // The compiler turns this into vector instructions.
    let any_special =
        |block: &[u8; 16]| block.iter().fold(0, |found, &byte| found | u8::from(is_special(byte))) != 0;
    if let Some(last) = bytes.last_chunk() {
        any_special(last) || bytes[..bytes.len() - 1].as_chunks().0.iter().any(any_special)
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        special(u64::from_ne_bytes(*first)) | special(u64::from_ne_bytes(*last))
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        special(u64::from(u32::from_ne_bytes(*first)) << 32 | u64::from(u32::from_ne_bytes(*last)))
    } else {
        bytes.iter().any(|&byte| is_special(byte))
    }
}

/// Sets the top bit of the lowest byte that needs an escape, and perhaps of some above it.
#[inline(always)]
fn specials(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    // Flipping one bit makes a quote the next after the control characters.
    (below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * 0x5c), 1)) & (ONES << 7)
}

#[inline(always)]
fn first_special(bytes: &[u8]) -> Option<usize> {
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let found = specials(u64::from_le_bytes(*word));
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|&byte| is_special(byte)).map(|at| 8 * words.len() + at)
}

#[inline]
fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    if needs_escape(text.as_bytes()) {
        write_escaped(text.as_bytes(), out);
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
}

fn write_escaped(mut rest: &[u8], out: &mut Vec<u8>) {
    while let Some(index) = first_special(rest) {
        let letter = match rest[index] {
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            byte @ (b'"' | b'\\') => byte,
            _ => b'u',
        };
        append(out, [&rest[..index], &[b'\\', letter]]);
        if letter == b'u' {
            write!(out, "{:04x}", rest[index]).expect("writing to memory");
        }
        rest = &rest[index + 1..];
    }
    out.extend_from_slice(rest);
}
