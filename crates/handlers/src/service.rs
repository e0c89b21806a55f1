//! What sinks that send JSON to a service share.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use weir_api::{Diagnostic, Result, Time};
pub use weir_net::Service;

pub const JSON_LINES: &str = "application/x-ndjson";

pub fn only_json(media_type: &str) -> Result<()> {
    match media_type {
        JSON_LINES => Ok(()),
        _ => Err(Diagnostic::error("this sink takes only JSON").help("leave out `write`")),
    }
}

/// JSON on one line. It can have a line break only as white space.
pub fn push_line(json: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(json);
    memchr::memchr_iter(b'\n', json).for_each(|at| out[start + at] = b' ');
    out.push(b'\n');
}

/// Gives each event a name that no other has, which it keeps when it is sent again.
pub struct Serials {
    run: String,
    count: AtomicU64,
}

impl Default for Serials {
    fn default() -> Self {
        let run = format!("{:011x}{:012x}", Time::now().as_millisecond(), fastrand::u64(..1 << 48));
        Self { run, count: 0.into() }
    }
}

impl Serials {
    pub fn write_next(&self, out: &mut Vec<u8>) {
        _ = write!(out, "{}{:010x}", self.run, self.count.fetch_add(1, Relaxed));
    }
}
