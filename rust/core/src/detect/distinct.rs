//! Removes repeated (seed, token) pairs.
//!
//! A hash set spends its time on mispredicted branches and on being cleared. Here each slot first
//! takes the earliest position that hashes to it. A position that then finds itself is new, one
//! that finds its equal is a repeat, and the few that find a stranger go into another round.

use std::hash::{BuildHasher, RandomState};

pub(super) struct Distinct {
    /// Random, so that no document can be built to collide.
    salt: u64,
    owners: Vec<u32>,
    slots: Vec<u32>,
    pending: Vec<u32>,
}

impl Default for Distinct {
    fn default() -> Self {
        let salt = RandomState::new().hash_one(0);
        Self {
            salt,
            owners: Vec::new(),
            slots: Vec::new(),
            pending: Vec::new(),
        }
    }
}

impl Distinct {
    fn multiplier(&mut self) -> u64 {
        self.salt = self
            .salt
            .wrapping_mul(0xd134_2543_de82_ef95)
            .wrapping_add(1);
        (self.salt ^ self.salt >> 32) | 1
    }

    /// Keeps, of the ascending `positions`, the first with each pair. Their order is lost.
    pub(super) fn retain_first(&mut self, seeds: &[u64], tokens: &[u32], positions: &mut Vec<u32>) {
        let tokens = &tokens[..seeds.len()];
        std::mem::swap(positions, &mut self.pending);
        positions.resize(self.pending.len() + 1, 0);
        let mut kept = 0;
        while !self.pending.is_empty() {
            let count = self.pending.len();
            let size = (8 * count).min(1 << 16).max(count).next_power_of_two();
            if self.owners.len() < size {
                self.owners.resize(size, 0);
            }
            let (a, b, shift) = (self.multiplier(), self.multiplier(), 64 - size.ilog2());
            self.slots.resize(count, 0);
            let (owners, pending) = (&mut self.owners[..size], &mut self.pending[..]);

            for (slot, &at) in self.slots.iter_mut().zip(&*pending).rev() {
                let (seed, token) = (seeds[at as usize], u64::from(tokens[at as usize]));
                *slot = (seed.wrapping_mul(a).wrapping_add(token.wrapping_mul(b)) >> shift) as u32;
                owners[*slot as usize] = at;
            }
            let mut undecided = 0;
            for (index, &slot) in self.slots.iter().enumerate() {
                let (at, owner) = (pending[index], owners[slot as usize]);
                positions[kept] = at;
                kept += usize::from(owner == at);
                pending[undecided] = at;
                let (at, owner) = (at as usize, owner as usize);
                undecided +=
                    usize::from((seeds[owner] != seeds[at]) | (tokens[owner] != tokens[at]));
            }
            self.pending.truncate(undecided);
        }
        positions.truncate(kept);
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
            let mut positions: Vec<u32> = (0..len).filter(|_| random.u8(..10) > 0).collect();

            let (mut seen, mut expected) = (std::collections::HashSet::new(), positions.clone());
            expected.retain(|&at| seen.insert((seeds[at as usize], tokens[at as usize])));
            distinct.retain_first(&seeds, &tokens, &mut positions);
            positions.sort_unstable();
            assert_eq!(positions, expected);
        }
    }
}
