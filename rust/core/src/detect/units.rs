//! Decides which tokens of a document count.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::contexts::Contexts;
use super::distinct::Distinct;
use super::{Evidence, Score};
use crate::key::Key;
use crate::schemes::{Graded, GreenList, Scheme, Totals};
use crate::stats::Null;
use crate::{Interrupt, Result};

/// Tokens coloured between two looks at the interrupt.
const COLOUR_BATCH: usize = 1 << 12;

/// Buffers that have grown past this many tokens are freed after use.
const KEPT_TOKENS: usize = 1 << 20;

/// Which tokens count. Only [`Count::Distinct`] gives a valid p-value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Count {
    /// Each (seed, token) pair once, or under SynthID and Gumbel-max each context, and none that
    /// involves a special token or ignores the key.
    #[default]
    Distinct,
    /// What is left by the peers' own filter for repeats.
    Peer,
    /// Every token, as the peers do by default.
    All,
}

/// One document's ids, and the windows of them that count.
#[derive(Default)]
pub(crate) struct Units {
    /// The prompt's ids, then the text's.
    pub(crate) ids: Vec<u32>,
    pub(crate) prompt_len: usize,
    /// The index in `ids` of the token that ends window 0.
    pub(crate) first: usize,
    /// The seed of each window.
    pub(crate) seeds: Vec<u64>,
    /// 1 for each window that counts, and 0 for the others.
    pub(crate) counted: Vec<u8>,
    /// 1 for each window that counts and is green.
    pub(crate) green: Vec<u8>,
    /// Under a graded scheme, the draw of each window.
    pub(crate) draws: Vec<u64>,
    counted_draws: Vec<u64>,
    zeros: Vec<u32>,
    totals: Totals,
    distinct: Distinct,
    contexts: Contexts,
}

impl Units {
    /// Lends `work` this thread's buffers, so that a short document allocates nothing.
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static UNITS: RefCell<Units> = RefCell::default());
        UNITS.with_borrow_mut(|units| {
            let result = work(units);
            if units.ids.capacity() > KEPT_TOKENS {
                *units = Self::default();
            }
            result
        })
    }

    /// The seed, token and colour of each window that counts.
    pub(crate) fn coins(&self) -> impl Iterator<Item = (u64, u32, u8)> {
        let all = self
            .seeds
            .iter()
            .zip(&self.ids[self.first..])
            .zip(&self.green)
            .zip(&self.counted);
        all.filter(|(_, counted)| **counted == 1)
            .map(|(((&seed, &token), &green), _)| (seed, token, green))
    }

    /// The null of the `scored` windows that count.
    pub(crate) fn null(&mut self, key: &Key, scored: u64) -> Null {
        let Some(table) = key.band_table() else {
            return Null::binomial(scored, key.gamma());
        };
        self.contexts.null(table, &self.ids[self.first..], scored)
    }

    /// 1 for each window that counts and is independent of those before it.
    pub(crate) fn independent(&self, key: &Key) -> &[u8] {
        key.band_table()
            .map_or(&self.counted, |_| &self.contexts.firsts)
    }

    /// The draws of those of `windows` that count.
    pub(crate) fn counted_draws(&mut self, windows: Range<usize>) -> &[u64] {
        self.counted_draws.resize(windows.len(), 0);
        let mut count = 0;
        for (&draw, &counted) in self.draws[windows.clone()]
            .iter()
            .zip(&self.counted[windows])
        {
            self.counted_draws[count] = draw;
            count += usize::from(counted);
        }
        self.counted_draws.truncate(count);
        &self.counted_draws
    }

    pub(crate) fn weigh_draws(&mut self, scheme: &dyn Graded, windows: Range<usize>) -> Evidence {
        self.counted_draws(windows);
        scheme.weigh(&self.counted_draws, &mut self.totals)
    }

    /// Every window's grade. It sets `green` for the high ones.
    pub(crate) fn grade(&mut self, scheme: &dyn Graded) -> Vec<Score> {
        let (grades, cut) = (scheme.grades(&self.draws), scheme.green_cut().0);
        self.green.clear();
        self.green
            .extend(grades.iter().map(|&grade| u8::from(f64::from(grade) > cut)));
        grades
    }

    /// Clears the flags in `green` of the windows that are red.
    pub(crate) fn colour(&mut self, scheme: &dyn GreenList, interrupt: &Interrupt) -> Result<()> {
        let batches = self
            .seeds
            .chunks(COLOUR_BATCH)
            .zip(self.ids[self.first..].chunks(COLOUR_BATCH));
        for ((seeds, tokens), green) in batches.zip(self.green.chunks_mut(COLOUR_BATCH)) {
            interrupt.check()?;
            scheme.keep_green(seeds, tokens, green);
        }
        Ok(())
    }

    /// Fills in all but `green` from `ids` and `prompt_len`.
    pub(crate) fn select(&mut self, key: &Key, scheme: &Scheme, count: Count) {
        let context = scheme.lead(self.prompt_len);
        let leading_bos = self.ids.first().is_some_and(|&id| Some(id) == key.bos_id());
        let start = self
            .prompt_len
            .saturating_sub(context)
            .max(leading_bos.into());
        self.first = (start + context).min(self.ids.len());
        let (ids, tokens) = (&self.ids[start..], &self.ids[self.first..]);
        scheme.seeds(ids, &mut self.seeds);
        self.seeds.drain(..self.seeds.len() - tokens.len());
        self.counted.clear();
        self.counted.resize(self.seeds.len(), 1);

        match (count, scheme) {
            (Count::All, _) => {}
            (Count::Peer, Scheme::Graded(scheme)) => {
                scheme
                    .peer_rule()
                    .apply(ids, &self.seeds, &mut self.counted);
            }
            (Count::Peer, Scheme::Green(_)) => {
                let hasher = BuildHasherDefault::<DefaultHasher>::default();
                let contexts = (0..tokens.len())
                    .map(|at| hasher.hash_one((self.seeds[at], &ids[at..at + context])));
                self.distinct.clear_repeats(
                    &contexts.collect::<Vec<_>>(),
                    tokens,
                    &mut self.counted,
                );
            }
            (Count::Distinct, _) => {
                for at in key.vocabulary().special_positions(ids) {
                    let windows = self.counted.iter_mut().skip(at.saturating_sub(context));
                    windows
                        .take(at.min(context) + 1)
                        .for_each(|counted| *counted = 0);
                }
                scheme.keep_keyed(&self.seeds, &mut self.counted);
            }
        }
        let tokens = match scheme {
            Scheme::Green(_) => tokens,
            Scheme::Graded(scheme) => {
                self.draws.resize(tokens.len(), 0);
                scheme.draws(ids, &self.seeds, &mut self.draws);
                // A context is a repeat whichever token follows it.
                self.zeros.resize(tokens.len(), 0);
                &self.zeros
            }
        };
        match (key.band_table(), count == Count::Distinct) {
            (Some(_), is_distinct) => self.contexts.group(
                (&self.seeds, tokens),
                &mut self.counted,
                !is_distinct,
                &mut self.distinct,
            ),
            (None, true) => self
                .distinct
                .clear_repeats(&self.seeds, tokens, &mut self.counted),
            (None, false) => {}
        }
    }
}
