//! Keys that marked nothing. What they flag in a corpus is what chance flags there.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};

use crate::detect::{Evidence, Units};

/// The number of decoy keys: the 16-bit lanes of two AES blocks.
pub const DECOYS: usize = 16;

/// Each decoy tosses a fresh keyed coin for every unit of the real key. That is what another
/// key of the same scheme does, at a small part of the cost.
pub(super) struct Decoys(Aes256Enc);

impl Decoys {
    pub(super) fn new(secret: [u8; 32]) -> Self {
        Self(Aes256Enc::new(&secret.into()))
    }

    pub(super) fn weigh(&self, units: &Units, real: Evidence) -> [Evidence; DECOYS] {
        let threshold = (real.gamma * 65536.0) as u16;
        let mut scores = [0_u32; DECOYS];
        let mut coins = units.coins();
        let mut blocks = Vec::with_capacity(512);
        loop {
            blocks.clear();
            for (seed, token, _) in coins.by_ref().take(256) {
                let unit = u128::from(seed) << 64 | u128::from(token) << 32;
                blocks.extend([unit.to_le_bytes(), (unit | 1).to_le_bytes()]);
            }
            if blocks.is_empty() {
                return scores.map(|score| Evidence {
                    score: score.into(),
                    ..real
                });
            }
            self.0
                .encrypt_blocks(Block::cast_slice_from_core_mut(&mut blocks));
            for lanes in blocks
                .as_flattened()
                .as_chunks::<2>()
                .0
                .as_chunks::<DECOYS>()
                .0
            {
                for (score, lane) in scores.iter_mut().zip(lanes) {
                    *score += u32::from(u16::from_le_bytes(*lane) < threshold);
                }
            }
        }
    }
}
