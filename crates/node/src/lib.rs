//! Stacks: folders of pipelines that are checked, tested and served together.
//!
//! Paths in a pipeline are relative to its stack, so a process works on one stack, and in its folder.

mod api;
mod backlogs;
mod graph;
pub mod letters;
mod log;
mod node;
mod problem;
mod queues;
mod runner;
mod scaffold;
mod serve;
mod stack;
mod state;
pub mod testing;

pub use graph::Graph;
pub use log::Log;
pub use problem::Problem;
pub use scaffold::{create, fill, scaffold};
pub use serve::{Serving, Signals, serve};
pub use stack::{Folder, Locator, Pipeline, SharedTopics, Stack, program_text};
pub use weir_api::Level;
pub use weir_convert::Translation;
