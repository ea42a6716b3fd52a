//! A verdict, token by token.

use std::ops::Range;

use super::units::Units;
use super::{Detector, Input, Method, Score, Span, Verdict};
use crate::schemes::Scheme;
use crate::text::decode;
use crate::{Interrupt, Result};

/// Why a token counts, or does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// It counts.
    Counted,
    /// The same coin was already counted.
    Repeat,
    /// Too few tokens come before it.
    Context,
    /// It or its context is padding or another special token.
    Special,
    /// Its colour hardly depends on the key.
    Unkeyed,
}

/// One token of an [`Explanation`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ExplainedToken {
    /// The token's id; under a `lexical` key, whose tokens are its sites, the group's index.
    pub id: u32,
    /// Its characters (not bytes) in the text as given, before normalising. `None` for ids.
    pub chars: Option<Range<usize>>,
    /// Its score, unless it has too little context to have one.
    pub score: Option<Score>,
    /// Its colour. Where scores are not just 0 and 1, the high ones are green.
    pub green: Option<bool>,
    /// Whether it counts.
    pub role: Role,
}

/// A verdict with the tokens behind it. It reveals green lists, so it is for the key's owner.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// What [`Detector::detect`] gives.
    pub verdict: Verdict,
    /// Every token of the input, without the prompt's.
    pub tokens: Vec<ExplainedToken>,
    /// The marked passages, in order.
    pub spans: Vec<Span>,
}

impl Detector {
    /// As [`Detector::detect`], with each token's place, colour and role.
    pub fn explain(
        &self,
        input: Input<'_>,
        prompt: Option<Input<'_>>,
        interrupt: &Interrupt,
    ) -> Result<Explanation> {
        self.explain_among(1, input, prompt, interrupt)
    }

    /// As [`Detector::explain`], where this key is one of as many as `keys` that were tried. The
    /// spans pay for that; the verdict is this key's own.
    pub fn explain_among(
        &self,
        keys: u32,
        input: Input<'_>,
        prompt: Option<Input<'_>>,
        interrupt: &Interrupt,
    ) -> Result<Explanation> {
        let scheme = match &*self.method {
            Method::Tokens(scheme) => scheme,
            Method::Words(words) => return self.explain_words(words, input),
        };
        if let Input::Bytes(bytes) = input {
            return self.explain_among(keys, Input::Text(&decode(bytes)?), prompt, interrupt);
        }
        Units::with(|units| {
            self.read(input, prompt, units)?;
            let verdict = self.verdict(self.weigh(units, interrupt)?);
            let spans = self.spans(input, units, keys.max(1).into())?;
            let mut tokens: Vec<_> = units.ids[units.prompt_len..]
                .iter()
                .map(|&id| ExplainedToken {
                    id,
                    chars: None,
                    score: None,
                    green: None,
                    role: Role::Context,
                })
                .collect();

            let scores = match scheme {
                Scheme::Graded(scheme) => units.grade(&**scheme),
                Scheme::Green(scheme) => {
                    units.green = vec![1; units.counted.len()];
                    units.colour(&**scheme, interrupt)?;
                    units
                        .green
                        .iter()
                        .map(|&green| Score::Count(green.into()))
                        .collect()
                }
            };
            for (window, token) in tokens[units.first - units.prompt_len..]
                .iter_mut()
                .enumerate()
            {
                token.score = Some(scores[window]);
                token.green = Some(units.green[window] == 1);
                token.role = self.role(scheme, units, window);
            }

            if let Input::Text(text) = input {
                let offsets = self.offsets(text, &units.ids[units.prompt_len..])?;
                tokens
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(token, chars)| token.chars = Some(chars));
            }
            Ok(Explanation {
                verdict,
                tokens,
                spans,
            })
        })
    }

    fn role(&self, scheme: &Scheme, units: &Units, window: usize) -> Role {
        let (last, mut is_keyed) = (units.first + window, [1]);
        scheme.keep_keyed(&units.seeds[window..=window], &mut is_keyed);
        if units.counted[window] == 1 {
            Role::Counted
        } else if self
            .key
            .vocabulary()
            .has_special(&units.ids[last - scheme.lead(units.prompt_len)..=last])
        {
            Role::Special
        } else if is_keyed == [0] {
            Role::Unkeyed
        } else {
            Role::Repeat
        }
    }
}
