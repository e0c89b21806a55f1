//! IP addresses and subnets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use weir_api::{Arena, ArenaString, FunctionDef, IpNet, Number, Stop, Value, function};

use crate::support::scratch::{formatted, hex};

pub static ALL: &[&FunctionDef] = &[
    &IS_IP,
    &IS_IPV4,
    &IS_IPV6,
    &IS_PRIVATE,
    &IS_PUBLIC,
    &IS_LOOPBACK,
    &IS_LINK_LOCAL,
    &IS_MULTICAST,
    &SUBNET,
    &MASK,
    &NETWORK,
    &PREFIX_LENGTH,
    &IP_TO_INT,
    &INT_TO_IP,
    &REVERSE_DNS_NAME,
];

/// Tells whether a value is an address, or text that spells one.
#[function(example(r#"is_ip("10.0.0.1")"#, "true"), example(r#"is_ip("db1")"#, "false"))]
fn is_ip(value: Value) -> bool {
    value.to_ip().is_some()
}

/// Tells whether a value is an IPv4 address, also one in IPv6 form.
#[function(example(r#"is_ipv4("::ffff:10.0.0.1")"#, "true"))]
fn is_ipv4(value: Value) -> bool {
    matches!(value.to_ip(), Some(IpAddr::V4(_)))
}

/// Tells whether a value is an IPv6 address that does not stand for an IPv4 one.
#[function(example(r#"is_ipv6("2001:db8::1")"#, "true"))]
fn is_ipv6(value: Value) -> bool {
    matches!(value.to_ip(), Some(IpAddr::V6(_)))
}

/// Tells whether an address is in 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or fc00::/7.
#[function(example("is_private(172.20.1.1)", "true"), example("is_private(127.0.0.1)", "false"))]
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

/// The blocks that IANA marks as not globally reachable, and multicast. Of IPv6, only 2000::/3 is given out.
static RESERVED: LazyLock<[Vec<IpNet>; 2]> = LazyLock::new(|| {
    let reserved = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
        192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 \
        2001:db8::/32 3fff::/20";
    let excepted = "192.0.0.9/32 192.0.0.10/32 64:ff9b::/96 2001:1::1/128 2001:1::2/128 2001:3::/32 2001:4:112::/48 \
        2001:20::/28 2001:30::/28";
    [reserved, excepted].map(|blocks| blocks.split(' ').flat_map(str::parse).collect())
});

/// Tells whether an address can be reached over the internet.
///
/// Private, shared, loopback, link-local, multicast, documentation and other reserved addresses cannot.
#[function(example("is_public(9.9.9.9)", "true"), example("is_public(100.64.0.1)", "false"))]
fn is_public(address: IpAddr) -> bool {
    let is_in = |blocks: &[IpNet]| blocks.iter().any(|block| block.contains(&address));
    !is_in(&RESERVED[0]) || is_in(&RESERVED[1])
}

/// Tells whether an address is in 127.0.0.0/8 or is ::1.
#[function(example("is_loopback(::1)", "true"))]
fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback()
}

/// Tells whether an address is in 169.254.0.0/16 or fe80::/10.
#[function(example("is_link_local(fe80::1)", "true"))]
fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Tells whether an address is in 224.0.0.0/4 or ff00::/8.
#[function(example("is_multicast(224.0.0.251)", "true"))]
fn is_multicast(address: IpAddr) -> bool {
    address.is_multicast()
}

/// Converts text to a subnet, or gives the subnet of an address for a prefix length.
///
/// `ipv6_prefix`, if given, is used for IPv6 addresses. An address with no prefix length is a subnet of its own.
#[function(
    example(r#"subnet("10.1.2.3/8")"#, r#""10.0.0.0/8""#),
    example("subnet(2001:db8:1:2::1, 24, 48)", r#""2001:db8:1::/48""#)
)]
fn subnet(value: Value, prefix: Option<usize>, ipv6_prefix: Option<usize>) -> Result<IpNet, Stop> {
    let whole = value.to_ip().map(IpNet::from).or_else(|| value.to_subnet());
    let whole = whole.ok_or_else(|| Stop::not("an address or a subnet", value))?;
    prefix.map_or(Ok(whole), |prefix| around(whole.addr(), prefix, ipv6_prefix))
}

/// Keeps the first bits of an address and sets the rest to zero.
///
/// `ipv6_prefix`, if given, is used for IPv6 addresses.
#[function(example("mask(192.0.2.77, 24)", r#""192.0.2.0""#))]
fn mask(address: IpAddr, prefix: usize, ipv6_prefix: Option<usize>) -> Result<IpAddr, Stop> {
    around(address, prefix, ipv6_prefix).map(network)
}

fn around(address: IpAddr, prefix: usize, ipv6_prefix: Option<usize>) -> Result<IpNet, Stop> {
    let prefix = ipv6_prefix.filter(|_| address.is_ipv6()).unwrap_or(prefix);
    let subnet = prefix.try_into().ok().and_then(|prefix| IpNet::new(address, prefix).ok());
    subnet
        .map(|subnet| subnet.trunc())
        .ok_or_else(|| Stop::unusable(format!("{address} has fewer than {prefix} bits")))
}

/// Gives the first address of a subnet.
#[function(example("network(10.8.0.0/16)", r#""10.8.0.0""#))]
fn network(subnet: IpNet) -> IpAddr {
    subnet.network()
}

/// Gives the number of bits that a subnet fixes.
#[function(example("prefix_length(10.8.0.0/16)", "16"))]
fn prefix_length(subnet: IpNet) -> i64 {
    subnet.prefix_len().into()
}

/// Converts an address to an integer.
#[function(example("ip_to_int(10.0.0.1)", "167772161"))]
fn ip_to_int<'a>(address: IpAddr, arena: &'a Arena) -> Number<'a> {
    let bits = match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    bits.try_into().map_or_else(|_| Number::Huge(formatted(format_args!("{bits}"), arena)), Number::Int)
}

/// Converts an integer to an address: IPv4 if it fits in 32 bits, unless `version` is 6.
#[function(example("int_to_ip(167772161)", r#""10.0.0.1""#), example("int_to_ip(1, 6)", r#""::1""#))]
fn int_to_ip(integer: Value, version: Option<i64>) -> Result<IpAddr, Stop> {
    let bits: Option<u128> = integer.to_number().and_then(|number| match number {
        Number::Huge(digits) => digits.parse().ok(),
        other => other.to_int()?.try_into().ok(),
    });
    let v4 = bits.and_then(|bits| bits.try_into().ok()).map(|bits| Ipv4Addr::from_bits(bits).into());
    let v6 = bits.map(|bits| Ipv6Addr::from_bits(bits).into());
    let address = match version {
        None => v4.or(v6),
        Some(4) => v4,
        Some(6) => v6,
        Some(other) => return Err(Stop::not("the version 4 or 6", Value::Int(other))),
    };
    address.ok_or_else(|| Stop::not("the number of an address", integer))
}

/// Gives the name under which DNS keeps the PTR record of an address. It looks nothing up.
#[function(example("reverse_dns_name(192.0.2.1)", r#""1.2.0.192.in-addr.arpa""#))]
fn reverse_dns_name(address: IpAddr, arena: &Arena) -> &str {
    match address {
        IpAddr::V4(address) => formatted(
            format_args!("{}.in-addr.arpa", Ipv4Addr::from_bits(address.to_bits().swap_bytes())),
            arena,
        ),
        IpAddr::V6(address) => {
            let labels = hex(&address.octets(), arena).chars().rev().flat_map(|digit| [digit, '.']);
            ArenaString::from_iter_in(labels.chain("ip6.arpa".chars()), arena).into_bump_str()
        }
    }
}
