//! The 32-bit Mersenne Twister, sixteen outputs at a time.

use fearless_simd::{prelude::*, u32x16};

pub(super) const LANES: usize = 16;
const WORDS: usize = 624;
const MIDDLE: usize = 397;

#[repr(C, align(64))]
pub(super) struct Mt19937 {
    /// The state, then its first lanes again, so that no load has to wrap around.
    state: [u32; WORDS + LANES],
    at: usize,
}

impl Mt19937 {
    /// One generator for each seed. Seeding is a long serial chain, so a few cost as much as one.
    #[inline(always)]
    pub(super) fn seeded<const N: usize>(mut words: [u32; N]) -> [Self; N] {
        let mut generators = [const {
            Self {
                state: [0; WORDS + LANES],
                at: 0,
            }
        }; N];
        for at in 0..WORDS {
            for (generator, word) in generators.iter_mut().zip(&mut words) {
                generator.state[at] = *word;
                *word = (*word ^ (*word >> 30))
                    .wrapping_mul(1_812_433_253)
                    .wrapping_add(at as u32 + 1);
            }
        }
        generators
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, at: usize) -> u32x16<S> {
        u32x16::from_slice(simd, &self.state[at..at + LANES])
    }

    #[inline(always)]
    pub(super) fn next<S: Simd>(&mut self, simd: S) -> u32x16<S> {
        let at = self.at;
        let far = if at + MIDDLE < WORDS {
            at + MIDDLE
        } else {
            at + MIDDLE - WORDS
        };
        let following = self.load(simd, at + 1);
        let joined = (self.load(simd, at) & 0x8000_0000) | (following & 0x7fff_ffff);
        let shifted = self.load(simd, far) ^ (joined >> 1);
        let mut word = (following & 1)
            .simd_eq(0)
            .select(shifted, shifted ^ 0x9908_b0df);

        word.store_slice(&mut self.state[at..at + LANES]);
        if at == 0 {
            word.store_slice(&mut self.state[WORDS..]);
        }
        self.at = if at + LANES == WORDS { 0 } else { at + LANES };

        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{for_each_level, vectorized};

    /// The C++ standard fixes this value for `std::mt19937`.
    #[test]
    fn the_ten_thousandth_output_is_the_standard_one() {
        for_each_level(|| {
            let [mut generator] = Mt19937::seeded([5489]);
            let outputs = (0..625).map(|_| vectorized!(simd => generator.next(simd)[15]));
            assert_eq!(outputs.collect::<Vec<_>>()[624], 4_123_659_995);
        });
    }
}
