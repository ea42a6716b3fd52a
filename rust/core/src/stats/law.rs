//! Distributions on a run of whole numbers, and their sums.

use crate::simd::vectorized;

/// Mass below this is dropped from a law's ends, which keeps the sum of n draws about
/// 20 √n wide. The tails that are read off are above 1e-9, so no kept digit changes.
const NEGLIGIBLE: f64 = 1e-22;
const LANES: usize = 8;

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

    /// The law of a sum of draws, each of which is its outcomes and their chances. No outcome is
    /// above `largest`, and their sum is at most `range`.
    pub(super) fn of_sum<'a>(
        draws: impl Iterator<Item = (&'a [u32], &'a [f64])>,
        largest: usize,
        range: usize,
    ) -> Self {
        // With zeros before and after the masses, every step reads and writes whole vectors.
        let size = largest + range + LANES;
        let mut both = vec![0.0; 2 * size];
        let ((mut old, mut new), mut length, mut is_swapped) = (both.split_at_mut(size), 1, false);
        old[largest] = 1.0;
        vectorized!(_ => for (outcomes, chances) in draws {
            length += outcomes.iter().fold(0, |most, &it| most.max(it)) as usize;
            for at in (largest..largest + length).step_by(LANES) {
                let mut sums = [0.0; LANES];
                for (&outcome, chance) in outcomes.iter().zip(chances) {
                    let masses = &old[at - outcome as usize..][..LANES];
                    (0..LANES).for_each(|lane| sums[lane] += chance * masses[lane]);
                }
                new[at..at + LANES].copy_from_slice(&sums);
            }
            (old, new, is_swapped) = (new, old, !is_swapped);
        });
        both.drain(..largest + size * usize::from(is_swapped));
        both.truncate(length);
        Self {
            start: 0,
            mass: both,
        }
    }

    /// The law of the sum, unless that is over the budget.
    pub(super) fn plus(&self, other: &Self, budget: &mut Budget) -> Option<Self> {
        let work = |sparse: &Self, dense: &Self| (sparse.atoms().count() * dense.mass.len()) as u64;
        let (work, dense, sparse) = match (work(other, self), work(self, other)) {
            (cheaper, dearer) if cheaper <= dearer => (cheaper, self, other),
            (_, cheaper) => (cheaper, other, self),
        };
        budget.0 = budget.0.checked_sub(work)?;
        let mut mass = vec![0.0; dense.mass.len() + sparse.mass.len() - 1];
        vectorized!(_ => for (outcome, chance) in sparse.atoms() {
            for (sum, mass) in mass[outcome..].iter_mut().zip(&dense.mass) {
                *sum += chance * mass;
            }
        });
        let start = dense.start + sparse.start;
        Some(Self { start, mass }.trimmed())
    }

    /// The law of the sum of `times` copies, which is at least 1.
    pub(super) fn times(&self, times: u64, budget: &mut Budget) -> Option<Self> {
        (0..times.ilog2()).rev().try_fold(self.clone(), |sum, bit| {
            let doubled = sum.plus(&sum, budget)?;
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

    pub(super) fn into_tails(mut self, decay: f64) -> Tails {
        let mut above = 0.0;
        for mass in self.mass.iter_mut().rev() {
            above = *mass + decay * above;
            *mass = above;
        }
        Tails { from: self, decay }
    }
}

/// For each k, the mean of `decay` to the power X - k where that is not negative, and 0 elsewhere.
pub(super) struct Tails {
    from: Law,
    decay: f64,
}

impl Tails {
    /// The same at `k` for X + Y, where Y has the law `other`.
    pub(super) fn of_sum(&self, other: &Law, k: u64) -> f64 {
        let (Law { start, mass: tails }, decay) = (&self.from, self.decay);
        let tail = |needed: i64| match usize::try_from(needed) {
            Ok(index) => tails.get(index).copied().unwrap_or(0.0),
            Err(_) if decay == 1.0 => tails[0],
            Err(_) => tails[0] * decay.powf(-needed as f64),
        };
        let first_needed = k as i64 - (start + other.start) as i64;
        let terms = other.mass.iter().zip(0..);
        terms.map(|(mass, at)| mass * tail(first_needed - at)).sum()
    }
}
