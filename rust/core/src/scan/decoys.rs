//! Keys that marked nothing. What they flag in a corpus is what chance flags there.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};

use crate::Key;
use crate::detect::{Evidence, Units};
use crate::lexical::Cells;
use crate::schemes::greenlist::{BATCH, CIPHER_WIDTH};
use crate::schemes::{Graded, Totals};
use crate::simd::vectorized;

/// The number of decoy keys: the 16-bit lanes of two AES blocks.
pub const DECOYS: usize = 16;

/// Each decoy makes a fresh keyed draw wherever the real key makes one. That is what another
/// key of the same scheme does, at a small part of the cost.
pub(super) struct Decoys(Aes256Enc);

impl Decoys {
    pub(super) fn new(secret: [u8; 32]) -> Self {
        Self(Aes256Enc::new(&secret.into()))
    }

    /// Each decoy's sum of the levels of its own targets.
    pub(super) fn lexical_scores(&self, cells: &Cells<'_>) -> [u32; DECOYS] {
        let mut scores = [0; DECOYS];
        for (cell, levels) in cells.levels() {
            let draw = u128::from(cell.group) << 64 | u128::from(cell.context) << 32;
            let mut blocks = [draw.to_le_bytes(), (draw | 1).to_le_bytes()];
            self.0
                .encrypt_blocks(Block::cast_slice_from_core_mut(&mut blocks));
            for (score, lane) in scores.iter_mut().zip(blocks.as_flattened().as_chunks().0) {
                *score += levels[usize::from(u16::from_le_bytes(*lane)) % levels.len()];
            }
        }
        scores
    }

    /// Each decoy's evidence, where the real key made these `draws`.
    pub(super) fn evidence(&self, scheme: &dyn Graded, draws: &[u64]) -> [Evidence; DECOYS] {
        let mut totals = Totals::default();
        std::array::from_fn(|decoy| {
            let block = |&draw| (u128::from(draw) << 64 | decoy as u128).to_le_bytes();
            let mut blocks: Vec<_> = draws.iter().map(block).collect();
            self.0
                .encrypt_blocks(Block::cast_slice_from_core_mut(&mut blocks));
            let draws: Vec<_> = blocks
                .iter()
                .map(|&it| u128::from_le_bytes(it) as u64)
                .collect();
            scheme.weigh(&draws, &mut totals)
        })
    }

    /// Each decoy's green count among the `units` of `key`.
    pub(super) fn scores(&self, units: &Units, key: &Key) -> [u32; DECOYS] {
        let (green_lanes, table) = ((key.gamma() * 65536.0) as u16, key.band_table());
        let mut scores = [0; DECOYS];
        let (mut blocks, mut firsts) = ([[[0; 16]; 2]; BATCH], [0; BATCH]);
        let batches = units
            .seeds
            .chunks(BATCH)
            .zip(units.ids[units.first..].chunks(BATCH));
        for ((seeds, tokens), counted) in batches.zip(units.counted.chunks(BATCH)) {
            // With a table, a context has one draw, and each band its own share of the values.
            if let Some(table) = table {
                let all = firsts.iter_mut().zip(tokens);
                all.for_each(|(first, &it)| *first = u16::from(table.band(it)) * green_lanes);
            }
            for ((blocks, &seed), &token) in blocks.iter_mut().zip(seeds).zip(tokens) {
                let draw = u128::from(seed) << 64 | u128::from(table.map_or(token, |_| 0)) << 32;
                *blocks = [draw.to_le_bytes(), (draw | 1).to_le_bytes()];
            }
            let used = &mut blocks[..seeds.len().next_multiple_of(CIPHER_WIDTH / 2)];
            self.0
                .encrypt_blocks(Block::cast_slice_from_core_mut(used.as_flattened_mut()));
            vectorized!(_ => {
                let mut sums = [0_u16; DECOYS];
                for ((&blocks, &first), &counted) in blocks.iter().zip(&firsts).zip(counted) {
                    let lanes: [u16; DECOYS] = bytemuck::cast(blocks);
                    let below = green_lanes * u16::from(counted);
                    for (sum, lane) in sums.iter_mut().zip(lanes) {
                        *sum += u16::from(u16::from_le(lane).wrapping_sub(first) < below);
                    }
                }
                scores.iter_mut().zip(sums).for_each(|(score, sum)| *score += u32::from(sum));
            });
        }
        scores
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Count;
    use crate::schemes::Scheme;

    #[test]
    fn the_scores_are_those_of_single_blocks_on_every_instruction_set() {
        let key = Key::generate("scheme = 'greenlist'".parse().unwrap()).unwrap();
        let (decoys, mut random) = (Decoys::new([3; 32]), fastrand::Rng::with_seed(2));
        let mut units = Units::default();
        units.ids = (0..700).map(|_| random.u32(..12)).collect();
        units.select(&key, &Scheme::of(&key, 0).unwrap(), Count::Distinct);
        units.green.clone_from(&units.counted);

        let mut expected = [0; DECOYS];
        for (seed, token, _) in units.coins() {
            for (decoy, score) in expected.iter_mut().enumerate() {
                let draw = u128::from(seed) << 64 | u128::from(token) << 32 | (decoy / 8) as u128;
                let mut block = Block::from(draw.to_le_bytes());
                decoys.0.encrypt_block(&mut block);
                let lane = u16::from_le_bytes(block.as_chunks().0[decoy % 8]);
                *score += u32::from(f64::from(lane) < key.gamma() * 65536.0);
            }
        }
        crate::simd::for_each_level(|| assert_eq!(decoys.scores(&units, &key), expected));
    }
}
