//! Domains and user agents.

use std::cell::RefCell;
use std::sync::LazyLock;

use foldhash::HashMap;
use weir_api::{Arena, Field, Key, Record, Value, function, parse_address};
use woothee::parser::Parser;

/// In lower case, and with no dot at its end. `None` for an address.
fn plain<'a>(name: &str, arena: &'a Arena) -> Option<&'a str> {
    let name = name.strip_suffix('.').unwrap_or(name);
    parse_address(name).is_none().then(|| &*arena.alloc_str(&name.to_lowercase()))
}

/// Gives the part of a host name that its owner has registered, in lower case, by the Public Suffix List.
///
/// An address, and a name that is itself a public suffix, give null.
#[function(
    example(r#"registered_domain("WWW.Example.co.uk.")"#, r#""example.co.uk""#),
    example(r#"registered_domain("192.0.2.1")"#, "null")
)]
fn registered_domain<'a>(name: &str, arena: &'a Arena) -> Option<&'a str> {
    psl::domain_str(plain(name, arena)?)
}

/// Gives the end of a host name under which anyone can register, in lower case, by the Public Suffix List.
#[function(example(r#"public_suffix("www.example.co.uk")"#, r#""co.uk""#))]
fn public_suffix<'a>(name: &str, arena: &'a Arena) -> Option<&'a str> {
    psl::suffix_str(plain(name, arena)?)
}

/// Gives the `name`, `version`, `os`, `os_version` and `device` that a `User-Agent` header tells of.
///
/// What it does not tell is null. The device is `pc`, `smartphone`, `mobilephone`, `appliance`, `crawler` or `misc`.
#[function(example(
    r#"parse_user_agent("Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:128.0) Gecko/20100101 Firefox/128.0")"#,
    r#"{"name":"Firefox","version":"128.0","os":"Windows 10","os_version":"NT 10.0","device":"pc"}"#
))]
fn parse_user_agent<'a>(header: &str, arena: &'a Arena) -> Record<'a> {
    thread_local! {
        /// Logs repeat a few headers, and the library tries many patterns on each.
        static SEEN: RefCell<HashMap<Box<str>, [Box<str>; 5]>> = RefCell::default();
    }
    static KEYS: LazyLock<[Key; 5]> =
        LazyLock::new(|| ["name", "version", "os", "os_version", "device"].map(Key::new));
    let known = |text: &str| match text {
        "" | woothee::woothee::VALUE_UNKNOWN => Value::Null,
        text => Value::Text(arena.alloc_str(text)),
    };
    let record = |parts: &[Box<str>; 5]| {
        Record::collect(KEYS.iter().zip(parts).map(|(key, text)| Field { key, value: known(text) }), arena)
    };
    SEEN.with_borrow_mut(|seen| {
        if let Some(parts) = seen.get(header) {
            return record(parts);
        }
        let agent = Parser::new().parse(header).unwrap_or_default();
        let parts = [agent.name, agent.version, agent.os, &agent.os_version, agent.category].map(Box::from);
        let result = record(&parts);
        if seen.len() >= 2000 {
            seen.clear();
        }
        seen.extend((header.len() <= 512).then(|| (header.into(), parts)));
        result
    })
}
