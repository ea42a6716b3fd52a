//! One test over a whole corpus, in which each unit counts once.
//!
//! A unit becomes 64 bits whose last one is its colour, and which show no text without the key.
//! With a band table they are 40 bits of context, 20 of token and 3 of band before that, so
//! sorting brings the units of a context together. Under SynthID and Gumbel-max they are its draw,
//! enciphered.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bands::MAX_BANDS;
use crate::detect::{Evidence, Units};
use crate::schemes::{Graded, Scheme, TOKEN_BITS, Totals};
use crate::stats::Null;
use crate::{Detector, Result, Threshold, Verdict};

const TOKEN_MASK: u64 = (1 << TOKEN_BITS) - 1;
const CONTEXT_SHIFT: u32 = 64 - 2 * TOKEN_BITS;

fn salted(high: u64, low: u64, salt: u64) -> u64 {
    xxh3_64_with_seed(
        &(u128::from(high) << 64 | u128::from(low)).to_le_bytes(),
        salt,
    )
}

/// A Feistel network on two halves of `bits` bits. The rounds in reverse order undo it.
fn feistel(value: u64, bits: u32, rounds: [u64; 4], salt: u64) -> u64 {
    let mask = (1 << bits) - 1;
    let round =
        |(left, right): (u64, u64), round| (right, left ^ salted(round, right, salt) & mask);
    let (left, right) = rounds
        .into_iter()
        .fold((value >> bits, value & mask), round);
    left << bits | right
}

/// Appends the entry of each unit of a document that was weighed.
pub(super) fn extend(entries: &mut Vec<u64>, units: &mut Units, detector: &Detector, salt: u64) {
    if let Ok(Scheme::Graded(_)) = detector.scheme() {
        let draws = units.counted_draws(0..units.counted.len()).iter();
        return entries.extend(draws.map(|&draw| feistel(draw, 32, [1, 2, 3, 4], salt)));
    }
    let (table, hash) = (detector.key().band_table(), |high, low| {
        salted(high, low, salt)
    });
    let entry = |(seed, token, green): (u64, u32, u8)| {
        let Some(table) = table else {
            return hash(seed, token.into()) << 1 | u64::from(green);
        };
        // Not a hash: two contexts that collided would be taken for one draw.
        let context = feistel(seed, TOKEN_BITS, [1, 2, 3, 4], salt);
        let hidden = (u64::from(token) ^ hash(0, seed)) & TOKEN_MASK;
        context << CONTEXT_SHIFT | hidden << 4 | u64::from(table.band(token) << 1 | green)
    };
    entries.extend(units.coins().map(entry));
}

/// Sums up the distinct entries of [`Scanned::units`](super::Scanned::units) for one key.
pub struct Pool {
    gamma: f64,
    has_table: bool,
    public_lists: Option<u32>,
    score: u64,
    scored: u64,
    /// The latest context, and its units in each band.
    open: (u64, [u32; MAX_BANDS]),
    /// How many contexts have each set of counts.
    patterns: BTreeMap<[u32; MAX_BANDS], u64>,
    /// The contexts with one unit.
    coins: u64,
    /// A graded scheme, the salt of its entries, and their sums.
    graded: Option<(Arc<dyn Graded>, u64, Totals)>,
}

impl Pool {
    /// A pool for a green list with this `gamma`, with a band table or without, and with its
    /// [`Detector::public_lists`]. Other schemes need their key: see
    /// [`Scanner::pool`](super::Scanner::pool).
    pub fn new(gamma: f64, has_table: bool, public_lists: Option<u32>) -> Self {
        Self {
            gamma,
            has_table,
            public_lists,
            score: 0,
            scored: 0,
            open: Default::default(),
            patterns: BTreeMap::new(),
            coins: 0,
            graded: None,
        }
    }

    pub(super) fn of(detector: &Detector, salt: u64) -> Result<Self> {
        let mut pool = Self::new(
            detector.key().gamma(),
            detector.key().band_table().is_some(),
            detector.public_lists(),
        );
        if let Scheme::Graded(scheme) = detector.scheme()? {
            pool.graded = Some((scheme.clone(), salt, Totals::default()));
        }
        Ok(pool)
    }

    /// Adds entries. Over all calls they must be distinct, and rising.
    pub fn add(&mut self, entries: &[u64]) {
        if let Some((scheme, salt, totals)) = &mut self.graded {
            let draw = |entry: &u64| {
                feistel(entry.rotate_left(32), 32, [4, 3, 2, 1], *salt).rotate_left(32)
            };
            return scheme.add(&entries.iter().map(draw).collect::<Vec<_>>(), totals);
        }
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
    pub fn verdict(self, tries: f64, threshold: Threshold) -> Verdict {
        let evidence = self.evidence();
        evidence.judge(evidence.ln_p(), tries, threshold)
    }

    fn evidence(mut self) -> Evidence {
        if let Some((scheme, _, totals)) = &mut self.graded {
            return scheme.evidence(totals);
        }
        self.close_context();
        let mut null = Null::binomial(self.coins, self.gamma).among_lists(self.public_lists);
        let bands = (self.gamma.recip() as usize).min(MAX_BANDS);
        for (counts, &times) in &self.patterns {
            null.add_draws(&counts[..bands], times);
        }
        Evidence::of_green(self.score, self.scored, null)
    }
}
