//! Taking a frame apart. Decoding stops at the first layer that is unknown or too short, and keeps the rest.

use std::net::IpAddr;

pub const ICMP: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const ICMP6: u8 = 58;
pub const SCTP: u8 = 132;
const IPV4_INSIDE: u8 = 4;
const IPV6_INSIDE: u8 = 41;
const GRE: u8 = 47;

/// EtherTypes.
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const ETHERNET: u16 = 0x6558;
/// Not an EtherType: either version of IP, as its first byte says.
const ANY_IP: u16 = 0;

#[derive(Default)]
pub struct Layers<'p> {
    /// The destination and source addresses, and the EtherType after any tags.
    pub ether: Option<(&'p [u8; 12], u16)>,
    /// Each tag's two bytes and the EtherType after them.
    pub vlan: &'p [[u8; 4]],
    pub mpls: &'p [[u8; 4]],
    /// The source and destination, and the protocol after any extension headers.
    pub ip: Option<([IpAddr; 2], u8)>,
    pub fragment: Option<Fragment>,
    /// Or for ICMP, the type and the code.
    pub ports: Option<[u16; 2]>,
    /// Of TCP or UDP, with its header.
    pub segment: &'p [u8],
    pub tunnel: Option<Tunnel<'p>>,
}

#[derive(Clone, Copy)]
pub struct Fragment {
    pub id: u32,
    /// In bytes.
    pub offset: u16,
    pub more: bool,
}

#[derive(Clone, Copy)]
pub struct Tunnel<'p> {
    pub kind: &'static str,
    /// The network's identifier, or GRE's key.
    pub id: Option<u32>,
    ether_type: u16,
    payload: &'p [u8],
}

impl<'p> Tunnel<'p> {
    pub fn inner(self) -> Layers<'p> {
        let mut layers = Layers::default();
        layers.network(self.ether_type, self.payload);
        layers
    }
}

#[inline]
fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[inline]
fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl<'p> Layers<'p> {
    #[inline]
    pub fn of(linktype: u32, frame: &'p [u8]) -> Self {
        let mut layers = Self::default();
        let (ether_type, header) = match linktype {
            1 => (Some(ETHERNET), 0),
            // Loopback begins with an address family, whose numbers differ between systems.
            0 | 108 => (Some(ANY_IP), 4),
            12 | 14 | 101 | 228 | 229 => (Some(ANY_IP), 0),
            113 => (u16_at(frame, 14).filter(|&found| found != ANY_IP), 16),
            276 => (u16_at(frame, 0).filter(|&found| found != ANY_IP), 20),
            _ => (None, 0),
        };
        if let Some((ether_type, payload)) = ether_type.zip(frame.get(header..)) {
            layers.network(ether_type, payload);
        }
        layers
    }

    /// What TCP or UDP carries.
    pub fn payload(&self) -> Option<&'p [u8]> {
        let header = match self.ip?.1 {
            TCP => Some(usize::from(self.segment.get(12)? >> 4) * 4).filter(|&length| length >= 20)?,
            UDP => 8,
            _ => return None,
        };
        self.segment.get(header..).filter(|payload| !payload.is_empty())
    }

    fn network(&mut self, mut ether_type: u16, mut rest: &'p [u8]) -> Option<()> {
        if ether_type == ETHERNET {
            let addresses = rest.first_chunk()?;
            (ether_type, rest) = (u16_at(rest, 12)?, &rest[14..]);
            self.ether = Some((addresses, ether_type));
        }
        let (tags, _) = rest.as_chunks();
        while matches!(ether_type, 0x8100 | 0x88a8 | 0x9100) {
            self.vlan = tags.get(..=self.vlan.len())?;
            (ether_type, rest) = (u16_at(rest, 2)?, &rest[4..]);
            self.ether.iter_mut().for_each(|(_, last)| *last = ether_type);
        }
        let is_unknown = ether_type == ANY_IP && (self.ether.is_some() || !self.vlan.is_empty());
        if matches!(ether_type, 0x8847 | 0x8848) {
            let (labels, _) = rest.as_chunks();
            self.mpls = &labels[..=labels.iter().position(|label| label[2] & 1 == 1)?];
            (ether_type, rest) = (ANY_IP, &rest[4 * self.mpls.len()..]);
        }
        let (protocol, payload) = match (ether_type, rest.first()? >> 4) {
            _ if is_unknown => None,
            (IPV4 | ANY_IP, 4) => self.ipv4(rest),
            (IPV6 | ANY_IP, 6) => self.ipv6(rest),
            _ => None,
        }?;
        if self.fragment.is_some_and(|fragment| fragment.offset > 0) {
            None
        } else {
            self.transport(protocol, payload)
        }
    }

    fn ipv4(&mut self, packet: &'p [u8]) -> Option<(u8, &'p [u8])> {
        let header = usize::from(packet[0] & 0xf) * 4;
        let addresses = [u32_at(packet, 12)?, u32_at(packet, 16).filter(|_| header >= 20)?]
            .map(|bits| IpAddr::V4(bits.into()));
        let (flags, protocol) = (u16_at(packet, 6)?, packet[9]);
        self.ip = Some((addresses, protocol));
        self.fragment = (flags & 0x3fff != 0).then_some(Fragment {
            id: u16_at(packet, 4)?.into(),
            offset: flags << 3,
            more: flags & 0x2000 != 0,
        });
        // Frames are padded to a least size. A sender that leaves segmenting to its card writes no length.
        let length =
            Some(usize::from(u16_at(packet, 2)?)).filter(|&length| length > 0).unwrap_or(packet.len());
        Some((protocol, packet.get(header..length.min(packet.len()))?))
    }

    fn ipv6(&mut self, packet: &'p [u8]) -> Option<(u8, &'p [u8])> {
        let address = |at: usize| Some(IpAddr::from(*packet.get(at..)?.first_chunk::<16>()?));
        let (addresses, mut protocol) = ([address(8)?, address(24)?], packet[6]);
        let length =
            Some(usize::from(u16_at(packet, 4)?)).filter(|&length| length > 0).unwrap_or(packet.len());
        let mut rest = &packet[40..packet.len().min(40 + length)];
        loop {
            self.ip = Some((addresses, protocol));
            let length = match protocol {
                _ if self.fragment.is_some_and(|fragment| fragment.offset > 0) => return None,
                0 | 43 | 60 => (usize::from(*rest.get(1)?) + 1) * 8,
                51 => (usize::from(*rest.get(1)?) + 2) * 4,
                44 => {
                    let flags = u16_at(rest, 2)?;
                    self.fragment =
                        Some(Fragment { id: u32_at(rest, 4)?, offset: flags & !7, more: flags & 1 == 1 });
                    8
                }
                _ => return Some((protocol, rest)),
            };
            (protocol, rest) = (rest[0], rest.get(length..)?);
        }
    }

    fn transport(&mut self, protocol: u8, segment: &'p [u8]) -> Option<()> {
        self.ports = match protocol {
            TCP | UDP | SCTP => Some([u16_at(segment, 0)?, u16_at(segment, 2)?]),
            ICMP | ICMP6 => Some(segment.first_chunk::<2>()?.map(u16::from)),
            _ => None,
        };
        self.segment = segment;
        let tunnel = |kind, id, ether_type, start: usize| {
            Some(Tunnel { kind, id, ether_type, payload: segment.get(start..)? })
        };
        self.tunnel = match (protocol, self.ports) {
            (UDP, Some([_, 4789])) if segment.get(8)? & 0x08 != 0 => {
                tunnel("vxlan", Some(u32_at(segment, 12)? >> 8), ETHERNET, 16)
            }
            (UDP, Some([_, 6081])) if segment.get(8)? >> 6 == 0 => tunnel(
                "geneve",
                Some(u32_at(segment, 12)? >> 8),
                u16_at(segment, 10)?,
                16 + 4 * usize::from(segment[8] & 0x3f),
            ),
            (GRE, _) if u16_at(segment, 0)? & 0x4007 == 0 => {
                let [checksum, key, sequence] =
                    [0x80, 0x20, 0x10].map(|flag| if segment[0] & flag != 0 { 4 } else { 0 });
                let id = if key > 0 { Some(u32_at(segment, 4 + checksum)?) } else { None };
                tunnel(
                    "gre",
                    id,
                    u16_at(segment, 2).filter(|&found| found != ANY_IP)?,
                    4 + checksum + key + sequence,
                )
            }
            (IPV4_INSIDE, _) => tunnel("ip", None, IPV4, 0),
            (IPV6_INSIDE, _) => tunnel("ip", None, IPV6, 0),
            _ => None,
        };
        Some(())
    }
}
