//! The machine's network interfaces.

use std::net::IpAddr;
use std::path::Path;

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags as Flags, if_nametoindex};
use weir_api::{Arena, Diagnostic, Record, Result, Rows, Value};

const ANY: &str = "any";

#[derive(Clone, Copy)]
pub struct Device {
    /// Zero stands for all of them.
    pub index: i32,
    pub is_ethernet: bool,
}

impl Device {
    pub fn is_named(self, name: &str) -> bool {
        self.index == 0 || if_nametoindex(name) == Ok(self.index as u32)
    }
}

/// An entry for each interface and each of its addresses.
fn entries() -> Result<Vec<InterfaceAddress>> {
    getifaddrs()
        .map(Vec::from_iter)
        .map_err(|error| Diagnostic::error(format!("cannot list the interfaces: {error}")))
}

pub fn find(name: &str) -> Result<Device> {
    if name == ANY {
        return Ok(Device { index: 0, is_ethernet: false });
    }
    let entries = entries()?;
    let own = || entries.iter().filter(|entry| entry.interface_name == name);
    let (Some(entry), Ok(index)) = (own().next(), if_nametoindex(name)) else {
        return Err(Diagnostic::error(format!("there is no interface named `{name}`"))
            .help("`weir 'show nics'` lists them"));
    };
    if !entry.flags.contains(Flags::IFF_UP) {
        return Err(
            Diagnostic::error(format!("{name} is down")).help(format!("run `sudo ip link set {name} up`"))
        );
    }
    let kind = own().find_map(|entry| Some(entry.address.as_ref()?.as_link_addr()?.hatype()));
    Ok(Device {
        index: index as i32,
        is_ethernet: matches!(kind, Some(libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK)),
    })
}

/// The events of `show nics`.
pub fn list(row: Rows) -> Result<()> {
    let (entries, arena) = (entries()?, Arena::new());
    let mut interfaces: Vec<(&str, Flags)> = Vec::new();
    for entry in &entries {
        if interfaces.iter().all(|(name, _)| *name != entry.interface_name) {
            interfaces.push((&entry.interface_name, entry.flags));
        }
    }
    for (name, flags) in interfaces.into_iter().chain([(ANY, Flags::IFF_UP | Flags::IFF_RUNNING)]) {
        let own =
            entries.iter().filter(|entry| entry.interface_name == name).filter_map(|entry| entry.address);
        let addresses = Vec::from_iter(own.filter_map(|address| {
            let four = address.as_sockaddr_in().map(|address| IpAddr::from(address.ip()));
            four.or_else(|| Some(address.as_sockaddr_in6()?.ip().into())).map(Value::Ip)
        }));
        let (is_running, has_cable) =
            (flags.contains(Flags::IFF_RUNNING), name != ANY && !flags.contains(Flags::IFF_LOOPBACK));
        let status = [
            ("unknown", false),
            ("connected", has_cable && is_running),
            ("disconnected", has_cable && !is_running),
            ("not_applicable", !has_cable),
        ];
        row(&[
            ("name", Value::Text(name)),
            ("description", if name == ANY { Value::Text("all interfaces at once") } else { Value::Null }),
            ("addresses", Value::List(&addresses)),
            ("loopback", Value::Bool(flags.contains(Flags::IFF_LOOPBACK))),
            ("up", Value::Bool(flags.contains(Flags::IFF_UP))),
            ("running", Value::Bool(is_running)),
            ("wireless", Value::Bool(Path::new("/sys/class/net").join(name).join("wireless").exists())),
            (
                "status",
                Value::Record(Record::from_pairs(status.map(|(name, is)| (name, Value::Bool(is))), &arena)),
            ),
        ]);
    }
    Ok(())
}
