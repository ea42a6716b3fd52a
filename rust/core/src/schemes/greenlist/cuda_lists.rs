//! Membership in the lists of torch's CUDA generator: a token is in when its sort key is small.
//!
//! The key costs one Philox block, and settles all but the few tokens in a hundred that lie near
//! the cut-off. Only those need the seed's exact cut-off, which is remembered to 16 bits.

use std::ops::Range;

use super::memo::Memo;
use crate::rng::Gpu;
use crate::rng::cuda::Shuffle;

const BATCH: usize = 256;

pub(super) struct CudaLists {
    shuffle: Shuffle,
    k: u32,
    band: Range<u64>,
    /// Shifting an offset into the band by this leaves 16 bits.
    coarsening: u32,
    cutoffs: Option<Memo>,
}

impl CudaLists {
    pub(super) fn new(gpu: Gpu, n: u32, k: u32, cache_bytes: usize) -> Self {
        let shuffle = Shuffle::new(gpu, n);
        let band = shuffle.likely_cutoffs(k);
        let coarsening = (band.end - band.start).ilog2().saturating_sub(15);
        Self {
            shuffle,
            k,
            band,
            coarsening,
            cutoffs: Memo::within(cache_bytes),
        }
    }

    pub(super) fn bits(&self, seed: u64, bits: &mut [u8]) {
        let cutoff = self.shuffle.cutoff(seed, self.k, &self.band);
        self.shuffle.prefix_bits(seed, &cutoff, bits);
    }

    pub(super) fn contain(&self, seeds: &[u64], tokens: &[u32], found: &mut [u8]) {
        let (mut keys, mut close_calls) = ([0; BATCH], [0; BATCH]);
        let batches = seeds.chunks(BATCH).zip(tokens.chunks(BATCH));
        for ((seeds, tokens), found) in batches.zip(found.chunks_mut(BATCH)) {
            self.shuffle.keys(seeds, tokens, &mut keys);
            let mut close = 0;
            for (at, (found, key)) in found.iter_mut().zip(&keys).enumerate() {
                *found = (*key < self.band.start).into();
                close_calls[close] = at;
                close += usize::from(
                    key.wrapping_sub(self.band.start) < self.band.end - self.band.start,
                );
            }
            for &at in &close_calls[..close] {
                found[at] = self.decide(seeds[at], tokens[at], keys[at]).into();
            }
        }
    }

    fn coarse(&self, key: u64) -> u16 {
        ((key.clamp(self.band.start, self.band.end) - self.band.start) >> self.coarsening) as u16
    }

    fn decide(&self, seed: u64, token: u32, key: u64) -> bool {
        let remembered = self.cutoffs.as_ref().and_then(|memo| memo.get(seed));
        if let Some(cutoff) = remembered.filter(|&cutoff| cutoff != self.coarse(key)) {
            return self.coarse(key) < cutoff;
        }
        let cutoff = self.shuffle.cutoff(seed, self.k, &self.band);
        if let Some(memo) = &self.cutoffs {
            memo.set(seed, self.coarse(cutoff.key));
        }
        cutoff.admits(key, token)
    }
}
