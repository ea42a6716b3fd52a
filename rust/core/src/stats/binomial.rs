use std::f64::consts::TAU;

/// ln P(X >= k) for X ~ Binomial(n, p), where 0 < p < 1.
pub fn binomial_ln_tail(k: u64, n: u64, p: f64) -> f64 {
    if k == 0 {
        return 0.0;
    }
    if k > n {
        return f64::NEG_INFINITY;
    }
    let (k, n, odds) = (k as f64, n as f64, p / (1.0 - p));
    // Summing away from the mean makes the terms shrink, so the series can stop early.
    if k > n * p {
        ln_mass(k, n, p) + relative_tail(k, n, odds).ln()
    } else {
        let below = ln_mass(k - 1.0, n, p).exp() * relative_tail(n - k + 1.0, n, 1.0 / odds);
        (-below).ln_1p()
    }
}

/// P(X >= k) / P(X = k), for k at or above the mode.
fn relative_tail(mut k: f64, n: f64, odds: f64) -> f64 {
    let (mut sum, mut term) = (1.0, 1.0);
    while term > sum * 1e-17 {
        term *= odds * (n - k) / (k + 1.0);
        sum += term;
        k += 1.0;
    }
    sum
}

/// ln P(X = k) in saddle-point form. Differences of log-factorials would cancel:
/// at n = 1e9 they leave five correct digits.
fn ln_mass(k: f64, n: f64, p: f64) -> f64 {
    if k == 0.0 {
        return n * (-p).ln_1p();
    }
    if k == n {
        return n * p.ln();
    }
    let excess = (-n).mul_add(p, k);
    stirling_error(n)
        - stirling_error(k)
        - stirling_error(n - k)
        - deviance(k, n * p, excess)
        - deviance(n - k, n * (1.0 - p), -excess)
        - 0.5 * (TAU * k * (n - k) / n).ln()
}

/// x ln(x / mean) - excess, given excess = x - mean without rounding error.
pub(super) fn deviance(x: f64, mean: f64, excess: f64) -> f64 {
    let ratio = excess / (x + mean);
    if ratio.abs() > 0.1 {
        return x * (x / mean).ln() - excess;
    }
    // ln(x / mean) = 2 atanh(ratio); the series' first term cancels against the excess.
    let square = ratio * ratio;
    let series = (1..=8)
        .rev()
        .fold(0.0, |sum, j| (sum + 1.0 / f64::from(2 * j + 1)) * square);
    ratio * (excess + 2.0 * x * series)
}

/// ln(n!) less Stirling's approximation of it.
pub(super) fn stirling_error(n: f64) -> f64 {
    if n < 18.0 {
        let factorial: f64 = (1..=n as u32).map(f64::from).product();
        return factorial.ln() - (n * n.ln() - n + 0.5 * (TAU * n).ln());
    }
    let s = 1.0 / (n * n);
    (1.0 / 12.0 - s * (1.0 / 360.0 - s * (1.0 / 1260.0 - s * (1.0 / 1680.0 - s / 1188.0)))) / n
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_equals_enumeration() {
        for p in [0.001, 0.1, 0.25, 0.5, 0.93] {
            let mut mass = vec![1.0];
            for n in 1..=90 {
                mass.push(0.0);
                for k in (0..=n).rev() {
                    mass[k] = mass[k] * (1.0 - p) + if k > 0 { mass[k - 1] * p } else { 0.0 };
                }
                for k in 0..=n {
                    let exact: f64 = mass[k..].iter().sum();
                    let ours = binomial_ln_tail(k as u64, n as u64, p).exp();
                    assert!((ours / exact - 1.0).abs() < 1e-11, "k={k} n={n} p={p}");
                }
            }
        }
    }

    #[test]
    fn impossible_and_empty_counts() {
        assert_eq!(binomial_ln_tail(4, 3, 0.5), f64::NEG_INFINITY);
        assert_eq!(binomial_ln_tail(0, 0, 0.5), 0.0);
    }
}
