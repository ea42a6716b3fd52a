//! Philox4x32-10, the block function of CUDA's generator.

use fearless_simd::prelude::*;

use crate::simd::vectorized;

pub(super) const LOW: u64 = 0xffff_ffff;

/// One vector's ten rounds are a chain of some sixty cycles, so several go side by side.
pub(super) const WAYS: usize = 4;

/// The four 32-bit words that each thread draws as its block of the given number.
///
/// Words are held in 64 bits, with junk above bit 31 until the end. A round is then two widening
/// multiplies, with no shuffling between lanes.
#[inline(always)]
pub(super) fn blocks<S: Simd>(inputs: [[S::u64s; 3]; WAYS]) -> [[S::u64s; 4]; WAYS] {
    let mut states = [[inputs[0][0]; 6]; WAYS];
    for (state, [seed, thread, block]) in states.iter_mut().zip(inputs) {
        *state = [block, block >> 32, thread, thread >> 32, seed, seed >> 32];
    }
    // Unrolled, the compiler would put the chains one after another again.
    for _ in 0..std::hint::black_box(10) {
        for [a, b, c, d, low_key, high_key] in &mut states {
            let (first, second) = ((*a & LOW) * 0xD251_1F53, (*c & LOW) * 0xCD9E_8D57);
            (*a, *b) = ((second >> 32) ^ *b ^ *low_key, second);
            (*c, *d) = ((first >> 32) ^ *d ^ *high_key, first);
            (*low_key, *high_key) = (*low_key + 0x9E37_79B9, *high_key + 0xBB67_AE85);
        }
    }
    let mut words = [[inputs[0][0]; 4]; WAYS];
    for (words, [a, b, c, d, ..]) in words.iter_mut().zip(states) {
        *words = [a & LOW, b & LOW, c & LOW, d & LOW];
    }
    words
}

pub(crate) const COUNTERS: usize = 256;

/// Many blocks, each with its own key. A half holds two words, the earlier in its low bits.
pub(crate) struct Counters {
    pub(crate) keys: [u64; COUNTERS],
    pub(crate) low: [u64; COUNTERS],
    pub(crate) high: [u64; COUNTERS],
}

impl Default for Counters {
    fn default() -> Self {
        let [keys, low, high] = [[0; COUNTERS]; 3];
        Self { keys, low, high }
    }
}

impl Counters {
    /// Replaces at least the first `count` counters with their outputs.
    pub(crate) fn encrypt(&mut self, count: usize) {
        vectorized!(simd => self.encrypt_with(simd, count));
    }

    #[inline(always)]
    fn encrypt_with<S: Simd>(&mut self, simd: S, count: usize) {
        let lanes = S::u64s::LEN;
        for start in (0..count).step_by(WAYS * lanes) {
            let place = |way: usize| start + way * lanes..start + (way + 1) * lanes;
            let mut inputs = [[S::u64s::splat(simd, 0); 3]; WAYS];
            for (way, input) in inputs.iter_mut().enumerate() {
                for (input, values) in input.iter_mut().zip([&self.keys, &self.high, &self.low]) {
                    *input = S::u64s::from_slice(simd, &values[place(way)]);
                }
            }
            for (way, [a, b, c, d]) in blocks::<S>(inputs).into_iter().enumerate() {
                (a | b << 32).store_slice(&mut self.low[place(way)]);
                (c | d << 32).store_slice(&mut self.high[place(way)]);
            }
        }
    }
}

/// A single block.
pub(super) fn block(seed: u64, thread: u64, block: u64) -> [u64; 4] {
    fn first_lane<S: Simd>(simd: S, input: [u64; 3]) -> [u64; 4] {
        blocks::<S>([input.map(|value| S::u64s::splat(simd, value)); WAYS])[0].map(|word| word[0])
    }
    vectorized!(simd => first_lane(simd, [seed, thread, block]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn known_answers() {
        crate::simd::for_each_level(|| {
            assert_eq!(
                super::block(0, 0, 0),
                [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]
            );
            assert_eq!(
                super::block(15485863, 7, 0),
                [0xaceec936, 0xc89e55d8, 0xbf68e99c, 0x12d75772]
            );
        });
    }
}
