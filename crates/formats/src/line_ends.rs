//! Whether a carriage return alone ends a line, as it does in files from classic Mac OS.

/// How much of an input is searched for a line feed.
const SAMPLE: usize = 1 << 20;

/// The byte that ends an input's lines, as a line feed always does. That is a carriage return only if the
/// input's start has some between its text, and no line feed. `None` if more input is needed to tell.
pub fn line_end(start: &[u8], ended: bool) -> Option<u8> {
    let sample = &start[..start.len().min(SAMPLE)];
    if memchr::memchr(b'\n', sample).is_some() {
        return Some(b'\n');
    }
    let has_returns = || memchr::memchr(b'\r', sample.trim_ascii()).is_some();
    (ended || sample.len() == SAMPLE).then(|| if has_returns() { b'\r' } else { b'\n' })
}

/// Where each line ends: at its line break.
#[inline]
pub fn breaks(text: &[u8], line_end: u8) -> memchr::Memchr2<'_> {
    memchr::memchr2_iter(b'\n', line_end, text)
}
