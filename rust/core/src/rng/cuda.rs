//! torch's CUDA `randperm`, on the CPU: each element draws a random sort key, the elements are
//! sorted by it, and each run of equal keys is shuffled.

use std::ops::{ControlFlow, Range};

use fearless_simd::prelude::*;

use super::philox::{self, COUNTERS, Counters, LOW, WAYS};
use crate::limits::MAX_VOCAB_SIZE;
use crate::simd::{pack_flags, vectorized};
use crate::stats::binomial_ln_tail;

/// The GPU and torch release behind a CUDA generator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gpu {
    /// The threads that the GPU runs at once: SMs times threads per SM. A multiple of 256.
    pub threads: u32,
    /// The torch release.
    pub torch: TorchEra,
}

/// The ranges of torch releases whose CUDA permutations differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum TorchEra {
    /// 1.10 to 2.4: as 2.5, but ties among more than twice [`Gpu::threads`] elements differ.
    UpTo2_4,
    /// 2.5 and 2.6: as 2.7, but permutations of up to 30083 elements differ.
    UpTo2_6,
    /// 2.7 and later.
    #[default]
    Current,
}

impl TorchEra {
    /// The era of a version such as `2.6` or `2.6.0+cu124`, if it is one that is supported.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
        match (numbers.next()??, numbers.next()??) {
            (0, _) | (1, ..=9) => None,
            (1, _) | (2, ..=4) => Some(Self::UpTo2_4),
            (2, 5 | 6) => Some(Self::UpTo2_6),
            _ => Some(Self::Current),
        }
    }
}

/// Each thread takes every `threads`-th element, and a block serves four of its rows.
pub(super) fn coins(gpu: Gpu, seed: u64, n: u32) -> Vec<u8> {
    let (threads, mut coins) = (gpu.threads.min(n.next_multiple_of(256)), Vec::new());
    let mut counters = Counters::default();
    counters.keys.fill(seed);
    // The threads are a multiple of `COUNTERS`, so those of a batch are all in one row.
    for start in (0..n).step_by(COUNTERS) {
        let row = start / threads;
        counters.low.fill((row / 4).into());
        counters.high = std::array::from_fn(|lane| u64::from(start % threads) + lane as u64);
        counters.encrypt(COUNTERS);
        let half = [&counters.low, &counters.high][row as usize / 2 % 2];
        coins.extend(half.map(|words| (words >> (row % 2 * 32)) as u8 & 1));
    }
    coins.truncate(n as usize);
    coins
}

/// How a sort key is cut from a Philox block.
#[derive(Clone, Copy, PartialEq)]
enum Draw {
    /// 64 bits, for sort keys of 33 bits or more.
    Wide,
    /// 64 bits reduced to 32.
    Folded,
    /// One 32-bit word.
    Narrow,
}

const ELEMENT_BITS: u32 = MAX_VOCAB_SIZE.ilog2();
pub(crate) const CHUNK: usize = 512;
/// The keys that the widest instruction set makes at once.
const GROUP: usize = 8 * WAYS;

/// The permutations of `n` elements on one GPU.
pub(crate) struct Shuffle {
    n: u32,
    threads: u32,
    /// ceil(2^42 / threads), with which dividing an element by `threads` is exact.
    thread_reciprocal: u64,
    draw: Draw,
    key_bits: u32,
    first_tie_block: u64,
}

/// Where a permutation's first k entries end.
pub(crate) struct Cutoff {
    /// The k-th smallest sort key.
    pub(crate) key: u64,
    /// The elements that have this key but come after the first k.
    pub(crate) tied_outside: Vec<u32>,
}

impl Cutoff {
    pub(crate) fn admits(&self, key: u64, element: u32) -> bool {
        key <= self.key && !self.tied_outside.contains(&element)
    }
}

impl Shuffle {
    pub(crate) fn new(gpu: Gpu, n: u32) -> Self {
        let size = f64::from(n);
        // torch makes the keys long enough for a 90% chance that no two are equal.
        let spread = size - (6.0 * size * size + 1.0) / (12.0 * 0.9_f64.ln());
        let key_bits = spread.log2().ceil().max(1.0) as u32;
        let draw = match (key_bits, gpu.torch) {
            (33.., _) => Draw::Wide,
            (_, TorchEra::Current) => Draw::Folded,
            _ => Draw::Narrow,
        };
        let threads = gpu.threads.min(n.max(1).next_multiple_of(256));
        let per_block = if draw == Draw::Narrow || gpu.torch == TorchEra::UpTo2_4 {
            4
        } else {
            2
        };
        Self {
            n,
            threads,
            thread_reciprocal: (1_u64 << 42).div_ceil(threads.into()),
            draw,
            key_bits,
            first_tie_block: n.div_ceil(threads * per_block).into(),
        }
    }

    /// Fills `keys`, given the seed, thread and row of the elements from each index on.
    /// It writes whole groups of [`GROUP`] keys.
    #[inline(always)]
    fn fill_keys<S: Simd>(&self, simd: S, keys: &mut [u64], place: impl Fn(usize) -> [S::u64s; 3]) {
        let (lanes, zero) = (S::u64s::LEN, S::u64s::splat(simd, 0));
        let narrow = u32::from(self.draw == Draw::Narrow);
        for (group, keys) in keys.chunks_exact_mut(WAYS * lanes).enumerate() {
            let (mut inputs, mut rows) = ([[zero; 3]; WAYS], [zero; WAYS]);
            for way in 0..WAYS {
                let [seed, thread, row] = place((group * WAYS + way) * lanes);
                (inputs[way], rows[way]) = ([seed, thread & LOW, (row >> (1 + narrow)) & LOW], row);
            }
            for (way, words) in philox::blocks::<S>(inputs).into_iter().enumerate() {
                let first_half = (rows[way] & (1 << narrow)).simd_eq(0);
                let high = first_half.select(words[0], words[2]);
                let low = first_half.select(words[1], words[3]);
                // Each arm is the draw modulo 2^64 - 1 or 2^32 - 1, without a division.
                let (value, modulus) = match self.draw {
                    Draw::Wide => (high << 32 | low, u64::MAX),
                    Draw::Folded => (((high + low) & LOW) + ((high + low) >> 32), LOW),
                    Draw::Narrow => ((rows[way] & 1).simd_eq(0).select(high, low), LOW),
                };
                let key = value
                    .simd_eq(modulus)
                    .select(zero, value & ((1 << self.key_bits) - 1));
                key.store_slice(&mut keys[way * lanes..][..lanes]);
            }
        }
    }

    /// The sort key of each of up to [`CHUNK`] elements, under the seed beside it.
    pub(crate) fn keys(&self, seeds: &[u64], elements: &[u32]) -> [u64; CHUNK] {
        let (mut inputs, mut keys) = ([[0; CHUNK]; 3], [0; CHUNK]);
        let [all_seeds, threads, rows] = &mut inputs;
        all_seeds[..seeds.len()].copy_from_slice(seeds);
        vectorized!(_ => for ((thread, row), &element) in threads.iter_mut().zip(rows).zip(elements) {
            *row = (u64::from(element) * self.thread_reciprocal) >> 42;
            *thread = u64::from(element) - *row * u64::from(self.threads);
        });
        let count = seeds.len().next_multiple_of(GROUP);
        vectorized!(simd => self.listed_keys(simd, &inputs, &mut keys[..count]));
        keys
    }

    #[inline(always)]
    fn listed_keys<S: Simd>(&self, simd: S, inputs: &[[u64; CHUNK]; 3], keys: &mut [u64]) {
        self.fill_keys(
            simd,
            keys,
            #[inline(always)]
            |at| {
                let lanes = at..at + S::u64s::LEN;
                [
                    S::u64s::from_slice(simd, &inputs[0][lanes.clone()]),
                    S::u64s::from_slice(simd, &inputs[1][lanes.clone()]),
                    S::u64s::from_slice(simd, &inputs[2][lanes]),
                ]
            },
        );
    }

    /// Hands `visit` the sort keys of all elements, a chunk at a time, until it breaks off.
    /// A chunk is padded to whole groups with keys above every real one.
    fn for_all_keys<T>(
        &self,
        seed: u64,
        mut visit: impl FnMut(Range<u32>, &[u64]) -> ControlFlow<T>,
    ) -> Option<T> {
        let mut keys = [0; CHUNK];
        let mut start = 0;
        while start < self.n {
            let (row, thread) = (start / self.threads, start % self.threads);
            let count = (CHUNK as u32)
                .min(self.threads - thread)
                .min(self.n - start) as usize;
            let padded = &mut keys[..count.next_multiple_of(GROUP)];
            vectorized!(simd => self.row_keys(simd, seed, thread, row, padded));
            padded[count..].fill(u64::MAX);
            if let ControlFlow::Break(result) = visit(start..start + count as u32, padded) {
                return Some(result);
            }
            start += count as u32;
        }
        None
    }

    #[inline(always)]
    fn row_keys<S: Simd>(&self, simd: S, seed: u64, first: u32, row: u32, keys: &mut [u64]) {
        let threads = S::u64s::from_fn(simd, |lane| u64::from(first) + lane as u64);
        let (seed, row) = (S::u64s::splat(simd, seed), S::u64s::splat(simd, row.into()));
        self.fill_keys(
            simd,
            keys,
            #[inline(always)]
            |at| [seed, threads + at as u64, row],
        );
    }

    /// Counts the elements whose key is below `band`, and lists those inside it as
    /// `key << ELEMENT_BITS | element`, which sorts as torch's stable sort does.
    fn survey(&self, seed: u64, band: &Range<u64>) -> (usize, Vec<u64>) {
        let (mut below, mut inside) = (0, Vec::with_capacity(4 * CHUNK));
        let mut picked = [0; CHUNK + GROUP];
        self.for_all_keys::<()>(seed, |Range { start, .. }, keys| {
            let (lower, count) = vectorized!(simd => pick(simd, keys, start, band, &mut picked));
            below += lower;
            inside.extend_from_slice(&picked[..count]);
            ControlFlow::Continue(())
        });
        (below, inside)
    }

    fn all_keys(&self) -> Range<u64> {
        0..1 << self.key_bits
    }

    /// Shuffles a run of equal keys that starts at `position` of the sorted order.
    fn shuffle_tie(&self, seed: u64, position: usize, run: &mut [u64]) {
        let words =
            (self.first_tie_block..).flat_map(|block| philox::block(seed, position as u64, block));
        for (last, word) in (1..run.len()).rev().zip(words) {
            run.swap(last, word as usize % (last + 1));
        }
    }

    pub(crate) fn permutation(&self, seed: u64) -> Vec<u32> {
        let (_, mut sorted) = self.survey(seed, &self.all_keys());
        sorted.sort_unstable();
        let mut position = 0;
        for run in sorted.chunk_by_mut(|a, b| a >> ELEMENT_BITS == b >> ELEMENT_BITS) {
            self.shuffle_tie(seed, position, run);
            position += run.len();
        }
        sorted.into_iter().map(element_of).collect()
    }

    /// The sort keys among which the k-th smallest lies for all but 1 in 10^18 seeds.
    pub(crate) fn likely_cutoffs(&self, k: u32) -> Range<u64> {
        let (n, k, unlikely) = (u64::from(self.n), u64::from(k), 0.5e-18_f64.ln());
        // The largest share of all keys that `count` of the elements are unlikely to fall in.
        let safe_share = |count| {
            let (mut safe, mut unsafe_share) = (0.0, 1.0);
            for _ in 0..24 {
                let share = 0.5 * (safe + unsafe_share);
                match binomial_ln_tail(count, n, share) < unlikely {
                    true => safe = share,
                    false => unsafe_share = share,
                }
            }
            safe
        };
        let end = self.all_keys().end;
        (safe_share(k) * end as f64) as u64..end - (safe_share(n - k + 1) * end as f64) as u64
    }

    /// The exact end of the first `k` entries. `likely` only saves time.
    pub(crate) fn cutoff(&self, seed: u64, k: u32, likely: &Range<u64>) -> Cutoff {
        let (below, mut inside) = self.survey(seed, likely);
        let Some(rank) = (k as usize - 1)
            .checked_sub(below)
            .filter(|&rank| rank < inside.len())
        else {
            return self.cutoff(seed, k, &self.all_keys());
        };
        let key = *inside.select_nth_unstable(rank).1 >> ELEMENT_BITS;
        let smaller = inside
            .iter()
            .filter(|&&entry| entry >> ELEMENT_BITS < key)
            .count();
        inside.retain(|entry| entry >> ELEMENT_BITS == key);
        inside.sort_unstable();
        self.shuffle_tie(seed, below + smaller, &mut inside);
        let tied_outside = inside[rank + 1 - smaller..]
            .iter()
            .copied()
            .map(element_of)
            .collect();
        Cutoff { key, tied_outside }
    }

    /// Whether the element with this sort `key` is among the first `k`, unless a tie leaves
    /// that open. It stops as soon as the keys still to come could only change the
    /// answer for 1 in 10^18 seeds, which on average saves a third of them.
    pub(crate) fn is_clearly_in_prefix(&self, seed: u64, k: u32, key: u64) -> Option<bool> {
        // Bernstein's inequality, with a union bound over the chunks.
        const LN_ODDS: f64 = 50.0;
        let share = key as f64 / self.all_keys().end as f64;
        let (mut below, mut up_to) = (0, 0);
        self.for_all_keys(seed, |elements, keys| {
            vectorized!(_ => {
                below += keys.iter().filter(|&&other| other < key).count();
                up_to += keys.iter().filter(|&&other| other <= key).count();
            });
            let left = f64::from(self.n - elements.end);
            // The element itself, and chance ties with it, may be among those to come.
            let slack = 2.0 + left / self.all_keys().end as f64;
            let margin =
                (2.0 * left * share * (1.0 - share) * LN_ODDS).sqrt() + LN_ODDS * 2.0 / 3.0 + slack;
            let (expected, margin) = if left > 0.0 {
                (left * share, margin)
            } else {
                (0.0, 0.0)
            };
            if up_to as f64 + expected + margin <= k.into() {
                ControlFlow::Break(true)
            } else if below as f64 + expected - margin >= k.into() {
                ControlFlow::Break(false)
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    /// Sets the bit of each element that `cutoff` admits, and clears the others.
    pub(crate) fn prefix_bits(&self, seed: u64, cutoff: &Cutoff, bits: &mut [u8]) {
        self.for_all_keys::<()>(seed, |Range { start, .. }, keys| {
            let mut flags = [0; CHUNK];
            vectorized!(_ => {
                flags.iter_mut().zip(keys).for_each(|(flag, &key)| *flag = (key <= cutoff.key).into());
                pack_flags(&flags[..keys.len()], &mut bits[start as usize / 8..]);
});
ControlFlow::Continue(())
        });
        for element in &cutoff.tied_outside {
            bits[*element as usize / 8] &= !(1 << (element % 8));
        }
    }
}

fn element_of(entry: u64) -> u32 {
    entry as u32 & (MAX_VOCAB_SIZE - 1)
}

/// [`Shuffle::survey`] for one chunk: how many keys are below `band`, and how many were picked.
#[inline(always)]
fn pick<S: Simd>(
    simd: S,
    keys: &[u64],
    start: u32,
    band: &Range<u64>,
    picked: &mut [u64],
) -> (usize, usize) {
    let mut elements = S::u64s::from_fn(simd, |lane| u64::from(start) + lane as u64);
    let (mut below, mut count) = (0, 0);
    for keys in keys.chunks_exact(S::u64s::LEN) {
        let keys = S::u64s::from_slice(simd, keys);
        let inside = (keys - band.start).simd_lt(band.end - band.start);
        (keys << ELEMENT_BITS | elements)
            .compress(inside)
            .store_slice(&mut picked[count..][..S::u64s::LEN]);
        count += inside.to_bitmask().count_ones() as usize;
        below += keys.simd_lt(band.start).to_bitmask().count_ones() as usize;
        elements += S::u64s::LEN as u64;
    }
    (below, count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::bit;
    use crate::simd::for_each_level;

    fn shuffle(threads: u32, torch: TorchEra, n: u32) -> Shuffle {
        Shuffle::new(Gpu { threads, torch }, n)
    }

    #[test]
    fn known_permutations() {
        for_each_level(|| {
            let head = |threads, n| {
                shuffle(threads, TorchEra::Current, n).permutation(15485863)[..6].to_vec()
            };
            assert_eq!(head(221184, 32000), [26322, 9324, 23465, 6074, 21699, 2578]);
            assert_eq!(head(221184, 50265), [26322, 9324, 6074, 2578, 38447, 36673]);
            assert_eq!(head(40960, 50265), [26322, 9324, 47627, 6074, 2578, 38447]);
        });
    }

    #[test]
    fn key_widths_change_where_torch_changes_them() {
        for (n, bits) in [
            (21273, 32),
            (30084, 33),
            (42545, 34),
            (120336, 37),
            (962685, 43),
        ] {
            assert_eq!(shuffle(256, TorchEra::Current, n).key_bits, bits);
            assert_eq!(shuffle(256, TorchEra::Current, n - 1).key_bits, bits - 1);
        }
        assert!(shuffle(256, TorchEra::Current, MAX_VOCAB_SIZE).key_bits + ELEMENT_BITS < 64);
    }

    #[test]
    fn cutoffs_agree_with_the_whole_sort_ties_included() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut split_ties = 0;
        for (n, seeds) in [
            (2, 200),
            (5, 500),
            (12, 500),
            (700, 10),
            (3000, 3),
            (50257, 1),
        ] {
            for torch in [TorchEra::UpTo2_6, TorchEra::Current] {
                let shuffle = shuffle(768, torch, n);
                let elements: Vec<u32> = (0..n).collect();
                for _ in 0..seeds {
                    let (seed, k) = (random.u64(..), random.u32(1..n));
                    let order = shuffle.permutation(seed);
                    // The second band misses the cutoff, which must only cost time.
                    let bands = [shuffle.likely_cutoffs(k), 0..1];
                    for_each_level(|| {
                        let cutoff = shuffle.cutoff(seed, k, &bands[random.usize(..2)]);
                        assert!(bands[0].contains(&cutoff.key));
                        split_ties += cutoff.tied_outside.len();
                        let mut bits = vec![0xff; n.div_ceil(8) as usize];
                        shuffle.prefix_bits(seed, &cutoff, &mut bits);
                        let keys: Vec<u64> = elements
                            .chunks(CHUNK)
                            .flat_map(|elements| {
                                shuffle.keys(&vec![seed; elements.len()], elements)
                            })
                            .collect();
                        for at in [k - 1, k, k.saturating_sub(n / 100), random.u32(..n)] {
                            let key = keys[order[at as usize] as usize];
                            let expected = (key != cutoff.key || cutoff.tied_outside.is_empty())
                                .then_some(at < k);
                            assert_eq!(shuffle.is_clearly_in_prefix(seed, k, key), expected);
                        }
                        for (at, &element) in (0..).zip(&order) {
                            assert_eq!(bit(&bits, element), at < k);
                            assert_eq!(cutoff.admits(keys[element as usize], element), at < k);
                        }
                    });
                }
            }
        }
        assert!(split_ties > 20);
    }

    #[test]
    fn torch_versions() {
        assert_eq!(TorchEra::of("2.0.1"), Some(TorchEra::UpTo2_4));
        assert_eq!(TorchEra::of("2.6.0+cu124"), Some(TorchEra::UpTo2_6));
        assert_eq!(TorchEra::of("2.10"), Some(TorchEra::Current));
        assert_eq!(TorchEra::of("1.8"), None);
        assert_eq!(TorchEra::of("new"), None);
    }
}
