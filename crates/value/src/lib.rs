//! Values and records that borrow from their batch, and the one table of coercions between them.

mod address;
mod compare;
mod fields;
pub mod json;
mod keys;
mod layout;
mod names;
mod number;
mod owned;
mod path;
mod record;
pub mod time;
mod value;

pub use address::parse_address;
pub use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
pub use compare::{compare, equal};
pub use fields::Fields;
pub use ipnet::IpNet;
pub use jiff::{SignedDuration as Duration, Timestamp as Time};
pub use keys::{group_key, sort_key};
pub use layout::{CellReader, Layout, Mark, Row, Slot, Spelling};
pub use names::unique_names;
pub use number::{Number, is_plain_number, parse_quantity};
pub use owned::{Constant, decode, encode};
pub use path::Path;
pub use record::{Field, Key, Record};
pub use value::Value;

/// Holds everything that is made while one batch is processed, and frees it all at once.
pub type Arena = bumpalo::Bump;

/// The deepest nesting that a reader accepts or an operator builds.
pub const MAX_DEPTH: usize = 200;
