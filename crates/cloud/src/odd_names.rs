//! Keys that `object_store` cannot spell, such as `a//b`. One would fail its whole listing, so they pass through
//! the library in disguise.

use object_store::path::Path;

const DISGUISE: &str = "weir-odd-name-";

/// Rewrites the names in the XML of a listing.
pub fn disguise(listing: &str) -> String {
    let mut rewritten = String::with_capacity(listing.len());
    for part in listing.split_inclusive('<') {
        let named = part.split_once('>').filter(|(tag, _)| matches!(*tag, "Key" | "Name" | "Prefix"));
        let name = named
            .and_then(|(tag, text)| Some((tag, quick_xml::escape::unescape(text.strip_suffix('<')?).ok()?)));
        match name.filter(|(_, name)| is_odd(name)) {
            Some((tag, name)) => rewritten.extend([tag, ">", DISGUISE, &hex::encode(&*name), "<"]),
            None => rewritten.push_str(part),
        }
    }
    rewritten
}

pub fn is_odd(name: &str) -> bool {
    name.starts_with('/') || Path::parse(name).is_err()
}

pub fn true_name(path: &Path) -> String {
    let hidden = path
        .as_ref()
        .strip_prefix(DISGUISE)
        .and_then(|digits| String::from_utf8(hex::decode(digits).ok()?).ok());
    hidden.filter(|name| is_odd(name)).unwrap_or_else(|| path.to_string())
}
