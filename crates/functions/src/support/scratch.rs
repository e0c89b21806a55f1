//! Getting bytes and text into the arena without a heap allocation for each call.

use std::cell::Cell;
use std::fmt::{Arguments, Write};

use weir_api::{Arena, ArenaString, Value};

/// A buffer that grew beyond this is freed, so one large value does not stay in memory.
const KEPT_CAPACITY: usize = 1 << 20;

/// Copies what `write` appends to an empty buffer into the arena.
pub fn written(arena: &Arena, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut buffer = BUFFER.take();
    write(&mut buffer);
    let copy = arena.alloc_slice_copy(&buffer);
    if buffer.capacity() <= KEPT_CAPACITY {
        buffer.clear();
        BUFFER.set(buffer);
    }
    copy
}

/// Bytes whose order is the order of `sort`.
pub fn sort_key<'a>(value: Value<'a>, descending: bool, arena: &'a Arena) -> &'a [u8] {
    written(arena, |out| weir_api::sort_key(value, descending, out, arena))
}

pub fn formatted<'a>(arguments: Arguments, arena: &'a Arena) -> &'a str {
    let mut text = ArenaString::new_in(arena);
    text.write_fmt(arguments).expect("writing to memory cannot fail");
    text.into_bump_str()
}

/// Two lower-case digits for each byte.
pub fn hex<'a>(bytes: &[u8], arena: &'a Arena) -> &'a str {
    let digits = arena.alloc_slice_fill_copy(bytes.len() * 2, 0);
    hex::encode_to_slice(bytes, digits).expect("there is room for two digits a byte");
    str::from_utf8(digits).expect("digits are ASCII")
}

/// A string if the bytes are UTF-8.
pub fn text_or_bytes(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text)
}
