//! RFC 3164 and its dialects: `[COUNTER: [HOST: ]] [TIME [HOST]] [TAG[PID]:] TEXT`.

use jiff::civil::Date;
use weir_api::time::{self, TimeZone};
use weir_api::{Arena, Duration, Record, Time, Value};

use super::{Dates, Message, Year};
use crate::calendar::{clock, digits, month, skip};

/// How far ahead of ours a sender's clock may be before its date counts as last year's.
const CLOCK_LEAD: Duration = Duration::from_hours(7 * 24);

/// Reads what follows the priority. Whatever is not recognised stays in the text.
pub fn read<'a>(line: &'a str, dates: &Dates, arena: &'a Arena) -> Message<'a> {
    let mut message = Message::default();
    let mut rest = line.trim_ascii_start();
    if let Some((counter, after)) = counter(rest) {
        let meta = Record::from_pairs([("sequenceId", Value::Text(counter))], arena);
        message.structured_data = Some(Record::from_pairs([("meta", Value::Record(meta))], arena));
        rest = after;
    }
    let dated = timestamp(rest, dates).or_else(|| {
        let (name, after) = rest.split_once(' ')?;
        let name = name.strip_suffix(':').filter(|name| is_host(name))?;
        timestamp(after, dates)
            .filter(|(_, after)| after.starts_with(':'))
            .inspect(|_| message.hostname = Some(name))
    });
    if let Some((time, after)) = dated {
        message.timestamp = Some(time);
        rest = after.strip_prefix(':').unwrap_or(after).trim_ascii_start();
        if let Some((name, after)) =
            rest.split_once(' ').filter(|(name, _)| after.starts_with(' ') && is_host(name))
        {
            message.hostname = Some(name);
            // Relays repeat the name, and Cisco puts a colon after it.
            let repeated = after.strip_prefix(name).and_then(|after| after.strip_prefix(' '));
            rest = repeated.or_else(|| after.strip_prefix(": ")).unwrap_or(after);
        }
    }
    if let Some((mnemonic, _)) = rest.strip_prefix('%').and_then(|rest| rest.split_once(':')) {
        message.message_id = Some(mnemonic).filter(|mnemonic| !mnemonic.contains(' '));
    } else if let Some((app_name, process_id, after)) = tag(rest) {
        (message.app_name, message.process_id, rest) = (Some(app_name), process_id, after);
    }
    Message { text: Some(rest).filter(|rest| !rest.is_empty()), ..message }
}

fn counter(text: &str) -> Option<(&str, &str)> {
    let (counter, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((counter, after.strip_prefix(": ").filter(|_| !counter.is_empty())?))
}

fn is_host(word: &str) -> bool {
    let is_name = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    (is_name && word.starts_with(|first: char| first.is_ascii_alphanumeric()))
        || word.parse::<std::net::Ipv6Addr>().is_ok()
}

/// The program, its process and the text after them.
fn tag(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let length = text.bytes().position(|byte| matches!(byte, b' ' | b':' | b'[' | b'=' | b'"' | b'{'))?;
    let (name, after) = text.split_at(length);
    let (process, after) = match after.strip_prefix('[') {
        Some(inside) => {
            inside.split_once(']').filter(|(id, _)| !id.contains(' ')).map(|(id, after)| (Some(id), after))?
        }
        None => (None, after),
    };
    let after = match after.as_bytes() {
        _ if matches!(name, "" | "CEF" | "LEEF") => return None,
        [b':', b' ', ..] => &after[2..],
        [b':'] => "",
        [b':' | b' ', ..] if process.is_some() => &after[1..],
        _ => return None,
    };
    Some((name, process, after))
}

/// The time at the start of `text`, and what follows it.
fn timestamp<'a>(text: &'a str, dates: &Dates) -> Option<(Time, &'a str)> {
    // Cisco marks a clock that is not synchronised.
    let text = text.strip_prefix(['*', '.']).unwrap_or(text);
    let found = if text.as_bytes().get(4) == Some(&b'-') { iso(text, dates) } else { spelled(text, dates) };
    found.filter(|(_, after)| after.is_empty() || after.starts_with([' ', ':']))
}

fn iso<'a>(text: &'a str, dates: &Dates) -> Option<(Time, &'a str)> {
    let length = 11 + text.get(11..)?.bytes().position(|byte| byte == b' ').unwrap_or(text.len() - 11);
    let stamp = text[..length].trim_end_matches(':');
    let (zone, after) = zone(&text[stamp.len()..], dates);
    Some((time::parse_iso(stamp, zone)?, after))
}

/// `Mar  5 01:02:03`, with a year before, inside or after it if there is one.
fn spelled<'a>(mut text: &'a str, dates: &Dates) -> Option<(Time, &'a str)> {
    let take_year = |text: &mut &str| {
        let mut rest = *text;
        let year = digits(&mut rest, 4, 4).filter(|year| (1970..2200).contains(year))?;
        skip(&mut rest, ' ')?;
        *text = rest;
        Some(year as i16)
    };
    let mut year = take_year(&mut text);
    let month = month(&mut text)?;
    text = text.strip_prefix(' ')?.trim_ascii_start();
    let day = digits(&mut text, 1, 2)? as i8;
    skip(&mut text, ' ')?;
    year = year.or_else(|| take_year(&mut text));
    let clock = clock(&mut text)?;
    let mut after = text.strip_prefix(' ').unwrap_or_default();
    if let Some(last) = take_year(&mut after).filter(|_| year.is_none()) {
        (year, text) = (Some(last), &text[5..]);
    }
    let date = match year.or(dates.year.map(|Year(year)| year)) {
        Some(year) => Date::new(year, month, day).ok()?,
        None => {
            let limit = TimeZone::UTC.to_datetime(weir_api::time::now() + CLOCK_LEAD).date();
            let candidates = (0..=8).filter_map(|back| Date::new(limit.year() - back, month, day).ok());
            candidates.into_iter().find(|date| *date <= limit)?
        }
    };
    let (zone, after) = zone(text, dates);
    Some((zone.to_timestamp(date.to_datetime(clock)).ok()?, after))
}

/// Takes off the abbreviation of a zone. Only those of UTC have one meaning, so any other counts as none.
fn zone<'a, 'd>(text: &'a str, dates: &'d Dates) -> (&'d TimeZone, &'a str) {
    static UTC: TimeZone = TimeZone::UTC;
    let word = text.strip_prefix(' ').unwrap_or_default();
    match word.split_at(word.bytes().take(5).take_while(u8::is_ascii_uppercase).count()) {
        ("UTC" | "GMT", after) if after.is_empty() || after.starts_with([' ', ':']) => (&UTC, after),
        (name, after) if name.ends_with('T') && after.starts_with(": %") => (dates.zone(), after),
        _ => (dates.zone(), text),
    }
}
