//! Taking URLs and file paths apart.

use std::sync::LazyLock;

use url::Url;
use weir_api::{Arena, ArenaVec, Field, FunctionDef, Key, Record, Stop, Value, function};

use super::encodings::decode_url;
use crate::support::limits::gather;
use crate::support::scratch::formatted;

pub static ALL: &[&FunctionDef] = &[&PARSE_URL, &PARSE_QUERY, &BASENAME, &DIRNAME, &EXTENSION];

const SLASHES: [char; 2] = ['/', '\\'];

/// Splits a URL into `scheme`, `username`, `password`, `host`, `port`, `path`, `query` and `fragment`.
///
/// It reads the URL as a browser does: the host is put in lower case, `..` in the path is resolved, and escapes
/// stay. The port is the scheme's usual one unless given. Text that starts with `/` has only the last three parts.
/// A part that is absent is null.
#[function(example(
    r#"parse_url("https://Example.com/a?q=1")"#,
    r#"{"scheme":"https","username":null,"password":null,"host":"example.com","port":443,"path":"/a","query":"q=1","fragment":null}"#
))]
fn parse_url<'a>(text: &str, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    static KEYS: LazyLock<[Key<'static>; 8]> = LazyLock::new(|| {
        ["scheme", "username", "password", "host", "port", "path", "query", "fragment"].map(Key::new)
    });
    let is_path = text.starts_with('/');
    let whole = if is_path { formatted(format_args!("http://host{text}"), arena) } else { text };
    // The text is not quoted in the warning, as it may hold a password.
    let url =
        Url::parse(whole).map_err(|error| Stop::unusable(format!("the string is not a URL: {error}")))?;
    let part = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(Value::Null, |text| Value::Text(arena.alloc_str(text)))
    };
    let mut parts = [
        part(Some(url.scheme())),
        part(Some(url.username())),
        part(url.password()),
        part(url.host_str().map(|host| host.trim_matches(['[', ']']))),
        url.port_or_known_default().map_or(Value::Null, |port| Value::Int(port.into())),
        part(Some(url.path())),
        part(url.query()),
        part(url.fragment()),
    ];
    if is_path {
        parts[..5].fill(Value::Null);
    }
    Ok(Record::collect(KEYS.iter().zip(parts).map(|(key, value)| Field { key, value }), arena))
}

/// Reads the query of a URL, or a posted form, into a record.
///
/// Values are strings, or bytes if they are not UTF-8. A key that repeats gets a list of them. The query is
/// limited to a million pairs.
#[function(example(r#"parse_query("?q=a+b%21&tag=x&tag=y")"#, r#"{"q":"a b!","tag":["x","y"]}"#))]
fn parse_query<'a>(query: &'a str, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    let pairs = query.strip_prefix('?').unwrap_or(query).split('&').filter(|pair| !pair.is_empty());
    let decoded = pairs.enumerate().map(|(position, pair)| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let key = if let Value::Text(decoded) = decode_form(key, arena) { decoded } else { key };
        (key, position, decode_form(value, arena))
    });
    let mut pairs = gather(decoded, arena)?;
    pairs.sort_unstable_by_key(|&(key, position, _)| (key, position));
    let mut groups = ArenaVec::from_iter_in(pairs.chunk_by(|left, right| left.0 == right.0), arena);
    groups.sort_unstable_by_key(|group| group[0].1);
    let fields = groups.iter().map(|group| match group {
        [(key, _, value)] => (*key, *value),
        _ => (group[0].0, Value::List(arena.alloc_slice_fill_iter(group.iter().map(|&(.., value)| value)))),
    });
    Ok(Record::from_pairs(fields, arena))
}

fn decode_form<'a>(text: &'a str, arena: &'a Arena) -> Value<'a> {
    if !text.contains('+') {
        return decode_url(text.as_bytes(), arena);
    }
    decode_url(
        arena.alloc_slice_fill_iter(text.bytes().map(|byte| if byte == b'+' { b' ' } else { byte })),
        arena,
    )
}

/// Gives the last part of a path, with either kind of slash.
#[function(
    example(r#"basename(r"C:\Windows\cmd.exe")"#, r#""cmd.exe""#),
    example(r#"basename("/var/log/")"#, r#""log""#)
)]
fn basename(path: &str) -> &str {
    path.trim_end_matches(SLASHES).rsplit(SLASHES).next().unwrap_or_default()
}

/// Gives a path without its last part, with either kind of slash.
///
/// A root keeps its slash, and a bare name gives an empty string.
#[function(example(r#"dirname("/var/log/auth.log")"#, r#""/var/log""#))]
fn dirname(path: &str) -> &str {
    let root = match path.as_bytes() {
        [b'/' | b'\\', ..] => 1,
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => 3,
        _ => 0,
    };
    let parent = path.trim_end_matches(SLASHES).rsplit_once(SLASHES).map_or("", |(parent, _)| parent);
    &path[..parent.trim_end_matches(SLASHES).len().max(root)]
}

/// Gives what follows the last dot of a file's name, or null if there is no such ending.
#[function(
    example(r#"extension("/tmp/invoice.pdf.exe")"#, r#""exe""#),
    example(r#"extension(".bashrc")"#, "null")
)]
fn extension(path: &str) -> Option<&str> {
    let (stem, ending) = basename(path).rsplit_once('.')?;
    (!stem.is_empty() && !ending.is_empty()).then_some(ending)
}
