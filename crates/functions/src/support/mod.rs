//! What several families of functions and aggregates share.

pub mod arguments;
pub mod decimal;
pub mod limits;
pub mod pattern;
pub mod scratch;
