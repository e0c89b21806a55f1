//! The log formats, driven through their splitters, decoders and writers.

mod cef;
mod harness;
mod kv;
mod leef;
mod properties;
mod syslog;
mod zeek;
