//! IANA's names for protocol and port numbers.

use std::sync::LazyLock;

use port_desc::{PortDescription, TransportProtocol};
use weir_api::{Stop, Value, function};

/// In the order of their numbers. A dash has no name.
const PROTOCOLS: &str = "hopopt icmp igmp ggp ipv4 st tcp cbt egp igp bbn-rcc-mon nvp-ii pup argus emcon xnet chaos udp mux \
    dcn-meas hmp prm xns-idp trunk-1 trunk-2 leaf-1 leaf-2 rdp irtp iso-tp4 netblt mfe-nsp merit-inp dccp 3pc idpr xtp ddp \
    idpr-cmtp tp++ il ipv6 sdrp ipv6-route ipv6-frag idrp rsvp gre dsr bna esp ah i-nlsp swipe narp min-ipv4 tlsp skip \
    ipv6-icmp ipv6-nonxt ipv6-opts - cftp - sat-expak kryptolan rvd ippc - sat-mon visa ipcv cpnx cphb wsn pvp br-sat-mon \
    sun-nd wb-mon wb-expak iso-ip vmtp secure-vmtp vines iptm nsfnet-igp dgp tcf eigrp ospfigp sprite-rpc larp mtp ax.25 \
    ipip micp scc-sp etherip encap - gmtp ifmp pnni pim aris scps qnx a/n ipcomp snp compaq-peer ipx-in-ip vrrp pgm - l2tp \
    ddx iatp stp srp uti smp sm ptp isis fire crtp crudp sscopmce iplt sps pipe sctp fc rsvp-e2e-ignore mobility-header \
    udplite mpls-in-ip manet hip shim6 wesp rohc ethernet aggfrag nsh";

/// Of a port's several names the library keeps the last, but these are known by their first.
const FIRST_NAMES: [(&str, &str); 5] = [
    ("www-http", "http"),
    ("auth", "ident"),
    ("ipps", "ipp"),
    ("stun-behavior", "stun"),
    ("stun-behaviors", "stuns"),
];

static PROTOCOL_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| PROTOCOLS.split(' ').collect());
static PORTS: LazyLock<Option<PortDescription>> = LazyLock::new(|| PortDescription::default().ok());

/// Gives IANA's name for an IP protocol number, in lower case, or null if it has none.
#[function(example("protocol_name(6)", r#""tcp""#), example("protocol_name(132)", r#""sctp""#))]
fn protocol_name(number: usize) -> Option<&'static str> {
    PROTOCOL_NAMES.get(number).copied().filter(|name| *name != "-")
}

/// Gives the service that IANA lists for a port, or null if it has none.
///
/// The protocol is a name or a number, and TCP by default. Only TCP, UDP, SCTP and DCCP have ports.
#[function(example("port_name(22)", r#""ssh""#), example(r#"port_name(514, "UDP")"#, r#""syslog""#))]
fn port_name(port: usize, protocol: Option<Value>) -> Result<Option<&'static str>, Stop> {
    let name = match protocol {
        None => "tcp",
        Some(given) => match (given.to_number().and_then(|number| number.to_int()?.try_into().ok()), given) {
            (Some(number), _) => protocol_name(number).unwrap_or_default(),
            (None, Value::Text(name)) => name,
            (None, other) => return Err(Stop::not("a protocol", other)),
        },
    };
    let known = [
        ("tcp", TransportProtocol::Tcp),
        ("udp", TransportProtocol::Udp),
        ("sctp", TransportProtocol::Sctp),
        ("dccp", TransportProtocol::Dccp),
    ];
    let service = || {
        let (_, protocol) = known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(PORTS.as_ref()?.get_port_service_name(port.try_into().ok()?, protocol))
            .filter(|name| !name.is_empty())
    };
    Ok(service()
        .map(|last| FIRST_NAMES.iter().find(|(known, _)| *known == last).map_or(last, |(_, first)| first)))
}
