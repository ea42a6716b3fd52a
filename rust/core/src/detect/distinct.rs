//! Removes repeated (seed, token) pairs.
//!
//! A hash set spends its time on mispredicted branches and on being cleared. Here one pass without
//! branches links each position to the latest one that hashed to the same slot. Most have none and
//! are new. The rest follow the links, and nearly always stop at the first.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use prefetch_index::prefetch_index;

use crate::simd::{flagged, vectorized};

const BLOCK: usize = 512;
/// A table with more slots, and its document, lie outside the nearer caches.
const CACHED_SLOTS: usize = 1 << 16;

pub(super) struct Distinct {
    /// Random, so that no document can be built to collide.
    salts: [u64; 2],
    /// For each slot, its latest position. Those go on rising from one call to the next, so that
    /// nothing has to be cleared.
    latest: Vec<u32>,
    next_position: u32,
    /// For each position, an earlier one, or any larger number if its slot had none.
    links: Vec<u32>,
}

impl Default for Distinct {
    fn default() -> Self {
        Self {
            salts: [0, 1].map(|it| RandomState::new().hash_one(it) | 1),
            latest: Vec::new(),
            next_position: 1,
            links: Vec::new(),
        }
    }
}

impl Distinct {
    /// Clears the flag of each position whose pair is at an earlier flagged position.
    pub(super) fn clear_repeats(&mut self, seeds: &[u64], tokens: &[u32], flags: &mut [u8]) {
        self.find_repeats(seeds, tokens, flags, |_, _| {});
    }

    /// As [`Self::clear_repeats`], and gives `found` each repeat, in order, with the latest
    /// position that had its pair.
    pub(super) fn find_repeats(
        &mut self,
        seeds: &[u64],
        tokens: &[u32],
        flags: &mut [u8],
        mut found: impl FnMut(usize, usize),
    ) {
        let (seeds, tokens) = (&seeds[..flags.len()], &tokens[..flags.len()]);
        self.link(seeds, tokens, flags);
        let links = &self.links[..flags.len()];
        for start in (0..links.len()).step_by(BLOCK) {
            let mut linked = [0; BLOCK];
            let block = linked.iter_mut().zip(&links[start..]).zip(&flags[start..]);
            vectorized!(_ => {
                let start = start as u32;
                for (offset, ((linked, &link), flag)) in block.enumerate() {
                    *linked = flag & u8::from(link < start + offset as u32);
                }
            });
            let linked = || flagged(&linked).map(|offset| start + offset);
            if links.len() > CACHED_SLOTS {
                for other in linked().map(|at| links[at] as usize) {
                    prefetch_index(seeds, other);
                    prefetch_index(tokens, other);
                    prefetch_index(links, other);
                }
            }
            for at in linked() {
                let mut other = links[at] as usize;
                let is_new = loop {
                    let differs = (seeds[other] != seeds[at]) | (tokens[other] != tokens[at]);
                    let next = links[other] as usize;
                    // Kept as one condition, which is easy to predict where neither half is.
                    if !black_box(differs & (next < other)) {
                        break differs;
                    }
                    other = next;
                };
                flags[at] = is_new.into();
                if !is_new {
                    found(at, other);
                }
            }
        }
    }

    fn link(&mut self, seeds: &[u64], tokens: &[u32], flags: &[u8]) {
        let count = flags.len();
        let size = (8 * count).clamp(1 << 12, CACHED_SLOTS).max(2 * count);
        let size = size.next_power_of_two();
        if self.next_position.checked_add(count as u32).is_none() {
            (self.latest, self.next_position) = (Vec::new(), 1);
        }
        self.latest.resize(self.latest.len().max(size), 0);
        self.links.resize(self.links.len().max(count), 0);
        // Slot 0 takes the positions without a flag.
        let all = self.links.iter_mut().zip(seeds).zip(tokens).zip(flags);
        vectorized!(_ => {
            let ([a, b], shift) = (self.salts, 64 - size.ilog2());
            for (((slot, &seed), &token), &flag) in all {
                let hash = seed.wrapping_mul(a).wrapping_add(b.wrapping_mul(token.into()));
                *slot = ((hash >> shift) as u32).max(1) & u32::from(flag).wrapping_neg();
            }
        });
        // Masking changes no slot, and spares the bounds checks.
        let (latest, first) = (&mut self.latest[..=size - 1], self.next_position);
        self.next_position += count as u32;
        for (link, position) in self.links.iter_mut().zip(first..self.next_position) {
            let slot = &mut latest[*link as usize & (size - 1)];
            *link = std::mem::replace(slot, position).wrapping_sub(first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_a_hash_set_keeps() {
        let mut random = fastrand::Rng::with_seed(5);
        // The positions wrap around on the way.
        let mut distinct = Distinct {
            next_position: u32::MAX - 30_000,
            ..Distinct::default()
        };
        for len in (0..200).chain([100_000, 3]) {
            let variety = random.u32(1..400);
            let seeds: Vec<u64> = (0..len)
                .map(|_| random.u64(..u64::from(variety)) << 55)
                .collect();
            let tokens: Vec<u32> = (0..len).map(|_| random.u32(..variety)).collect();
            let flags: Vec<u8> = (0..len).map(|_| u8::from(random.u8(..10) > 0)).collect();

            let mut seen = std::collections::HashSet::new();
            let is_first = |at: usize| flags[at] == 1 && seen.insert((seeds[at], tokens[at]));
            let expected: Vec<u8> = (0..len).map(is_first).map(u8::from).collect();
            crate::simd::for_each_level(|| {
                let mut flags = flags.clone();
                distinct.clear_repeats(&seeds, &tokens, &mut flags);
                assert_eq!(flags, expected);
            });
        }
    }
}
