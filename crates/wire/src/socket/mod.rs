//! What `tcp`, `udp` and `unix` share.

mod address;
mod alarm;
mod datagram;
mod link;
mod receiver;
mod sender;

pub use address::{Address, Bound, HostAndPort};
pub use datagram::{DatagramReceiver, DatagramSender};
pub use link::Peering;
pub use receiver::Receiving;
pub use sender::Sending;
