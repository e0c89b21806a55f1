//! The totals of each connection in a flow log.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use weir_api::state::over_budget;
use weir_api::{
    Arena, Context, Demand, Drain, Event, Events, Facts, Field, Fields, Flow, Key, Number, Operator,
    OperatorDef, Options, Path, Record, Result, Time, Turn, Value, time,
};

/// About how many bytes an open connection takes, besides the name of its rule.
const CONNECTION_SIZE: usize = 400;

static INPUT: LazyLock<[Key; 15]> = LazyLock::new(|| {
    keys(
        "time src_ip dst_ip src_port dst_port protocol direction action state rule mac src_packets src_bytes dst_packets dst_bytes",
    )
});

static OUTPUT: LazyLock<[Key; 18]> = LazyLock::new(|| {
    keys(
        "time end_time duration mac protocol local_ip local_port remote_ip remote_port direction action rule \
         packets_out bytes_out packets_in bytes_in partial ended",
    )
});

fn keys<const N: usize>(names: &str) -> [Key<'static>; N] {
    Vec::from_iter(names.split(' ').map(Key::new)).try_into().expect("each key has a name")
}

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Connections>("connections").example(
        "connections | select remote_ip, duration, bytes_out, bytes_in",
        r#"{"time":1700000000,"src_ip":"10.0.0.4","dst_ip":"192.0.2.1","direction":"outbound","state":"begin"}
{"time":1700000090,"src_ip":"10.0.0.4","dst_ip":"192.0.2.1","direction":"outbound","state":"end","src_bytes":180,"dst_bytes":900}"#,
        r#"{"remote_ip":"192.0.2.1","duration":"90s","bytes_out":180,"bytes_in":900}"#,
    )
}

/// Adds up the tuples of `azure-flow-logs` into one event for each connection.
///
/// A connection is an interface, a protocol and both ends. Its event has `time`, `end_time`, `duration`,
/// `mac`, `protocol`, `local_ip`, `local_port`, `remote_ip`, `remote_port`, `direction`, `action`, `rule`,
/// `packets_out`, `bytes_out`, `packets_in` and `bytes_in`, which are null if no tuple had counts. `partial`
/// says that its beginning was not seen, and `ended` that its end was. The schema is `flow.connection`.
///
/// The event comes when the connection ends, begins anew or times out, or when the input ends. A tuple
/// that was denied or has no state gives one at once. An event that is not a tuple is rejected.
#[derive(Options)]
struct Connections {
    /// How long a connection may be silent, by the times of its own interface's tuples, or by the clock if
    /// these stop. Azure reports a live connection every five minutes.
    #[option(default = "15min")]
    timeout: std::time::Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Ends {
    protocol: Option<u16>,
    local: (IpAddr, Option<u16>),
    remote: (IpAddr, Option<u16>),
}

/// Times are nanoseconds since 1970.
#[derive(Serialize, Deserialize)]
struct Connection {
    first: i128,
    last: i128,
    is_inbound: bool,
    is_denied: bool,
    is_partial: bool,
    has_ended: bool,
    rule: Option<String>,
    /// Packets and bytes out, then in.
    counts: [Option<u128>; 4],
}

struct Tuple<'a> {
    mac: &'a str,
    ends: Ends,
    state: Option<&'a str>,
    /// As if this tuple were all of it.
    connection: Connection,
}

impl<'a> Tuple<'a> {
    fn of(record: Record<'a>, arena: &'a Arena) -> Option<Self> {
        let [
            time,
            src_ip,
            dst_ip,
            src_port,
            dst_port,
            protocol,
            direction,
            action,
            state,
            rule,
            mac,
            counts @ ..,
        ] = INPUT.each_ref().map(|key| record.get(key).unwrap_or_default().open(arena));
        let whole = |value: Value| value.to_number()?.to_int();
        let small = |value: Value| u16::try_from(whole(value)?).ok();
        let mut ends = [(src_ip.to_ip()?, small(src_port)), (dst_ip.to_ip()?, small(dst_port))];
        let mut counts = counts.map(|count| u64::try_from(whole(count)?).ok().map(u128::from));
        let is_inbound =
            ["outbound", "inbound"].iter().position(|known| direction.to_text(arena) == Some(known))? == 1;
        if is_inbound {
            ends.reverse();
            counts.rotate_left(2);
        }
        let (time, state) = (time.to_time()?.as_nanosecond(), state.to_text(arena));
        let is_denied = action.to_text(arena) == Some("denied");
        let connection = Connection {
            first: time,
            last: time,
            is_inbound,
            is_denied,
            is_partial: matches!(state, Some("continue" | "end")),
            has_ended: is_denied || state == Some("end"),
            rule: rule.to_text(arena).map(str::to_owned),
            counts,
        };
        let ends = Ends { protocol: small(protocol), local: ends[0], remote: ends[1] };
        Some(Self { mac: mac.to_text(arena).unwrap_or_default(), ends, state, connection })
    }
}

impl Connection {
    fn add(&mut self, later: &Self) {
        (self.first, self.last) = (self.first.min(later.first), self.last.max(later.last));
        self.has_ended = later.has_ended;
        for (total, count) in self.counts.iter_mut().zip(later.counts) {
            *total = count.map(|count| count + total.unwrap_or(0)).or(*total);
        }
    }

    fn size(&self) -> usize {
        CONNECTION_SIZE + self.rule.as_ref().map_or(0, String::len)
    }

    fn event<'a>(&self, mac: &str, ends: Ends, arena: &'a Arena) -> Event<'a> {
        let instant = |nanos| Time::from_nanosecond(nanos).map_or(Value::Null, Value::Time);
        let small = |number: Option<u16>| number.map_or(Value::Null, |number| Value::Int(number.into()));
        let text = |text: Option<&str>| text.map_or(Value::Null, |text| Value::Text(arena.alloc_str(text)));
        let count =
            |index: usize| self.counts[index].and_then(|count| Number::Int(count as i128).to_value(arena));
        let values = [
            instant(self.first),
            instant(self.last),
            time::from_nanos(self.last - self.first).map_or(Value::Null, Value::Duration),
            text(Some(mac).filter(|mac| !mac.is_empty())),
            small(ends.protocol),
            Value::Ip(ends.local.0),
            small(ends.local.1),
            Value::Ip(ends.remote.0),
            small(ends.remote.1),
            Value::Text(if self.is_inbound { "inbound" } else { "outbound" }),
            Value::Text(if self.is_denied { "denied" } else { "allowed" }),
            text(self.rule.as_deref()),
            count(0).unwrap_or_default(),
            count(1).unwrap_or_default(),
            count(2).unwrap_or_default(),
            count(3).unwrap_or_default(),
            Value::Bool(self.is_partial),
            Value::Bool(self.has_ended),
        ];
        let fields = OUTPUT.iter().zip(values).map(|(key, value)| Field { key, value });
        Event { schema: "flow.connection", ..Event::new(Record::collect(fields, arena)) }
    }
}

/// Each interface keeps its own time, because each has its own files and these are read one after another.
#[derive(Default, Serialize, Deserialize)]
struct Interface {
    open: BTreeMap<Ends, Connection>,
    /// The same connections, by the time of their last tuple.
    by_age: std::collections::BTreeSet<(i128, Ends)>,
    /// The first tick after its last tuple.
    #[serde(skip)]
    silent_since: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct Table {
    interfaces: BTreeMap<String, Interface>,
    size: usize,
}

impl Interface {
    fn insert(&mut self, ends: Ends, connection: Connection, size: &mut usize) {
        *size += connection.size();
        self.by_age.insert((connection.last, ends));
        self.open.insert(ends, connection);
    }

    fn remove(&mut self, ends: Ends, size: &mut usize) -> Option<Connection> {
        let connection = self.open.remove(&ends)?;
        self.by_age.remove(&(connection.last, ends));
        *size -= connection.size();
        Some(connection)
    }

    /// Takes out the connection that has been silent longest, if its last tuple came before `limit`.
    fn expire(&mut self, limit: i128, size: &mut usize) -> Option<(Ends, Connection)> {
        let &(_, ends) = self.by_age.first().filter(|(last, _)| *last < limit)?;
        Some((ends, self.remove(ends, size)?))
    }
}

impl Table {
    fn add(&mut self, tuple: Tuple, timeout: i128, mut emit: impl FnMut(Ends, Connection)) {
        let Tuple { mac, ends, state, mut connection } = tuple;
        let interface = match self.interfaces.get_mut(mac) {
            Some(known) => known,
            None => self.interfaces.entry(mac.to_owned()).or_default(),
        };
        interface.silent_since = None;
        while let Some((ends, idle)) = interface.expire(connection.last - timeout, &mut self.size) {
            emit(ends, idle);
        }
        let stands_alone = connection.is_denied || state.is_none();
        match (!stands_alone).then(|| interface.remove(ends, &mut self.size)).flatten() {
            Some(earlier) if state == Some("begin") => emit(ends, earlier),
            Some(mut earlier) => {
                earlier.add(&connection);
                connection = earlier;
            }
            None => {}
        }
        if stands_alone || connection.has_ended {
            emit(ends, connection);
        } else {
            interface.insert(ends, connection, &mut self.size);
        }
        if interface.open.is_empty() {
            self.interfaces.remove(mac);
        }
    }
}

impl Operator for Connections {
    type State = Table;

    fn facts(&self) -> Facts {
        Facts { absorbs: true, resumes: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<Table>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let tuples = Vec::from_iter(events.drain(..).filter_map(|event| {
            let tuple = Tuple::of(event.record, &cx.arena);
            if tuple.is_none() {
                cx.reject_event(&event, "a flow tuple needs `time`, `src_ip`, `dst_ip` and `direction`");
            }
            Some((tuple?, event.order))
        }));
        let table = turn.take()?;
        for (tuple, order) in tuples {
            let mac = tuple.mac;
            table.add(tuple, self.timeout.as_nanos() as i128, |ends, connection| {
                events.push(Event { order, ..connection.event(mac, ends, &cx.arena) });
            });
        }
        if table.size > cx.budget {
            return Err(over_budget("the open connections", cx.budget, "close them sooner with `--timeout`"));
        }
        Ok(Flow::Continue)
    }

    fn tick<'a>(&'a self, table: &mut Table, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool {
        table.interfaces.retain(|mac, interface| {
            let silence = now.duration_since(*interface.silent_since.get_or_insert(now));
            if silence.is_positive() && silence.unsigned_abs() >= self.timeout {
                while let Some((ends, connection)) = interface.expire(i128::MAX, &mut table.size) {
                    out.push(connection.event(mac, ends, &cx.arena));
                }
            }
            !interface.open.is_empty()
        });
        !table.interfaces.is_empty()
    }

    fn finish<'a>(&'a self, table: &mut Table, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        Drain::batch(out, cx, || {
            while let Some(mut entry) = table.interfaces.first_entry() {
                match entry.get_mut().expire(i128::MAX, &mut table.size) {
                    Some((ends, connection)) => {
                        return Ok(Some(connection.event(entry.key(), ends, &cx.arena)));
                    }
                    None => drop(entry.remove()),
                }
            }
            Ok(None)
        })
    }

    fn needs(&mut self, _: Demand) -> Demand {
        Demand::every(Fields::Only(INPUT.iter().map(|key| Path::new(&[key.name()])).collect()))
    }
}
