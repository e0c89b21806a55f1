//! The log formats, driven through their splitters, decoders and writers.

mod harness;
mod properties;
mod syslog;
mod zeek;
