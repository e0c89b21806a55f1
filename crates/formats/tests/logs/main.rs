//! The log formats, driven through their splitters, decoders and writers.

mod cef;
mod harness;
mod leef;
mod properties;
mod syslog;
mod zeek;
