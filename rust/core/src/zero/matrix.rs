//! The cosines between a text's units, as a lower triangle row by row. The triangle of a text's
//! first units is then a prefix of the whole.

use super::Pair;
use crate::simd::vectorized;
use crate::stats::pearson;

/// A fingerprint holds the cosines of this many units, since they grow as the square.
pub const MATRIX_UNITS: usize = 1024;

/// The triangle of `vectors`, which are rows of `width`.
pub fn adjacency(vectors: &[f32], width: usize) -> Vec<f64> {
    let unit = |vector: &[f32]| {
        let norm = vector
            .iter()
            .map(|&x| f64::from(x).powi(2))
            .sum::<f64>()
            .sqrt();
        let mut unit: Vec<f64> = vector
            .iter()
            .map(|&x| f64::from(x) / norm.max(f64::MIN_POSITIVE))
            .collect();
        unit.resize(width.next_multiple_of(8), 0.0);
        unit
    };
    let units: Vec<_> = vectors.chunks_exact(width.max(1)).map(unit).collect();
    let mut cosines = Vec::with_capacity(units.len().pow(2) / 2);
    vectorized!(_ => for (row, later) in units.iter().enumerate() {
        for earlier in &units[..row] {
            let mut sums = [0.0; 8];
            for (a, b) in later.as_chunks::<8>().0.iter().zip(earlier.as_chunks::<8>().0) {
                (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
            }
            cosines.push(sums.iter().sum());
        }
    });
    cosines
}

/// The triangle of the first [`MATRIX_UNITS`] of `vectors`, in a byte for each cosine.
pub fn packed_adjacency(vectors: &[f32], width: usize) -> Vec<u8> {
    let cosines = adjacency(&vectors[..vectors.len().min(MATRIX_UNITS * width)], width);
    cosines
        .iter()
        .map(|cosine| ((cosine + 1.0) * 127.5).round() as u8)
        .collect()
}

/// Pearson's r between two packed triangles, over the units that `pairs` match.
pub fn aligned_pearson(a: &[u8], b: &[u8], pairs: &[Pair]) -> Option<f64> {
    let index = |i: usize, j: usize| i.max(j) * (i.max(j) - 1) / 2 + i.min(j);
    let holds = |triangle: &[u8], unit: usize| unit * (unit + 1) / 2 <= triangle.len();
    let held: Vec<_> = pairs
        .iter()
        .filter(|pair| holds(a, pair.a) && holds(b, pair.b))
        .collect();
    let (mut xs, mut ys) = (
        Vec::with_capacity(held.len().pow(2) / 2),
        Vec::with_capacity(held.len().pow(2) / 2),
    );
    for (row, later) in held.iter().enumerate() {
        xs.extend(
            held[..row]
                .iter()
                .map(|earlier| f64::from(a[index(later.a, earlier.a)])),
        );
        ys.extend(
            held[..row]
                .iter()
                .map(|earlier| f64::from(b[index(later.b, earlier.b)])),
        );
    }
    pearson(&xs, &ys)
}
