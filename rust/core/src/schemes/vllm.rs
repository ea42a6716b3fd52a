//! vLLM's Gumbel-max watermark, on Philox.

use std::iter::repeat_n;

use sha2::{Digest, Sha256};

use super::graded::{fold_contexts, mix};
use super::{Graded, Totals, Windows, gumbel};
use crate::Score;
use crate::detect::Evidence;
use crate::rng::{COUNTERS, Counters};
use crate::simd::vectorized;

/// Stands for the tokens before a reply's first.
const NO_TOKEN: u32 = u32::MAX;
/// A draw holds each key's uniform in this many bits.
const BITS: usize = 24;

pub(crate) struct Vllm {
    keys: Vec<u64>,
    /// The second key's share.
    alpha: f64,
    context_width: usize,
}

#[inline(always)]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// vLLM rounds (m + 1) / (2^24 + 1) to float32, which gives the float just below (m + 1) / 2^24.
#[inline(always)]
fn uniform(draw: u64, key: usize) -> f64 {
    let above = ((draw >> (BITS * key)) as i32 & 0xff_ffff) + 1;
    f32::from_bits((above as f32 / 16_777_216.0).to_bits() - 1).into()
}

/// Turns the states of contexts into the draws of `tokens` under the key of this number.
fn draw(states: &mut Counters, (number, key): (usize, u64), tokens: &[u32], draws: &mut [u64]) {
    let Counters { keys, low, high } = states;
    let lanes = keys.iter_mut().zip(low).zip(high).zip(tokens);
    vectorized!(_ => for (((lane_key, low), high), &token) in lanes {
        *lane_key = key ^ pair((*high >> 32) as u32, 0x574D_544B);
        (*low, *high) = (pair(token >> 2, *low as u32), pair((*low >> 32) as u32, *high as u32));
    });
    states.encrypt(tokens.len());
    let lanes = draws.iter_mut().zip(&states.low).zip(&states.high);
    vectorized!(_ => for (((draw, &low), &high), &token) in lanes.zip(tokens) {
        let half = if token & 2 == 0 { low } else { high };
        *draw |= (half >> (32 * (token & 1) + 8) & 0xff_ffff) << (BITS * number);
    });
}

impl Vllm {
    /// With an `alpha`, two keys are derived from the secret.
    pub(crate) fn new(secret: u64, alpha: Option<f64>, context_width: usize) -> Self {
        let derived = |name: &str| {
            let digest = Sha256::new_with_prefix(name).chain_update(secret.to_be_bytes());
            u64::from_be_bytes(digest.finalize().as_chunks().0[0])
        };
        Self {
            keys: alpha.map_or(vec![secret], |_| vec![derived("key_a"), derived("key_b")]),
            alpha: alpha.unwrap_or(0.0),
            context_width,
        }
    }

    /// Writes the state of each of the first `count` runs of `context_width` ids.
    fn absorb(&self, key: u64, ids: &[u32], count: usize, states: &mut Counters) {
        let width = self.context_width;
        states.low[..count].fill(pair(0x574D_4358, width as u32));
        states.high[..count].fill(0);
        for offset in (0..width).step_by(4) {
            states.keys[..count].fill(key ^ offset as u64);
            for lane in 0..4 {
                let half = if lane < 2 {
                    &mut states.low
                } else {
                    &mut states.high
                };
                let (half, shift) = (&mut half[..count], 32 * (lane % 2));
                if offset + lane < width {
                    vectorized!(_ => for (half, &id) in half.iter_mut().zip(&ids[offset + lane..]) {
                        *half ^= u64::from(id) << shift;
                    });
                } else {
                    let filler = u64::from(NO_TOKEN - lane as u32) << shift;
                    half.iter_mut().for_each(|half| *half ^= filler);
                }
            }
            states.encrypt(count);
        }
    }

    fn padded(&self, ids: &[u32]) -> Vec<u32> {
        let padding = repeat_n(NO_TOKEN, self.context_width);
        padding.chain(ids.iter().copied()).collect()
    }

    fn shares(&self) -> impl Iterator<Item = (usize, f64)> {
        (0..self.keys.len()).zip([1.0 - self.alpha, self.alpha])
    }
}

impl Windows for Vllm {
    fn context(&self) -> usize {
        self.context_width
    }

    fn lead(&self, _prompt_len: usize) -> usize {
        0
    }

    /// A context's state has 128 bits, so these only tell contexts apart.
    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        fold_contexts(&self.padded(ids), self.context_width, 1, mix, seeds);
    }
}

impl Graded for Vllm {
    fn draws(&self, ids: &[u32], seeds: &[u64], draws: &mut [u64]) {
        let (padded, mut states) = (self.padded(ids), Counters::default());
        let free = BITS * self.keys.len();
        vectorized!(_ => for ((draw, &seed), &token) in draws.iter_mut().zip(seeds).zip(ids) {
            *draw = mix(seed, token) >> free << free;
        });
        for (start, draws) in (0..).step_by(COUNTERS).zip(draws.chunks_mut(COUNTERS)) {
            for key in self.keys.iter().copied().enumerate() {
                self.absorb(key.1, &padded[start..], draws.len(), &mut states);
                draw(&mut states, key, &ids[start..][..draws.len()], draws);
            }
        }
    }

    fn draws_after(&self, context: &[u32], tokens: &[u32], draws: &mut [u64]) {
        let mut states = Counters::default();
        draws.fill(0);
        for key in self.keys.iter().copied().enumerate() {
            self.absorb(key.1, context, 1, &mut states);
            let (low, high) = (states.low[0], states.high[0]);
            for (tokens, draws) in tokens.chunks(COUNTERS).zip(draws.chunks_mut(COUNTERS)) {
                states.low.fill(low);
                states.high.fill(high);
                draw(&mut states, key, tokens, draws);
            }
        }
    }

    fn grades(&self, draws: &[u64]) -> Vec<Score> {
        let part = |draw, (key, share): (usize, f64)| -share * (-uniform(draw, key)).ln_1p();
        let grade = |&draw| Score::Sum(self.shares().map(|key| part(draw, key)).sum());
        draws.iter().map(grade).collect()
    }

    fn green_cut(&self) -> (f64, f64) {
        gumbel::GREEN_CUT
    }

    fn add(&self, draws: &[u64], totals: &mut Totals) {
        totals.draws += draws.len() as u64;
        for (key, share) in self.shares() {
            totals.score += share * gumbel::sum(draws, |draw| uniform(draw, key));
        }
    }

    fn evidence(&self, totals: &mut Totals) -> Evidence {
        gumbel::evidence(totals, self.alpha, uniform(u64::MAX, 0))
    }

    fn reweigh(&self, draws: &[u64], luck: f64, probabilities: &mut [f64]) {
        let key = usize::from(luck < self.alpha);
        gumbel::choose(draws.iter().map(|&draw| uniform(draw, key)), probabilities);
    }
}
