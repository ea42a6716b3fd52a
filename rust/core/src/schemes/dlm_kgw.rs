//! The green list of DLM-KGW (arXiv 2509.24368), with its sum hash.

use super::graded::fold_contexts;
use super::{GreenList, Windows};
use crate::simd::{pack_flags, vectorized};

#[derive(Clone, PartialEq)]
pub(crate) struct DlmKgw {
    pub(crate) secret: i64,
    pub(crate) context_width: usize,
    pub(crate) vocab_size: u32,
    pub(crate) gamma: f64,
}

impl DlmKgw {
    /// 53 random bits. This is SplitMix64 but for its shifts, which torch makes arithmetic.
    #[inline(always)]
    fn draw(&self, sum: u64, token: u32) -> i64 {
        let index = sum + u64::from(token) * self.context_width as u64 * u64::from(self.vocab_size);
        let y = (index.wrapping_add(0x9E37_79B9_7F4A_7C15) as i64).wrapping_add(self.secret);
        let y = (y ^ y >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9_u64 as i64);
        let y = (y ^ y >> 27).wrapping_mul(0x94D0_49BB_1331_11EB_u64 as i64);
        (y ^ y >> 31) & ((1 << 53) - 1)
    }

    #[inline(always)]
    fn is_green(&self, sum: u64, token: u32) -> u8 {
        u8::from((self.draw(sum, token) as f64) < self.gamma * (1_u64 << 53) as f64)
    }
}

impl Windows for DlmKgw {
    fn context(&self) -> usize {
        self.context_width
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        fold_contexts(
            ids,
            self.context_width,
            0,
            |sum, id| sum + u64::from(id),
            seeds,
        );
    }
}

impl GreenList for DlmKgw {
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]) {
        vectorized!(_ => for ((green, &sum), &token) in green.iter_mut().zip(seeds).zip(tokens) {
            *green &= self.is_green(sum, token);
        });
    }

    fn mask(&self, seed: u64, bits: &mut [u8]) {
        let mut flags = vec![0; 8 * bits.len()];
        vectorized!(_ => {
            for (token, flag) in flags.iter_mut().enumerate() {
                *flag = self.is_green(seed, token as u32);
            }
            pack_flags(&flags, bits);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_draws_on_every_instruction_set() {
        let scheme = DlmKgw {
            secret: 42,
            context_width: 1,
            vocab_size: 126_349,
            gamma: 0.25,
        };
        let (sums, tokens) = ([0, 1, 1000, 126_348], [0, 2, 2000, 126_348]);
        let draws = [0, 1, 2, 3].map(|at| scheme.draw(sums[at], tokens[at]));
        let published = [
            482_932_698_932_183,
            3_574_048_556_077_763,
            4_575_655_502_494_298,
            5_900_887_040_694_112,
        ];
        assert_eq!(draws, published);
        crate::simd::for_each_level(|| {
            let mut green = [1; 64];
            scheme.keep_green(&sums.repeat(16), &tokens.repeat(16), &mut green);
            assert_eq!(green[..], [1, 0, 0, 0].repeat(16));
        });
    }
}
