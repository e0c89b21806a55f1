use std::sync::{LazyLock, OnceLock};

use weir_api::{
    Arena, ArenaVec, Context, Demand, Events, Field, Key, OperatorDef, Options, Path, Record, Span,
    Transform, Value,
};

use crate::layers::{ICMP, ICMP6, Layers, SCTP, TCP, UDP};
use crate::packet::{self, Packet};
use crate::{applications, community_id};

const SCHEMA: &str = "weir.packet";
const MAX_TUNNELS: usize = 8;

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Decapsulate>("decapsulate").example(
        "decapsulate | select ip, udp",
        r#"{"linktype":101,"data":"RQAAHAAAAABAEQAAwAACAcYzZAfDUAA1AAgAAA=="}"#,
        r#"{"ip":{"src":"192.0.2.1","dst":"198.51.100.7","type":17},"udp":{"src_port":50000,"dst_port":53}}"#,
    )
}

/// Turns each packet into its layers, as a `weir.packet`. The packet itself is kept under `pcap`.
///
/// It reads Ethernet, Linux cooked, raw IP and loopback links. These fields appear where the packet has
/// them: `ether` (`src`, `dst`, `type`), `vlan` (`outer`, `inner`, and `ids` for more than two tags), `mpls`
/// (`labels`), `ip` (`src`, `dst`, `type`), `fragment` (`id`, `offset`, `more`), `tcp`, `udp` or `sctp`
/// (`src_port`, `dst_port`), `icmp` (`type`, `code`; also for ICMPv6) and `community_id`.
///
/// What begins in the packet adds `dns` (`id`, `response`, `rcode`, `questions` with `name` and `type`, and `answers`
/// with `name`, `type`, `ttl` and `data`; on ports 53, 5353 and 5355), `tls` (`server_name`, of a client's hello) or
/// `http` (`method`, `uri`, `version`, of an HTTP/1 request). TCP streams are not put together.
///
/// VXLAN, Geneve, GRE and IP in IP add `tunnel` (`type`, `id`) and `inner`, which has the same fields, up to
/// eight deep. An unknown or short layer keeps those before it. Fragments are not put together, so only the
/// first has ports. An event that is no packet passes on unchanged, with a counted warning.
#[derive(Options)]
struct Decapsulate {
    #[option(flatten)]
    span: Span,
    /// A bit for each [`Name`] that later stages use.
    #[option(skip)]
    wanted: OnceLock<u32>,
}

macro_rules! names {
    ($($name:ident = $text:literal),*) => {
        #[derive(Clone, Copy)]
        enum Name { $($name),* }
        static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| vec![$(Key::new($text)),*]);
    };
}

names! {
    Ether = "ether", Vlan = "vlan", Mpls = "mpls", Ip = "ip", Fragment = "fragment", Tcp = "tcp", Udp = "udp", Sctp = "sctp",
    Icmp = "icmp", CommunityId = "community_id", Tunnel = "tunnel", Inner = "inner", Pcap = "pcap", Dns = "dns", Tls = "tls", Http = "http", Src = "src", Dst = "dst",
    Type = "type", Outer = "outer", Ids = "ids", Labels = "labels", Id = "id", Offset = "offset", More = "more",
    SrcPort = "src_port", DstPort = "dst_port", Code = "code"
}

struct Builder<'a> {
    keys: &'static [Key<'static>],
    wanted: u32,
    arena: &'a Arena,
}

impl<'a> Builder<'a> {
    #[inline(always)]
    fn field(&self, (name, value): (Name, Value<'a>)) -> Field<'a> {
        Field { key: &self.keys[name as usize], value }
    }

    /// The first `count` of the fields.
    #[inline(always)]
    fn record<const N: usize>(&self, count: usize, fields: [(Name, Value<'a>); N]) -> Value<'a> {
        Value::Record(Record::new(&self.arena.alloc(fields.map(|field| self.field(field)))[..count.min(N)]))
    }

    fn list(&self, numbers: impl ExactSizeIterator<Item = u32>) -> Value<'a> {
        Value::List(self.arena.alloc_slice_fill_iter(numbers.map(int)))
    }

    fn mac(&self, address: &[u8]) -> Value<'a> {
        let text = self.arena.alloc([b'-'; 17]);
        for (digits, byte) in text.chunks_mut(3).zip(address) {
            digits[..2]
                .copy_from_slice(&[byte >> 4, byte & 0xf].map(|half| b"0123456789ABCDEF"[usize::from(half)]));
        }
        Value::Text(std::str::from_utf8(text).expect("hex digits are ASCII"))
    }

    fn layers(&self, layers: &Layers, packet: Option<Record<'a>>, depth: usize) -> Record<'a> {
        use Name::*;
        let mut fields = ArenaVec::with_capacity_in(self.wanted.count_ones().min(6) as usize, self.arena);
        macro_rules! add {
            ($name:expr, $value:expr) => {
                if self.wanted >> $name as u32 & 1 == 1 {
                    fields.push(self.field(($name, $value)));
                }
            };
        }
        if let Some((addresses, kind)) = layers.ether {
            add!(
                Ether,
                self.record(
                    3,
                    [(Src, self.mac(&addresses[6..])), (Dst, self.mac(&addresses[..6])), (Type, int(kind))]
                )
            );
        }
        let id = |tag: &[u8; 4]| u32::from_be_bytes(*tag) >> 16 & 0xfff;
        if let Some((outer, inner)) = layers.vlan.first().zip(layers.vlan.last()) {
            add!(
                Vlan,
                self.record(
                    layers.vlan.len(),
                    [
                        (Outer, int(id(outer))),
                        (Inner, int(id(inner))),
                        (Ids, self.list(layers.vlan.iter().map(id)))
                    ]
                )
            );
        }
        if !layers.mpls.is_empty() {
            add!(
                Mpls,
                self.record(
                    1,
                    [(Labels, self.list(layers.mpls.iter().map(|entry| u32::from_be_bytes(*entry) >> 12)))]
                )
            );
        }
        if let Some((addresses, protocol)) = layers.ip {
            add!(
                Ip,
                self.record(
                    3,
                    [(Src, Value::Ip(addresses[0])), (Dst, Value::Ip(addresses[1])), (Type, int(protocol))]
                )
            );
            if let Some(fragment) = layers.fragment {
                add!(
                    Fragment,
                    self.record(
                        3,
                        [
                            (Id, int(fragment.id)),
                            (Offset, int(fragment.offset)),
                            (More, Value::Bool(fragment.more))
                        ]
                    )
                );
            }
            let transport = match protocol {
                TCP => Some([Tcp, SrcPort, DstPort]),
                UDP => Some([Udp, SrcPort, DstPort]),
                SCTP => Some([Sctp, SrcPort, DstPort]),
                ICMP | ICMP6 => Some([Icmp, Type, Code]),
                _ => None,
            };
            if let Some(([name, first, second], ports)) = transport.zip(layers.ports) {
                add!(name, self.record(2, [(first, int(ports[0])), (second, int(ports[1]))]));
            }
            if transport.is_some() == layers.ports.is_some() {
                add!(
                    CommunityId,
                    Value::Text(community_id::compute(addresses, protocol, layers.ports, 0, self.arena))
                );
            }
        }
        let is_wanted = |name: Name| self.wanted >> name as u32 & 1 == 1;
        if (is_wanted(Dns) || is_wanted(Tls) || is_wanted(Http))
            && let Some(((payload, ports), (_, protocol))) = layers.payload().zip(layers.ports).zip(layers.ip)
        {
            let is_tcp = protocol == TCP;
            let mut add = |name, read: &dyn Fn() -> Option<Record<'a>>| {
                fields.extend(
                    is_wanted(name)
                        .then(read)
                        .flatten()
                        .map(|record| self.field((name, Value::Record(record)))),
                )
            };
            add(Dns, &|| applications::dns(payload, ports, is_tcp, self.arena));
            add(Tls, &|| is_tcp.then(|| applications::tls(payload, self.arena))?);
            add(Http, &|| is_tcp.then(|| applications::http(payload, self.arena))?);
        }
        if let Some(tunnel) = layers.tunnel {
            add!(
                Tunnel,
                self.record(
                    1 + usize::from(tunnel.id.is_some()),
                    [(Type, Value::Text(tunnel.kind)), (Id, int(tunnel.id.unwrap_or(0)))]
                )
            );
            if depth < MAX_TUNNELS {
                add!(
                    Inner,
                    Value::Record(Self { wanted: u32::MAX, ..*self }.layers(
                        &tunnel.inner(),
                        None,
                        depth + 1
                    ))
                );
            }
        }
        if let Some(packet) = packet {
            add!(Pcap, Value::Record(packet));
        }
        Record::new(fields.into_bump_slice())
    }
}

#[inline(always)]
fn int<'a>(number: impl Into<i64>) -> Value<'a> {
    Value::Int(number.into())
}

impl Transform for Decapsulate {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        let builder =
            Builder { keys: &KEYS, wanted: *self.wanted.get().unwrap_or(&u32::MAX), arena: &cx.arena };
        for event in events {
            if let Some((linktype, frame)) = Packet::frame(event.record, &cx.arena) {
                (event.record, event.schema) =
                    (builder.layers(&Layers::of(linktype, frame), Some(event.record), 0), SCHEMA);
            } else if event.schema != "pcap.file_header" {
                cx.warn(self.span, "packet", || {
                    "an event has no `linktype` and `data`, so it passed on unchanged".into()
                });
            }
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        let wanted =
            KEYS.iter().rev().fold(0, |bits, key| bits << 1 | u32::from(downstream.fields.includes(key)));
        self.wanted.get_or_init(|| wanted);
        if wanted >> Name::Pcap as u32 & 1 == 1 {
            return Demand { limit: downstream.limit, ..Demand::default() };
        }
        packet::KEYS.iter().for_each(|key| downstream.fields.add(&Path::new(&[key.name()])));
        downstream
    }
}
