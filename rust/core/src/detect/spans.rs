//! Marked passages inside a longer document.

use std::f64::consts::LN_10;
use std::ops::Range;

use super::{Detector, Input, Score, Units};
use crate::Result;
use crate::schemes::{Graded, Scheme};
use crate::stats::{PassageSearch, green_chance};
use crate::text::decode;

/// Under a graded scheme a passage starts and ends at a multiple of this many windows, which
/// leaves fewer passages to pay for.
const GRID: usize = 8;

/// A stretch of a document that is marked, even allowing for the search that found it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Span {
    /// Its characters (not bytes) in the text as given. `None` for ids.
    pub chars: Option<Range<usize>>,
    /// Its tokens, counted without the prompt's.
    pub tokens: Range<usize>,
    /// At least the chance of so strong a passage anywhere in a text written without the key.
    pub p_value: f64,
    /// Its logarithm.
    pub log10_p: f64,
    /// The number of its tokens that counted.
    pub scored: u64,
    /// The sum of their scores.
    pub score: Score,
}

struct Passage {
    windows: Range<usize>,
    /// Corrected for the search.
    ln_p: f64,
    scored: u64,
    score: Score,
}

/// Colours only point to the candidates. Each gets the scheme's own test, as one of all on the grid.
fn graded_passages(scheme: &dyn Graded, units: &mut Units) -> Vec<Passage> {
    units.grade(scheme);
    let (len, share) = (units.counted.len(), scheme.green_cut().1);
    let cells = len.div_ceil(GRID) as f64;
    let snap = |at: usize| ((at + GRID / 2) / GRID * GRID).min(len);
    let candidates = PassageSearch::new(&units.counted, &units.green, share).passages(0.0);
    let test = |found: Range<usize>| {
        let windows = snap(found.start)..snap(found.end);
        let evidence = units.weigh_draws(scheme, windows.clone());
        Passage {
            windows,
            ln_p: evidence.ln_p() + (cells * (cells + 1.0) / 2.0).ln(),
            scored: evidence.scored,
            score: evidence.score,
        }
    };
    candidates.into_iter().map(test).collect()
}

impl Detector {
    /// Looking for passages is a second test beside that of the whole document.
    pub(crate) const SPAN_TRIES: f64 = 2.0;

    fn passage_search<'a>(&self, units: &'a Units) -> PassageSearch<'a> {
        let coins = units.independent(&self.key);
        let chance = green_chance(self.key.gamma(), self.public_lists(), coins.len() as u64);
        PassageSearch::new(coins, &units.green, chance)
    }

    /// ln p of the best passage in a document that was [weighed](Self::weigh). It may be above 0.
    pub(crate) fn passage_ln_p(&self, units: &mut Units) -> Result<f64> {
        Ok(match self.scheme()? {
            Scheme::Green(_) => self.passage_search(units).ln_p(0..units.counted.len()),
            Scheme::Graded(scheme) => {
                let passages = graded_passages(&**scheme, units).into_iter();
                passages.map(|passage| passage.ln_p).fold(0.0, f64::min)
            }
        })
    }

    fn passages(&self, units: &mut Units, ln_level: f64) -> Result<Vec<Passage>> {
        if let Scheme::Graded(scheme) = self.scheme()? {
            let mut passages = graded_passages(&**scheme, units);
            passages.retain(|passage| passage.ln_p <= ln_level);
            return Ok(passages);
        }
        let search = self.passage_search(units);
        let passage = |windows: Range<usize>| {
            let (score, scored) = search.counts(windows.clone());
            Passage {
                ln_p: search.ln_p(windows.clone()),
                windows,
                scored,
                score: Score::Count(score),
            }
        };
        Ok(search.passages(ln_level).into_iter().map(passage).collect())
    }

    /// The passages of a document that was [weighed](Self::weigh), as one of `keys` keys.
    pub(crate) fn spans(
        &self,
        input: Input<'_>,
        units: &mut Units,
        keys: f64,
    ) -> Result<Vec<Span>> {
        let ln_tries = (keys * Self::SPAN_TRIES).ln();
        let passages = self.passages(units, self.p_threshold.ln() - ln_tries)?;
        let ids = &units.ids[units.prompt_len..];
        let offsets = match input {
            _ if passages.is_empty() => None,
            Input::Text(text) => Some(self.offsets(text, ids)?),
            Input::Bytes(bytes) => Some(self.offsets(&decode(bytes)?, ids)?),
            Input::Ids(_) | Input::WideIds(_) => None,
        };

        let first = units.first - units.prompt_len;
        let (context, mut previous_end) = (self.scheme()?.context(), 0);
        let span = |passage: Passage| {
            // The first window's context was written with the passage, or it would not be green.
            let start = (first + passage.windows.start)
                .saturating_sub(context)
                .max(previous_end);
            previous_end = first + passage.windows.end;
            let ln_p = passage.ln_p + ln_tries;
            Span {
                chars: offsets
                    .as_ref()
                    .map(|offsets| offsets[start].start..offsets[previous_end - 1].end),
                tokens: start..previous_end,
                p_value: ln_p.exp(),
                log10_p: ln_p / LN_10,
                scored: passage.scored,
                score: passage.score,
            }
        };
        Ok(passages.into_iter().map(span).collect())
    }
}
