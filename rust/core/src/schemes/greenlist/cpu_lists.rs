//! Membership in the lists of torch's CPU generator, where every new answer costs microseconds.
//!
//! Recent answers are kept, and a seed that keeps meeting new tokens gets a whole row of bits.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use prefetch_index::prefetch_index;

use super::answers::Answers;
use super::memo::Memo;
use super::peer::BATCH;
use super::rows::{Rows, bit_of};
use crate::rng::cpu;
use crate::simd::flagged;

/// A row costs about as much as this many single answers, so it is built at that many misses.
const MISSES_PER_ROW: u16 = 5;
/// A full store is dropped once it has turned away this many rows for each one that it holds.
/// It then follows a corpus that changes language, and refilling adds under a tenth to the work.
const REFUSALS_PER_RENEWAL: usize = 64;
const BATCHES_PER_EVICTION: usize = 17;

pub(super) struct CpuLists {
    n: u32,
    k: u32,
    answers: Option<Answers>,
    misses: Option<Memo>,
    rows: ArcSwapOption<Rows>,
    row_budget: usize,
    /// How many seeds there can be.
    seed_count: usize,
    refusals: AtomicUsize,
}

impl CpuLists {
    pub(super) fn new(n: u32, k: u32, one_token_seeds: bool, cache_bytes: usize) -> Self {
        let rest = cache_bytes.checked_sub(Answers::BYTES + Memo::BYTES);
        let (answers, misses) = (
            rest.and_then(|_| Answers::new(n)),
            rest.and_then(|_| Memo::new()),
        );
        let row_budget = rest.unwrap_or(cache_bytes);
        let seed_count = if one_token_seeds {
            n as usize
        } else {
            usize::MAX
        };
        let rows = ArcSwapOption::from_pointee(Rows::within(row_budget, n, seed_count));
        Self {
            n,
            k,
            answers,
            misses,
            rows,
            row_budget,
            seed_count,
            refusals: AtomicUsize::new(0),
        }
    }

    pub(super) fn bits(&self, seed: u64, bits: &mut [u8]) {
        cpu::prefix_bits(seed as u32, self.n, self.k, bits);
    }

    /// Whether each pair that is `wanted` is in its list.
    pub(super) fn contain(&self, seeds: &[u64], tokens: &[u32], wanted: &[u8]) -> [u8; BATCH] {
        let (mut found, mut missing) = ([0; BATCH], [0; BATCH]);
        missing[..wanted.len()].copy_from_slice(wanted);
        if let Some(answers) = &self.answers {
            answers.read(seeds, tokens, &mut found, &mut missing);
        }

        let rows = self.rows.load();
        let word_at = |at: usize| rows.as_ref()?.word(seeds[at] as u32, tokens[at]);
        let mut misses = Vec::with_capacity(seeds.len() / 8);
        misses.extend(flagged(&missing));
        for &at in &misses {
            match (word_at(at), &*rows) {
                // The word is seldom in the processor's cache, so all wait for memory together.
                (Some(word), _) => prefetch_index(std::slice::from_ref(word), 0),
                (None, Some(rows)) => self.consider_row(rows, seeds[at] as u32),
                (None, None) => {}
            }
        }
        // An answer from a row is cheap to get again, so it seldom displaces another. Frequent
        // pairs still get in, and pairs that share a slot do not keep pushing each other out.
        thread_local!(static BATCHES: Cell<usize> = const { Cell::new(0) });
        let may_evict = BATCHES
            .replace(BATCHES.get().wrapping_add(1))
            .is_multiple_of(BATCHES_PER_EVICTION);
        let mut record = |at: usize, answer: u8, evict: bool| {
            found[at] = answer;
            self.answers
                .iter()
                .for_each(|answers| answers.write(seeds[at], tokens[at], answer, evict));
        };
        misses.retain(|&at| {
            word_at(at)
                .map(|word| record(at, bit_of(word, tokens[at]), may_evict))
                .is_none()
        });
        let pairs: Vec<_> = misses
            .iter()
            .map(|&at| (seeds[at] as u32, tokens[at]))
            .collect();
        for (at, is_in) in misses
            .into_iter()
            .zip(cpu::are_in_prefix(&pairs, self.n, self.k))
        {
            record(at, is_in.into(), true);
        }
        found
    }

    fn consider_row(&self, rows: &Rows, seed: u32) {
        if !self.will_hold_every_seed(rows) && !self.has_earned_row(seed) {
            return;
        }
        if !rows.is_full() {
            let mut bits = vec![0; rows.row_bytes()];
            self.bits(seed.into(), &mut bits);
            rows.insert(seed, &bits);
        } else if self.refusals.fetch_add(1, Relaxed) == REFUSALS_PER_RENEWAL * rows.capacity() {
            self.rows
                .store(Rows::within(self.row_budget, self.n, self.seed_count).map(Arc::new));
            self.refusals.store(0, Relaxed);
        }
    }

    /// Whether all seeds fit, and the job has proved long enough to meet most of them again.
    fn will_hold_every_seed(&self, rows: &Rows) -> bool {
        rows.capacity() >= self.seed_count && rows.len() > self.seed_count / 64
    }

    /// Counts a miss. With no memo to count in, the first seeds to come get the rows.
    fn has_earned_row(&self, seed: u32) -> bool {
        self.misses.as_ref().is_none_or(|memo| {
            let misses = memo.get(seed.into()).unwrap_or(0) + 1;
            memo.set(seed.into(), misses % MISSES_PER_ROW);
            misses >= MISSES_PER_ROW
        })
    }
}
