//! Scores how much of one text is in another, in order or not.

use super::sketch::{Block, LANES, Sketch, words};
use crate::simd::vectorized;
use crate::{Interrupt, Result};

/// Weights are in eighths. A pair weighs `NEUTRAL` less its distance, from -8 to `HEAVIEST`.
const NEUTRAL: i32 = 72;
const HEAVIEST: i32 = 32;
const GAP: i32 = 4;
/// A pair this far apart is no better than two gaps, so only nearer ones are kept.
const FARTHEST: u16 = (NEUTRAL + 2 * GAP) as u16;
/// A unit keeps this many pairs, so that texts of near copies cannot fill the memory.
const PAIRS_A_UNIT: usize = 16;
/// Pairs this near count in any order, if there are enough of them.
const CLOSE: u16 = 51;
const FEWEST_CLOSE: usize = 4;
const LEAST_COVERAGE: f64 = 0.25;
/// The distance of unrelated units, and how many such the mean of a unit's distances starts from.
const UNRELATED: u32 = 128;
const PRIOR_UNITS: u32 = 2;

/// A unit of one text, and one of the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pair {
    /// The index in the first text.
    pub a: usize,
    /// The index in the second.
    pub b: usize,
    /// The bits in which they differ, stretched by how near each is to all of the other text.
    pub distance: u16,
}

impl Pair {
    fn weight(&self) -> i32 {
        (NEUTRAL - i32::from(self.distance)).min(HEAVIEST)
    }
}

/// What two texts share.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Alignment {
    /// The best passage's score, or that of the close pairs in any order. A copied unit adds 4.
    pub score: f64,
    /// The best passage's pairs and the close ones, in the first text's order. No unit is in two.
    pub pairs: Vec<Pair>,
}

/// The pairs nearer than [`FARTHEST`], ordered by `a` and then by `b`.
///
/// Two texts on one subject, or in a language that the encoder reads poorly, are near throughout.
/// So a distance is measured against the two units' mean distance to the rest of the other text.
fn near_pairs(a: &[Sketch], b: &[Sketch], interrupt: &Interrupt) -> Result<Vec<Pair>> {
    let blocks = Block::all(b);
    let mut row = vec![[0_u16; LANES]; blocks.len()];
    let (mut a_sums, mut b_sums, mut pairs) = (
        Vec::with_capacity(a.len()),
        vec![0_u32; b.len()],
        Vec::with_capacity(2 * a.len()),
    );
    vectorized!(_ => for (i, sketch) in a.iter().enumerate() {
        if interrupt.check().is_err() {
            break;
        }
        for (distances, block) in row.iter_mut().zip(&blocks) {
            *distances = block.distances(words(sketch)).map(|distance| distance as u16);
        }
        let distances = &row.as_flattened()[..b.len()];
        a_sums.push(distances.iter().map(|&it| u32::from(it)).sum::<u32>());
        b_sums.iter_mut().zip(distances).for_each(|(sum, &it)| *sum += u32::from(it));
        let first = pairs.len();
        for (lanes, start) in row.iter().zip((0..).step_by(LANES)) {
            if lanes.iter().fold(u16::MAX, |least, &it| least.min(it)) < FARTHEST {
                let all = lanes.iter().zip(start..b.len()).map(|(&distance, b)| Pair { a: i, b, distance });
                pairs.extend(all.filter(|pair| pair.distance < FARTHEST));
            }
        }
        if pairs.len() - first > PAIRS_A_UNIT {
            pairs[first..].sort_by_key(|pair| pair.distance);
            pairs.truncate(first + PAIRS_A_UNIT);
            pairs[first..].sort_by_key(|pair| pair.b);
        }
    });
    interrupt.check()?;
    pairs.retain_mut(|pair| {
        let others = u64::from(a_sums[pair.a] + b_sums[pair.b] + PRIOR_UNITS * UNRELATED)
            - 2 * u64::from(pair.distance);
        let count = (a.len() + b.len() - 2) as u64 + u64::from(PRIOR_UNITS);
        let stretched =
            (u64::from(pair.distance) * u64::from(UNRELATED) * count + others / 2) / others;
        pair.distance = pair.distance.max(stretched.min(256) as u16);
        pair.distance < FARTHEST
    });
    Ok(pairs)
}

/// Smith and Waterman's best local alignment, over the near pairs alone.
///
/// With each score raised by the gaps that would lead to it from the corner, the best pair to
/// follow is the highest above and to the left, which a Fenwick tree over `b` finds.
fn best_passage(pairs: &[Pair], width: usize) -> (i32, Vec<Pair>) {
    let mut tree = vec![(i32::MIN, usize::MAX); width + 1];
    let mut ends: Vec<(i32, Option<usize>)> = Vec::with_capacity(pairs.len());
    let gaps = |pair: &Pair| GAP * (pair.a + pair.b) as i32;
    for row in pairs.chunk_by(|x, y| x.a == y.a) {
        let first = ends.len();
        for pair in row {
            let nodes = std::iter::successors(Some(pair.b), |at| Some(at & at.wrapping_sub(1)));
            let best = nodes.take_while(|&at| at > 0).map(|at| tree[at]).max();
            let carried =
                best.map(|(raised, at)| (raised.saturating_sub(gaps(pair) - 2 * GAP), at));
            let (score, earlier) = carried.filter(|&(score, _)| score > 0).unzip();
            ends.push((score.unwrap_or(0) + pair.weight(), earlier));
        }
        for (pair, index) in row.iter().zip(first..) {
            let nodes =
                std::iter::successors(Some(pair.b + 1), |at| Some(at + (at & at.wrapping_neg())));
            for at in nodes.take_while(|&at| at <= width) {
                tree[at] = tree[at].max((ends[index].0 + gaps(pair), index));
            }
        }
    }
    let last = (0..ends.len())
        .max_by_key(|&at| ends[at].0)
        .filter(|&at| ends[at].0 > 0);
    let path = std::iter::successors(last, |&at| ends[at].1).map(|at| pairs[at]);
    (
        last.map_or(0, |at| ends[at].0),
        path.filter(|pair| pair.weight() > 0).collect(),
    )
}

/// The close pairs in which each unit is the other's nearest.
fn mutual(pairs: &[Pair], width: usize) -> Vec<Pair> {
    let mut nearest_to_b = vec![(u16::MAX, 0); width];
    for pair in pairs {
        nearest_to_b[pair.b] = nearest_to_b[pair.b].min((pair.distance, pair.a));
    }
    let rows = pairs.chunk_by(|x, y| x.a == y.a);
    let nearest = rows.filter_map(|row| row.iter().min_by_key(|pair| pair.distance));
    nearest
        .filter(|pair| pair.distance <= CLOSE && nearest_to_b[pair.b].1 == pair.a)
        .copied()
        .collect()
}

/// Aligns the units of two texts.
pub fn align(a: &[Sketch], b: &[Sketch], interrupt: &Interrupt) -> Result<Alignment> {
    let near = near_pairs(a, b, interrupt)?;
    let ((mut score, passage), mut pairs) = (best_passage(&near, b.len()), mutual(&near, b.len()));
    // A bare count would not do: two long speeches share a few stock sentences.
    if pairs.len() >= FEWEST_CLOSE
        && pairs.len() as f64 >= LEAST_COVERAGE * a.len().min(b.len()) as f64
    {
        score = score.max(pairs.iter().map(Pair::weight).sum());
    }
    let (mut has_a, mut has_b) = (vec![false; a.len()], vec![false; b.len()]);
    pairs.extend(passage);
    pairs.retain(|pair| {
        let is_new = !has_a[pair.a] && !has_b[pair.b];
        has_a[pair.a] |= is_new;
        has_b[pair.b] |= is_new;
        is_new
    });
    pairs.sort_unstable_by_key(|pair| pair.a);
    Ok(Alignment {
        score: f64::from(score) / 8.0,
        pairs,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_the_same_alignment() {
        let mut random = fastrand::Rng::with_seed(4);
        let a: Vec<Sketch> = (0..37)
            .map(|_| std::array::from_fn(|_| random.u8(..)))
            .collect();
        let blurred = |sketch: &Sketch| {
            sketch.map(|byte| byte ^ (random.u8(..) & random.u8(..) & random.u8(..)))
        };
        let b: Vec<Sketch> = a[5..26].iter().map(blurred).collect();
        let expected = align(&a, &b, &Interrupt::default()).unwrap();
        assert!(
            expected
                .pairs
                .iter()
                .map(|pair| (pair.a, pair.b))
                .eq((5..26).zip(0..))
        );
        crate::simd::for_each_level(|| {
            assert_eq!(align(&a, &b, &Interrupt::default()).unwrap(), expected)
        });
    }
}
