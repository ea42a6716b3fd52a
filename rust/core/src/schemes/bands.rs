//! The `bands` scheme, as specified in `docs/schemes.md`. Its output is frozen.

use std::sync::Arc;

use super::greenlist::{BATCH, Native, NativeSettings, Purpose};
use super::{GreenList, Windows};
use crate::bands::{BandTable, PAD};
use crate::key::Vocabulary;
use crate::simd::vectorized;

/// The bits of a token in a seed.
pub(crate) const TOKEN_BITS: u32 = 20;

pub(crate) struct Bands {
    native: Native,
    vocabulary: Vocabulary,
    table: Option<Arc<BandTable>>,
}

impl Bands {
    pub(crate) fn new(
        settings: &NativeSettings,
        gamma: f64,
        vocabulary: Vocabulary,
        table: Option<Arc<BandTable>>,
    ) -> Self {
        Self {
            native: Native::new(settings, gamma),
            vocabulary,
            table,
        }
    }

    fn green_bands(&self, seeds: &[u64], bands: &mut [u8]) {
        let last = self.table.as_ref().map_or(0, |table| table.count() - 1) as u8;
        let mut blocks = [[0; 16]; BATCH];
        for (seeds, bands) in seeds.chunks(BATCH).zip(bands.chunks_mut(BATCH)) {
            vectorized!(_ => {
                let inputs = seeds.iter().map(|&seed| (seed, 0));
                self.native.encrypt(Purpose::Band, inputs, &mut blocks);
                for (band, block) in bands.iter_mut().zip(&blocks) {
                    *band = block[0] & last;
                }
            });
        }
    }
}

impl Windows for Bands {
    fn context(&self) -> usize {
        2
    }

    fn lead(&self, _prompt_len: usize) -> usize {
        0
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        let pair = |older: u32, newer: u32| u64::from(older) << TOKEN_BITS | u64::from(newer);
        seeds.clear();
        seeds.extend([pair(PAD, PAD), pair(PAD, ids.first().copied().unwrap_or(0))]);
        seeds.resize(ids.len(), 0);
        let contexts = ids.iter().zip(ids.iter().skip(1));
        let rest = seeds.get_mut(2..).unwrap_or_default().iter_mut();
        vectorized!(_ => for (seed, (&older, &newer)) in rest.zip(contexts) {
            *seed = pair(older, newer);
        });
        // PAD is all ones, so it covers whatever id was there.
        for at in self.vocabulary.special_positions(ids) {
            let covers = [pair(0, PAD), pair(PAD, 0)];
            for (seed, cover) in seeds[at + 1..].iter_mut().zip(covers) {
                *seed |= cover;
            }
        }
    }
}

impl GreenList for Bands {
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]) {
        let Some(table) = &self.table else {
            return self.native.keep_green(seeds, tokens, green);
        };
        let mut bands = [0; BATCH];
        let batches = seeds.chunks(BATCH).zip(tokens.chunks(BATCH));
        for ((seeds, tokens), green) in batches.zip(green.chunks_mut(BATCH)) {
            self.green_bands(seeds, &mut bands);
            for ((green, &band), &token) in green.iter_mut().zip(&bands).zip(tokens) {
                *green &= u8::from(table.band(token) == band);
            }
        }
    }

    fn mask(&self, seed: u64, bits: &mut [u8]) {
        let Some(table) = &self.table else {
            return self.native.mask(seed, bits);
        };
        let mut green = [0];
        self.green_bands(&[seed], &mut green);
        for (byte, eight) in bits.iter_mut().zip(table.bands().chunks(8)) {
            let with = |byte, &band| byte << 1 | u8::from(band == green[0]);
            *byte = eight.iter().rev().fold(0, with);
        }
    }
}
