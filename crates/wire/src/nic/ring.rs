//! A packet socket whose packets the kernel puts into shared memory, a block at a time (`TPACKET_V3`).

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use libc::{sockaddr_ll, tpacket_block_desc, tpacket3_hdr};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use socket2::{Domain, SockFilter, Socket, Type};

use super::interfaces::Device;

/// Holds the longest packet.
const BLOCK: usize = 512 << 10;
/// A block that is not full is handed over after this long.
pub const RETIREMENT: Duration = Duration::from_millis(100);

pub struct Packet<'r> {
    pub seconds: u32,
    pub nanoseconds: u32,
    pub data: &'r [u8],
    /// On the wire.
    pub length: usize,
    /// The tag that the driver has taken out of the frame.
    pub vlan: Option<[u8; 4]>,
    pub link: sockaddr_ll,
}

pub struct Ring {
    socket: Socket,
    memory: *mut u8,
    blocks: usize,
    next: usize,
    dropped: u64,
}

// SAFETY: the mapping belongs to the ring alone, and any thread may use it.
unsafe impl Send for Ring {}

fn check(status: i32) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn set<T>(socket: &Socket, option: i32, value: &T) -> io::Result<()> {
    let (value, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: the kernel only reads `size` bytes of the value.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, option, value, size) })
}

/// Makes the kernel keep this many bytes of each packet. With none, it ignores the packet.
fn keep(socket: &Socket, bytes: u32) -> io::Result<()> {
    socket.attach_filter(&[SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, bytes)])
}

impl Ring {
    pub fn open(device: Device, snaplen: u32, size: usize) -> io::Result<Self> {
        // With no protocol it gets nothing until it is bound, so no packet of another interface slips in.
        let socket =
            Socket::new(Domain::PACKET, if device.is_ethernet { Type::RAW } else { Type::DGRAM }, None)?;
        keep(&socket, snaplen)?;
        let blocks = size / BLOCK;
        let layout = libc::tpacket_req3 {
            tp_block_size: BLOCK as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: BLOCK as u32,
            tp_frame_nr: blocks as u32,
            tp_retire_blk_tov: RETIREMENT.as_millis() as u32,
            tp_sizeof_priv: 0,
            tp_feature_req_word: 0,
        };
        set(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V3 as i32))?;
        set(&socket, libc::PACKET_RX_RING, &layout)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let memory =
            unsafe { mmap(std::ptr::null_mut(), blocks * BLOCK, access, MapFlags::SHARED, &socket, 0) }?;
        let ring = Self { socket, memory: memory.cast(), blocks, next: 0, dropped: 0 };
        if device.index != 0 {
            let mr_type = libc::PACKET_MR_PROMISC as u16;
            let membership =
                libc::packet_mreq { mr_ifindex: device.index, mr_type, mr_alen: 0, mr_address: [0; 8] };
            set(&ring.socket, libc::PACKET_ADD_MEMBERSHIP, &membership)?;
        }
        let address = sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
            sll_ifindex: device.index,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        // SAFETY: the address is of the size that is given.
        check(unsafe {
            libc::bind(ring.socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32)
        })?;
        Ok(ring)
    }

    /// Gives each packet of the next block. Returns false if none was ready within a moment.
    pub fn take_block(&mut self, mut each: impl FnMut(Packet)) -> io::Result<bool> {
        let start = self.memory.wrapping_add(self.next * BLOCK);
        let description = start.cast::<tpacket_block_desc>();
        // SAFETY: every block begins with a description, whose status says who owns the rest of it.
        let status = unsafe { AtomicU32::from_ptr(&raw mut (*description).hdr.bh1.block_status) };
        let is_ready = || status.load(Ordering::Acquire) & libc::TP_STATUS_USER != 0;
        if !is_ready() {
            let patience = RETIREMENT.try_into().expect("the time is short");
            match poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&patience)) {
                Ok(_) | Err(rustix::io::Errno::INTR) => self.socket.take_error()?.map_or(Ok(()), Err)?,
                Err(error) => return Err(error.into()),
            }
            if !is_ready() {
                return Ok(false);
            }
        }
        // SAFETY: the kernel leaves the block alone until its status is given back.
        let (block, summary) = unsafe { (std::slice::from_raw_parts(start, BLOCK), (*description).hdr.bh1) };
        let mut rest = &block[summary.offset_to_first_pkt as usize..];
        for _ in 0..summary.num_pkts {
            let heading = &rest[..libc::TPACKET3_HDRLEN];
            let link = &heading[heading.len() - size_of::<sockaddr_ll>()..];
            // SAFETY: both are plain numbers, and lie within `heading`.
            let (header, link) = unsafe {
                (
                    heading.as_ptr().cast::<tpacket3_hdr>().read_unaligned(),
                    link.as_ptr().cast::<sockaddr_ll>().read_unaligned(),
                )
            };
            let has = |flag| header.tp_status & flag != 0;
            let kind = if has(libc::TP_STATUS_VLAN_TPID_VALID) { header.hv1.tp_vlan_tpid } else { 0x8100 };
            // On loopback every packet passes twice, going out and coming in.
            if link.sll_hatype != libc::ARPHRD_LOOPBACK || link.sll_pkttype != libc::PACKET_OUTGOING {
                each(Packet {
                    seconds: header.tp_sec,
                    nanoseconds: header.tp_nsec,
                    data: &rest[header.tp_mac.into()..][..header.tp_snaplen as usize],
                    length: header.tp_len as usize,
                    vlan: has(libc::TP_STATUS_VLAN_VALID)
                        .then(|| (u32::from(kind) << 16 | header.hv1.tp_vlan_tci).to_be_bytes()),
                    link,
                });
            }
            rest = &rest[header.tp_next_offset as usize..];
        }
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % self.blocks;
        Ok(true)
    }

    /// What the ring already holds can still be taken.
    pub fn refuse_more(&self) -> io::Result<()> {
        keep(&self.socket, 0)
    }

    /// How many packets have found the ring full.
    pub fn dropped(&mut self) -> u64 {
        let mut counts = libc::tpacket_stats_v3 { tp_packets: 0, tp_drops: 0, tp_freeze_q_cnt: 0 };
        let (socket, mut size) = (self.socket.as_raw_fd(), size_of_val(&counts) as u32);
        // SAFETY: the kernel writes at most `size` bytes. It counts from zero again after each call.
        unsafe {
            libc::getsockopt(
                socket,
                libc::SOL_PACKET,
                libc::PACKET_STATISTICS,
                (&raw mut counts).cast(),
                &mut size,
            )
        };
        self.dropped += u64::from(counts.tp_drops);
        self.dropped
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and nothing borrows from it any more.
        _ = unsafe { munmap(self.memory.cast(), self.blocks * BLOCK) };
    }
}
