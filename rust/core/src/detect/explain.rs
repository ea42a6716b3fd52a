//! A verdict, token by token.

use std::ops::Range;

use super::units::Units;
use super::{Detector, Input, Verdict};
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
    /// Its colour is the same under every key.
    Unkeyed,
}

/// One token of an [`Explanation`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExplainedToken {
    /// The token's id.
    pub id: u32,
    /// Its characters (not bytes) in the text as given, before normalising. `None` for ids.
    pub chars: Option<Range<usize>>,
    /// Its colour, unless it has too little context to have one.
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
}

impl Detector {
    /// As [`Detector::detect`], with each token's place, colour and role.
    pub fn explain(
        &self,
        input: Input<'_>,
        prompt: Option<Input<'_>>,
        interrupt: &Interrupt,
    ) -> Result<Explanation> {
        if let Input::Bytes(bytes) = input {
            return self.explain(Input::Text(&decode(bytes)?), prompt, interrupt);
        }
        Units::with(|units| {
            self.read(input, prompt, units)?;
            let mut tokens: Vec<_> = units.ids[units.prompt_len..]
                .iter()
                .map(|&id| ExplainedToken {
                    id,
                    chars: None,
                    green: None,
                    role: Role::Context,
                })
                .collect();

            let scored = &mut tokens[units.first - units.prompt_len..];
            let windows: Vec<u32> = (0..scored.len() as u32).collect();
            self.colour(units, &windows, interrupt, |windows, green| {
                for (&at, &green) in windows.iter().zip(green) {
                    scored[at as usize].green = Some(green == 1);
                    scored[at as usize].role = self.why_uncounted(units, at as usize);
                }
            })?;
            let mut score = 0;
            for &at in &units.counted {
                scored[at as usize].role = Role::Counted;
                score += u64::from(scored[at as usize].green == Some(true));
            }

            if let Input::Text(text) = input {
                let tokenizer = self.key.tokenizer()?;
                let (normalized, origins) = self.normalizer.trace(text, tokenizer)?;
                let offsets = tokenizer.offsets(&normalized, &units.ids[units.prompt_len..]);
                for (token, chars) in tokens.iter_mut().zip(offsets) {
                    token.chars = Some(origins[chars.start]..origins[chars.end]);
                }
            }
            Ok(Explanation {
                verdict: self.verdict(score, units),
                tokens,
            })
        })
    }

    fn why_uncounted(&self, units: &Units, window: usize) -> Role {
        let last = units.first + window;
        if self
            .key
            .vocabulary()
            .has_special(&units.ids[last - self.scheme.context()..=last])
        {
            Role::Special
        } else if self.scheme.unkeyed_seeds().contains(&units.seeds[window]) {
            Role::Unkeyed
        } else {
            Role::Repeat
        }
    }
}
