//! Keys that marked nothing. What they flag in a corpus is what chance flags there.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};

use crate::Key;
use crate::detect::{Evidence, Units};
use crate::lexical::Cells;
use crate::schemes::{Graded, Totals};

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
        let green_lanes = (key.gamma() * 65536.0) as u16;
        let mut scores = [0; DECOYS];
        let mut coins = units.coins();
        let (mut blocks, mut firsts) = (Vec::with_capacity(512), Vec::with_capacity(256));
        loop {
            blocks.clear();
            firsts.clear();
            for (seed, token, _) in coins.by_ref().take(256) {
                // With a table, a context has one draw, and each band its own share of the values.
                let (token, band) = key
                    .band_table()
                    .map_or((token, 0), |it| (0, it.band(token)));
                let draw = u128::from(seed) << 64 | u128::from(token) << 32;
                blocks.extend([draw.to_le_bytes(), (draw | 1).to_le_bytes()]);
                firsts.push(u16::from(band) * green_lanes);
            }
            if blocks.is_empty() {
                return scores;
            }
            self.0
                .encrypt_blocks(Block::cast_slice_from_core_mut(&mut blocks));
            let lanes = blocks.as_flattened().as_chunks::<2>().0;
            for (lanes, &first) in lanes.as_chunks::<DECOYS>().0.iter().zip(&firsts) {
                for (score, lane) in scores.iter_mut().zip(lanes) {
                    let offset = u16::from_le_bytes(*lane).wrapping_sub(first);
                    *score += u32::from(offset < green_lanes);
                }
            }
        }
    }
}
