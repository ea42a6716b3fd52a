/// Sums in lanes, which is quicker than one running sum and rounds less.
fn sum(x: &[f64], y: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let mut sums = [0.0; 8];
    let ((xs, x_rest), (ys, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    for (x, y) in xs.iter().zip(ys) {
        (0..8).for_each(|lane| sums[lane] += term(x[lane], y[lane]));
    }
    let rest = x_rest.iter().zip(y_rest).map(|(&x, &y)| term(x, y));
    sums.into_iter().chain(rest).sum()
}

/// Pearson's r over as many values as both have; `None` for under 3, or for constant ones.
pub fn pearson(x: &[f64], y: &[f64]) -> Option<f64> {
    let count = x.len().min(y.len());
    let (x, y, n) = (&x[..count], &y[..count], count as f64);
    let (x_mean, y_mean) = (sum(x, y, |x, _| x) / n, sum(x, y, |_, y| y) / n);
    let xx = sum(x, y, |x, _| (x - x_mean).powi(2));
    let yy = sum(x, y, |_, y| (y - y_mean).powi(2));
    let xy = sum(x, y, |x, y| (x - x_mean) * (y - y_mean));
    // What varies by less than this is an encoder's rounding.
    let varies = |squares: f64| squares > 1e-10 * n;
    (count >= 3 && varies(xx) && varies(yy)).then(|| (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0))
}
