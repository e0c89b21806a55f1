//! Following objects that come, grow, rotate and go, and remembering how far each is read.

mod bookmarks;
mod own;
mod poll;
mod position;
mod shelf;
mod visit;

pub use bookmarks::{Bookmarks, Changes, Stored, named_subscriber};
pub use poll::follow;
pub use position::{Position, Tracker};
pub use shelf::Shelf;
