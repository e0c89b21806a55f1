//! JSON as the native spelling of values: decoding on demand, and printing.

mod read;
mod write;

pub use read::{Invalid, open, parse, read_object, skip_value, unquote};
pub(crate) use read::{open_deep, open_object};
pub(crate) use write::copy;
pub use write::{base64, keeps_types, needs_escape, to_string, write, write_record, write_string};
