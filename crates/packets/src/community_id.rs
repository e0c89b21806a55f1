//! Community ID, version 1: a hash of a flow that is the same in both directions and in every tool.

use std::net::IpAddr;

use base64::Engine;
use sha1::{Digest, Sha1};
use weir_api::{Arena, Stop, Value, function};

use crate::layers::{ICMP, ICMP6, SCTP, TCP, UDP};

/// The ICMP types that ask and answer each other.
const ICMP_PAIRS: [[u16; 2]; 5] = [[8, 0], [13, 14], [15, 16], [10, 9], [17, 18]];
const ICMP6_PAIRS: [[u16; 2]; 6] = [[128, 129], [133, 134], [135, 136], [130, 131], [139, 140], [144, 145]];

/// For ICMP, the ports are the type and the code.
pub fn compute(
    mut addresses: [IpAddr; 2],
    protocol: u8,
    mut ports: Option<[u16; 2]>,
    seed: u16,
    arena: &Arena,
) -> &str {
    let mut is_one_way = false;
    if let (ICMP | ICMP6, Some([kind, code])) = (protocol, &mut ports) {
        let pairs: &[_] = if protocol == ICMP { &ICMP_PAIRS } else { &ICMP6_PAIRS };
        let other =
            pairs.iter().find(|pair| pair.contains(kind)).map(|pair| pair[usize::from(pair[0] == *kind)]);
        (*code, is_one_way) = (other.unwrap_or(*code), other.is_none());
    }
    let [from, to] = [0, 1].map(|side| (addresses[side], ports.map(|ports| ports[side])));
    if !is_one_way && from > to {
        addresses.reverse();
        ports.iter_mut().for_each(|ports| ports.reverse());
    }
    let mut hash = Sha1::new();
    hash.update(seed.to_be_bytes());
    for address in addresses {
        match address {
            IpAddr::V4(address) => hash.update(address.octets()),
            IpAddr::V6(address) => hash.update(address.octets()),
        }
    }
    hash.update([protocol, 0]);
    ports.iter().flatten().for_each(|port| hash.update(port.to_be_bytes()));
    let text = arena.alloc([0; 30]);
    text[..2].copy_from_slice(b"1:");
    base64::engine::general_purpose::STANDARD
        .encode_slice(hash.finalize(), &mut text[2..])
        .expect("20 bytes take 28");
    std::str::from_utf8(text).expect("base64 is ASCII")
}

/// The Community ID of a flow, as Zeek and Suricata compute it.
///
/// The protocol is a number, or `tcp`, `udp`, `icmp`, `icmp6` or `sctp`. These five need ports, which for
/// ICMP are the type and the code; for others the ports are ignored.
#[function(example(r#"community_id(192.0.2.1, 198.51.100.7, "tcp", 50000, 443) == community_id(198.51.100.7, 192.0.2.1, 6, 443, 50000)"#, "true"))]
fn community_id<'a>(
    src: IpAddr,
    dst: IpAddr,
    protocol: &'a str,
    src_port: Option<Value<'a>>,
    dst_port: Option<Value<'a>>,
    seed: Option<usize>,
    arena: &'a Arena,
) -> Result<&'a str, Stop> {
    let names = [
        ("tcp", TCP),
        ("udp", UDP),
        ("icmp", ICMP),
        ("icmp6", ICMP6),
        ("icmpv6", ICMP6),
        ("ipv6-icmp", ICMP6),
        ("sctp", SCTP),
    ];
    let named = names.iter().find(|(name, _)| name.eq_ignore_ascii_case(protocol)).map(|&(_, number)| number);
    // Zeek calls both kinds `icmp`.
    let named = named.map(|number| if number == ICMP && src.is_ipv6() { ICMP6 } else { number });
    let number = named
        .or_else(|| protocol.parse().ok())
        .ok_or_else(|| Stop::not("a protocol", Value::Text(protocol)))?;
    let port = |value: Option<Value>| {
        let value = value.ok_or_else(|| Stop::unusable("this protocol needs both ports"))?;
        value
            .to_number()
            .and_then(|number| u16::try_from(number.to_int()?).ok())
            .ok_or_else(|| Stop::not("a port", value))
    };
    let ports = if matches!(number, TCP | UDP | ICMP | ICMP6 | SCTP) {
        Some([port(src_port)?, port(dst_port)?])
    } else {
        None
    };
    let seed = u16::try_from(seed.unwrap_or(0)).map_err(|_| Stop::unusable("the seed is at most 65535"))?;
    if src.is_ipv4() != dst.is_ipv4() {
        return Err(Stop::unusable("one address is IPv4 and the other IPv6"));
    }
    Ok(compute([src, dst], number, ports, seed, arena))
}
