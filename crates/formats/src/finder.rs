//! Finding bytes that lie close together, where a library search for each would cost too much to start.

use wide::u8x32;

const BLOCK: usize = 64;

/// Yields the offset of every byte that is one of `N` needles.
pub struct Finder<'a, const N: usize> {
    bytes: &'a [u8],
    needles: [u8; N],
    /// The offset of the current block, and a bit for each of its hits that has not been yielded.
    block: usize,
    hits: u64,
}

impl<'a, const N: usize> Finder<'a, N> {
    /// No needle may be zero.
    pub fn new(bytes: &'a [u8], needles: [u8; N]) -> Self {
        let mut finder = Self { bytes, needles, block: 0, hits: 0 };
        finder.seek(0);
        finder
    }

    /// Goes on from `offset`.
    #[inline(always)]
    pub fn seek(&mut self, offset: usize) {
        let rest = self.bytes.get(offset..).unwrap_or_default();
        self.block = offset;
        self.hits = rest.first_chunk().map_or_else(|| self.search_short(rest), |block| self.search(block));
    }

    #[inline(always)]
    fn search(&self, block: &[u8; BLOCK]) -> u64 {
        let half = |bytes: [u8; 32]| {
            let found = self.needles.map(|needle| u8x32::from(bytes).simd_eq(u8x32::splat(needle)));
            u64::from(found.into_iter().fold(u8x32::splat(0), |all, one| all | one).to_bitmask())
        };
        let (halves, _) = block.as_chunks();
        half(halves[0]) | half(halves[1]) << 32
    }

    #[cold]
    fn search_short(&self, rest: &[u8]) -> u64 {
        let mut block = [0; BLOCK];
        block[..rest.len()].copy_from_slice(rest);
        self.search(&block)
    }
}

impl<const N: usize> Iterator for Finder<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.hits == 0 {
            if self.block + BLOCK >= self.bytes.len() {
                return None;
            }
            self.seek(self.block + BLOCK);
        }
        let offset = self.block + self.hits.trailing_zeros() as usize;
        self.hits &= self.hits - 1;
        Some(offset)
    }
}
