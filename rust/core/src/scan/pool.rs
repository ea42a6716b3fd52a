//! One test over a whole corpus, in which each unit counts once.
//!
//! A unit becomes 64 bits whose last one is its colour, and which show no text without the key.
//! With a band table they are 40 bits of context, 20 of token and 3 of band before that, so
//! sorting brings the units of a context together.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bands::{BandTable, MAX_BANDS};
use crate::detect::{Evidence, Units};
use crate::schemes::TOKEN_BITS;
use crate::stats::Null;
use crate::{Threshold, Verdict};

const TOKEN_MASK: u64 = (1 << TOKEN_BITS) - 1;
const CONTEXT_SHIFT: u32 = 64 - 2 * TOKEN_BITS;

/// Appends the entry of each unit.
pub(super) fn extend(entries: &mut Vec<u64>, units: &Units, table: Option<&BandTable>, salt: u64) {
    let hash = |high: u64, low: u64| {
        xxh3_64_with_seed(
            &(u128::from(high) << 64 | u128::from(low)).to_le_bytes(),
            salt,
        )
    };
    let entry = |(seed, token, green): (u64, u32, u8)| {
        let Some(table) = table else {
            return hash(seed, token.into()) << 1 | u64::from(green);
        };
        // A Feistel network: two contexts that collided would be taken for one draw.
        let round =
            |(left, right): (u64, u64), round| (right, left ^ hash(round, right) & TOKEN_MASK);
        let (left, right) = (1..=4).fold((seed >> TOKEN_BITS, seed & TOKEN_MASK), round);
        let hidden = (u64::from(token) ^ hash(0, seed)) & TOKEN_MASK;
        (left << TOKEN_BITS | right) << CONTEXT_SHIFT
            | hidden << 4
            | u64::from(table.band(token) << 1 | green)
    };
    entries.extend(units.coins().map(entry));
}

/// Sums up the distinct entries of [`Scanned::units`](super::Scanned::units) for one key.
pub struct Pool {
    gamma: f64,
    has_table: bool,
    score: u64,
    scored: u64,
    /// The latest context, and its units in each band.
    open: (u64, [u32; MAX_BANDS]),
    /// How many contexts have each set of counts.
    patterns: BTreeMap<[u32; MAX_BANDS], u64>,
    /// The contexts with one unit.
    coins: u64,
}

impl Pool {
    /// A pool for a key with this `gamma`, with a band table or without.
    pub fn new(gamma: f64, has_table: bool) -> Self {
        Self {
            gamma,
            has_table,
            score: 0,
            scored: 0,
            open: Default::default(),
            patterns: BTreeMap::new(),
            coins: 0,
        }
    }

    /// Adds entries. Over all calls they must be distinct, and rising.
    pub fn add(&mut self, entries: &[u64]) {
        self.scored += entries.len() as u64;
        self.score += entries.iter().map(|entry| entry & 1).sum::<u64>();
        if !self.has_table {
            self.coins = self.scored;
            return;
        }
        for entry in entries {
            if entry >> CONTEXT_SHIFT != self.open.0 {
                self.close_context();
                self.open.0 = entry >> CONTEXT_SHIFT;
            }
            self.open.1[(entry >> 1) as usize % MAX_BANDS] += 1;
        }
    }

    fn close_context(&mut self) {
        let mut counts = std::mem::take(&mut self.open.1);
        if counts.iter().sum::<u32>() == 1 {
            self.coins += 1;
        } else {
            counts.sort_unstable_by(|a, b| b.cmp(a));
            *self.patterns.entry(counts).or_default() += 1;
        }
    }

    /// The verdict, as the best of `tries` tests.
    pub fn verdict(&mut self, tries: f64, threshold: Threshold) -> Verdict {
        self.close_context();
        let mut null = Null::binomial(self.coins, self.gamma);
        let bands = (self.gamma.recip() as usize).min(MAX_BANDS);
        for (counts, &times) in &self.patterns {
            null.add_draws(&counts[..bands], times);
        }
        let evidence = Evidence {
            statistic: self.score,
            score: self.score,
            scored: self.scored,
            null,
        };
        evidence.judge(evidence.ln_p(), tries, threshold)
    }
}
