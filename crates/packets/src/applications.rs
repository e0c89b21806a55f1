//! What a single packet tells of DNS, TLS and HTTP.

use std::net::{Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{Name, Packet, PacketFlag, ResourceRecord};
use weir_api::{Arena, ArenaVec, Record, Value};

const DNS_PORTS: [u16; 3] = [53, 5353, 5355];
const TYPES: [(u16, &str); 26] = [
    (1, "A"),
    (2, "NS"),
    (5, "CNAME"),
    (6, "SOA"),
    (10, "NULL"),
    (12, "PTR"),
    (13, "HINFO"),
    (15, "MX"),
    (16, "TXT"),
    (28, "AAAA"),
    (33, "SRV"),
    (35, "NAPTR"),
    (39, "DNAME"),
    (43, "DS"),
    (44, "SSHFP"),
    (46, "RRSIG"),
    (47, "NSEC"),
    (48, "DNSKEY"),
    (50, "NSEC3"),
    (52, "TLSA"),
    (64, "SVCB"),
    (65, "HTTPS"),
    (251, "IXFR"),
    (252, "AXFR"),
    (255, "ANY"),
    (257, "CAA"),
];
const CODES: [&str; 11] = [
    "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED", "YXDOMAIN", "YXRRSET", "NXRRSET",
    "NOTAUTH", "NOTZONE",
];

/// Bytes that are no UTF-8 stay bytes.
fn text<'a>(bytes: &[u8], arena: &'a Arena) -> Value<'a> {
    let bytes = &*arena.alloc_slice_copy(bytes);
    std::str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text)
}

fn name<'a>(name: &Name, arena: &'a Arena) -> Value<'a> {
    text(&Vec::from_iter(name.as_bytes()).join(&b'.'), arena)
}

fn kind(number: u16, arena: &Arena) -> Value<'_> {
    let known = TYPES.iter().find(|(known, _)| *known == number).map(|(_, name)| *name);
    Value::Text(known.unwrap_or_else(|| arena.alloc_str(&format!("TYPE{number}"))))
}

fn answer<'a>(answer: &ResourceRecord, arena: &'a Arena) -> Record<'a> {
    let data = match &answer.rdata {
        RData::A(address) => Value::Ip(Ipv4Addr::from_bits(address.address).into()),
        RData::AAAA(address) => Value::Ip(Ipv6Addr::from_bits(address.address).into()),
        RData::NS(target) => name(target, arena),
        RData::CNAME(target) => name(target, arena),
        RData::PTR(target) => name(target, arena),
        RData::MX(mail) => name(&mail.exchange, arena),
        RData::SRV(service) => name(&service.target, arena),
        RData::SOA(zone) => name(&zone.mname, arena),
        RData::TXT(strings) => {
            String::try_from(strings.clone()).map_or(Value::Null, |all| text(all.as_bytes(), arena))
        }
        _ => Value::Null,
    };
    let (owner, number) = (name(&answer.name, arena), answer.rdata.type_code().into());
    Record::from_pairs(
        [
            ("name", owner),
            ("type", kind(number, arena)),
            ("ttl", Value::Int(answer.ttl.into())),
            ("data", data),
        ],
        arena,
    )
}

/// Over TCP, a message follows its length.
pub fn dns<'a>(payload: &[u8], ports: [u16; 2], is_tcp: bool, arena: &'a Arena) -> Option<Record<'a>> {
    ports.iter().find(|port| DNS_PORTS.contains(port))?;
    let message = if is_tcp { sized::<2>(&mut &*payload)? } else { payload };
    let packet = Packet::parse(message).ok()?;
    let list = |records: &mut dyn Iterator<Item = Record<'a>>| {
        Value::List(ArenaVec::from_iter_in(records.map(Value::Record), arena).into_bump_slice())
    };
    let mut questions = packet.questions.iter().map(|question| {
        Record::from_pairs(
            [("name", name(&question.qname, arena)), ("type", kind(question.qtype.into(), arena))],
            arena,
        )
    });
    let (is_response, code) = (packet.has_flags(PacketFlag::RESPONSE), message[3] & 0xf);
    let code = CODES.get(usize::from(code)).map_or(Value::Int(code.into()), |name| Value::Text(name));
    let fields = [
        ("id", Value::Int(packet.id().into())),
        ("response", Value::Bool(is_response)),
        ("rcode", if is_response { code } else { Value::Null }),
        ("questions", list(&mut questions)),
        ("answers", list(&mut packet.answers.iter().map(|one| answer(one, arena)))),
    ];
    Some(Record::from_pairs(fields, arena))
}

/// Takes what follows a length of `N` bytes.
fn sized<'p, const N: usize>(rest: &mut &'p [u8]) -> Option<&'p [u8]> {
    let length = rest.split_off(..N)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
    rest.split_off(..length)
}

/// A hello is often longer than a packet, so the lengths around its extensions are not heeded.
pub fn tls<'a>(payload: &[u8], arena: &'a Arena) -> Option<Record<'a>> {
    let [22, 3, _, _, _, 1, ..] = payload else { return None };
    // After the version and the random bytes come the session, the ciphers and the compressions.
    let rest = &mut payload.get(43..)?;
    sized::<1>(rest).and(sized::<2>(rest)).and(sized::<1>(rest)).and(rest.split_off(..2))?;
    let mut names = std::iter::from_fn(|| Some((rest.split_off(..2)?, sized::<2>(rest)?)))
        .find(|(kind, _)| *kind == [0, 0])?
        .1;
    let host = sized::<2>(&mut sized::<2>(&mut names)?.strip_prefix(&[0])?)?;
    Some(Record::from_pairs([("server_name", text(host, arena))], arena))
}

pub fn http<'a>(payload: &[u8], arena: &'a Arena) -> Option<Record<'a>> {
    let mut request = httparse::Request::new(&mut []);
    // It stops at the first header, for which it has no room.
    let is_cut_in_version = request.parse(payload).is_ok() && !payload.ends_with(b" ");
    let version = request
        .version
        .map(|minor| Value::Text(["1.0", "1.1"][usize::from(minor)]))
        .or(is_cut_in_version.then_some(Value::Null))?;
    let [method, uri] = [request.method?, request.path?].map(|part| text(part.as_bytes(), arena));
    Some(Record::from_pairs([("method", method), ("uri", uri), ("version", version)], arena))
}
