//! Membership in the lists of torch's CUDA generator: a token is in when its sort key is small.
//!
//! The key costs one Philox block, and settles all but the few tokens in a hundred that lie near
//! the cut-off. Only those need the seed's exact cut-off, which is remembered to 16 bits.

use std::ops::Range;

use super::memo::Memo;
use super::peer::BATCH;
use crate::rng::Gpu;
use crate::rng::cuda::Shuffle;
use crate::simd::{flagged, vectorized};

/// In place of a cut-off: the seed was met once, and that answer was counted out on its own.
const MET_ONCE: u16 = u16::MAX;

pub(super) struct CudaLists {
    shuffle: Shuffle,
    k: u32,
    band: Range<u64>,
    /// Shifting an offset into the band by this leaves 16 bits.
    coarsening: u32,
    cutoffs: Option<Memo>,
    /// Whether there are so few seeds that each will be met again.
    one_token_seeds: bool,
}

impl CudaLists {
    pub(super) fn new(gpu: Gpu, n: u32, k: u32, one_token_seeds: bool, cache_bytes: usize) -> Self {
        let shuffle = Shuffle::new(gpu, n);
        let band = shuffle.likely_cutoffs(k);
        let coarsening = (band.end - band.start).ilog2().saturating_sub(15);
        Self {
            shuffle,
            k,
            band,
            coarsening,
            one_token_seeds,
            cutoffs: (cache_bytes >= Memo::BYTES).then(Memo::new).flatten(),
        }
    }

    pub(super) fn bits(&self, seed: u64, bits: &mut [u8]) {
        let cutoff = self.shuffle.cutoff(seed, self.k, &self.band);
        self.shuffle.prefix_bits(seed, &cutoff, bits);
    }

    /// Whether each pair that is `wanted` is in its list.
    pub(super) fn contain(&self, seeds: &[u64], tokens: &[u32], wanted: &[u8]) -> [u8; BATCH] {
        let (mut found, mut close) = ([0; BATCH], [0; BATCH]);
        let keys = self.shuffle.keys(seeds, tokens);
        let all = found.iter_mut().zip(&mut close).zip(&keys).zip(wanted);
        vectorized!(_ => for (((found, close), key), wanted) in all {
            *found = (*key < self.band.start).into();
            *close = wanted & u8::from(self.band.contains(key));
        });
        for at in flagged(&close) {
            found[at] = self.decide(seeds[at], tokens[at], keys[at]).into();
        }
        found
    }

    fn coarse(&self, key: u64) -> u16 {
        let offset = key.clamp(self.band.start, self.band.end) - self.band.start;
        ((offset >> self.coarsening) as u16).min(MET_ONCE - 1)
    }

    fn decide(&self, seed: u64, token: u32, key: u64) -> bool {
        let remember = |value| self.cutoffs.iter().for_each(|memo| memo.set(seed, value));
        match self.cutoffs.as_ref().and_then(|memo| memo.get(seed)) {
            Some(cutoff) if cutoff != MET_ONCE && cutoff != self.coarse(key) => {
                return self.coarse(key) < cutoff;
            }
            None if !(self.one_token_seeds && self.cutoffs.is_some()) => {
                if let Some(answer) = self.shuffle.is_clearly_in_prefix(seed, self.k, key) {
                    remember(MET_ONCE);
                    return answer;
                }
            }
            _ => {}
        }
        let cutoff = self.shuffle.cutoff(seed, self.k, &self.band);
        remember(self.coarse(cutoff.key));
        cutoff.admits(key, token)
    }
}
