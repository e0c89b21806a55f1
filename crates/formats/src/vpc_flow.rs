//! The flow logs of Amazon's VPCs and transit gateways, as text.

use std::sync::Arc;

use weir_api::{
    Arena, ArenaVec, Diagnostic, Example, Field, Fields, FormatDef, Key, Options, Part, Record, Time, Value,
    unique_names,
};

use crate::linewise::{self, LineFormat, Reason};
use crate::text::Text;

const VERSION_2: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status";
const MAX_FIELDS: usize = 256;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "aws-vpc-flow",
        sniff: Some(sniff),
        reader: Some(Part::new(|ReadVpcFlow { fields, text }| {
            let columns = Columns::new(fields.as_deref().unwrap_or(VERSION_2))
                .map_err(|reason| Diagnostic::error(reason.into_owned()))?;
            linewise::reader(columns, text)
        })),
        examples: vec![Example {
            pipeline: "read aws-vpc-flow",
            input: "account-id srcaddr dstport start action\n012345678901 192.0.2.1 22 1700000000 REJECT",
            output: r#"{"account_id":"012345678901","srcaddr":"192.0.2.1","dstport":22,"start":"2023-11-14T22:13:20Z","action":"REJECT"}"#,
        }],
        ..FormatDef::default()
    }
}

/// Reads AWS VPC flow logs, with the fields that their header line names, or else the 14 of version 2.
///
/// Fields keep Amazon's names, with `_` for `-`. `start` and `end` are times, addresses and numbers get their
/// types, and `-` is null. The schema is `aws.vpc_flow`.
#[derive(Options)]
struct ReadVpcFlow {
    /// The fields of a custom format that comes with no header line, such as `srcaddr,dstaddr,bytes`.
    fields: Option<String>,
    #[option(flatten)]
    text: Text,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Address,
    Time,
    Text,
}

impl Kind {
    /// Names are given as Amazon spells them.
    fn of(name: &[u8]) -> Self {
        match name {
            b"version" | b"srcport" | b"dstport" | b"protocol" | b"packets" | b"bytes" | b"tcp-flags"
            | b"traffic-path" => Self::Number,
            b"srcaddr" | b"dstaddr" | b"pkt-srcaddr" | b"pkt-dstaddr" => Self::Address,
            b"start" | b"end" => Self::Time,
            _ if name.starts_with(b"packets-lost-") => Self::Number,
            _ => Self::Text,
        }
    }

    fn read(self, cell: &str) -> Option<Value<'_>> {
        match self {
            _ if cell == "-" => Some(Value::Null),
            Self::Number => cell.parse().ok().map(Value::Int),
            Self::Address => weir_api::parse_address(cell).map(Value::Ip),
            Self::Time => Time::from_second(cell.parse().ok()?).ok().map(Value::Time),
            Self::Text => Some(Value::Text(cell)),
        }
    }
}

#[derive(Clone)]
struct Columns(Arc<[(Key<'static>, Kind)]>);

impl Columns {
    fn new(header: &str) -> Result<Self, Reason> {
        let names = header.split([' ', ',', '$', '{', '}']).filter(|name| !name.is_empty());
        if !(1..=MAX_FIELDS).contains(&names.clone().count()) {
            return Err(format!("a flow log has 1 to {MAX_FIELDS} fields").into());
        }
        let keys = unique_names(names.clone().map(|name| name.replace('-', "_")));
        let kinds = names.map(|name| Kind::of(name.replace('_', "-").as_bytes()));
        Ok(Self(keys.iter().map(|name| Key::new(name)).zip(kinds).collect()))
    }
}

impl LineFormat for Columns {
    const HEADERS: bool = true;

    fn schema(&self) -> &str {
        "aws.vpc_flow"
    }

    fn read<'a>(&'a self, line: &'a str, _: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let (mut cells, mut fields) =
            (line.split_ascii_whitespace(), ArenaVec::with_capacity_in(self.0.len(), arena));
        for ((key, kind), cell) in self.0.iter().zip(&mut cells) {
            let value = kind
                .read(cell)
                .ok_or_else(|| format!("{} is no valid `{}`", Value::Text(cell).excerpt(), key.name()))?;
            fields.push(Field { key, value });
        }
        match fields.len() + cells.count() {
            count if count == self.0.len() => Ok(Record::new(fields.into_bump_slice())),
            count => {
                Err(format!("this line has {count} fields, not {}; name them with `--fields`", self.0.len())
                    .into())
            }
        }
    }

    /// A header is all names, and some are those of fields whose values are never words.
    fn is_header(line: &[u8]) -> bool {
        let mut words = line.trim_ascii_end().split(|&byte| byte == b' ');
        let is_name = |word: &[u8]| word.first().is_some_and(u8::is_ascii_lowercase);
        words.clone().all(is_name) && words.any(|word| Kind::of(word) != Kind::Text)
    }

    fn obey(&mut self, header: &str) -> Result<(), Reason> {
        Self::new(header).map(|columns| *self = columns)
    }
}

fn sniff(head: &[u8]) -> bool {
    let Some(first) = linewise::sample(head).next() else { return false };
    if Columns::is_header(first.as_bytes()) {
        return ["srcaddr", "dstaddr"].iter().all(|name| first.split(' ').any(|word| word == *name));
    }
    Columns::new(VERSION_2).is_ok_and(|columns| {
        linewise::all_sampled(head, |line, arena| {
            line.contains(" eni-") && columns.read(line, &Fields::NONE, arena).is_ok()
        })
    })
}
