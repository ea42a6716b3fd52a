//! Philox4x32-10, the block function of CUDA's generator.

const LOW: u64 = 0xffff_ffff;

/// The four 32-bit words that `thread` draws as its block number `block`.
///
/// Words are held in 64 bits, with junk above bit 31 until the end. In a vectorised loop a round
/// is then two widening multiplies, with no shuffling between lanes.
#[inline(always)]
pub(super) fn block(seed: u64, thread: u64, block: u64) -> [u64; 4] {
    let mut counter = [block, block >> 32, thread, thread >> 32];
    let mut key = [seed, seed >> 32];
    for _ in 0..10 {
        let first = (counter[0] & LOW) * 0xD251_1F53;
        let second = (counter[2] & LOW) * 0xCD9E_8D57;
        counter = [
            (second >> 32) ^ counter[1] ^ key[0],
            second,
            (first >> 32) ^ counter[3] ^ key[1],
            first,
        ];
        key = [
            key[0].wrapping_add(0x9E37_79B9),
            key[1].wrapping_add(0xBB67_AE85),
        ];
    }
    [
        counter[0] & LOW,
        counter[1] & LOW,
        counter[2] & LOW,
        counter[3] & LOW,
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn known_answers() {
        assert_eq!(
            super::block(0, 0, 0),
            [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]
        );
        assert_eq!(
            super::block(15485863, 7, 0),
            [0xaceec936, 0xc89e55d8, 0xbf68e99c, 0x12d75772]
        );
    }
}
