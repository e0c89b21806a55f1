//! Azure's flow logs, of network security groups and of virtual networks.

use std::ops::Range;
use std::sync::LazyLock;

use weir_api::{
    Arena, ArenaVec, Chunk, Context, Event, Events, Example, Field, FormatDef, Key, Options, Part, Record,
    Time, Value,
};

use super::{Dialect, first_record, text_at};
use crate::scan;
use crate::text::Text;

/// Every tuple repeats its record's own fields, so there is a limit on how many and how long they are.
const MAX_SHARED_FIELDS: usize = 64;
const MAX_SHARED_BYTES: usize = 16 << 10;

/// The last is only in the logs of virtual networks.
static TUPLE_KEYS: LazyLock<[Key; 16]> = LazyLock::new(|| {
    let names = "time src_ip dst_ip src_port dst_port protocol direction action state \
                 src_packets src_bytes dst_packets dst_bytes rule mac encryption";
    let mut names = names.split(' ');
    std::array::from_fn(|_| Key::new(names.next().expect("each key has a name")))
});

static RECORD_TIME: LazyLock<Key> = LazyLock::new(|| Key::new("record_time"));

const DIALECT: Dialect = Dialect { wrapper: Some("records"), reads: None, refine };

pub fn definition() -> FormatDef {
    FormatDef {
        name: "azure-flow-logs",
        sniff: Some(sniff),
        reader: Some(Part::new(|options: ReadAzureFlowLogs| DIALECT.reader(options.text))),
        examples: vec![Example {
            pipeline: "read azure-flow-logs",
            input: r#"{"records":[{"time":"2023-11-14T22:14:00Z","properties":{"Version":2,"flows":[{"rule":"UserRule_web","flows":[{"mac":"000D3A000001","flowTuples":["1700000000,192.0.2.1,10.0.0.4,50000,443,T,I,A,E,3,180,2,900"]}]}]}}]}"#,
            output: r#"{"time":"2023-11-14T22:13:20Z","src_ip":"192.0.2.1","dst_ip":"10.0.0.4","src_port":50000,"dst_port":443,"protocol":6,"direction":"inbound","action":"allowed","state":"end","src_packets":3,"src_bytes":180,"dst_packets":2,"dst_bytes":900,"rule":"UserRule_web","mac":"000D3A000001","record_time":"2023-11-14T22:14:00Z","Version":2}"#,
        }],
        ..FormatDef::default()
    }
}

/// Reads Azure's flow logs as one event for each tuple: NSG versions 1 and 2, and virtual network version 4.
///
/// An event has `time` (the tuple's), `src_ip`, `dst_ip`, `src_port`, `dst_port`, `protocol` (the IANA
/// number), `direction` (`inbound` or `outbound`), `action` (`allowed` or `denied`), `state` (`begin`,
/// `continue` or `end`), `src_packets`, `src_bytes`, `dst_packets`, `dst_bytes`, `rule` and `mac`. What a
/// tuple does not give is null. Virtual networks add `encryption` and `aclID`. The record's own fields
/// follow as they are, with its `time` as `record_time`. The schema is `azure.nsg_flow` or `azure.vnet_flow`.
///
/// A file of any size is read record by record. A bad tuple or record is rejected alone, as is a record
/// with more than 64 fields or 16 KiB of its own.
#[derive(Options)]
struct ReadAzureFlowLogs {
    #[option(flatten)]
    text: Text,
}

fn sniff(head: &[u8]) -> bool {
    let arena = Arena::new();
    let category = text_at(first_record(head, DIALECT.wrapper, &arena).0, &Key::new("category"), &arena);
    matches!(category, Some("NetworkSecurityGroupFlowEvent" | "FlowLogFlowEvent"))
}

fn refine<'a>(events: &mut Events<'a>, chunk: Chunk<'a>, cx: &'a Context) {
    let wanted = TUPLE_KEYS.each_ref().map(|key| chunk.needed.includes(key));
    for event in events.split_off(0) {
        match groups(event.record, &cx.arena) {
            Ok(groups) => groups.iter().for_each(|group| group.emit(&wanted, chunk, events, cx)),
            Err(reason) => cx.reject(event.origin.start as usize..event.origin.end as usize, reason),
        }
    }
}

/// The tuples of one rule and interface.
struct Group<'a> {
    is_vnet: bool,
    rule: Value<'a>,
    mac: Value<'a>,
    shared: &'a [Field<'a>],
    tuples: &'a [Value<'a>],
}

fn groups<'a>(record: Record<'a>, arena: &'a Arena) -> Result<Vec<Group<'a>>, String> {
    let open = |value: Value<'a>| value.to_record(arena).ok_or("a flow in this record is not an object");
    let list = |record: Record<'a>, name: &str| match record.get_named(name).map(|value| value.open(arena)) {
        Some(Value::List(items)) => Ok(items),
        Some(Value::Null) => Ok(&[][..]),
        _ => Err(format!("this is not a record of a flow log: it lacks the list `{name}`")),
    };
    let is_vnet = record.get_named("flowRecords").is_some();
    let (body_name, groups_name) =
        if is_vnet { ("flowRecords", "flowGroups") } else { ("properties", "flows") };
    let body = record.get_named(body_name).and_then(|body| body.to_record(arena)).unwrap_or(Record::EMPTY);
    let own = record.fields().filter(|field| field.key.name() != body_name);
    let own = own.chain(body.fields().filter(|field| field.key.name() != "flows"));
    let own = Vec::from_iter(own.map(|field| match field.key.name() {
        "time" => Field { key: &RECORD_TIME, ..field },
        _ => field,
    }));
    let length = |value: Value| if let Value::Json(text) = value { text.len() } else { 0 };
    let size = |field: &Field<'a>| field.key.name().len() + field.value.display(arena).len();
    let (own_size, own_mac) = (own.iter().map(size).sum::<usize>(), record.get_named("macAddress"));
    let (flows, mut groups) = (list(body, "flows")?, Vec::new());
    if own.len() > MAX_SHARED_FIELDS {
        return Err(format!("the record has more than the limit of {MAX_SHARED_FIELDS} fields"));
    }
    for flow in flows {
        let flow = open(*flow)?;
        let (acl, flow_rule) =
            (flow.fields().find(|field| field.key.name() == "aclID"), flow.get_named("rule"));
        let shared = arena.alloc_slice_copy(&[acl.as_slice(), &own].concat());
        for group in list(flow, groups_name)? {
            let group = open(*group)?;
            let rule = group.get_named("rule").or(flow_rule).unwrap_or_default();
            let mac = group.get_named("mac").or(own_mac).unwrap_or_default();
            if own_size + length(rule) + length(mac) + acl.map_or(0, |acl| length(acl.value))
                > MAX_SHARED_BYTES
            {
                return Err(format!(
                    "the record's own fields are longer than the limit of {MAX_SHARED_BYTES} bytes"
                ));
            }
            groups.push(Group { is_vnet, rule, mac, shared, tuples: list(group, "flowTuples")? });
        }
    }
    Ok(groups)
}

impl<'a> Group<'a> {
    fn emit(&self, wanted: &[bool; 16], chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let shared = chunk.needed.keep(Record::new(self.shared), &cx.arena).to_vec(0, &cx.arena);
        let keys = &TUPLE_KEYS[..TUPLE_KEYS.len() - usize::from(!self.is_vnet)];
        let width = wanted.iter().filter(|&&is_wanted| is_wanted).count() + shared.len();
        let schema = if self.is_vnet { "azure.vnet_flow" } else { "azure.nsg_flow" };
        for &tuple in self.tuples {
            let values = match tuple.open(&cx.arena) {
                Value::Text(text) => self.values(text),
                _ => Err("type"),
            };
            match values {
                Ok(values) => {
                    let mut fields = ArenaVec::with_capacity_in(width, &cx.arena);
                    for index in (0..keys.len()).filter(|&index| wanted[index]) {
                        fields.push(Field { key: &keys[index], value: values[index] });
                    }
                    fields.extend_from_slice_copy(&shared);
                    out.push(Event { schema, ..Event::new(Record::new(fields.into_bump_slice())) });
                }
                Err(part) => {
                    cx.reject(place(tuple, chunk.text), format!("the flow tuple's {part} is not valid"))
                }
            }
        }
    }

    /// The values for [`TUPLE_KEYS`]. The error names what is wrong.
    fn values(&self, tuple: &'a str) -> Result<[Value<'a>; 16], &'static str> {
        let (mut cells, mut count, mut start) = ([""; 13], 0, 0);
        for end in scan::positions(tuple, b',').chain([tuple.len()]) {
            *cells.get_mut(count).ok_or("number of fields")? = &tuple[start..end];
            (count, start) = (count + 1, end + 1);
        }
        if count != 13 && (count != 8 || self.is_vnet) {
            return Err("number of fields");
        }
        let [time, src_ip, dst_ip, src_port, dst_port, protocol, direction, seventh, eighth, counts @ ..] =
            cells;
        let time = time.parse().ok().and_then(|ticks: i64| {
            if ticks < 100_000_000_000 { Time::from_second(ticks) } else { Time::from_millisecond(ticks) }
                .ok()
        });
        let address = |cell: &str| weir_api::parse_address(cell).map(Value::Ip).ok_or("address");
        let number = |cell: &str, most: i64, part| match cell.parse() {
            Ok(number) if (0..=most).contains(&number) => Ok(Value::Int(number)),
            _ if cell.is_empty() => Ok(Value::Null),
            _ => Err(part),
        };
        let protocol = match protocol {
            "T" => Value::Int(6),
            "U" => Value::Int(17),
            other => number(other, 255, "protocol")?,
        };
        let direction = match direction {
            "I" => "inbound",
            "O" => "outbound",
            _ => return Err("direction"),
        };
        let (action, state) = match (self.is_vnet, seventh) {
            (true, "D") => ("denied", ""),
            (true, state) => ("allowed", state),
            (false, "D") => ("denied", eighth),
            (false, "A") => ("allowed", eighth),
            _ => return Err("decision"),
        };
        let state = match state {
            "B" => Value::Text("begin"),
            "C" => Value::Text("continue"),
            "E" => Value::Text("end"),
            "" => Value::Null,
            _ => return Err("state"),
        };
        let counted = |index: usize| number(counts[index], i64::MAX, "count");
        Ok([
            Value::Time(time.ok_or("time")?),
            address(src_ip)?,
            address(dst_ip)?,
            number(src_port, 65_535, "port")?,
            number(dst_port, 65_535, "port")?,
            protocol,
            Value::Text(direction),
            Value::Text(action),
            state,
            counted(0)?,
            counted(1)?,
            counted(2)?,
            counted(3)?,
            self.rule,
            self.mac,
            Value::Text(eighth),
        ])
    }
}

/// Where an undecoded value stands in the text that it was read from.
fn place(value: Value, text: &str) -> Range<usize> {
    let Value::Json(part) = value else { return 0..0 };
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
