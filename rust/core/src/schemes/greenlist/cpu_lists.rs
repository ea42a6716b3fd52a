//! Membership in the lists of torch's CPU generator, where every new answer costs microseconds.
//!
//! Seeds that keep meeting new tokens get a whole row of bits. Other answers go into a memo.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwapOption;

use super::memo::Memo;
use super::rows::Rows;
use crate::rng::cpu;

/// A row costs about as much as this many single answers, so it is built at that many misses.
const MISSES_PER_ROW: u16 = 3;
/// A full store is dropped once it has turned away this many rows for each one that it holds.
/// It then follows a corpus that changes language, and refilling adds under a tenth to the work.
const REFUSALS_PER_RENEWAL: usize = 64;
const BATCH: usize = 256;

pub(super) struct CpuLists {
    n: u32,
    k: u32,
    memo: Option<Memo>,
    rows: ArcSwapOption<Rows>,
    row_budget: usize,
    refusals: AtomicUsize,
}

fn answer_key(seed: u32, token: u32) -> u64 {
    u64::from(seed) << 32 | u64::from(token)
}

/// No token has this id, so the count of a seed's misses can share the memo.
fn misses_key(seed: u32) -> u64 {
    answer_key(seed, u32::MAX)
}

fn bit_of(word: &AtomicU64, token: u32) -> u8 {
    (word.load(Relaxed) >> (token % 64)) as u8 & 1
}

impl CpuLists {
    pub(super) fn new(n: u32, k: u32, cache_bytes: usize) -> Self {
        let memo = Memo::within(cache_bytes);
        let row_budget = cache_bytes - memo.as_ref().map_or(0, Memo::bytes);
        let rows = ArcSwapOption::from_pointee(Rows::within(row_budget, n));
        Self {
            n,
            k,
            memo,
            rows,
            row_budget,
            refusals: AtomicUsize::new(0),
        }
    }

    pub(super) fn bits(&self, seed: u64, bits: &mut [u8]) {
        cpu::prefix_bits(seed as u32, self.n, self.k, bits);
    }

    pub(super) fn contain(&self, seeds: &[u64], tokens: &[u32], found: &mut [u8]) {
        let batches = seeds.chunks(BATCH).zip(tokens.chunks(BATCH));
        for ((seeds, tokens), found) in batches.zip(found.chunks_mut(BATCH)) {
            let rows = self.rows.load();
            let word_of = |at: usize| {
                rows.as_ref()?
                    .get(seeds[at] as u32)?
                    .get(tokens[at] as usize / 64)
            };

            // Most reads miss the processor's cache. Finding all addresses first, and then
            // reading in a loop with no branch, lets them wait for memory together.
            let absent = AtomicU64::new(0);
            let mut words = [&absent; BATCH];
            let (mut missing, mut missed) = ([0; BATCH], 0);
            for (at, slot) in words[..seeds.len()].iter_mut().enumerate() {
                let word = word_of(at);
                *slot = word.unwrap_or(&absent);
                missing[missed] = at;
                missed += usize::from(word.is_none());
            }
            for ((found, word), &token) in found.iter_mut().zip(words).zip(tokens) {
                *found = bit_of(word, token);
            }

            let mut unknown = 0;
            for index in 0..missed {
                let at = missing[index];
                let key = answer_key(seeds[at] as u32, tokens[at]);
                let known = self.memo.as_ref().and_then(|memo| memo.get(key));
                found[at] = known.unwrap_or(0) as u8;
                missing[unknown] = at;
                unknown += usize::from(known.is_none());
            }

            for &at in missing[..unknown].iter().filter(|&&at| tokens[at] < self.n) {
                found[at] = match word_of(at) {
                    Some(word) => bit_of(word, tokens[at]),
                    None => self.compute(rows.as_deref(), seeds[at] as u32, tokens[at]),
                };
            }
        }
    }

    fn compute(&self, rows: Option<&Rows>, seed: u32, token: u32) -> u8 {
        if let Some(rows) = rows
            && self.has_earned_row(seed)
        {
            if !rows.is_full() {
                let mut bits = vec![0; rows.row_bytes()];
                self.bits(seed.into(), &mut bits);
                rows.insert(seed, &bits);
                return bits[token as usize / 8] >> (token % 8) & 1;
            }
            if self.refusals.fetch_add(1, Relaxed) == REFUSALS_PER_RENEWAL * rows.capacity() {
                self.rows
                    .store(Rows::within(self.row_budget, self.n).map(Arc::new));
                self.refusals.store(0, Relaxed);
            }
        }
        let found = cpu::is_in_prefix(seed, self.n, self.k, token);
        if let Some(memo) = &self.memo {
            memo.set(answer_key(seed, token), found.into());
        }
        found.into()
    }

    /// Counts a miss. With no memo to count in, the first seeds to come get the rows.
    fn has_earned_row(&self, seed: u32) -> bool {
        self.memo.as_ref().is_none_or(|memo| {
            let misses = memo.get(misses_key(seed)).unwrap_or(0) + 1;
            memo.set(misses_key(seed), misses % MISSES_PER_ROW);
            misses >= MISSES_PER_ROW
        })
    }
}
