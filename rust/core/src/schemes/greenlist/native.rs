//! The `greenlist` scheme, as specified in `docs/schemes.md`. Its output is frozen.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};

use crate::schemes::{GreenList, Windows};
use crate::simd::{pack_flags, vectorized};

/// This many tokens fit into a seed as they are; further ones are chained in through the cipher.
const PACKED_TOKENS: usize = 3;
const TOKEN_BITS: u32 = 21;

/// The cipher's widest backend encrypts this many blocks at once, and any fewer one by one.
pub(crate) const CIPHER_WIDTH: usize = 64;
pub(crate) const BATCH: usize = 4 * CIPHER_WIDTH;

/// Keeps the cipher's inputs for different jobs apart.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Colour = 0,
    Chain = 1,
    Band = 2,
}

#[derive(Clone, PartialEq)]
pub(crate) struct NativeSettings {
    pub(crate) secret: [u8; 32],
    pub(crate) context_width: usize,
}

pub(crate) struct Native {
    cipher: Aes256Enc,
    context_width: usize,
    /// A token is green when its 16-bit lane is below this.
    threshold: u16,
}

impl Native {
    pub(crate) fn new(settings: &NativeSettings, gamma: f64) -> Self {
        Self {
            cipher: Aes256Enc::new(&settings.secret.into()),
            context_width: settings.context_width,
            threshold: (gamma * 65536.0) as u16,
        }
    }

    /// Encrypts one block for each (seed, value) pair, up to [`BATCH`] of them.
    #[inline(always)]
    pub(crate) fn encrypt(
        &self,
        purpose: Purpose,
        inputs: impl ExactSizeIterator<Item = (u64, u32)>,
        blocks: &mut [[u8; 16]; BATCH],
    ) {
        let tag = (self.context_width as u64) << 32 | (purpose as u64) << 40;
        let count = inputs.len().next_multiple_of(CIPHER_WIDTH).min(BATCH);
        for (block, (seed, value)) in blocks.iter_mut().zip(inputs) {
            block[..8].copy_from_slice(&seed.to_le_bytes());
            block[8..].copy_from_slice(&(u64::from(value) | tag).to_le_bytes());
        }
        self.cipher
            .encrypt_blocks(Block::cast_slice_from_core_mut(&mut blocks[..count]));
    }
}

impl Windows for Native {
    fn context(&self) -> usize {
        self.context_width
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        seeds.clear();
        seeds.resize(ids.len().saturating_sub(self.context_width), 0);
        if seeds.is_empty() {
            return;
        }
        for offset in 0..self.context_width.min(PACKED_TOKENS) {
            vectorized!(_ => for (seed, &id) in seeds.iter_mut().zip(&ids[offset..]) {
                *seed = *seed << TOKEN_BITS | u64::from(id);
            });
        }
        for offset in PACKED_TOKENS..self.context_width {
            let mut blocks = [[0; 16]; BATCH];
            for (seeds, ids) in seeds.chunks_mut(BATCH).zip(ids[offset..].chunks(BATCH)) {
                let inputs = seeds.iter().copied().zip(ids.iter().copied());
                self.encrypt(Purpose::Chain, inputs, &mut blocks);
                for (seed, block) in seeds.iter_mut().zip(&blocks) {
                    *seed = u128::from_le_bytes(*block) as u64;
                }
            }
        }
    }
}

impl GreenList for Native {
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]) {
        let mut blocks = [[0; 16]; BATCH];
        let batches = seeds.chunks(BATCH).zip(tokens.chunks(BATCH));
        for ((seeds, tokens), green) in batches.zip(green.chunks_mut(BATCH)) {
            let inputs = seeds
                .iter()
                .zip(tokens)
                .map(|(&seed, &token)| (seed, token / 8));
            vectorized!(_ => self.encrypt(Purpose::Colour, inputs, &mut blocks));
            let (all, threshold) = (green.iter_mut().zip(&blocks).zip(tokens), self.threshold);
            vectorized!(_ => for ((green, &block), &token) in all {
                // Shifts and masks, since indexing the lanes would not be vectorized.
                let [low, high] = bytemuck::cast::<_, [u64; 2]>(block).map(u64::from_le);
                let half = low ^ (low ^ high) & u64::from(token >> 2 & 1).wrapping_neg();
                *green &= u8::from(((half >> (token % 4 * 16)) as u16) < threshold);
            });
        }
    }

    fn mask(&self, seed: u64, bits: &mut [u8]) {
        let (mut blocks, mut flags) = ([[0; 16]; BATCH], [0; 8 * BATCH]);
        for (bits, first) in bits.chunks_mut(BATCH).zip((0_u32..).step_by(BATCH)) {
            vectorized!(_ => {
                let groups = first..first + bits.len() as u32;
                self.encrypt(Purpose::Colour, groups.map(|group| (seed, group)), &mut blocks);
                for (flag, lane) in flags.iter_mut().zip(blocks.as_flattened().as_chunks::<2>().0) {
                    *flag = (u16::from_le_bytes(*lane) < self.threshold).into();
                }
                pack_flags(&flags, bits);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::bit;
    use crate::simd::for_each_level;

    #[test]
    fn masks_and_single_tokens_agree_on_every_instruction_set() {
        for context_width in 1..=5 {
            let scheme = Native::new(
                &NativeSettings {
                    secret: [7; 32],
                    context_width,
                },
                0.3,
            );
            let mut masks = Vec::new();
            for_each_level(|| {
                let mut seeds = Vec::new();
                scheme.seeds(&[9, 8, 7, 6, 5, 4][..=context_width], &mut seeds);
                let tokens: Vec<u32> = (0..5000).collect();
                let (mut bits, mut green) = (vec![0; 625], vec![1; 5000]);
                scheme.mask(seeds[0], &mut bits);
                scheme.keep_green(&[seeds[0]; 5000], &tokens, &mut green);
                assert!(
                    tokens
                        .iter()
                        .all(|&t| bit(&bits, t) == (green[t as usize] == 1))
                );
                masks.push(bits);
            });
            assert!(masks.iter().all(|mask| *mask == masks[0]));
        }
    }
}
