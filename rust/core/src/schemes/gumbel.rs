//! Gumbel-max sampling: each token draws a uniform u, and the largest ln(u) / probability wins.
//! A token's grade is -ln(1 - u), which in unmarked text is exponential.

use super::Totals;
use crate::Score;
use crate::detect::Evidence;
use crate::simd::vectorized;
use crate::stats::Statistic;

/// A quarter of unmarked grades lie above ln 4.
pub(super) const GREEN_CUT: (f64, f64) = (2.0 * std::f64::consts::LN_2, 0.25);

/// The sum of the draws' grades. No 1 - u is below 2^-33, so 16 can share one logarithm.
#[inline(always)]
pub(super) fn sum(draws: &[u64], uniform: impl Fn(u64) -> f64) -> f64 {
    const LANES: usize = 8;
    let of_block = |block: &[u64]| {
        let (rows, rest) = block.as_chunks::<LANES>();
        let mut products = [1.0; LANES];
        vectorized!(_ => for row in rows {
            for (product, &draw) in products.iter_mut().zip(row) {
                *product *= 1.0 - uniform(draw);
            }
        });
        let rest: f64 = rest.iter().map(|&draw| 1.0 - uniform(draw)).product();
        0.0 - rest.ln() - products.iter().map(|product| product.ln()).sum::<f64>()
    };
    draws.chunks(16 * LANES).map(of_block).sum()
}

/// For grades that give the share `alpha` to a second key.
pub(super) fn evidence(totals: &mut Totals, alpha: f64, best_uniform: f64) -> Evidence {
    let (terms, sum, _) = totals.take();
    let most = terms as f64 * -(-best_uniform).ln_1p();
    Evidence {
        score: Score::Sum(sum + 0.0),
        scored: terms,
        statistic: Statistic::Gamma {
            sum,
            most,
            terms,
            alpha,
        },
    }
}

pub(super) fn choose(uniforms: impl Iterator<Item = f64>, probabilities: &mut [f64]) {
    let keys = uniforms.zip(&*probabilities).map(|(u, p)| u.ln() / p);
    let winner = keys.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
    probabilities.fill(0.0);
    if let Some((winner, _)) = winner {
        probabilities[winner] = 1.0;
    }
}
