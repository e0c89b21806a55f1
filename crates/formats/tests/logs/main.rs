//! The log formats, driven through their splitters, decoders and writers.

mod access;
mod azure_flow;
mod cef;
mod connections;
mod feed;
mod grok;
mod harness;
mod json_logs;
mod kv;
mod leef;
mod properties;
mod sniffing;
mod syslog;
mod vpc_flow;
mod xml;
mod yaml;
mod zeek;
