//! Syslog. `modern` reads RFC 5424 and `bsd` everything older, both into a [`Message`].

mod bsd;
mod modern;
mod write;

use std::sync::LazyLock;

use weir_api::time::{self, TimeZone};
use weir_api::{
    Arena, Example, Fields, FormatDef, FromWord, Key, Options, Part, Record, Time, Value, Writer,
};
pub use write::write_header;

use crate::linewise::{self, LineFormat, Reason};
use crate::text::Text;
use crate::{calendar, pairs};

static KEYS: LazyLock<[Key; 9]> = LazyLock::new(|| {
    [
        "facility",
        "severity",
        "timestamp",
        "hostname",
        "app_name",
        "process_id",
        "message_id",
        "structured_data",
        "message",
    ]
    .map(Key::new)
});

pub fn definition() -> FormatDef {
    FormatDef {
        name: "syslog",
        sniff: Some(sniff),
        reader: Some(Part::new(|options: ReadSyslog| linewise::reader(options.dates, options.text))),
        writer: Some(Part::new(|options: write::WriteSyslog| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read syslog",
                input: r#"<86>1 2026-02-01T09:30:00+01:00 db1 sshd 812 - [origin ip="192.0.2.1"] session opened"#,
                output: r#"{"facility":10,"severity":6,"timestamp":"2026-02-01T08:30:00Z","hostname":"db1","app_name":"sshd","process_id":"812","message_id":null,"structured_data":{"origin":{"ip":"192.0.2.1"}},"message":"session opened"}"#,
            },
            Example {
                pipeline: "read syslog --year 2025 --timezone UTC | select timestamp, app_name, message",
                input: "Feb  1 09:30:00 db1 cron[77]: job done",
                output: r#"{"timestamp":"2025-02-01T09:30:00Z","app_name":"cron","message":"job done"}"#,
            },
            Example {
                pipeline: "write syslog",
                input: r#"{"severity":3,"hostname":"db1","message":"disk full"}"#,
                output: "<11>1 - db1 - - - - disk full",
            },
        ],
        ..FormatDef::default()
    }
}

/// Reads syslog: RFC 5424, RFC 3164 and the dialects of devices and log files, with or without a priority.
///
/// A message ends at a line break, or has its length before it as in RFC 6587. Every event has `facility`,
/// `severity`, `timestamp`, `hostname`, `app_name`, `process_id`, `message_id`, `structured_data` and
/// `message`, which are null where the sender gave none. A line in no known dialect is kept whole as the
/// `message`. A parameter that repeats gets the list of its values. Cisco's counter becomes
/// `structured_data.meta.sequenceId`, and its mnemonic the `message_id`. The schema is `syslog.message`.
#[derive(Options)]
struct ReadSyslog {
    #[option(flatten)]
    dates: Dates,
    #[option(flatten)]
    text: Text,
}

/// What old syslog leaves out of its times.
#[derive(Clone, Default, Options)]
pub struct Dates {
    /// The zone of syslog times that name none, such as `Europe/Oslo` or `+02:00`. The run's zone by default.
    timezone: Option<Zone>,
    /// The year of syslog times that name none. By default, the latest that puts them at most a week ahead.
    year: Option<Year>,
}

impl Dates {
    fn zone(&self) -> &TimeZone {
        self.timezone.as_ref().map_or_else(|| time::default_zone(), |Zone(zone)| zone)
    }
}

#[derive(Clone)]
struct Zone(TimeZone);

impl FromWord for Zone {
    const PLACEHOLDER: &'static str = "ZONE";

    fn from_word(word: &str) -> Result<Self, String> {
        time::parse_zone(word).map(Self).ok_or_else(|| "a time zone, such as Europe/Oslo or +02:00".into())
    }
}

#[derive(Clone, Copy)]
struct Year(i16);

impl FromWord for Year {
    const PLACEHOLDER: &'static str = "YEAR";

    fn from_word(word: &str) -> Result<Self, String> {
        let year = word.parse().ok().filter(|year| (1000..9999).contains(year));
        year.map(Self).ok_or_else(|| "a year, such as 2025".into())
    }
}

#[derive(Default)]
pub struct Message<'a> {
    priority: Option<i64>,
    timestamp: Option<Time>,
    hostname: Option<&'a str>,
    app_name: Option<&'a str>,
    process_id: Option<&'a str>,
    message_id: Option<&'a str>,
    structured_data: Option<Record<'a>>,
    text: Option<&'a str>,
}

impl<'a> Message<'a> {
    /// `None` for a line that has neither a priority nor a time.
    pub fn read(line: &'a str, dates: &Dates, arena: &'a Arena) -> Option<Self> {
        let (priority, rest) = priority(line).map_or((None, line), |(priority, rest)| (Some(priority), rest));
        let message = modern::read(rest, dates, arena).unwrap_or_else(|| bsd::read(rest, dates, arena));
        (priority.is_some() || message.timestamp.is_some()).then_some(Self { priority, ..message })
    }

    pub fn unknown(line: &'a str) -> Self {
        Self { text: Some(line), ..Self::default() }
    }

    pub fn record(self, arena: &'a Arena) -> Record<'a> {
        let text = |text: Option<&'a str>| text.map_or(Value::Null, Value::Text);
        let values = [
            self.priority.map_or(Value::Null, |priority| Value::Int(priority / 8)),
            self.priority.map_or(Value::Null, |priority| Value::Int(priority % 8)),
            self.timestamp.map_or(Value::Null, Value::Time),
            text(self.hostname),
            text(self.app_name),
            text(self.process_id),
            text(self.message_id),
            self.structured_data.map_or(Value::Null, Value::Record),
            text(self.text),
        ];
        Record::new(pairs::fixed(&KEYS, values, 0, arena).into_bump_slice())
    }
}

fn priority(line: &str) -> Option<(i64, &str)> {
    let mut rest = line.strip_prefix('<')?;
    let priority = calendar::digits(&mut rest, 1, 3).filter(|&priority| priority < 192)?;
    Some((priority.into(), rest.strip_prefix('>')?))
}

impl LineFormat for Dates {
    const COUNTED: bool = true;

    fn schema(&self) -> &str {
        "syslog.message"
    }

    fn read<'a>(&'a self, line: &'a str, _: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        Ok(Message::read(line, self, arena).ok_or("this is not syslog")?.record(arena))
    }

    fn salvage<'a>(&'a self, line: &'a str, arena: &'a Arena) -> Option<Record<'a>> {
        Some(Message::unknown(line).record(arena))
    }
}

/// Many programs begin their own lines with a time and a level, so a time alone is not enough.
fn sniff(head: &[u8]) -> bool {
    const LEVELS: [&str; 11] =
        ["trace", "debug", "info", "notice", "warn", "warning", "err", "error", "crit", "critical", "fatal"];
    let (arena, dates) = (Arena::new(), Dates::default());
    let is_syslog = |line: &str| {
        let uncounted = line.trim_start_matches(|digit: char| digit.is_ascii_digit()).strip_prefix(' ');
        let line = uncounted.filter(|rest| rest.starts_with('<')).unwrap_or(line);
        Message::read(line, &dates, &arena).is_some_and(|message| {
            let is_host = |name: &str| !LEVELS.iter().any(|level| name.eq_ignore_ascii_case(level));
            let is_tagged = message.app_name.is_some() && line.as_bytes().get(10) == Some(&b'T');
            let has_month = calendar::month(&mut { line }).is_some();
            message.priority.is_some() || (message.hostname.is_some_and(is_host) && (has_month || is_tagged))
        })
    };
    let verdicts: Vec<_> =
        linewise::sample(head).filter(|line| !line.starts_with([' ', '\t'])).map(is_syslog).collect();
    verdicts.iter().filter(|&&is_syslog| is_syslog).count() * 2 > verdicts.len()
}
