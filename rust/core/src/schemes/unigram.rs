//! MarkLLM's Unigram: one list for all contexts, shuffled by numpy's default generator.

use sha2::{Digest, Sha256};

use super::{GreenList, Windows};
use crate::rng::Pcg64;
use crate::simd::pack_flags;

/// One flag for each token, up to a multiple of 8.
pub(crate) struct Unigram(Vec<u8>);

impl Unigram {
    pub(crate) fn new(secret: u64, vocab_size: u32, green_size: u32) -> Self {
        let seed = u32::from_le_bytes(Sha256::digest(secret.to_le_bytes()).as_chunks().0[0]);
        let mut flags: Vec<u8> = (0..vocab_size).map(|id| (id < green_size).into()).collect();
        Pcg64::seeded(seed).shuffle(&mut flags);
        flags.resize(flags.len().next_multiple_of(8), 0);
        Self(flags)
    }
}

impl Windows for Unigram {
    fn context(&self) -> usize {
        0
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        seeds.clear();
        seeds.resize(ids.len(), 0);
    }
}

impl GreenList for Unigram {
    fn keep_green(&self, _seeds: &[u64], tokens: &[u32], green: &mut [u8]) {
        for (green, &token) in green.iter_mut().zip(tokens) {
            *green &= self.0.get(token as usize).unwrap_or(&0);
        }
    }

    fn mask(&self, _seed: u64, bits: &mut [u8]) {
        pack_flags(&self.0, bits);
    }
}
