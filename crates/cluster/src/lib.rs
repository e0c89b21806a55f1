//! Identical nodes that share a stack through Kafka. They never talk to each other.
//!
//! Every topic is cut into the same number of *shares*, one for each partition, and a key always falls into the
//! same one. Each pipeline has a consumer group that deals the shares out. `docs/cluster.md` has the promises.

mod check;
mod cluster;
mod divided;
mod frame;
mod group;
mod holding;
mod names;
mod publish;
mod reader;
mod sender;
mod subscribe;
mod vault;

pub use check::{Role, check_split, first_stateful};
pub use cluster::Cluster;
pub use group::{Membership, Tenure};
