//! All tests of weir as a whole, in one executable so that it is linked once.

mod acknowledgements;
mod cases;
mod checkpoints;
mod chunking;
mod codecs;
mod command;
mod corpus;
mod files;
mod json;
mod messages;
mod normalize;
mod operators;
mod packets;
mod parquet;
mod registry;
mod services;
mod sniffing;
mod store;
#[allow(dead_code)]
mod support;
mod text;
