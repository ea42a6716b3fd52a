//! SGLang's Gumbel-max watermark, on MurmurHash3.

use super::graded::{PeerRule, fold_contexts, mix};
use super::{Graded, Totals, Windows, gumbel};
use crate::Score;
use crate::detect::Evidence;
use crate::simd::vectorized;

pub(crate) struct Sglang {
    context_width: usize,
    /// The hash's state after each key, and after both.
    after: [u32; 3],
    /// A context takes the first key if its coin is below this.
    first_key_below: u64,
}

#[inline(always)]
fn absorb(state: u32, word: u32) -> u32 {
    let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15);
    let state = (state ^ word.wrapping_mul(0x1b87_3593)).rotate_left(13);
    state.wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline(always)]
fn finish(state: u32, words: usize) -> u32 {
    let state = state ^ (4 * words as u32);
    let state = (state ^ state >> 16).wrapping_mul(0x85eb_ca6b);
    let state = (state ^ state >> 13).wrapping_mul(0xc2b2_ae35);
    state ^ state >> 16
}

fn seed_of(context: &[u32]) -> u64 {
    finish(context.iter().copied().fold(0, absorb), context.len()).into()
}

#[inline(always)]
fn uniform(draw: u64) -> f64 {
    (f64::from(draw as u32) + 0.5) / (1_u64 << 32) as f64
}

impl Sglang {
    pub(crate) fn new(first: u64, second: Option<u64>, mixing: f64, context_width: usize) -> Self {
        let with = |state, key: u64| absorb(absorb(state, key as u32), (key >> 32) as u32);
        let second = second.unwrap_or(first);
        Self {
            context_width,
            after: [
                with(0, first),
                with(0, second),
                with(with(0, first), second),
            ],
            first_key_below: (mixing * (1_u64 << 32) as f64) as u64,
        }
    }

    #[inline(always)]
    fn draw(&self, seed: u64, token: u32) -> u64 {
        let [first, second, both] = self.after;
        let is_first = u64::from(finish(absorb(both, seed as u32), 5)) < self.first_key_below;
        let key = if is_first { first } else { second };
        mix(seed, token) >> 32 << 32 | u64::from(finish(absorb(absorb(key, seed as u32), token), 4))
    }
}

impl Windows for Sglang {
    fn context(&self) -> usize {
        self.context_width
    }

    fn lead(&self, prompt_len: usize) -> usize {
        match prompt_len {
            0 => self.context_width,
            _ => self.context_width.min(prompt_len),
        }
    }

    /// The first tokens of a request have shorter contexts, so every token has a window.
    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        let width = self.context_width;
        fold_contexts(
            ids,
            width,
            0,
            |state, id| absorb(state as u32, id).into(),
            seeds,
        );
        vectorized!(_ => seeds.iter_mut().for_each(|seed| *seed = finish(*seed as u32, width).into()));
        seeds.splice(
            ..0,
            (0..width.min(ids.len())).map(|end| seed_of(&ids[..end])),
        );
    }
}

impl Graded for Sglang {
    fn draws(&self, ids: &[u32], seeds: &[u64], draws: &mut [u64]) {
        let tokens = &ids[ids.len() - draws.len()..];
        vectorized!(_ => for ((draw, &seed), &token) in draws.iter_mut().zip(seeds).zip(tokens) {
            *draw = self.draw(seed, token);
        });
    }

    fn draws_after(&self, context: &[u32], tokens: &[u32], draws: &mut [u64]) {
        self.draws(tokens, &vec![seed_of(context); tokens.len()], draws);
    }

    fn grades(&self, draws: &[u64]) -> Vec<Score> {
        let grade = |&draw| Score::Sum(-(-uniform(draw)).ln_1p());
        draws.iter().map(grade).collect()
    }

    fn green_cut(&self) -> (f64, f64) {
        gumbel::GREEN_CUT
    }

    fn add(&self, draws: &[u64], totals: &mut Totals) {
        totals.draws += draws.len() as u64;
        totals.score += gumbel::sum(draws, uniform);
    }

    fn evidence(&self, totals: &mut Totals) -> Evidence {
        gumbel::evidence(totals, 0.0, uniform(u64::MAX))
    }

    fn reweigh(&self, draws: &[u64], _luck: f64, probabilities: &mut [f64]) {
        gumbel::choose(draws.iter().copied().map(uniform), probabilities);
    }

    fn peer_rule(&self) -> PeerRule {
        PeerRule {
            most: Some(4096),
            ..PeerRule::default()
        }
    }
}
