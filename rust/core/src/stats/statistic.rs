//! What a test measured, with its law in text that was written without the key.

use std::f64::consts::{SQRT_2, TAU};

use super::{Null, gamma_ln_tail};

/// No weighted sum of fair signs has a tail above this many times the normal one, and some reach
/// it (Bentkus and Dzindzalieva, 2015): 1 / (4 P(Z > sqrt 2)), rounded up.
const SIGNS_FACTOR: f64 = 3.1787;

#[derive(Debug)]
pub(crate) enum Statistic {
    Count(u64, Null),
    /// A sum of `terms` exponentials, each of which gives the share `alpha` to a second one.
    Gamma {
        sum: f64,
        most: f64,
        terms: u64,
        alpha: f64,
    },
    /// A sum of fair signs with any weights.
    Signs {
        excess: f64,
        most: f64,
        deviation: f64,
        /// What another law of the same text says of `excess`.
        least_ln_p: f64,
    },
}

/// An upper bound on ln P(S >= z) for a sum S of weighted fair signs with variance 1.
fn signs_ln_tail(z: f64) -> f64 {
    let ln_normal = match z {
        ..=0.0 => return 0.0,
        ..30.0 => (libm::erfc(z / SQRT_2) / 2.0).ln(),
        _ => -z * z / 2.0 - (z * TAU.sqrt()).ln(),
    };
    (ln_normal + SIGNS_FACTOR.ln()).min(-z * z / 2.0)
}

impl Statistic {
    pub(crate) fn deviation(&self) -> f64 {
        match *self {
            Self::Count(_, ref null) => null.deviation(),
            Self::Gamma { terms, alpha, .. } => (terms as f64).sqrt() * alpha.hypot(1.0 - alpha),
            Self::Signs { deviation, .. } => deviation,
        }
    }

    pub(crate) fn value(&self) -> f64 {
        match *self {
            Self::Count(count, _) => count as f64,
            Self::Gamma { sum: value, .. } | Self::Signs { excess: value, .. } => value,
        }
    }

    /// The highest value that any key could give.
    pub(crate) fn most(&self) -> f64 {
        match *self {
            Self::Count(_, ref null) => null.most() as f64,
            Self::Gamma { most, .. } | Self::Signs { most, .. } => most,
        }
    }

    /// The standard score of `value`; 0 where every key gives the same.
    pub(crate) fn z_of(&self, value: f64) -> f64 {
        match (self, self.deviation()) {
            (Self::Count(_, null), _) => null.z(value as u64),
            (_, 0.0) => 0.0,
            (Self::Gamma { terms, .. }, deviation) => (value - *terms as f64) / deviation,
            (Self::Signs { .. }, deviation) => value / deviation,
        }
    }

    pub(crate) fn ln_p_of(&self, value: f64) -> f64 {
        match *self {
            Self::Count(_, ref null) => null.ln_tail(value as u64),
            Self::Gamma { terms, alpha, .. } => gamma_ln_tail(value, terms, alpha),
            Self::Signs { .. } => signs_ln_tail(self.z_of(value)),
        }
    }

    pub(crate) fn z(&self) -> f64 {
        self.z_of(self.value())
    }

    pub(crate) fn ln_p(&self) -> f64 {
        match *self {
            Self::Signs {
                excess, least_ln_p, ..
            } => self.ln_p_of(excess).max(least_ln_p),
            _ => self.ln_p_of(self.value()),
        }
    }

    /// Whether some key could give an ln p that `passes`.
    pub(crate) fn can_reach(&self, passes: impl Fn(f64) -> bool) -> bool {
        match *self {
            Self::Count(_, ref null) => null.can_reach(passes),
            // Each term at its best has a chance below e^-8, and the whole tail costs far more.
            Self::Gamma { terms, .. } if passes(-8.0 * terms as f64) => true,
            _ => passes(self.ln_p_of(self.most())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_holds_for_every_sum_of_signs() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut closest = f64::NEG_INFINITY;
        for round in 0..300 {
            let weight = |_| f64::from(random.u32(1..=1 + round % 5));
            let weights: Vec<f64> = (0..1 + round % 12).map(weight).collect();
            let deviation = weights.iter().map(|it| it * it).sum::<f64>().sqrt();
            let with = |sums: Vec<f64>, weight: &f64| {
                let both = sums.iter().flat_map(|sum| [sum - weight, sum + weight]);
                both.collect()
            };
            let mut sums = weights.iter().fold(vec![0.0], with);
            sums.sort_by(|a, b| b.total_cmp(a));
            for (rank, sum) in sums.iter().enumerate().filter(|it| *it.1 > 0.0) {
                let ln_tail = ((rank + 1) as f64 / sums.len() as f64).ln();
                closest = closest.max(ln_tail - signs_ln_tail(sum / deviation));
            }
        }
        assert!(-1e-4 < closest && closest <= 0.0, "{closest}");
    }
}
