//! Searching short cells, where a call into a library costs more than the work.

/// Where `needle` stands in `text`.
#[inline(always)]
pub fn positions(text: &(impl AsRef<[u8]> + ?Sized), needle: u8) -> impl Iterator<Item = usize> {
    const ONES: u64 = u64::MAX / 0xff;
    const LOW_BITS: u64 = ONES * 0x7f;
    let (mut rest, mut end, mut found) = (text.as_ref(), 0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            let word;
            (word, rest) = match rest.split_first_chunk() {
                Some((word, after)) => (u64::from_le_bytes(*word), after),
                None if rest.is_empty() => return None,
                None => (
                    rest.iter().rfold(!(ONES * u64::from(needle)), |word, &byte| word << 8 | u64::from(byte)),
                    &[][..],
                ),
            };
            let difference = word ^ (ONES * u64::from(needle));
            // The top bit of each byte that is zero.
            found = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            end += 8;
        }
        let at = end - 8 + found.trailing_zeros() as usize / 8;
        found &= found - 1;
        Some(at)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn positions_agree_with_the_library() {
        let (mut rng, parts) =
            (fastrand::Rng::with_seed(3), ["0", "7", "25", "255", "256", "01", "", "-", "é", "::1"]);
        for _ in 0..20_000 {
            let text =
                Vec::from_iter((0..rng.usize(3..6)).map(|_| parts[rng.usize(..parts.len())])).join(".");
            for needle in [b'.', 0, 0xc3] {
                assert!(
                    super::positions(&text, needle).eq(memchr::memchr_iter(needle, text.as_bytes())),
                    "{text}"
                );
            }
        }
    }
}
