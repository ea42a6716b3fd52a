//! SynthID's tail over secrets, with its table as it is.
//!
//! The table is public, so a text can be built to suit its pattern. But where its size is a power of
//! two, a secret only shifts the text's places by an offset, and each layer's score is a fair draw
//! from the scores of all offsets. Those are one correlation.

use std::collections::BTreeMap;
use std::sync::Arc;

use realfft::num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::simd::vectorized;

/// About the most distinct scores that are told apart.
const MOST_BINS: u64 = 1 << 16;

pub(super) struct Correlator {
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
    of_coins: Vec<Complex<f64>>,
}

fn spectrum(forward: &dyn RealToComplex<f64>, values: &mut [f64]) -> Vec<Complex<f64>> {
    let mut spectrum = forward.make_output_vec();
    let done = forward.process(values, &mut spectrum);
    done.expect("the lengths are the plan's");
    spectrum
}

impl Correlator {
    pub(super) fn new(coins: &[u8]) -> Self {
        let mut planner = RealFftPlanner::new();
        let forward = planner.plan_fft_forward(coins.len());
        Self {
            of_coins: spectrum(
                &*forward,
                &mut coins.iter().map(|&it| it.into()).collect::<Vec<_>>(),
            ),
            inverse: planner.plan_fft_inverse(coins.len()),
            forward,
        }
    }

    /// For each offset, the ones that a text reads which has `counts` of each place.
    fn scores(&self, mut counts: Vec<f64>) -> Vec<u64> {
        let mut product = spectrum(&*self.forward, &mut counts);
        let pairs = product.iter_mut().zip(&self.of_coins);
        pairs.for_each(|(it, of_coins)| *it = it.conj() * of_coins);
        let done = self.inverse.process(&mut product, &mut counts);
        done.expect("the spectra are of real values");
        let scale = 1.0 / counts.len() as f64;
        counts
            .into_iter()
            .map(|it| (it * scale + 0.5) as i64 as u64)
            .collect()
    }

    /// The scores, falling, with their chances. Where they lie far apart, they are rounded up.
    fn law(&self, counts: Vec<f64>) -> Vec<(f64, f64)> {
        let scores = self.scores(counts);
        let (least, top) = vectorized!(_ => scores.iter().fold((u64::MAX, 0), |(least, top), &it| (least.min(it), top.max(it))));
        let shift = ((top - least) / MOST_BINS).next_power_of_two().ilog2();
        let mut bins = vec![0_u32; ((top - least) >> shift) as usize + 1];
        scores
            .iter()
            .for_each(|score| bins[((top - score) >> shift) as usize] += 1);
        let used = bins.into_iter().zip(0_u64..).filter(|it| it.0 > 0);
        used.map(|(count, bin)| {
            (
                (top - (bin << shift)) as f64,
                f64::from(count) / scores.len() as f64,
            )
        })
        .collect()
    }

    /// Chernoff's bound on ln P(S >= `observed`), where S sums the scores of independent offsets
    /// with these weights.
    pub(super) fn ln_tail(&self, counts: Vec<f64>, weights: &[u64], observed: f64) -> f64 {
        let law = self.law(counts);
        let top = law[0].0;
        let mean_of = |f: &dyn Fn(f64) -> f64| law.iter().map(|it| f(it.0) * it.1).sum::<f64>();
        let mut layers = BTreeMap::new();
        weights
            .iter()
            .for_each(|&it| *layers.entry(it).or_insert(0.0) += 1.0);
        let sum_of =
            |f: &dyn Fn(f64) -> f64| layers.iter().map(|(&it, n)| f(it as f64) * n).sum::<f64>();

        let mean = mean_of(&|score| score);
        let variance = mean_of(&|score| (score - mean).powi(2)) * sum_of(&|it| it * it);
        let normal_tilt = (observed - mean * sum_of(&|it| it)) / variance;
        let bound = |tilt: f64| {
            let ln_moment = |t: f64| t * top + mean_of(&|score| (t * (score - top)).exp()).ln();
            sum_of(&|weight| ln_moment(tilt * weight)) - tilt * observed
        };
        // Every tilt gives a bound, and `min` passes over the NaN of a law with no spread.
        let tilts = (-24..8).map(|step| normal_tilt.max(0.0) * 1.15_f64.powi(step));
        tilts.map(bound).fold(0.0, f64::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_close_above_the_tail_over_all_offsets() {
        let mut random = fastrand::Rng::with_seed(6);
        let coins: Vec<u8> = (0..32).map(|_| random.u8(..2)).collect();
        let counts: Vec<u64> = (0..32).map(|_| random.u64(..9)).collect();
        let at = |offset: usize| {
            (0..32)
                .map(|it| counts[it] * u64::from(coins[(it + offset) % 32]))
                .sum()
        };
        let (scores, correlator) = (
            (0..32).map(at).collect::<Vec<u64>>(),
            Correlator::new(&coins),
        );
        let counts: Vec<f64> = counts.iter().map(|&it| it as f64).collect();
        assert_eq!(correlator.scores(counts.clone()), scores);

        let weights = [3, 1, 1];
        let with = |sums: Vec<u64>, weight: &u64| {
            let all = sums
                .iter()
                .flat_map(|sum| scores.iter().map(move |it| sum + weight * it));
            all.collect()
        };
        let mut sums = weights.iter().fold(vec![0], with);
        sums.sort_unstable_by(|a, b| b.cmp(a));
        for rank in [30, 300, 3000, 30_000] {
            let reached = sums.iter().filter(|&&it| it >= sums[rank]).count();
            let exact = (reached as f64 / sums.len() as f64).ln();
            let bound = correlator.ln_tail(counts.clone(), &weights, sums[rank] as f64);
            assert!(exact <= bound && bound < exact + 3.0, "{exact} {bound}");

            // The same text many times over has scores that must be rounded, and the same tail.
            let many = counts.iter().map(|it| it * 1e6).collect();
            let rounded = correlator.ln_tail(many, &weights, sums[rank] as f64 * 1e6);
            assert!(
                exact <= rounded && (rounded - bound).abs() < 0.05,
                "{rounded} {bound}"
            );
        }
    }
}
