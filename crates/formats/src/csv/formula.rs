//! The guard against cells that a spreadsheet would run: a leading apostrophe, which the reader takes off.

use weir_api::Number;

/// Text that already starts with apostrophes gets one more, so that taking one off always restores it.
#[inline]
pub fn needs_guard(text: &str) -> bool {
    if !matches!(text.as_bytes().first(), Some(b'\'' | b' ' | b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r')) {
        return false;
    }
    let bare = text.trim_start_matches(['\'', ' ']);
    bare.len() > 1 && bare.starts_with(['=', '+', '-', '@', '\t', '\r']) && Number::parse(bare).is_none()
}

#[inline]
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}
