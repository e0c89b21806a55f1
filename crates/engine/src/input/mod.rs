//! From a source to whole records: the queue that workers feed on, and the lanes that order its bytes.

mod consume;
mod fetch;
mod inlet;
mod intake;
mod keeper;
mod lane;
mod salvage;
mod sniff;
mod text;
mod unwrap;

pub use consume::Parcel;
pub use fetch::fetch_all;
pub use inlet::{Feeder, drive_source};
pub use intake::{Block, Intake, Work};
pub use keeper::Farewell;
pub use lane::{Cutout, Lane};
pub use text::Text;
pub use unwrap::{Unwrapped, unreadable, unreadable_fault};
