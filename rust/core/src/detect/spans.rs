//! Marked passages inside a longer document.

use std::f64::consts::LN_10;
use std::ops::Range;

use super::{Detector, Input, Units};
use crate::Result;
use crate::stats::PassageSearch;
use crate::text::decode;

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
    /// The number of those that are green.
    pub score: u64,
}

impl Detector {
    /// Looking for passages is a second test beside that of the whole document.
    pub(crate) const SPAN_TRIES: f64 = 2.0;

    pub(crate) fn passage_search<'a>(&self, units: &'a Units) -> PassageSearch<'a> {
        PassageSearch::new(units.independent(&self.key), &units.green, self.key.gamma())
    }

    /// The passages of a document that was [weighed](Self::weigh), as one of `keys` keys.
    pub(crate) fn spans(&self, input: Input<'_>, units: &Units, keys: f64) -> Result<Vec<Span>> {
        let (search, ln_tries) = (self.passage_search(units), (keys * Self::SPAN_TRIES).ln());
        let passages = search.passages(self.p_threshold.ln() - ln_tries);
        let ids = &units.ids[units.prompt_len..];
        let offsets = match input {
            _ if passages.is_empty() => None,
            Input::Text(text) => Some(self.offsets(text, ids)?),
            Input::Bytes(bytes) => Some(self.offsets(&decode(bytes)?, ids)?),
            Input::Ids(_) | Input::WideIds(_) => None,
        };

        let first = units.first - units.prompt_len;
        let (context, mut previous_end) = (self.scheme()?.context(), 0);
        let span = |windows: Range<usize>| {
            // The first window's context was written with the passage, or it would not be green.
            let start = (first + windows.start)
                .saturating_sub(context)
                .max(previous_end);
            previous_end = first + windows.end;
            let (score, scored) = search.counts(windows.clone());
            let ln_p = search.ln_p(windows.clone()) + ln_tries;
            Span {
                chars: offsets
                    .as_ref()
                    .map(|offsets| offsets[start].start..offsets[previous_end - 1].end),
                tokens: start..previous_end,
                p_value: ln_p.exp(),
                log10_p: ln_p / LN_10,
                scored,
                score,
            }
        };
        Ok(passages.into_iter().map(span).collect())
    }
}
