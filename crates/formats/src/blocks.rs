//! Classifying bytes 64 at a time, with the widest vector instructions that the machine has.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x64};

pub const BLOCK: usize = 64;

pub static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);

/// Calls `visit` with each block and its offset. The last block, which may be empty, is filled up with `filler`.
#[inline(always)]
pub fn each_block<S: Simd>(simd: S, bytes: &[u8], filler: u8, mut visit: impl FnMut(usize, u8x64<S>)) {
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let mut last = [filler; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for index in 0..=blocks.len() {
        visit(index * BLOCK, u8x64::load_array_ref(simd, blocks.get(index).unwrap_or(&last)));
    }
}
