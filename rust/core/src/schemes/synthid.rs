//! SynthID-Text. A window's hash gives one bit, its g-value, in each of several layers. DeepMind
//! goes on hashing for that bit, and transformers looks it up in a table of coins.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;
use sha2::{Digest, Sha256};

use super::graded::{PeerRule, fold_contexts};
use super::synthid_loads::{Reads, SIZE};
use super::synthid_secrets::Correlator;
use super::{Graded, Totals, Windows};
use crate::Score;
use crate::detect::Evidence;
use crate::rng::Device;
use crate::simd::vectorized;
use crate::stats::{Null, Statistic, binomial_ln_tail};

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
const BATCH: usize = 512;
/// Enough draws to hide the latency of a chain of multiplications, and few enough for the registers.
const TOGETHER: usize = 128;
/// The tail over secrets takes as long as many pages, so it only checks p-values below this.
const CHECKED_P: f64 = 0.01;

pub(crate) struct SynthIdSettings {
    pub(crate) secrets: Vec<i64>,
    pub(crate) ngram_len: usize,
    pub(crate) history: usize,
    pub(crate) eos_id: Option<u32>,
    /// Whether the layers' weights fall from 10 to 1.
    pub(crate) is_weighted: bool,
    pub(crate) table: Option<TableSettings>,
}

pub(crate) struct TableSettings {
    pub(crate) device: Device,
    pub(crate) seed: u64,
    pub(crate) size: u32,
}

pub(crate) struct SynthId {
    settings: SynthIdSettings,
    start: u64,
    /// Each layer's secret and weight.
    layers: Vec<(u64, u64)>,
    squared_weights: u64,
    /// transformers' coins, and their share of ones.
    table: Option<(Vec<u8>, f64)>,
    reads: OnceBox<Option<Reads>>,
    correlator: OnceBox<Correlator>,
}

#[inline(always)]
fn step(hash: u64, value: u64) -> u64 {
    hash.wrapping_add(value)
        .wrapping_mul(MULTIPLIER)
        .wrapping_add(1)
}

fn find_entries(draws: &[u64], secret: u64, size: usize, entries: &mut [u32]) {
    let all = entries.iter_mut().zip(draws);
    if size.is_power_of_two() {
        vectorized!(_ => all.for_each(|(entry, &draw)| *entry = step(draw, secret) as u32 & (size as u32 - 1)));
    } else {
        all.for_each(|(entry, &draw)| {
            *entry = (step(draw, secret) as i64).rem_euclid(size as i64) as u32;
        });
    }
}

/// For coins of this total `weight` and this `share` of ones, whose squared loads are centred.
fn signs(weighted_ones: f64, weight: f64, share: f64, squares: f64) -> Statistic {
    Statistic::Signs {
        excess: weighted_ones - share * weight,
        most: (1.0 - share) * weight,
        deviation: squares.max(0.0).sqrt() / 2.0,
        least_ln_p: f64::NEG_INFINITY,
    }
}

/// The squared weights of a draw's independent coins. Layers with equal secrets are one coin.
fn squared_weights(layers: &[(u64, u64)]) -> u64 {
    let of_layer = |&(secret, weight): &(u64, u64)| {
        let twins = layers.iter().filter(|other| other.0 == secret);
        weight * twins.map(|twin| twin.1).sum::<u64>()
    };
    layers.iter().map(of_layer).sum()
}

impl SynthId {
    pub(crate) fn new(settings: SynthIdSettings) -> Self {
        let secrets = settings.secrets.iter().map(|&secret| secret as u64);
        let digest = Sha256::digest(
            secrets
                .clone()
                .flat_map(u64::to_le_bytes)
                .collect::<Vec<_>>(),
        );
        let reduce = |rest: u128, &byte| (rest << 8 | u128::from(byte)) % i64::MAX as u128;
        let last = settings.secrets.len() as u64 - 1;
        let weight = |layer| match settings.is_weighted && last > 0 {
            true => 10 * last - 9 * layer,
            false => 1,
        };
        let layers: Vec<_> = secrets.zip((0..=last).map(weight)).collect();
        let table = settings.table.as_ref().map(|table| {
            let coins = table.device.coins(table.seed, table.size);
            let ones: u32 = coins.iter().map(|&coin| u32::from(coin)).sum();
            (coins, f64::from(ones) / f64::from(table.size))
        });
        Self {
            start: table
                .as_ref()
                .map_or(digest.iter().fold(0, reduce) as u64, |_| 1),
            squared_weights: squared_weights(&layers),
            layers,
            reads: OnceBox::new(),
            table,
            correlator: OnceBox::new(),
            settings,
        }
    }

    /// Writes one layer's g-values. With a table, `entries` then tells where each was found.
    fn g_values(&self, draws: &[u64], secret: u64, entries: &mut [u32; BATCH], bits: &mut [u8]) {
        if let Some((coins, _)) = &self.table {
            find_entries(draws, secret, coins.len(), entries);
            let all = bits.iter_mut().zip(&entries[..draws.len()]);
            return all.for_each(|(bit, &entry)| *bit = coins[entry as usize]);
        }
        vectorized!(_ => for (draws, bits) in draws.chunks(TOGETHER).zip(bits.chunks_mut(TOGETHER)) {
            // No shift parts the secret's multiplication from the first round's, so they are one.
            let (mut hashes, first) = ([0; TOGETHER], step(step(0, secret), 1));
            for (hash, draw) in hashes.iter_mut().zip(draws) {
                *hash = draw.wrapping_mul(MULTIPLIER.wrapping_pow(2)).wrapping_add(first);
            }
            // Unrolled, the rounds of one hash would be put in a row, and wait for each other.
            for _ in 0..std::hint::black_box(11) {
                hashes.iter_mut().for_each(|hash| *hash = step((*hash as i64 >> 5) as u64, 1));
            }
            bits.iter_mut().zip(&hashes).for_each(|(bit, hash)| *bit = (hash >> 35 & 1) as u8);
        });
    }

    /// Calls `take` with each layer's g-values for all of `draws`.
    fn for_each_layer(&self, draws: &[u64], mut take: impl FnMut(&[u8])) {
        let (mut entries, mut bits) = ([0; BATCH], vec![0; draws.len()]);
        for &(secret, _) in &self.layers {
            for (draws, bits) in draws.chunks(BATCH).zip(bits.chunks_mut(BATCH)) {
                self.g_values(draws, secret, &mut entries, bits);
            }
            take(&bits);
        }
    }

    /// As [`Graded::weigh`], where the table has a shortcut.
    fn weigh_places(&self, draws: &[u64]) -> Option<Evidence> {
        let (coins, share) = self.table.as_ref()?;
        let reads = self.reads.get_or_init(|| {
            let layer = |&(secret, weight): &(u64, u64)| (step(0, secret) as u16, weight);
            Reads::new(&self.layers.iter().map(layer).collect::<Vec<_>>(), coins).into()
        });
        let reads = reads.as_ref()?;
        let places: Vec<u16> = draws
            .iter()
            .map(|draw| draw.wrapping_mul(MULTIPLIER) as u16)
            .collect();
        let ([score, weighted], scored) = (reads.ones(&places), draws.len() as u64);
        let weight = self.weight(scored);
        let squares = reads.squares(&places)? as f64 - weight * weight / SIZE as f64;
        Some(Evidence {
            statistic: self.checked(
                signs(weighted as f64, weight, *share, squares),
                weighted as f64,
                places.iter().map(|&place| (place.into(), 1)),
            ),
            score: Score::Count(score),
            scored,
        })
    }

    /// `signs` holds over the table's coins. This makes a small p-value hold over secrets too.
    fn checked(
        &self,
        mut signs: Statistic,
        weighted_ones: f64,
        places: impl Iterator<Item = (u32, u64)>,
    ) -> Statistic {
        let is_small = signs.ln_p() <= CHECKED_P.ln();
        if let (Statistic::Signs { least_ln_p, .. }, Some((coins, _))) = (&mut signs, &self.table)
            && is_small
            && coins.len().is_power_of_two()
        {
            let (mut counts, mut by_offset) = (vec![0.0; coins.len()], BTreeMap::new());
            places.for_each(|(place, count)| counts[place as usize] += count as f64);
            for &(secret, weight) in &self.layers {
                *by_offset.entry(secret % coins.len() as u64).or_default() += weight;
            }
            let weights: Vec<u64> = by_offset.into_values().collect();
            let correlator = self
                .correlator
                .get_or_init(|| Correlator::new(coins).into());
            *least_ln_p = correlator.ln_tail(counts, &weights, weighted_ones);
        }
        signs
    }

    fn weight(&self, draws: u64) -> f64 {
        draws as f64 * self.layers.iter().map(|layer| layer.1).sum::<u64>() as f64
    }
}

impl Windows for SynthId {
    fn context(&self) -> usize {
        self.settings.ngram_len - 1
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        let step = |hash, id: u32| step(hash, id.into());
        fold_contexts(ids, self.context(), self.start, step, seeds);
    }
}

impl Graded for SynthId {
    fn draws(&self, ids: &[u32], seeds: &[u64], draws: &mut [u64]) {
        let tokens = &ids[ids.len() - draws.len()..];
        vectorized!(_ => for ((draw, &seed), &token) in draws.iter_mut().zip(seeds).zip(tokens) {
            *draw = step(seed, token.into());
        });
    }

    fn draws_after(&self, context: &[u32], tokens: &[u32], draws: &mut [u64]) {
        let seed = context
            .iter()
            .fold(self.start, |hash, &id| step(hash, id.into()));
        self.draws(tokens, &vec![seed; tokens.len()], draws);
    }

    fn grades(&self, draws: &[u64]) -> Vec<Score> {
        let mut ones = vec![0; draws.len()];
        self.for_each_layer(draws, |bits| {
            let all = ones.iter_mut().zip(bits);
            all.for_each(|(ones, &bit)| *ones += u64::from(bit));
        });
        ones.into_iter().map(Score::Count).collect()
    }

    fn green_cut(&self) -> (f64, f64) {
        let layers = self.layers.len() as u64;
        let share = binomial_ln_tail(layers / 2 + 1, layers, 0.5).exp();
        ((layers / 2) as f64, share)
    }

    fn add(&self, draws: &[u64], totals: &mut Totals) {
        totals.draws += draws.len() as u64;
        let size = self.table.as_ref().map_or(0, |table| table.0.len());
        let (mut entries, mut bits) = ([0; BATCH], [0; BATCH]);
        for draws in draws.chunks(BATCH) {
            let bits = &mut bits[..draws.len()];
            for &(secret, weight) in &self.layers {
                self.g_values(draws, secret, &mut entries, bits);
                let ones = vectorized!(_ => bits.iter().map(|&bit| u16::from(bit)).sum::<u16>());
                totals.score += f64::from(ones);
                totals.weighted_score += f64::from(ones) * weight as f64;
                if size > 0 {
                    totals
                        .entries
                        .add(&mut entries[..draws.len()], weight, size);
                }
            }
            if size > 0 {
                find_entries(draws, 0, size, &mut entries);
                totals.places.add(&mut entries[..draws.len()], 1, size);
            }
        }
    }

    /// With a table the coins are its entries, of which a text reads many more than once. Centring
    /// on the table's own share of ones leaves a sum of fair signs, whatever the text.
    fn evidence(&self, totals: &mut Totals) -> Evidence {
        let (scored, score, weighted) = totals.take();
        let coins = scored * self.layers.len() as u64;
        let weight = self.weight(scored);
        let signs = |share, squares| signs(weighted, weight, share, squares);
        let statistic = match &self.table {
            Some((coins, share)) => {
                let (loads, mean) = (totals.entries.take(), weight / coins.len() as f64);
                let read: f64 = loads.iter().map(|it| (it.1 as f64 - mean).powi(2)).sum();
                let signs = signs(
                    *share,
                    read + (coins.len() - loads.len()) as f64 * mean * mean,
                );
                self.checked(signs, weighted, totals.places.take().into_iter())
            }
            None => match self.squared_weights {
                squares if squares == self.layers.len() as u64 => {
                    Statistic::Count(score as u64, Null::binomial(coins, 0.5))
                }
                squares => signs(0.5, scored as f64 * squares as f64),
            },
        };
        Evidence {
            score: Score::Count(score as u64),
            scored,
            statistic,
        }
    }

    fn weigh(&self, draws: &[u64], totals: &mut Totals) -> Evidence {
        self.weigh_places(draws).unwrap_or_else(|| {
            self.add(draws, totals);
            self.evidence(totals)
        })
    }

    /// A knockout tournament among samples, in which each round is won by the higher g-value.
    fn reweigh(&self, draws: &[u64], _luck: f64, probabilities: &mut [f64]) {
        self.for_each_layer(draws, |bits| {
            vectorized!(_ => {
                let mut masses = [0.0; 8];
                for (eight, bits) in probabilities.chunks(8).zip(bits.chunks(8)) {
                    for ((mass, probability), &bit) in masses.iter_mut().zip(eight).zip(bits) {
                        *mass += probability * f64::from(bit);
                    }
                }
                let losing = (1.0 - masses.iter().sum::<f64>()).max(0.0);
                for (probability, &bit) in probabilities.iter_mut().zip(bits) {
                    *probability *= losing + f64::from(bit);
                }
            });
        });
    }

    fn peer_rule(&self) -> PeerRule {
        PeerRule {
            history: Some(self.settings.history),
            most: None,
            eos_id: self.settings.eos_id,
        }
    }
}
