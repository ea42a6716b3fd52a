//! The distribution of a score over the choice of key.
//!
//! A far tail would underflow, and a long text's whole law would take quadratic time. So every
//! outcome x is first weighted by e^(θx), with θ such that the observed score becomes the mean.
//! The tail then lies in the middle of a narrow law, and the weights are divided out in logs.

use std::cell::RefCell;

use foldhash::HashMap;

use super::law::{Budget, Law, Tails};
use super::{binomial_ln_tail, green_chance};

/// Up to this many draws are added one by one, and more as two halves.
const LEAF_DRAWS: usize = 48;
/// A draw with an outcome above this is too wide to be added to a leaf unchecked.
const LEAF_OUTCOME: u32 = 64;
/// A thread remembers the tails of this many numbers of coins, each up to as many.
const REMEMBERED: usize = 2048;

/// A sum of independent parts: coins that count 1 with probability `gamma`, and draws that each
/// take one of a few equally likely outcomes.
#[derive(Debug, Clone)]
pub struct Null {
    coins: u64,
    gamma: f64,
    draws: Vec<Draw>,
    /// Each draw's outcomes, less its smallest.
    outcomes: Vec<u32>,
    /// The lowest score, and how far above it the highest is.
    least: u64,
    range: u64,
    /// Of the score less `least`.
    mean: f64,
    variance: f64,
}

#[derive(Debug, Clone)]
struct Draw {
    outcomes: std::ops::Range<usize>,
    largest: u32,
    times: u64,
}

impl Null {
    /// The null of `coins` coins.
    pub fn binomial(coins: u64, gamma: f64) -> Self {
        let mut null = Self {
            coins: 0,
            gamma,
            draws: Vec::new(),
            outcomes: Vec::new(),
            least: 0,
            range: 0,
            mean: 0.0,
            variance: 0.0,
        };
        null.add_coins(coins);
        null
    }

    /// Widens the tail for coins that are read off so many public `lists`. z stays as it is.
    pub(crate) fn among_lists(self, lists: Option<u32>) -> Self {
        Self {
            gamma: green_chance(self.gamma, lists, self.coins),
            ..self
        }
    }

    fn add_coins(&mut self, coins: u64) {
        self.coins += coins;
        self.range += coins;
        self.mean += self.gamma * coins as f64;
        self.variance += coins as f64 * self.gamma * (1.0 - self.gamma);
    }

    /// Adds a draw for each row of `width` among `outcomes`.
    pub(crate) fn add_rows(&mut self, outcomes: &mut [u32], width: usize) {
        if outcomes.len() / width <= 4 * LEAF_DRAWS {
            self.outcomes.reserve(outcomes.len());
            self.draws.reserve(outcomes.len() / width);
            return outcomes
                .chunks_exact(width)
                .for_each(|row| self.add_draws(row, 1));
        }
        // Most rows of a long text are alike. They are put in order, so that p rounds one way.
        outcomes
            .chunks_exact_mut(width)
            .for_each(<[u32]>::sort_unstable);
        let mut times = HashMap::<&[u32], u64>::default();
        outcomes
            .chunks_exact(width)
            .for_each(|row| *times.entry(row).or_default() += 1);
        let mut kinds: Vec<_> = times.into_iter().collect();
        kinds.sort_unstable_by_key(|&(row, times)| (times, row));
        kinds
            .into_iter()
            .for_each(|(row, times)| self.add_draws(row, times));
    }

    /// Adds `times` draws from `outcomes`.
    pub fn add_draws(&mut self, outcomes: &[u32], times: u64) {
        let smallest = outcomes.iter().copied().min().unwrap_or(0);
        let largest = outcomes.iter().copied().max().unwrap_or(0) - smallest;
        self.least += times * u64::from(smallest);
        if largest == 0 || times == 0 {
            return;
        }
        let start = self.outcomes.len();
        self.outcomes
            .extend(outcomes.iter().map(|outcome| outcome - smallest));
        let draw = Draw {
            outcomes: start..self.outcomes.len(),
            largest,
            times,
        };
        let (mean, variance) = self.moments(&draw, 0.0);
        self.range += times * u64::from(largest);
        self.mean += times as f64 * mean;
        self.variance += times as f64 * variance;
        self.draws.push(draw);
    }

    /// The highest score that any key could give.
    pub fn most(&self) -> u64 {
        self.least + self.range
    }

    pub(crate) fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }

    /// The standard score; 0 where every key gives the same score.
    pub fn z(&self, score: u64) -> f64 {
        match self.variance {
            0.0 => 0.0,
            variance => (score as f64 - self.least as f64 - self.mean) / variance.sqrt(),
        }
    }

    /// ln P(X >= `score`). It is exact, but for input built to make that slow, which gets
    /// Chernoff's bound.
    pub fn ln_tail(&self, score: u64) -> f64 {
        let k = score.saturating_sub(self.least);
        if self.draws.is_empty() {
            return binomial_ln_tail(k, self.coins, self.gamma);
        }
        match k {
            0 => 0.0,
            _ if k > self.range => f64::NEG_INFINITY,
            _ if k == self.range => self.ln_chance_of_most(),
            _ => (self.z(score) < 4.0)
                .then(|| self.tilted_ln_tail(k, 0.0))
                .filter(|&ln_p| ln_p > -16.0)
                .unwrap_or_else(|| self.tilted_ln_tail(k, self.saddle_point(k)))
                .min(0.0),
        }
    }

    /// Whether some key could give an ln p that `passes`. The coins alone mostly settle that.
    pub(crate) fn can_reach(&self, passes: impl Fn(f64) -> bool) -> bool {
        passes(self.coins as f64 * self.gamma.ln()) || passes(self.ln_chance_of_most())
    }

    fn ln_chance_of_most(&self) -> f64 {
        let of_draw = |draw: &Draw| {
            let outcomes = &self.outcomes[draw.outcomes.clone()];
            let best = outcomes.iter().filter(|&&outcome| outcome == draw.largest);
            draw.times as f64 * (best.count() as f64 / outcomes.len() as f64).ln()
        };
        self.coins as f64 * self.gamma.ln() + self.draws.iter().map(of_draw).sum::<f64>()
    }

    /// Each outcome x of `draw`, with e^(θ(x - largest)).
    #[inline(always)]
    fn weights(&self, draw: &Draw, theta: f64) -> impl Iterator<Item = (u32, f64)> {
        let largest = draw.largest;
        let weight = move |outcome: u32| match theta {
            0.0 => 1.0,
            _ => (-theta * f64::from(largest - outcome)).exp(),
        };
        let outcomes = self.outcomes[draw.outcomes.clone()].iter();
        outcomes.map(move |&outcome| (outcome, weight(outcome)))
    }

    #[inline(always)]
    fn moments(&self, draw: &Draw, theta: f64) -> (f64, f64) {
        let [mut total, mut sum, mut squares] = [0.0; 3];
        for (outcome, weight) in self.weights(draw, theta) {
            total += weight;
            sum += weight * f64::from(outcome);
            squares += weight * f64::from(outcome).powi(2);
        }
        (sum / total, squares / total - (sum / total).powi(2))
    }

    fn odds(&self, theta: f64) -> f64 {
        self.gamma / (1.0 - self.gamma) * theta.exp()
    }

    /// The θ that moves the mean to `k`, by Newton's method inside a shrinking bracket.
    fn saddle_point(&self, k: u64) -> f64 {
        let (mut low, mut theta, mut high) = (0.0, 0.0, 64.0);
        for _ in 0..100 {
            let chance = 1.0 / (1.0 + 1.0 / self.odds(theta));
            let mut excess = self.coins as f64 * chance - k as f64;
            let mut slope = self.coins as f64 * chance * (1.0 - chance);
            for draw in &self.draws {
                let (mean, variance) = self.moments(draw, theta);
                excess += draw.times as f64 * mean;
                slope += draw.times as f64 * variance;
            }
            if excess.abs() < 0.5 || (theta == 0.0 && excess > 0.0) {
                break;
            }
            *(if excess < 0.0 { &mut low } else { &mut high }) = theta;
            theta = Some(theta - excess / slope)
                .filter(|next| low < *next && *next < high)
                .unwrap_or((low + high) / 2.0);
        }
        theta
    }

    fn tilted_ln_tail(&self, k: u64, theta: f64) -> f64 {
        let mut ln_bound = 0.0;
        if theta > 0.0 {
            let of_coin = (self.gamma + (1.0 - self.gamma) * (-theta).exp()).ln();
            ln_bound = theta * (self.range - k) as f64 + self.coins as f64 * of_coin;
            for draw in &self.draws {
                let mean_weight = self.total_weight(draw, theta) / draw.outcomes.len() as f64;
                ln_bound += draw.times as f64 * mean_weight.ln();
            }
        }
        let mut budget = Budget(2_000_000_000 + 4000 * self.range);
        let Some(draws) = self.law(&self.draws, theta, &mut budget) else {
            return ln_bound;
        };
        let tails = || Law::binomial(self.coins, self.odds(theta)).into_tails((-theta).exp());
        if theta > 0.0 || self.coins > REMEMBERED as u64 {
            return ln_bound + tails().of_sum(&draws, k).ln();
        }
        // Most documents are short and unmarked, and these would cost more than all the rest.
        thread_local!(static TAILS: RefCell<HashMap<(u64, u64), Tails>> = RefCell::default());
        TAILS.with_borrow_mut(|known| {
            if known.len() > REMEMBERED {
                known.clear();
            }
            known
                .entry((self.coins, self.gamma.to_bits()))
                .or_insert_with(tails)
                .of_sum(&draws, k)
                .ln()
        })
    }

    fn total_weight(&self, draw: &Draw, theta: f64) -> f64 {
        self.weights(draw, theta).map(|(_, weight)| weight).sum()
    }

    /// The tilted law of the sum of `draws`, of which there is at least one.
    fn law(&self, draws: &[Draw], theta: f64, budget: &mut Budget) -> Option<Law> {
        let is_small = |draw: &Draw| draw.times == 1 && draw.largest <= LEAF_OUTCOME;
        if draws.len() > LEAF_DRAWS || (draws.len() > 1 && !draws.iter().all(is_small)) {
            let (left, right) = draws.split_at(draws.len() / 2);
            let left = self.law(left, theta, budget)?;
            return left.plus(&self.law(right, theta, budget)?, budget);
        }
        let first = draws[0].outcomes.start;
        let mut chances = Vec::with_capacity(draws[draws.len() - 1].outcomes.end - first);
        for draw in draws {
            let scale = 1.0 / self.total_weight(draw, theta);
            chances.extend(self.weights(draw, theta).map(|(_, weight)| weight * scale));
        }
        let each = draws.iter().map(|Draw { outcomes: at, .. }| {
            (
                &self.outcomes[at.clone()],
                &chances[at.start - first..at.end - first],
            )
        });
        let sizes = || draws.iter().map(|draw| draw.largest as usize);
        let law = Law::of_sum(each, sizes().max().unwrap_or(0), sizes().sum());
        match draws {
            [draw] if draw.times > 1 => law.times(draw.times, budget),
            _ => Some(law),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// ln P(X >= k) for every k, by convolving everything in logs.
    fn enumerated(coins: u64, draws: &[Vec<u32>]) -> Vec<f64> {
        let ln_add = |a: f64, b: f64| match a.min(b) {
            f64::NEG_INFINITY => a.max(b),
            smaller => a.max(b) + (smaller - a.max(b)).exp().ln_1p(),
        };
        let (coin, mut law) = (vec![1, 0, 0, 0], vec![0.0]);
        for draw in draws.iter().chain(vec![&coin; coins as usize]) {
            let mut next =
                vec![f64::NEG_INFINITY; law.len() + *draw.iter().max().unwrap() as usize];
            for &outcome in draw {
                for (next, ln_mass) in next[outcome as usize..].iter_mut().zip(&law) {
                    *next = ln_add(*next, ln_mass - (draw.len() as f64).ln());
                }
            }
            law = next;
        }
        for k in (1..law.len()).rev() {
            law[k - 1] = ln_add(law[k - 1], law[k]);
        }
        law
    }

    fn check(coins: u64, draws: &[Vec<u32>], null: &Null) {
        let exact = enumerated(coins, draws);
        assert_eq!(null.most() as usize, exact.len() - 1);
        for (k, exact) in exact.iter().enumerate().step_by(1 + exact.len() / 300) {
            let ours = null.ln_tail(k as u64);
            assert!(
                (ours - exact).abs() < 1e-10,
                "k={k}: {ours} against {exact}"
            );
        }
        assert_eq!(null.ln_tail(null.most() + 1), f64::NEG_INFINITY);
    }

    fn null_of(coins: u64, draws: &[Vec<u32>]) -> Null {
        let mut null = Null::binomial(coins, 0.25);
        draws.iter().for_each(|draw| null.add_draws(draw, 1));
        null
    }

    #[test]
    fn the_known_answer() {
        let null = null_of(1, &[vec![2, 0, 1, 0], vec![1, 1, 1, 1]]);
        for (k, tail) in [64.0, 64.0, 40.0, 20.0, 4.0].into_iter().enumerate() {
            assert!((null.ln_tail(k as u64).exp() - tail / 64.0).abs() < 1e-15);
        }
        assert_eq!(null.z(4), (4.0 - 2.0) / 0.875_f64.sqrt());
    }

    #[test]
    fn every_tail_equals_enumeration_on_every_instruction_set() {
        let mut random = fastrand::Rng::with_seed(8);
        for round in 0..40 {
            let (count, top) = [(3, 900), (12, 3), (150, 4), (700, 2), (20, 70)][round % 5];
            let mut draw = || (0..4).map(|_| random.u32(..=top)).collect::<Vec<_>>();
            let draws: Vec<_> = (0..count).map(|_| draw()).collect();
            let coins = [0, 1, 40, 900][round % 4];
            crate::simd::for_each_level(|| check(coins, &draws, &null_of(coins, &draws)));
        }
    }

    #[test]
    fn a_far_tail_is_exact_where_z_is_small() {
        let draws = [vec![1000, 1000, 1000, 0]];
        let null = null_of(100, &draws);
        assert!(null.z(1099) < 1.0 && null.ln_tail(1099) < -100.0);
        check(100, &draws, &null);
    }

    #[test]
    fn repeated_draws_equal_single_ones() {
        let mut null = Null::binomial(30, 0.25);
        null.add_draws(&[2, 0, 0, 0], 333);
        null.add_draws(&[3, 1, 2, 1], 200);
        let draws = [vec![vec![2, 0, 0, 0]; 333], vec![vec![3, 1, 2, 1]; 200]].concat();
        check(30, &draws, &null);
    }

    #[test]
    fn a_huge_sum_equals_the_binomial_that_it_is() {
        let mut null = Null::binomial(1_000_000, 0.25);
        null.add_draws(&[0, 1, 0, 0], 9_000_000);
        for k in [2_499_000, 2_503_000, 2_600_000] {
            let exact = binomial_ln_tail(k, 10_000_000, 0.25);
            assert!((null.ln_tail(k) - exact).abs() < 1e-8);
        }
    }

    #[test]
    fn input_built_to_be_slow_gets_a_bound() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut null = Null::binomial(0, 0.25);
        (0..100).for_each(|_| null.add_draws(&[random.u32(10_000..20_000), 0, 0, 0], 1));
        let score = null.most() / 2;
        let (bound, normal) = (null.ln_tail(score), -null.z(score).powi(2) / 2.0);
        assert!(normal < bound && bound < 0.8 * normal, "{bound} {normal}");
    }
}
