//! Tails of sums of exponential variables.

use std::f64::consts::TAU;

use super::binomial::{deviance, stirling_error};

/// Terms this many nats below the largest are left out of an integral.
const NEGLIGIBLE: f64 = 30.0;

/// ln P(N = k) for N ~ Poisson(mean).
fn ln_poisson(k: f64, mean: f64) -> f64 {
    match k {
        0.0 => -mean,
        _ => -stirling_error(k) - deviance(k, mean, k - mean) - 0.5 * (TAU * k).ln(),
    }
}

/// 1 + r(1) + r(1) r(2) + ..., for falling ratios.
fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut index) = (1.0, 1.0, 0.0);
    while term > sum * 1e-17 {
        index += 1.0;
        term *= ratio(index);
        sum += term;
    }
    sum
}

/// ln P(X >= x) for X ~ Gamma(n): the chance that a Poisson count of mean x stays below n.
fn ln_tail(n: f64, x: f64) -> f64 {
    match x {
        ..=0.0 => 0.0,
        f64::INFINITY => f64::NEG_INFINITY,
        _ if x >= n => ln_poisson(n - 1.0, x) + series(|index| (n - index) / x).ln(),
        _ => (-ln_poisson(n, x).exp() * series(|index| x / (n + index))).ln_1p(),
    }
}

/// ln P((1 - alpha) A + alpha B >= x) for independent A and B ~ Gamma(`terms`).
pub fn gamma_ln_tail(x: f64, terms: u64, alpha: f64) -> f64 {
    let (n, small) = (terms as f64, alpha.min(1.0 - alpha));
    if terms == 0 || small == 0.0 || x <= 0.0 {
        return if terms == 0 { 0.0 } else { ln_tail(n, x) };
    }
    // A + B is Gamma(2n), and independent of A's share of it, which is Beta(n, n). Over that share's
    // logit the integrand is smooth and has one peak, so the trapezoid rule is exact to rounding.
    let step = (0.7 / n.sqrt()).min(0.2);
    let ln_density = |node: f64| -2.0 * n * (2.0 * (node * step / 4.0).sinh().powi(2)).ln_1p();
    let ln_term = |node: f64| {
        let scale = small + (1.0 - 2.0 * small) / (1.0 + (-node * step).exp());
        ln_density(node) + ln_tail(2.0 * n, x / scale)
    };
    (ln_sum_around_peak(ln_term) - ln_sum_around_peak(ln_density)).min(0.0)
}

/// Over all whole nodes, for terms whose one peak lies at 0 or above.
fn ln_sum_around_peak(ln_term: impl Fn(f64) -> f64) -> f64 {
    let mut terms = vec![ln_term(0.0)];
    let mut largest = terms[0];
    for direction in [1.0, -1.0] {
        for node in 1.. {
            let term = ln_term(direction * f64::from(node));
            largest = largest.max(term);
            if term <= largest - NEGLIGIBLE || !term.is_finite() {
                break;
            }
            terms.push(term);
        }
    }
    largest
        + terms
            .iter()
            .map(|term| (term - largest).exp())
            .sum::<f64>()
            .ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closed_forms() {
        for x in [0.01, 0.9, 1.0, 7.0, 400.0] {
            assert!((gamma_ln_tail(x, 1, 0.0) + x).abs() < 1e-12);
            assert!((gamma_ln_tail(x, 2, 1.0) + x - x.ln_1p()).abs() < 1e-12);
            let mixed = ((0.9 * (-x / 0.9).exp() - 0.1 * (-x / 0.1).exp()) / 0.8).ln();
            assert!((gamma_ln_tail(x, 1, 0.1) - mixed).abs() < 1e-10, "{x}");
            let halves = gamma_ln_tail(2.0 * x, 14, 0.0);
            assert!((gamma_ln_tail(x, 7, 0.5) - halves).abs() < 1e-10);
        }
    }
}
