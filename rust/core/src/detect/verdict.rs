use std::f64::consts::LN_10;

use crate::stats::{Null, Statistic};

/// The answer to "was this text marked with this key?".
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The evidence passes the threshold.
    Watermarked,
    /// It does not. That says nothing about who wrote the text.
    NotDetected,
    /// No text with so few scored tokens could pass.
    TooShort,
}

/// What a token scores, or all of a text's.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Score {
    /// Green tokens, SynthID's g-values that are 1, or a lexical key's hits.
    Count(u64),
    /// Gumbel-max's -ln(1 - u).
    Sum(f64),
}

impl From<Score> for f64 {
    fn from(score: Score) -> Self {
        match score {
            Score::Count(count) => count as f64,
            Score::Sum(sum) => sum,
        }
    }
}

/// A status and the evidence behind it.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The answer.
    pub status: Status,
    /// The chance of so high a score in text written without the key.
    pub p_value: f64,
    /// Its logarithm, which stays exact where `p_value` underflows to 0.
    pub log10_p: f64,
    /// The score's excess, in standard deviations.
    pub z: f64,
    /// The number of tokens that counted.
    pub scored: u64,
    /// The sum of their scores.
    pub score: Score,
}

impl Default for Verdict {
    /// The verdict on an empty text.
    fn default() -> Self {
        Self {
            status: Status::TooShort,
            p_value: 1.0,
            log10_p: 0.0,
            z: 0.0,
            scored: 0,
            score: Score::Count(0),
        }
    }
}

/// What a text must show to be reported as watermarked.
#[derive(Debug, Clone, Copy)]
pub enum Threshold {
    /// Flags a p-value of at most this.
    PValue(f64),
    /// Flags a z strictly above this, as the peers do.
    Z(f64),
}

/// What one key finds in one document.
#[derive(Debug)]
pub(crate) struct Evidence {
    /// Of the score, or of a weighted form of it.
    pub(crate) statistic: Statistic,
    pub(crate) score: Score,
    pub(crate) scored: u64,
}

impl Evidence {
    pub(crate) fn of_green(green: u64, scored: u64, null: Null) -> Self {
        Self {
            statistic: Statistic::Count(green, null),
            score: Score::Count(green),
            scored,
        }
    }

    pub(crate) fn ln_p(&self) -> f64 {
        self.statistic.ln_p()
    }

    /// The verdict for `ln_p`, the best result of as many tests as `tries`.
    pub(crate) fn judge(&self, ln_p: f64, tries: f64, threshold: Threshold) -> Verdict {
        let Self {
            ref statistic,
            score,
            scored,
        } = *self;
        // Adding zero turns -0 into 0.
        let corrected = |ln_p: f64| (ln_p + tries.ln()).min(0.0) + 0.0;
        let (ln_p, z) = (corrected(ln_p), statistic.z());
        let p_value = ln_p.exp();

        let (passes, could_pass) = match threshold {
            Threshold::PValue(most) => (
                p_value <= most,
                statistic.can_reach(|ln_p| corrected(ln_p).exp() <= most),
            ),
            Threshold::Z(least) => (z > least, statistic.z_of(statistic.most()) > least),
        };
        let status = match (could_pass && scored > 0, passes) {
            (false, _) => Status::TooShort,
            (true, true) => Status::Watermarked,
            (true, false) => Status::NotDetected,
        };
        Verdict {
            status,
            p_value,
            log10_p: ln_p / LN_10,
            z,
            scored,
            score,
        }
    }
}
