//! A disk of the test's own, or a network with `lo` and the two ends of a cable: `eth0` and `far`.

use std::process::Command;

use super::services::{python, skip};

/// Runs the test on a thread in a new network namespace. What it starts is in there too.
pub fn in_own_network(test: impl FnOnce() -> Option<()> + Send) {
    let inside = || {
        // SAFETY: this changes nothing but the calling thread's network.
        if unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0 {
            return skip("a network namespace needs root");
        }
        if Command::new("ip").arg("-V").output().is_err() {
            return skip("`ip` is missing; install iproute2");
        }
        ip("link add eth0 type veth peer name far");
        // An interface with an IPv6 address talks by itself.
        ["eth0", "far"].into_iter().for_each(|name| ip(&format!("link set {name} addrgenmode none")));
        ["lo", "eth0", "far"].into_iter().for_each(|name| ip(&format!("link set {name} up")));
        test()
    };
    on_own_thread(inside);
}

pub fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success(), "ip {arguments}");
}

/// Whether a packet socket is bound and takes every protocol.
pub fn is_capturing() -> bool {
    std::fs::read_to_string("/proc/thread-self/net/packet").unwrap().contains(" 0003 ")
}

/// A UDP datagram from 10.0.0.1 to 10.0.0.2, port 9999, in an Ethernet frame.
pub fn frame(vlan: Option<u16>, payload: &[u8]) -> Vec<u8> {
    let length = |headers: usize| ((headers + payload.len()) as u16).to_be_bytes();
    let tag: Vec<u8> = vlan.into_iter().flat_map(|id| [0x8100, id]).flat_map(u16::to_be_bytes).collect();
    let ethernet = [&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1][..], &tag, &[8, 0]].concat();
    let ip = [&[0x45, 0][..], &length(28), &[0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2]].concat();
    [&ethernet[..], &ip, &[0x04, 0xd2, 0x27, 0x0f], &length(8), &[0, 0], payload].concat()
}

/// Sends a frame down the cable to `eth0`, so many times.
pub fn transmit(frame: &[u8], count: usize) -> Option<()> {
    let script = "import socket, sys
cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
cable.bind(('far', 0))
for _ in range(int(sys.argv[2])): cable.send(bytes.fromhex(sys.argv[1]))";
    let hex: String = frame.iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(python(script)?.args([hex, count.to_string()]).status().unwrap().success());
    Some(())
}

/// Runs the test on a thread that sees an empty disk of this size, such as `8m`, at `path`.
pub fn on_own_disk(path: &std::path::Path, size: &str, test: impl FnOnce() + Send) {
    let mounts = |command: &mut Command| command.status().is_ok_and(|status| status.success());
    on_own_thread(|| {
        // SAFETY: this changes nothing but the calling thread's mounts.
        let is_ready = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0
            && mounts(Command::new("mount").args(["--make-rprivate", "/"]))
            && mounts(
                Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size}"), "none"]).arg(path),
            );
        is_ready.then(test).or_else(|| skip("a disk of the test's own needs root"))
    });
}

fn on_own_thread(inside: impl FnOnce() -> Option<()> + Send) {
    let thread = std::thread::Builder::new().name(std::thread::current().name().unwrap_or_default().into());
    std::thread::scope(|scope| thread.spawn_scoped(scope, inside).unwrap().join().unwrap());
}
