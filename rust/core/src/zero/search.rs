//! Finds the stored sentences that lie near any of a text's, by looking at every one.

use super::sketch::{Block, LANES, Sketch, words};
use crate::simd::vectorized;
use crate::{Interrupt, Result, parallel};

const JOB_SKETCHES: usize = 1 << 16;

/// A stored sentence near one that was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    /// Its index.
    pub stored: usize,
    /// The index of the one that it is near.
    pub query: usize,
    /// The bits in which they differ.
    pub distance: u16,
}

/// Each of `stored` that is at most `radius` from any query, in order, with the nearest of those.
pub fn search(
    stored: &[Sketch],
    queries: &[Sketch],
    radius: u16,
    threads: usize,
    interrupt: &Interrupt,
) -> Result<Vec<Hit>> {
    let blocks = Block::all(queries);
    let jobs = parallel::try_map(stored.len().div_ceil(JOB_SKETCHES), threads, |job| {
        interrupt.check()?;
        let (first, mut hits) = (job * JOB_SKETCHES, Vec::new());
        let some = stored[first..].iter().take(JOB_SKETCHES);
        vectorized!(_ => for (sketch, at) in some.zip(first..) {
            // A distance within the radius wraps around, and sets the top bit.
            let mut wrapped = [0; LANES];
            for block in &blocks {
                for (wrapped, distance) in wrapped.iter_mut().zip(block.distances(words(sketch))) {
                    *wrapped |= distance.wrapping_sub(u64::from(radius) + 1);
                }
            }
            if wrapped.into_iter().fold(0, |all, lane| all | lane) >> 63 == 1 {
                hits.extend(nearest(&blocks, sketch, at));
            }
        });
        Ok(hits)
    })?;
    Ok(jobs.concat())
}

#[cold]
#[inline(never)]
fn nearest(blocks: &[Block], sketch: &Sketch, stored: usize) -> Option<Hit> {
    let distances = blocks
        .iter()
        .flat_map(|block| block.distances(words(sketch)));
    let (distance, query) = distances.zip(0..).min()?;
    Some(Hit {
        stored,
        query,
        distance: distance as u16,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_loop_finds_on_every_instruction_set() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut some = |count| {
            (0..count)
                .map(|_| std::array::from_fn(|_| random.u8(..)))
                .collect::<Vec<Sketch>>()
        };
        let (stored, queries) = (some(70_000), some(11));
        let mut expected = Vec::new();
        for (at, sketch) in stored.iter().enumerate() {
            let bits = |other: &Sketch| {
                sketch
                    .iter()
                    .zip(other)
                    .map(|(a, b)| (a ^ b).count_ones() as u16)
                    .sum::<u16>()
            };
            let (distance, query) = queries.iter().map(bits).zip(0..).min().unwrap();
            expected.extend((distance <= 100).then_some(Hit {
                stored: at,
                query,
                distance,
            }));
        }
        assert!(expected.len() > 100);
        crate::simd::for_each_level(|| {
            assert_eq!(
                search(&stored, &queries, 100, 1, &Interrupt::default()).unwrap(),
                expected
            );
        });
    }
}
