//! Bytes as text and back. Decoding gives a string if the bytes are UTF-8.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use weir_api::{Arena, ArenaString, ArenaVec, FunctionDef, Stop, Value, function};

use crate::support::arguments::choice;
use crate::support::scratch::{hex, text_or_bytes};

pub static ALL: &[&FunctionDef] =
    &[&ENCODE_BASE64, &DECODE_BASE64, &ENCODE_HEX, &DECODE_HEX, &ENCODE_URL, &DECODE_URL, &DECODE_UTF16];

/// Writes a string or bytes in Base64.
///
/// The `"url"` alphabet has `-` and `_` in place of `+` and `/`, and no padding.
#[function(
    example(r#"encode_base64("ok?>")"#, r#""b2s/Pg==""#),
    example(r#"encode_base64("ok?>", "url")"#, r#""b2s_Pg""#)
)]
fn encode_base64<'a>(data: &[u8], alphabet: Option<&Alphabet>, arena: &'a Arena) -> Value<'a> {
    let engine = if alphabet == Some(&Alphabet::Url) { &URL_SAFE_NO_PAD } else { &STANDARD };
    let out = arena.alloc_slice_fill_copy(data.len().div_ceil(3) * 4, 0);
    let length =
        engine.encode_slice(data, out).expect("there is room for four letters for every three bytes");
    text_or_bytes(&out[..length])
}

choice!(Alphabet { Standard = "standard", Url = "url" });

/// Reads Base64 in either alphabet, with or without padding and line breaks.
///
/// The result is a string if it is UTF-8, and bytes if not.
#[function(example(r#"decode_base64("b2s_Pg")"#, r#""ok?>""#))]
fn decode_base64<'a>(text: &str, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let out = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = STANDARD_PAD_INDIFFERENT.decode_slice(text, out).or_else(|_| {
        let standard = text.bytes().filter_map(|byte| match byte {
            b'\r' | b'\n' => None,
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            other => Some(other),
        });
        STANDARD_PAD_INDIFFERENT.decode_slice(ArenaVec::from_iter_in(standard, arena), out)
    });
    Ok(text_or_bytes(&out[..length.map_err(|_| Stop::not("Base64", Value::Text(text)))?]))
}

/// Writes a string or bytes in lower-case hexadecimal.
#[function(example(r#"encode_hex("MZ")"#, r#""4d5a""#))]
fn encode_hex<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(data, arena)
}

/// Reads hexadecimal in either case.
///
/// The result is a string if it is UTF-8, and bytes if not.
#[function(example(r#"decode_hex("2F62696E2F7368")"#, r#""/bin/sh""#))]
fn decode_hex<'a>(text: &str, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let out = arena.alloc_slice_fill_copy(text.len() / 2, 0);
    hex::decode_to_slice(text, out).map_err(|_| Stop::not("hexadecimal", Value::Text(text)))?;
    Ok(text_or_bytes(out))
}

/// Escapes everything but letters, digits and `-._~`, so that the result is safe in any part of a URL.
#[function(example(r#"encode_url("a b&c/é")"#, r#""a%20b%26c%2F%C3%A9""#))]
fn encode_url<'a>(data: &[u8], arena: &'a Arena) -> ArenaString<'a> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let mut out = ArenaString::with_capacity_in(data.len(), arena);
    out.extend(percent_encode(data, ESCAPED));
    out
}

/// Undoes the `%` escapes of a URL.
///
/// A `+`, or a `%` that starts no escape, stays. The result is a string if it is UTF-8, and bytes if not.
#[function(example(r#"decode_url("..%2F..%2Fetc")"#, r#""../../etc""#))]
pub(super) fn decode_url<'a>(data: &'a [u8], arena: &'a Arena) -> Value<'a> {
    if !data.contains(&b'%') {
        return text_or_bytes(data);
    }
    let mut out = ArenaVec::with_capacity_in(data.len(), arena);
    out.extend(percent_decode(data));
    text_or_bytes(out.into_bump_slice())
}

/// Reads bytes as UTF-16, such as a PowerShell `-EncodedCommand` after `decode_base64`.
///
/// They are little-endian unless a byte-order mark says otherwise.
#[function(example(r#""dwBoAG8AYQBtAGkA".decode_base64().decode_utf16()"#, r#""whoami""#))]
fn decode_utf16<'a>(data: &[u8], arena: &'a Arena) -> Result<ArenaString<'a>, Stop> {
    let (body, read): (_, fn([u8; 2]) -> u16) = match data {
        [0xfe, 0xff, body @ ..] => (body, u16::from_be_bytes),
        [0xff, 0xfe, body @ ..] | body => (body, u16::from_le_bytes),
    };
    let invalid = || Stop::not("UTF-16", text_or_bytes(data));
    let (units, []) = body.as_chunks() else { return Err(invalid()) };
    let mut out = ArenaString::with_capacity_in(units.len(), arena);
    for letter in char::decode_utf16(units.iter().copied().map(read)) {
        out.push(letter.map_err(|_| invalid())?);
    }
    Ok(out)
}
