//! The access logs of Apache and nginx.

use std::net::IpAddr;
use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::tz::Offset;
use weir_api::{Arena, ArenaVec, Example, Field, Fields, FormatDef, Key, Options, Part, Record, Time, Value};

use crate::calendar::{clock, digits, month, skip};
use crate::escapes::{self, split_unescaped, unescape};
use crate::linewise::{self, LineFormat, Reason};
use crate::pairs;
use crate::text::Text;

static KEYS: LazyLock<[Key; 11]> = LazyLock::new(|| {
    [
        "client",
        "ident",
        "user",
        "timestamp",
        "method",
        "url",
        "protocol",
        "status",
        "bytes",
        "referrer",
        "user_agent",
    ]
    .map(Key::new)
});

/// The fields that only some lines have.
static RARE_KEYS: LazyLock<[Key; 4]> =
    LazyLock::new(|| ["vhost", "addresses", "request", "extra"].map(Key::new));

pub fn definition() -> FormatDef {
    FormatDef {
        name: "access",
        sniff: Some(|head| {
            linewise::all_sampled(head, |line, arena| Access.read(line, &Fields::NONE, arena).is_ok())
        }),
        reader: Some(Part::new(|options: ReadAccess| linewise::reader(Access, options.text))),
        examples: vec![Example {
            pipeline: "read access",
            input: r#"192.0.2.1 - ann [01/Feb/2026:09:30:00 +0100] "GET /a?b=1 HTTP/1.1" 200 512 "-" "curl/8.5""#,
            output: r#"{"client":"192.0.2.1","ident":null,"user":"ann","timestamp":"2026-02-01T08:30:00Z","method":"GET","url":"/a?b=1","protocol":"HTTP/1.1","status":200,"bytes":512,"referrer":null,"user_agent":"curl/8.5"}"#,
        }],
        ..FormatDef::default()
    }
}

/// Reads the access logs of Apache and nginx, in the common or the combined layout.
///
/// An event has `client`, `ident`, `user`, `timestamp`, `method`, `url`, `protocol`, `status`, `bytes`,
/// `referrer` and `user_agent`, which are null for a `-`. Some lines add `vhost`, for a server's name before
/// the client; `addresses`, for a chain of proxies, whose first is the `client`; `request`, for one that is
/// not HTTP; and `extra`, the list of whatever follows the user agent. The schema is `http.access`.
#[derive(Options)]
struct ReadAccess {
    #[option(flatten)]
    text: Text,
}

#[derive(Clone)]
struct Access;

impl LineFormat for Access {
    fn schema(&self) -> &str {
        "http.access"
    }

    fn read<'a>(&'a self, line: &'a str, _: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let dated = memchr::memchr_iter(b'[', line.as_bytes())
            .find_map(|at| Some((&line[..at], timestamp(&line[at + 1..])?)));
        let (who, (time, mut rest)) =
            dated.ok_or("there is no time such as `[01/Feb/2026:09:30:00 +0100]`")?;
        let (hosts, ident, user) = identities(who.trim_ascii()).ok_or("the client and user are missing")?;
        let (vhost, client, addresses) =
            hosts_of(hosts, arena).ok_or("there is no client before the user")?;
        let request = rest.starts_with(" \"").then(|| cell(&mut rest, arena)).flatten();
        let request = request.ok_or("no quoted request follows the time")?;
        let mut number = || match cell(&mut rest, arena)? {
            "-" => Some(Value::Null),
            digits => digits.parse().ok().map(Value::Int),
        };
        let (status, bytes) = number().zip(number()).ok_or("no status and size follow the request")?;
        let mut quoted =
            || rest.starts_with(" \"").then(|| cell(&mut rest, arena)).flatten().map_or(Value::Null, present);
        let (referrer, agent) = (quoted(), quoted());
        let extra = ArenaVec::from_iter_in(std::iter::from_fn(|| cell(&mut rest, arena)).map(present), arena);
        if !rest.trim_ascii().is_empty() {
            return Err("a quoted value has no closing quote".into());
        }
        let parts = request_parts(request);
        let [method, url, protocol] = parts.unwrap_or_default();
        let values = [
            client,
            present(ident),
            present(user),
            Value::Time(time),
            method,
            url,
            protocol,
            status,
            bytes,
            referrer,
            agent,
        ];
        let extra = if extra.is_empty() { Value::Null } else { Value::List(extra.into_bump_slice()) };
        let rare = [vhost, addresses, if parts.is_none() { present(request) } else { Value::Null }, extra];
        let mut fields = pairs::fixed(&KEYS, values, 0, arena);
        fields.extend(
            RARE_KEYS
                .iter()
                .zip(rare)
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| Field { key, value }),
        );
        Ok(Record::new(fields.into_bump_slice()))
    }
}

fn present(text: &str) -> Value<'_> {
    if text == "-" { Value::Null } else { Value::Text(text) }
}

/// Reads `01/Feb/2026:09:30:00 +0100]`.
fn timestamp(mut text: &str) -> Option<(Time, &str)> {
    let day = digits(&mut text, 1, 2)?;
    let month = skip(&mut text, '/').and_then(|()| month(&mut text))?;
    let year = skip(&mut text, '/').and_then(|()| digits(&mut text, 4, 4))?;
    let clock = skip(&mut text, ':').and_then(|()| clock(&mut text))?;
    skip(&mut text, ' ')?;
    let sign = skip(&mut text, '+').map(|()| 1).or_else(|| skip(&mut text, '-').map(|()| -1))?;
    let zone = digits(&mut text, 4, 4)?;
    let offset = Offset::from_seconds(sign * (zone / 100 * 3600 + zone % 100 * 60)).ok()?;
    let time = offset.to_timestamp(Date::new(year as i16, month, day as i8).ok()?.to_datetime(clock)).ok()?;
    Some((time, text.strip_prefix(']')?))
}

/// The hosts, the ident and the user, whose name may hold spaces.
fn identities(text: &str) -> Option<(&str, &str, &str)> {
    let by_words = text.rsplit_once(' ').and_then(|(before, user)| {
        let (hosts, ident) = before.rsplit_once(' ')?;
        Some((hosts, ident, user))
    })?;
    let by_dash = || text.split_once(" - ").map(|(hosts, user)| (hosts, "-", user));
    Some(if by_words.1 == "-" { by_words } else { by_dash().unwrap_or(by_words) })
}

/// The virtual host, the client and the chain of addresses.
fn hosts_of<'a>(text: &'a str, arena: &'a Arena) -> Option<(Value<'a>, Value<'a>, Value<'a>)> {
    let host = |word: &'a str| word.parse().map_or_else(|_| present(word), Value::Ip);
    let Some((first, rest)) = text.split_once(' ') else {
        return Some((Value::Null, host(text), Value::Null));
    };
    let is_vhost = !first.contains([',', '"']) && first.parse::<IpAddr>().is_err();
    let words =
        if is_vhost { rest } else { text }.split([' ', ',', '"']).filter(|word| !matches!(*word, "" | "-"));
    let chain = ArenaVec::from_iter_in(words.map(host), arena).into_bump_slice();
    // Several words that are no list of addresses are some other log's prefix, such as syslog's.
    if chain.len() > 1 && !text.contains(',') && !chain.iter().all(|host| matches!(host, Value::Ip(_))) {
        return None;
    }
    let addresses = if chain.len() > 1 { Value::List(chain) } else { Value::Null };
    Some((
        if is_vhost { present(first) } else { Value::Null },
        chain.first().copied().unwrap_or_default(),
        addresses,
    ))
}

/// Takes the next word or quoted text.
fn cell<'a>(rest: &mut &'a str, arena: &'a Arena) -> Option<&'a str> {
    let text = rest.trim_ascii_start();
    if let Some(inside) = text.strip_prefix('"') {
        let quoted;
        (quoted, *rest) = split_unescaped(inside, b'"')?;
        return Some(unescape(quoted, arena, |after| {
            escapes::hex(after).or_else(|| escapes::literal(after, b"\"\\"))
        }));
    }
    let word;
    (word, *rest) = text.split_at(text.bytes().position(|byte| byte == b' ').unwrap_or(text.len()));
    Some(word).filter(|word| !word.is_empty())
}

fn request_parts(request: &str) -> Option<[Value<'_>; 3]> {
    let (method, rest) = request
        .split_at(request.bytes().take_while(|byte| byte.is_ascii_uppercase() || *byte == b'-').count());
    let rest = rest.strip_prefix(' ').filter(|_| !method.is_empty())?;
    let (url, protocol) = match rest.rsplit_once(' ') {
        Some((url, protocol)) if protocol.starts_with("HTTP/") => (url, Value::Text(protocol)),
        None => (rest, Value::Null),
        Some(_) => return None,
    };
    Some([Value::Text(method), Value::Text(url), protocol])
}
