//! Normalisers. Each pass lists its edits, so the same code serves detection and offsets.

mod lookalikes;
mod original;
mod spacing;
mod truecase;
mod unwrap;

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use super::Tokenizer;
use crate::simd::{flagged, vectorized};
use crate::{Error, Result};

/// Replaces some bytes with one character or none. An empty range inserts.
struct Edit {
    bytes: Range<usize>,
    with: Option<char>,
}

impl Edit {
    fn of(at: usize, old: char, with: Option<char>) -> Self {
        Self {
            bytes: at..at + old.len_utf8(),
            with,
        }
    }

    /// Edits that replace `old`, found at byte `at`, with `new`, character for character.
    fn rewrite(at: usize, old: &str, mut new: impl Iterator<Item = char>, edits: &mut Vec<Self>) {
        for (offset, old) in old.char_indices() {
            let with = new.next();
            edits.extend((with != Some(old)).then(|| Self::of(at + offset, old, with)));
        }
        let end = at + old.len();
        edits.extend(new.map(|with| Self {
            bytes: end..end,
            with: Some(with),
        }));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pass {
    Spacing,
    Lookalikes,
    Unwrap,
    Compose,
    Sanitize,
    Homoglyphs,
    Truecase,
}

/// What is done to text before it is tokenized. `docs/detection.md` describes each step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Normalizer(Vec<Pass>);

impl FromStr for Normalizer {
    type Err = Error;

    fn from_str(names: &str) -> Result<Self> {
        let mut passes = Vec::new();
        for name in names.to_lowercase().split(',') {
            passes.extend_from_slice(match name.trim() {
                "none" => &[],
                "default" => &[Pass::Spacing, Pass::Lookalikes],
                "unwrap" => &[Pass::Unwrap],
                "unicode" => &[Pass::Compose, Pass::Sanitize],
                "homoglyphs" => &[Pass::Homoglyphs],
                "truecase" => &[Pass::Truecase],
                _ => {
                    return Err(Error::Invalid(format!(
                        "the normalizer must be {}",
                        Self::SYNTAX
                    )));
                }
            });
        }
        Ok(Self(passes))
    }
}

impl Normalizer {
    pub(crate) const SYNTAX: &str =
        "none, or any of default, unwrap, unicode, homoglyphs and truecase, joined by commas";

    /// The normalised text. `truecase` takes its spellings from `tokenizer`, and needs one.
    pub fn apply<'a>(&self, text: &'a str, tokenizer: Option<&Tokenizer>) -> Result<Cow<'a, str>> {
        self.run(text, tokenizer, |_, _| {})
    }

    /// The normalised text, and for each of its characters and its end, the index in `text`.
    /// There are no indices if nothing changed.
    pub(crate) fn trace<'a>(
        &self,
        text: &'a str,
        tokenizer: Option<&Tokenizer>,
    ) -> Result<(Cow<'a, str>, Option<Vec<usize>>)> {
        let mut traced: Option<Vec<usize>> = None;
        let normalized = self.run(text, tokenizer, |before, edits| {
            let old = traced
                .take()
                .unwrap_or_else(|| (0..=text.chars().count()).collect());
            let origins = traced.insert(Vec::with_capacity(old.len()));
            let (mut byte, mut index) = (0, 0);
            for edit in edits {
                let kept = before[byte..edit.bytes.start].chars().count();
                origins.extend(&old[index..index + kept]);
                origins.extend(edit.with.map(|_| old[index + kept]));
                index += kept + before[edit.bytes.clone()].chars().count();
                byte = edit.bytes.end;
            }
            origins.extend(&old[index..]);
        })?;
        Ok((normalized, traced))
    }

    fn run<'a>(
        &self,
        text: &'a str,
        tokenizer: Option<&Tokenizer>,
        mut observe: impl FnMut(&str, &[Edit]),
    ) -> Result<Cow<'a, str>> {
        let mut text = Cow::Borrowed(text);
        for pass in &self.0 {
            let edits = match pass {
                Pass::Spacing => spacing::edits(&text),
                Pass::Lookalikes => lookalikes::edits(&text),
                Pass::Unwrap => unwrap::edits(&text),
                Pass::Compose => original::compose(&text),
                Pass::Sanitize => original::sanitize(&text),
                Pass::Homoglyphs => original::homoglyphs(&text),
                Pass::Truecase => {
                    let missing = || Error::Tokenizer("`truecase` needs a tokenizer".into());
                    truecase::edits(&text, tokenizer.ok_or_else(missing)?)?
                }
            };
            if !edits.is_empty() {
                observe(&text, &edits);
                text = Cow::Owned(edited(&text, &edits));
            }
        }
        Ok(text)
    }
}

fn edited(text: &str, edits: &[Edit]) -> String {
    let (mut result, mut at) = (String::with_capacity(text.len()), 0);
    for edit in edits {
        result.push_str(&text[at..edit.bytes.start]);
        result.extend(edit.with);
        at = edit.bytes.end;
    }
    result + &text[at..]
}

/// The byte offsets at which `matches` holds of a byte and the two after it (0 past the end).
/// Most text has none, so whole blocks are ruled out first; `matches` should have no branches.
fn sites(text: &str, matches: impl Fn(u8, u8, u8) -> bool + Copy) -> Vec<usize> {
    const BLOCK: usize = 64;
    let mut found = Vec::new();
    let mut padded = [0; BLOCK + 2];
    vectorized!(_ => for start in (0..text.len()).step_by(BLOCK) {
        let rest = &text.as_bytes()[start..];
        let block = match rest.first_chunk::<{ BLOCK + 2 }>() {
            Some(block) => block,
            None => {
                padded.fill(0);
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let mut hits = [0_u8; BLOCK];
        for (at, hit) in hits.iter_mut().enumerate() {
            *hit = matches(block[at], block[at + 1], block[at + 2]).into();
        }
        if hits != [0; BLOCK] {
            found.extend(flagged(&hits).map(|at| start + at));
        }
    });
    found
}

/// The runs of characters for which `in_word` holds, with their byte offsets.
fn words(text: &str, in_word: impl Fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let words = text
        .split(move |c| !in_word(c))
        .filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr() as usize - text.as_ptr() as usize, word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::for_each_level;

    #[test]
    fn sites_are_found_across_block_edges_on_every_instruction_set() {
        let mut random = fastrand::Rng::with_seed(4);
        for len in 0..300 {
            let text: String = (0..len)
                .map(|_| random.choice(['a', 'b', 'é']).unwrap())
                .collect();
            let expected: Vec<_> = text.match_indices("aé").map(|(at, _)| at).collect();
            for_each_level(|| {
                assert_eq!(
                    sites(&text, |a, b, c| [a, b, c] == *"aé".as_bytes()),
                    expected
                );
            });
        }
    }
}
