//! From a source to whole records: the queue that workers feed on, and the lanes that order its bytes.

mod inlet;
mod intake;
mod lane;
mod sniff;
mod text;

pub use inlet::drive_source;
pub use intake::{Block, Intake, Work};
pub use lane::{Cutout, Lane};
pub use text::Text;
