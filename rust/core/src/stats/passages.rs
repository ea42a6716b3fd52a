//! Finds stretches with too many green coins, in linear time and with a valid p-value.
//!
//! For one start and one guess at the marked green rate, the likelihood ratio is a martingale
//! under the null. By Ville's inequality it ever reaches x with probability at most 1/x, so every
//! end comes free. Only the starts and the guesses are paid for, by a union bound.

use std::ops::Range;

/// The guesses, as the share of the way from gamma to 1.
const STRENGTHS: [f64; 4] = [0.12, 0.26, 0.46, 0.72];

pub(crate) struct PassageSearch<'a> {
    /// 1 for each position that counts.
    counted: &'a [u8],
    /// 1 for each green position.
    green: &'a [u8],
    /// What an uncounted, a red and a green position add to each guess's log-likelihood ratio.
    steps: [[f64; 4]; 3],
    ln_tries: f64,
}

impl<'a> PassageSearch<'a> {
    pub(crate) fn new(counted: &'a [u8], green: &'a [u8], gamma: f64) -> Self {
        let starts = counted
            .iter()
            .map(|&counted| u32::from(counted))
            .sum::<u32>()
            .max(1);
        let red = STRENGTHS.map(|strength| (-strength).ln_1p());
        let gain = STRENGTHS.map(|strength| (strength * (1.0 - gamma) / gamma).ln_1p());
        let ln_tries = (f64::from(starts) * STRENGTHS.len() as f64).ln();
        Self {
            counted,
            green,
            steps: [[0.0; 4], red, gain],
            ln_tries,
        }
    }

    fn steps(&self, positions: Range<usize>) -> impl Iterator<Item = &[f64; 4]> {
        let flags = self.counted[positions.clone()]
            .iter()
            .zip(&self.green[positions]);
        flags.map(|(counted, green)| &self.steps[usize::from(counted + (counted & green))])
    }

    /// How many of `positions` count and are green, and how many count.
    pub(crate) fn counts(&self, positions: Range<usize>) -> (u64, u64) {
        let counted = positions.filter(|&at| self.counted[at] == 1);
        counted.fold((0, 0), |(green, all), at| {
            (green + u64::from(self.green[at]), all + 1)
        })
    }

    /// ln p of the best stretch within `positions`, corrected for searching the whole sequence.
    /// It may be above 0.
    pub(crate) fn ln_p(&self, positions: Range<usize>) -> f64 {
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let (mut ratios, mut best) = ([0.0; 4], [0.0; 4]);
        for step in self.steps(positions) {
            for guess in 0..4 {
                ratios[guess] = larger(ratios[guess] + step[guess], 0.0);
                best[guess] = larger(best[guess], ratios[guess]);
            }
        }
        self.ln_tries - best.into_iter().fold(0.0, larger)
    }

    /// The likeliest set of separate stretches, each with [`ln_p`](Self::ln_p) below `ln_level`.
    pub(crate) fn passages(&self, ln_level: f64) -> Vec<Range<usize>> {
        #[derive(Clone, Copy)]
        struct Path {
            ratio: f64,
            start: usize,
            earlier: Option<usize>,
        }
        // Viterbi's algorithm, in which opening a passage costs what one needs to be significant.
        let cost = self.ln_tries - ln_level;
        let mut ended: Vec<(Range<usize>, Option<usize>)> = Vec::new();
        let mut outside = 0.0;
        let mut inside = [Path {
            ratio: f64::NEG_INFINITY,
            start: 0,
            earlier: None,
        }; 4];
        for (at, steps) in self.steps(0..self.counted.len()).enumerate() {
            let opening = Path {
                ratio: outside - cost,
                start: at,
                earlier: ended.len().checked_sub(1),
            };
            let mut best = None;
            for (path, step) in inside.iter_mut().zip(steps) {
                if path.ratio <= opening.ratio {
                    *path = opening;
                }
                path.ratio += step;
                if path.ratio > outside {
                    (outside, best) = (path.ratio, Some((path.start..at + 1, path.earlier)));
                }
            }
            ended.extend(best);
        }
        let chain =
            std::iter::successors(ended.last(), |(_, earlier)| earlier.map(|at| &ended[at]));
        let mut passages: Vec<_> = chain.map(|(passage, _)| passage.clone()).collect();
        passages.reverse();
        passages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_p_value_is_valid_over_all_sequences() {
        for gamma in [0.05, 0.25] {
            let mut outcomes: Vec<(f64, f64)> = (0..1_u32 << 16)
                .map(|bits| {
                    let green: Vec<u8> = (0..16).map(|at| (bits >> at & 1) as u8).collect();
                    let chance = green
                        .iter()
                        .map(|&green| if green == 1 { gamma } else { 1.0 - gamma });
                    (
                        PassageSearch::new(&[1; 16], &green, gamma)
                            .ln_p(0..16)
                            .exp(),
                        chance.product(),
                    )
                })
                .collect();
            outcomes.sort_by(|a, b| a.0.total_cmp(&b.0));
            assert!(outcomes[0].0 < 1e-6);
            let mut chance_so_far = 0.0;
            for (p_value, chance) in outcomes {
                chance_so_far += chance;
                assert!(chance_so_far <= p_value);
            }
        }
    }

    #[test]
    fn separate_passages_are_found_separately() {
        let mut random = fastrand::Rng::with_seed(6);
        let planted = [0..300, 2000..2200, 2600..2900];
        let rate = |at| {
            if planted.iter().any(|passage| passage.contains(&at)) {
                0.7
            } else {
                0.25
            }
        };
        let green: Vec<u8> = (0..5000)
            .map(|at| (random.f64() < rate(at)).into())
            .collect();
        let search = PassageSearch::new(&[1; 5000], &green, 0.25);
        let found = search.passages(-12.0);
        assert_eq!(found.len(), 3);
        for (found, planted) in found.into_iter().zip(planted) {
            assert!(
                found.start.abs_diff(planted.start) < 25 && found.end.abs_diff(planted.end) < 25
            );
            assert!(search.ln_p(found) < -12.0);
        }
    }
}
