//! Removes repeated (seed, token) pairs.
//!
//! A hash set spends its time on mispredicted branches and on being cleared. Here each slot first
//! takes the earliest position that hashes to it. A position that then finds itself is new, one
//! that finds its equal is a repeat, and the few that find a stranger go into another round.

use std::hash::{BuildHasher, RandomState};

use crate::simd::{flagged, vectorized};

const BLOCK: usize = 512;

pub(super) struct Distinct {
    /// Random, so that no document can be built to collide.
    salt: u64,
    slots: Vec<u32>,
    owners: Vec<u32>,
    pending: Vec<u32>,
}

impl Default for Distinct {
    fn default() -> Self {
        let [slots, owners, pending] = Default::default();
        Self {
            salt: RandomState::new().hash_one(0),
            slots,
            owners,
            pending,
        }
    }
}

impl Distinct {
    /// Makes room for `count` pairs, and returns a new hash from them to slots above 0.
    fn new_round(&mut self, count: usize) -> impl Fn(u64, u32) -> u32 + use<> {
        let size = (8 * count)
            .clamp(1 << 12, 1 << 16)
            .max(2 * count)
            .next_power_of_two();
        if self.owners.len() < size {
            self.owners.resize(size, 0);
        }
        let [a, b] = [(); 2].map(|()| {
            self.salt = self
                .salt
                .wrapping_mul(0xd134_2543_de82_ef95)
                .wrapping_add(1);
            (self.salt ^ self.salt >> 32) | 1
        });
        let shift = 64 - size.ilog2();
        move |seed, token| {
            ((seed
                .wrapping_mul(a)
                .wrapping_add(b.wrapping_mul(token.into()))
                >> shift) as u32)
                .max(1)
        }
    }

    /// Clears the flag of each position whose pair is at an earlier flagged position.
    pub(super) fn clear_repeats(&mut self, seeds: &[u64], tokens: &[u32], flags: &mut [u8]) {
        self.find_repeats(seeds, tokens, flags, |_, _| {});
    }

    /// As [`Self::clear_repeats`], and gives `found` each repeat with its pair's first position.
    pub(super) fn find_repeats(
        &mut self,
        seeds: &[u64],
        tokens: &[u32],
        flags: &mut [u8],
        mut found: impl FnMut(usize, usize),
    ) {
        let (seeds, tokens) = (&seeds[..flags.len()], &tokens[..flags.len()]);
        self.first_round(seeds, tokens, flags, &mut found);
        while !self.pending.is_empty() {
            let hash = self.new_round(self.pending.len());
            let slot = |at: u32| hash(seeds[at as usize], tokens[at as usize]) as usize;
            let owners = &mut self.owners[..];
            self.pending
                .iter()
                .rev()
                .for_each(|&at| owners[slot(at)] = at);
            self.pending.retain(|&at| {
                let (owner, at) = (owners[slot(at)] as usize, at as usize);
                let is_stranger = (seeds[owner] != seeds[at]) | (tokens[owner] != tokens[at]);
                flags[at] = u8::from(is_stranger | (owner == at));
                if flags[at] == 0 {
                    found(at, owner);
                }
                is_stranger
            });
        }
    }

    /// The round that all positions take part in, laid out for vector instructions.
    fn first_round(
        &mut self,
        seeds: &[u64],
        tokens: &[u32],
        flags: &mut [u8],
        found: &mut impl FnMut(usize, usize),
    ) {
        let hash = self.new_round(flags.len());
        self.slots.resize(flags.len(), 0);
        let all = self.slots.iter_mut().zip(seeds).zip(tokens).zip(&*flags);
        vectorized!(_ => for (((slot, &seed), &token), &flag) in all {
            *slot = if flag == 1 { hash(seed, token) } else { 0 };
        });
        // The length is a power of two, so masking changes no slot, and spares the bounds checks.
        let last = self.owners.len() - 1;
        let owners = &mut self.owners[..=last];
        for (&slot, at) in self.slots.iter().zip(0..flags.len() as u32).rev() {
            owners[slot as usize & last] = at;
        }

        for (slots, start) in self.slots.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
            slots
                .iter_mut()
                .for_each(|slot| *slot = owners[*slot as usize & last]);
            let (mut lost, mut strangers, mut count) = ([0; BLOCK], [0; BLOCK], 0);
            let block = lost
                .iter_mut()
                .zip(&*slots)
                .zip(&flags[start..])
                .enumerate();
            vectorized!(_ => for (offset, ((lost, &owner), flag)) in block {
                *lost = flag & u8::from(owner != start as u32 + offset as u32);
            });
            for offset in flagged(&lost) {
                let (owner, at) = (slots[offset] as usize, start + offset);
                let is_stranger = (seeds[owner] != seeds[at]) | (tokens[owner] != tokens[at]);
                flags[at] = is_stranger.into();
                if !is_stranger {
                    found(at, owner);
                }
                strangers[count] = at as u32;
                count += usize::from(is_stranger);
            }
            self.pending.extend(&strangers[..count]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_a_hash_set_keeps() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut distinct = Distinct::default();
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
