//! Live capture, straight from the kernel's packet sockets.

mod interfaces;
mod ring;

use std::io::{self, Cursor, Read};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Instant;

use ring::{Packet, Ring};
use weir_api::{
    ConnectorDef, Content, Diagnostic, Fault, Inlet, Options, Part, Result, Size, Source, SourceFacts,
    Supervisor,
};

use crate::notices::Drops;

const LONGEST_PACKET: u64 = 262_144;
const ETHERNET: u32 = 1;
const LINUX_SLL2: u32 = 276;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "nic",
        source: Some(Part::new(FromNic::build)),
        remote_examples: &[
            "from nic eth0 | decapsulate | head 100 | top ip.dst",
            "load nic any --snaplen 128 | save file headers.pcap",
        ],
        aspect: Some(("nics", interfaces::list)),
        ..ConnectorDef::default()
    }
}

/// Captures the packets of a network interface, promiscuously, and never ends.
///
/// The bytes are a pcap file with times in microseconds, and the format is `pcap`. It needs Linux and the
/// capability `CAP_NET_RAW`, but no libpcap. A capture cannot promise at-least-once delivery: when the
/// pipeline is too slow the kernel drops packets, and a warning counts them.
#[derive(Clone, Options)]
struct FromNic {
    /// One that `show nics` lists. `any` and those that are not Ethernet give Linux cooked headers.
    #[option(positional)]
    interface: String,
    /// Keeps only this many bytes of each packet.
    #[option(short = 's', default = "262144")]
    snaplen: NonZeroU64,
    /// Puts a file header before every batch of packets, not only the first.
    #[option(short = 'e')]
    emit_file_headers: bool,
    /// How much the kernel holds while weir is busy, from 1Mi to 2Gi.
    #[option(default = "32Mi")]
    buffer_size: Size,
}

impl FromNic {
    fn build(self) -> Result<Box<dyn Source>> {
        if self.snaplen.get() > LONGEST_PACKET {
            return Err(Diagnostic::error(format!("`--snaplen` is above the limit of {LONGEST_PACKET}")));
        }
        if !(1 << 20..=2 << 30).contains(&self.buffer_size.0) {
            return Err(Diagnostic::error("`--buffer-size` goes from 1Mi to 2Gi"));
        }
        Ok(Box::new(self))
    }

    fn cannot_capture(&self, error: io::Error) -> Diagnostic {
        let failure = Diagnostic::error(format!("cannot capture on {}: {error}", self.interface));
        if error.kind() != io::ErrorKind::PermissionDenied {
            return failure;
        }
        let program =
            std::env::current_exe().map_or_else(|_| "weir".into(), |path| path.display().to_string());
        failure.help(format!(
            "run as root, or grant the capability once: `sudo setcap cap_net_raw=ep {program}`; in a container, add `--cap-add NET_RAW`"
        ))
    }
}

impl Source for FromNic {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, ..SourceFacts::default() }
    }

    fn drains(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (device, supervisor) = (interfaces::find(&self.interface)?, inlet.supervisor());
        let snaplen = self.snaplen.get() as u32;
        let ring = Ring::open(device, snaplen, self.buffer_size.0 as usize)
            .map_err(|error| self.cannot_capture(error))?;
        let linktype = if device.is_ethernet { ETHERNET } else { LINUX_SLL2 };
        let header =
            [0xa1b2_c3d4, 2 | 4 << 16, 0, 0, snaplen, linktype].map(u32::to_le_bytes).as_flattened().to_vec();
        let capture = Capture {
            options: self.clone(),
            device,
            ring,
            batch: Cursor::new(header.clone()),
            header,
            has_packets: false,
            drops: Drops::new(supervisor.clone(), format!("packets on {}", self.interface)),
            supervisor,
            stopping: None,
        };
        inlet.pour(Some(&self.interface), Content::Stream(Box::new(capture)))
    }
}

/// A pcap file that ends when the run is stopped.
struct Capture {
    options: FromNic,
    device: interfaces::Device,
    ring: Ring,
    header: Vec<u8>,
    batch: Cursor<Vec<u8>>,
    has_packets: bool,
    drops: Drops,
    supervisor: Arc<dyn Supervisor>,
    stopping: Option<Instant>,
}

impl Capture {
    /// Returns whether the capture goes on.
    fn refill(&mut self) -> Result<bool> {
        let (options, is_ethernet) = (&self.options, self.device.is_ethernet);
        self.batch.set_position(0);
        let batch = self.batch.get_mut();
        batch.clear();
        // What came before the stop is in blocks that the kernel has handed over by then.
        let is_settled = self.stopping.is_some_and(|since| since.elapsed() > 3 * ring::RETIREMENT);
        let taken = self.ring.take_block(|packet| {
            if batch.is_empty() && std::mem::replace(&mut self.has_packets, true) && options.emit_file_headers
            {
                batch.extend_from_slice(&self.header);
            }
            write(&packet, is_ethernet, options.snaplen.get() as usize, batch);
        });
        match taken {
            Err(error)
                if error.kind() == io::ErrorKind::NetworkDown && self.device.is_named(&options.interface) =>
            {
                self.supervisor
                    .warn(Diagnostic::warning(format!("{} is down; waiting for it", options.interface)));
            }
            Err(error) => return Err(options.cannot_capture(error)),
            Ok(false) if !self.device.is_named(&options.interface) => {
                return Err(Diagnostic::error("the interface is gone"));
            }
            Ok(_) => {}
        }
        if self.stopping.is_none() && self.supervisor.is_stopping() {
            self.ring.refuse_more().map_err(|error| options.cannot_capture(error))?;
            self.stopping = Some(Instant::now());
        }
        let is_over = is_settled && batch.is_empty();
        self.drops.observe(self.ring.dropped(), is_over);
        Ok(!is_over)
    }
}

impl Read for Capture {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.batch.position() == self.batch.get_ref().len() as u64
            && self.refill().map_err(|error| io::Error::other(Fault::Fatal(error)))?
        {}
        self.batch.read(buffer)
    }
}

/// Appends a pcap record, with what the kernel has taken off the packet put back.
fn write(packet: &Packet, is_ethernet: bool, snaplen: usize, out: &mut Vec<u8>) {
    let (start, link) = (out.len(), &packet.link);
    out.resize(start + 16, 0);
    let mut data = packet.data;
    if !is_ethernet {
        out.extend(
            link.sll_protocol.to_ne_bytes().into_iter().chain([0, 0]).chain(link.sll_ifindex.to_be_bytes()),
        );
        out.extend(
            link.sll_hatype
                .to_be_bytes()
                .into_iter()
                .chain([link.sll_pkttype, link.sll_halen])
                .chain(link.sll_addr),
        );
    } else if let (Some(tag), Some((addresses, rest))) = (packet.vlan, data.split_at_checked(12)) {
        out.extend(addresses.iter().chain(&tag));
        data = rest;
    }
    out.extend_from_slice(data);
    let whole = out.len() - start - 16;
    out.truncate(start + 16 + snaplen.min(whole));
    let lengths = [snaplen.min(whole), packet.length + whole - packet.data.len()].map(|length| length as u32);
    let words = [packet.seconds, packet.nanoseconds / 1000, lengths[0], lengths[1]].map(u32::to_le_bytes);
    out[start..start + 16].copy_from_slice(words.as_flattened());
}
