//! Protobuf, field by field. Nothing is allocated for what is read, so a small message cannot take much memory.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// Why a message cannot be read.
pub type Malformed = &'static str;

pub const WRONG_TYPE: Malformed = "a field has the wrong type";
const CUT_OFF: Malformed = "it is cut off, or is not protobuf";

#[derive(Clone, Copy)]
pub enum Wire<'m> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Bytes(&'m [u8]),
}

impl<'m> Wire<'m> {
    pub fn take(kind: WireType, input: &mut &'m [u8]) -> Result<Self, Malformed> {
        let length = match kind {
            WireType::Varint => return decode_varint(input).map(Self::Varint).map_err(|_| CUT_OFF),
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::LengthDelimited => decode_varint(input).map_err(|_| CUT_OFF)? as usize,
            WireType::StartGroup | WireType::EndGroup => return Err(CUT_OFF),
        };
        let bytes = input.split_off(..length).ok_or(CUT_OFF)?;
        let number = || bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        Ok(match kind {
            WireType::SixtyFourBit => Self::Fixed64(number()),
            WireType::ThirtyTwoBit => Self::Fixed32(number() as u32),
            _ => Self::Bytes(bytes),
        })
    }

    pub fn bytes(self) -> Result<&'m [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_TYPE) }
    }
}

/// Each with its number. It ends after the first that is malformed.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), Malformed>> {
    std::iter::from_fn(move || {
        let key = (!message.is_empty()).then(|| decode_key(&mut message).map_err(|_| CUT_OFF))?;
        let field = key.and_then(|(number, kind)| Ok((number, Wire::take(kind, &mut message)?)));
        Some(field.inspect_err(|_| message = &[]))
    })
}

/// The texts or messages of one field.
pub fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    let wanted =
        fields(message).filter(move |field| field.is_err() || field.is_ok_and(|field| field.0 == number));
    wanted.map(|field| field?.1.bytes())
}

/// A name in field 1, and its value in field 2.
pub fn pair(message: &[u8]) -> Result<[&[u8]; 2], Malformed> {
    fields(message).try_fold([&[][..]; 2], |mut pair, field| {
        if let (number @ (1 | 2), text) = field? {
            pair[number as usize - 1] = text.bytes()?;
        }
        Ok(pair)
    })
}

pub fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

pub fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Adds the message that `write` appends.
pub fn put_message(number: u32, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    encode_key(number, WireType::LengthDelimited, out);
    let start = out.len();
    write(out);
    let end = out.len();
    encode_varint((end - start) as u64, out);
    let prefix = out.len() - end;
    out[start..].rotate_right(prefix);
}

pub fn put_pair(number: u32, name: &str, value: &str, out: &mut Vec<u8>) {
    put_message(number, out, |out| {
        put_bytes(1, name.as_bytes(), out);
        put_bytes(2, value.as_bytes(), out);
    });
}
