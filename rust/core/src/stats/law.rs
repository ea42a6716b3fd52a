//! Distributions on a run of whole numbers, and their sums.

use crate::simd::vectorized;

/// Mass below this is dropped from a law's ends, which keeps the sum of n draws about
/// 20 √n wide. The tails that are read off are above 1e-9, so no kept digit changes.
const NEGLIGIBLE: f64 = 1e-22;

/// Masses that add up to 1.
#[derive(Clone)]
pub(super) struct Law {
    /// The value that has `mass[0]`.
    pub(super) start: u64,
    pub(super) mass: Vec<f64>,
}

/// The multiplications that a sum may still use.
pub(super) struct Budget(pub(super) u64);

impl Law {
    pub(super) fn zero() -> Self {
        Self {
            start: 0,
            mass: vec![1.0],
        }
    }

    /// The successes in `trials` with these `odds` each.
    pub(super) fn binomial(trials: u64, odds: f64) -> Self {
        let n = trials as f64;
        let mode = (((n + 1.0) / (1.0 + 1.0 / odds)) as u64).min(trials);
        let mut mass = Vec::with_capacity(32 + (10.0 * n.sqrt()) as usize);
        let (mut k, mut term) = (mode as f64, 1.0);
        while term > NEGLIGIBLE {
            mass.push(term);
            term *= k / ((n - k + 1.0) * odds);
            k -= 1.0;
        }
        mass.reverse();
        let start = mode + 1 - mass.len() as u64;
        (k, term) = (mode as f64, 1.0);
        while term > NEGLIGIBLE && k < n {
            term *= odds * (n - k) / (k + 1.0);
            mass.push(term);
            k += 1.0;
        }
        let scale = 1.0 / mass.iter().sum::<f64>();
        mass.iter_mut().for_each(|mass| *mass *= scale);
        Self { start, mass }
    }

    /// Adds a draw that takes each of `outcomes` with its weight. `spare` is a buffer to reuse.
    #[inline(always)]
    pub(super) fn add_draw(
        &mut self,
        outcomes: impl Iterator<Item = (usize, f64)>,
        largest: usize,
        spare: &mut Vec<f64>,
    ) {
        spare.clear();
        spare.resize(self.mass.len() + largest, 0.0);
        for (outcome, weight) in outcomes {
            for (sum, mass) in spare[outcome..].iter_mut().zip(&self.mass) {
                *sum += weight * mass;
            }
        }
        std::mem::swap(&mut self.mass, spare);
    }

    /// The law of the sum, unless that is over the budget.
    pub(super) fn plus(self, other: &Self, budget: &mut Budget) -> Option<Self> {
        let work = |sparse: &Self, dense: &Self| (sparse.atoms().count() * dense.mass.len()) as u64;
        let (work, mut sum, sparse) = match (work(other, &self), work(&self, other)) {
            (cheaper, dearer) if cheaper <= dearer => (cheaper, self.clone(), other),
            (_, cheaper) => (cheaper, other.clone(), &self),
        };
        budget.0 = budget.0.checked_sub(work)?;
        vectorized!(_ => sum.add_draw(sparse.atoms(), sparse.mass.len() - 1, &mut Vec::new()));
        sum.start += sparse.start;
        Some(sum.trimmed())
    }

    /// The law of the sum of `times` copies, which is at least 1.
    pub(super) fn times(&self, times: u64, budget: &mut Budget) -> Option<Self> {
        (0..times.ilog2()).rev().try_fold(self.clone(), |sum, bit| {
            let doubled = sum.clone().plus(&sum, budget)?;
            match times >> bit & 1 {
                1 => doubled.plus(self, budget),
                _ => Some(doubled),
            }
        })
    }

    fn atoms(&self) -> impl Iterator<Item = (usize, f64)> {
        let all = self.mass.iter().copied().enumerate();
        all.filter(|&(_, mass)| mass > NEGLIGIBLE)
    }

    fn trimmed(mut self) -> Self {
        let matters = |mass: &f64| *mass > NEGLIGIBLE;
        let first = self.mass.iter().position(matters).unwrap_or(0);
        self.mass
            .truncate(self.mass.iter().rposition(matters).unwrap_or(0) + 1);
        self.mass.drain(..first);
        self.start += first as u64;
        self
    }

    /// The mean of `decay` to the power (X + Y - k) where that is not negative, and 0 elsewhere.
    pub(super) fn decayed_tail(mut self, other: &Self, k: u64, decay: f64) -> f64 {
        let mut above = 0.0;
        for mass in self.mass.iter_mut().rev() {
            above = *mass + decay * above;
            *mass = above;
        }
        let first_needed = k as i64 - (self.start + other.start) as i64;
        let tail = |needed: i64| match usize::try_from(needed) {
            Ok(index) => self.mass.get(index).copied().unwrap_or(0.0),
            Err(_) => above * decay.powf(-needed as f64),
        };
        let terms = other.mass.iter().zip(0..);
        terms.map(|(mass, at)| mass * tail(first_needed - at)).sum()
    }
}
