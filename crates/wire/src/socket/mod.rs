//! What connectors on sockets share.

mod address;
mod alarm;
mod datagram;
mod link;
mod receiver;
mod sender;

pub use address::{Address, Bound, HostAndPort};
pub use datagram::{DatagramReceiver, DatagramSender};
pub use link::{Listener, Peering};
pub use receiver::{Incoming, Receiving};
pub use sender::Sending;
