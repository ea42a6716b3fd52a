use std::f64::consts::LN_10;

use crate::stats::{binomial_ln_tail, binomial_z};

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

/// A status and the evidence behind it.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The answer.
    pub status: Status,
    /// The chance of this many green tokens or more in text written without the key.
    pub p_value: f64,
    /// Its logarithm, which stays exact where `p_value` underflows to 0.
    pub log10_p: f64,
    /// The excess of green tokens, in standard deviations.
    pub z: f64,
    /// The number of tokens that counted.
    pub scored: u64,
    /// The number of those that are green.
    pub score: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Threshold {
    /// Flags a p-value of at most this.
    FalsePositiveRate(f64),
    /// Flags a z strictly above this, as the peers do.
    Z(f64),
}

impl Verdict {
    pub(super) fn new(score: u64, scored: u64, gamma: f64, threshold: Threshold) -> Self {
        // Adding zero turns -0 into 0.
        let ln_p = binomial_ln_tail(score, scored, gamma) + 0.0;
        let (p_value, z) = (ln_p.exp(), binomial_z(score, scored, gamma));
        let (passes, could_pass) = match threshold {
            Threshold::FalsePositiveRate(fpr) => (
                p_value <= fpr,
                binomial_ln_tail(scored, scored, gamma).exp() <= fpr,
            ),
            Threshold::Z(least) => (z > least, binomial_z(scored, scored, gamma) > least),
        };
        let status = match (could_pass && scored > 0, passes) {
            (false, _) => Status::TooShort,
            (true, true) => Status::Watermarked,
            (true, false) => Status::NotDetected,
        };
        Self {
            status,
            p_value,
            log10_p: ln_p / LN_10,
            z,
            scored,
            score,
        }
    }
}
