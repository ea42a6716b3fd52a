//! A sentence as 256 signs, whose Hamming distance estimates an angle.

use crate::{Error, Result};

/// The size of a [`Sketch`].
pub const SKETCH_BYTES: usize = 32;

/// One sentence's bits.
pub type Sketch = [u8; SKETCH_BYTES];

/// The sketches that `bytes` hold end to end.
pub fn sketches(bytes: &[u8]) -> Result<&[Sketch]> {
    match bytes.as_chunks() {
        (sketches, []) => Ok(sketches),
        _ => Err(Error::Invalid("the fingerprint is damaged".into())),
    }
}

pub(super) const LANES: usize = 8;

/// Eight sketches, laid out word by word, so that one is compared with all of them at once.
#[derive(Clone, Copy, Default)]
pub(super) struct Block([[u64; LANES]; 4]);

#[inline(always)]
pub(super) fn words(sketch: &Sketch) -> [u64; 4] {
    bytemuck::cast(*sketch)
}

impl Block {
    /// The last block is filled up with copies of its first sketch.
    pub(super) fn all(sketches: &[Sketch]) -> Vec<Self> {
        let block = |some: &[Sketch]| {
            let word = |word: usize| {
                std::array::from_fn(|lane| words(some.get(lane).unwrap_or(&some[0]))[word])
            };
            Self(std::array::from_fn(word))
        };
        sketches.chunks(LANES).map(block).collect()
    }

    #[inline(always)]
    pub(super) fn distances(&self, words: [u64; 4]) -> [u64; LANES] {
        let mut distances = [0; LANES];
        for (lanes, word) in self.0.iter().zip(words) {
            for (distance, lane) in distances.iter_mut().zip(lanes) {
                *distance += u64::from((lane ^ word).count_ones());
            }
        }
        distances
    }
}
