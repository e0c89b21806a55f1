//! Formats and codecs.

mod blocks;
mod cells;
mod codecs;
mod csv;
mod json;
mod lines;
mod spool;
mod table;
mod text;

pub use codecs::CODECS;
use weir_api::FormatDef;

pub fn formats() -> Vec<FormatDef> {
    vec![
        json::definition(),
        csv::commas(),
        csv::tabs(),
        csv::spaces(),
        lines::definition(),
        table::definition(),
    ]
}
