//! Packet captures, and the layers inside packets.

mod applications;
mod community_id;
mod decapsulate;
mod layers;
mod packet;
mod pcap;

use weir_api::{FormatDef, FunctionDef, OperatorDef};

pub fn formats() -> Vec<FormatDef> {
    vec![pcap::definition()]
}

pub fn operators() -> Vec<OperatorDef> {
    vec![decapsulate::definition()]
}

pub static FUNCTIONS: &[&FunctionDef] = &[&community_id::COMMUNITY_ID];
