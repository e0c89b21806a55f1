//! Formats and codecs.

mod access;
mod blocks;
mod brotli_streams;
mod calendar;
mod cef;
mod cells;
mod codecs;
mod csv;
mod documents;
mod escapes;
mod grok;
mod gzip_blocks;
mod json;
mod json_logs;
mod kv;
mod leef;
mod line_ends;
mod lines;
mod linewise;
mod nesting;
mod pairs;
mod piped;
mod scan;

mod syslog;
mod table;
mod text;
mod vpc_flow;
mod xml;
mod yaml;
mod zeek;

pub use codecs::CODECS;
use weir_api::FormatDef;

/// Where two formats recognise a file, the later one is the more particular.
pub fn formats() -> Vec<FormatDef> {
    vec![
        json::definition(),
        csv::commas(),
        csv::tabs(),
        csv::spaces(),
        lines::definition(),
        table::definition(),
        zeek::definition(),
        kv::definition(),
        syslog::definition(),
        cef::definition(),
        leef::definition(),
        json_logs::zeek::definition(),
        json_logs::suricata::definition(),
        json_logs::cloudtrail::definition(),
        json_logs::azure_flow::definition(),
        access::definition(),
        vpc_flow::definition(),
        grok::definition(),
        xml::definition(),
        yaml::definition(),
    ]
}
