//! What the schemes share that give a token a grade, and not a colour: SynthID and Gumbel-max.

use foldhash::HashMap;

use super::Windows;
use crate::Score;
use crate::detect::Evidence;
use crate::simd::vectorized;

/// Each window makes a *draw*: 64 bits that decide its grade, and that tell it from other windows.
/// Marking leaves a context alone once it has occurred, so each context counts once.
pub(crate) trait Graded: Windows {
    /// Writes the draws of the last `draws.len()` windows of `ids`, which have these `seeds`.
    fn draws(&self, ids: &[u32], seeds: &[u64], draws: &mut [u64]);

    /// Writes the draw that each of `tokens` would make after `context`.
    fn draws_after(&self, context: &[u32], tokens: &[u32], draws: &mut [u64]);

    /// The grade of each draw.
    fn grades(&self, draws: &[u64]) -> Vec<Score>;

    /// A grade above which a token is shown as green, and about the share of unmarked ones that are.
    fn green_cut(&self) -> (f64, f64);

    fn add(&self, draws: &[u64], totals: &mut Totals);

    /// The evidence in `totals`, which it leaves empty.
    fn evidence(&self, totals: &mut Totals) -> Evidence;

    /// Turns the probabilities of the tokens with these draws into the marked ones. Over keys, their
    /// mean is what they were. `luck` is uniform on [0, 1), and owes nothing to the key.
    fn reweigh(&self, draws: &[u64], luck: f64, probabilities: &mut [f64]);

    fn peer_rule(&self) -> PeerRule {
        PeerRule::default()
    }

    fn weigh(&self, draws: &[u64], totals: &mut Totals) -> Evidence {
        self.add(draws, totals);
        self.evidence(totals)
    }
}

/// Sums over draws.
#[derive(Default)]
pub(crate) struct Totals {
    pub(super) draws: u64,
    pub(super) score: f64,
    pub(super) weighted_score: f64,
    /// For each entry of a SynthID table, the weight of all that read it.
    pub(super) entries: Loads,
    /// The same for a layer whose secret is 0.
    pub(super) places: Loads,
}

/// Sums for a table's entries, of which few may be used.
#[derive(Default)]
pub(super) struct Loads {
    loads: Vec<u64>,
    /// The entries with a load.
    loaded: Vec<u32>,
}

impl Loads {
    /// Adds `weight` to each of `entries`, which lie below `size`, and which it overwrites.
    pub(super) fn add(&mut self, entries: &mut [u32], weight: u64, size: usize) {
        self.loads.resize(self.loads.len().max(size), 0);
        // Whether an entry is new is too random to branch on.
        let mut fresh = 0;
        for at in 0..entries.len() {
            let load = &mut self.loads[entries[at] as usize];
            entries[fresh] = entries[at];
            fresh += usize::from(*load == 0);
            *load += weight;
        }
        self.loaded.extend(&entries[..fresh]);
    }

    /// The entries that have a load, with it. They start again from 0.
    pub(super) fn take(&mut self) -> Vec<(u32, u64)> {
        let take = |entry| (entry, std::mem::take(&mut self.loads[entry as usize]));
        self.loaded.drain(..).map(take).collect()
    }
}

impl Totals {
    /// The number of draws, their score and their weighted score, which start again from 0.
    pub(super) fn take(&mut self) -> (u64, f64, f64) {
        use std::mem::take;
        let draws = take(&mut self.draws);
        (draws, take(&mut self.score), take(&mut self.weighted_score))
    }
}

/// Which windows the scheme's own detector counts, beside skipping repeated contexts.
#[derive(Default)]
pub(crate) struct PeerRule {
    /// It forgets a context after this many windows.
    pub(super) history: Option<usize>,
    /// It stops after counting this many.
    pub(super) most: Option<usize>,
    /// It stops at this token.
    pub(super) eos_id: Option<u32>,
}

impl PeerRule {
    /// Writes the flags of the last windows of `ids`.
    pub(crate) fn apply(&self, ids: &[u32], seeds: &[u64], flags: &mut [u8]) {
        let before_eos = ids.iter().take_while(|&&id| Some(id) != self.eos_id);
        let end = before_eos.count().saturating_sub(ids.len() - seeds.len());
        let (mut latest, mut room) = (HashMap::default(), self.most.unwrap_or(usize::MAX));
        for (at, (flag, &seed)) in flags.iter_mut().zip(seeds).enumerate() {
            let is_remembered = |then: usize| self.history.is_none_or(|most| at - then <= most);
            let is_new = !latest.insert(seed, at).is_some_and(is_remembered);
            *flag = u8::from(is_new && at < end && room > 0);
            room -= usize::from(*flag);
        }
    }
}

/// Replaces `seeds` with `step` folded from `start` over the `width` tokens before each later token.
#[inline(always)]
pub(super) fn fold_contexts(
    ids: &[u32],
    width: usize,
    start: u64,
    step: impl Fn(u64, u32) -> u64,
    seeds: &mut Vec<u64>,
) {
    seeds.clear();
    seeds.resize(ids.len().saturating_sub(width), start);
    for offset in 0..width.min(ids.len()) {
        vectorized!(_ => for (seed, &id) in seeds.iter_mut().zip(&ids[offset..]) {
            *seed = step(*seed, id);
        });
    }
}

/// Spreads a seed and a token over the high bits of a word.
#[inline(always)]
pub(super) fn mix(seed: u64, token: u32) -> u64 {
    (seed.rotate_left(23) ^ u64::from(token)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;
    use crate::schemes::Scheme;
    use crate::simd::for_each_level;

    /// Against the sum of single grades and the general path, which are both plain loops.
    #[test]
    fn every_shortcut_and_instruction_set_gives_the_same_evidence() {
        let mut random = fastrand::Rng::with_seed(5);
        for fields in [
            "scheme = 'synthid_hf'\ndevice = 'cpu'",
            "scheme = 'synthid_hf'\ndevice = 'cpu'\nstatistic = 'weighted_mean'",
            "scheme = 'synthid_hf'\ndevice = 'cuda'\ngpu_threads = 512\ntable_size = 1000",
            "scheme = 'synthid_deepmind'",
            "scheme = 'vllm_gumbel'\nalpha = 0.2\ncontext_width = 6",
            "scheme = 'sglang_gumbel'",
        ] {
            let key = Key::generate(fields.parse().unwrap()).unwrap();
            let Ok(Scheme::Graded(scheme)) = Scheme::of(&key, 0) else {
                panic!("{fields} is graded");
            };
            // With one word, a single entry is read hundreds of times.
            for (len, words) in [
                (3, 9),
                (37, 999),
                (500, 999),
                (500, 1),
                (2004, 999),
                (5000, 99),
            ] {
                let ids: Vec<u32> = (0..len).map(|_| random.u32(..words)).collect();
                let mut portable = None;
                for_each_level(|| {
                    let (mut seeds, mut totals) = (Vec::new(), Totals::default());
                    scheme.seeds(&ids, &mut seeds);
                    let mut draws = vec![0; seeds.len()];
                    scheme.draws(&ids, &seeds, &mut draws);
                    assert_eq!(&draws, portable.get_or_insert(draws.clone()));
                    scheme.add(&draws, &mut totals);
                    let plain = scheme.evidence(&mut totals);
                    let quick = scheme.weigh(&draws, &mut totals);
                    let sum: f64 = scheme.grades(&draws).into_iter().map(f64::from).sum();
                    assert!((f64::from(quick.score) - sum).abs() < 1e-8, "{fields}");
                    assert!((quick.ln_p() - plain.ln_p()).abs() < 1e-6);
                    assert!((quick.statistic.z() - plain.statistic.z()).abs() < 1e-8);
                });
            }
        }
    }
}
