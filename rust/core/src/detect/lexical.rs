//! Detection under a `lexical` key, which reads words and no tokens.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Detector, Evidence, ExplainedToken, Explanation, Input, Method, Role, Score};
use crate::lexical::{Cells, Lexical, LexicalEvidence, Lexicon, Tally, entry};
use crate::limits::MAX_DOCUMENT_SIZE;
use crate::text::decode;
use crate::{Error, Interrupt, Key, Result};

/// A baseline whose z is this far from 0 was not written without the key.
const KEYED_BASELINE: f64 = 4.5;

pub(crate) struct Words {
    lexical: Arc<Lexical>,
    baseline: Option<Lexicon>,
}

pub(crate) fn text_of(input: Input<'_>) -> Result<Cow<'_, str>> {
    match input {
        _ if input.size() > MAX_DOCUMENT_SIZE => Err(Error::TooLarge {
            what: "the document",
            limit: MAX_DOCUMENT_SIZE,
        }),
        Input::Text(text) => Ok(text.into()),
        Input::Bytes(bytes) => decode(bytes),
        _ if input.size() == 0 => Ok("".into()),
        _ => Err(Error::Invalid(
            "a lexical key reads text, not token ids".into(),
        )),
    }
}

impl Words {
    pub(super) fn new(lexical: Arc<Lexical>, baseline: Option<&[u64]>) -> Result<Self> {
        if baseline.is_some() && lexical.finder.by_context {
            return Err(Error::Invalid(
                "a key in context mode takes its baseline from the suspect's own text".into(),
            ));
        }
        let baseline = baseline
            .map(|counts| lexical.lexicon().with_counts(counts))
            .transpose()?;
        Ok(Self { lexical, baseline })
    }

    pub(crate) fn cells(&self, tally: &Tally) -> Cells<'_> {
        let baseline = self.baseline.as_ref().unwrap_or(self.lexical.lexicon());
        Cells::new(&self.lexical, baseline, tally)
    }
}

impl Key {
    /// This key's lexicon as text, with a [baseline](Detector::baseline)'s counts for its own.
    pub fn lexicon_with_counts(&self, counts: &[u64]) -> Result<String> {
        Ok(self
            .require_lexical()?
            .lexicon()
            .with_counts(counts)?
            .text())
    }
}

impl Detector {
    fn words(&self) -> Result<&Words> {
        match &*self.method {
            Method::Words(words) => Ok(words),
            Method::Tokens(_) => Err(self.key.not_lexical()),
        }
    }

    /// What a [`Tally`] counts of one text, under a `lexical` key.
    pub fn sites(&self, input: Input<'_>) -> Result<Vec<u64>> {
        let text = text_of(input)?;
        let sites = self
            .words()?
            .lexical
            .finder
            .sites(&self.normalizer.apply(&text, None)?);
        Ok(sites.iter().map(entry).collect())
    }

    /// Adds the sites of many texts to `tally`, on all of the detector's threads.
    pub fn tally(
        &self,
        inputs: &[Input<'_>],
        tally: &mut Tally,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let sites = Self::map_batch(inputs, self.threads, |input| {
            interrupt.check().and_then(|()| self.sites(input))
        })?;
        sites.iter().for_each(|sites| tally.add(sites));
        Ok(())
    }

    pub(super) fn weigh_words(&self, input: Input<'_>) -> Result<Evidence> {
        let mut tally = Tally::default();
        tally.add(&self.sites(input)?);
        Ok(self.words()?.cells(&tally).evidence())
    }

    /// One test of all the texts in `tally`, as the best of `tries` keys.
    pub fn lexical_evidence(&self, tally: &Tally, tries: f64) -> Result<LexicalEvidence> {
        let cells = self.words()?.cells(tally);
        let evidence = cells.evidence();
        let verdict = evidence.judge(evidence.ln_p(), tries, self.threshold);
        Ok(cells.report(&evidence, verdict, tries))
    }

    /// [`Options::baseline`](crate::Options::baseline) from a tally of the owner's unmarked texts.
    pub fn baseline(&self, tally: &Tally) -> Result<Vec<u64>> {
        let words = self.words()?;
        let evidence = words.cells(tally).evidence();
        let cause = match evidence.statistic.z() {
            _ if evidence.scored == 0 => "the baseline has no word of the lexicon",
            // Scores would then depend on the key, and the p-value would mean nothing.
            KEYED_BASELINE.. => "the baseline carries this key's mark; give unmarked text",
            z if z < -KEYED_BASELINE => {
                "the baseline avoids this key's choices; give ordinary text"
            }
            _ => return Ok(tally.by_member(words.lexical.lexicon()).concat()),
        };
        Err(Error::Invalid(cause.into()))
    }

    pub(super) fn explain_words(&self, words: &Words, input: Input<'_>) -> Result<Explanation> {
        let text = text_of(input)?;
        let (normalized, origins) = self.normalizer.trace(&text, None)?;
        let (mut byte, mut index) = (0, 0);
        let mut char_at = |next: usize| {
            index += normalized[std::mem::replace(&mut byte, next)..next]
                .chars()
                .count();
            origins.as_ref().map_or(index, |origins| origins[index])
        };
        let tokens = words
            .lexical
            .finder
            .sites(&normalized)
            .into_iter()
            .map(|site| {
                let is_hit = words.lexical.target(site.cell) == usize::from(site.entry.member);
                ExplainedToken {
                    id: site.cell.group.into(),
                    chars: Some(char_at(site.bytes.start)..char_at(site.bytes.end)),
                    score: Some(Score::Count(is_hit.into())),
                    green: Some(is_hit),
                    role: Role::Counted,
                }
            });
        Ok(Explanation {
            tokens: tokens.collect(),
            verdict: self.verdict(self.weigh_words(input)?),
            spans: Vec::new(),
        })
    }
}
