use crate::limits::MAX_VOCAB_SIZE;
use crate::simd::vectorized;
use crate::{Error, Result};

/// The ids that a key accepts, and those of them that are markup and not text.
#[derive(Clone, Default)]
pub(crate) struct Vocabulary {
    pub(crate) size: Option<u32>,
    /// One flag for each id up to the largest special one.
    special: Vec<bool>,
    lowest_special: u32,
}

impl Vocabulary {
    pub(super) fn new(size: Option<u32>, special_ids: &[u32]) -> Self {
        let mut special = vec![false; special_ids.iter().max().map_or(0, |&id| id as usize + 1)];
        special_ids
            .iter()
            .for_each(|&id| special[id as usize] = true);
        Self {
            size,
            special,
            lowest_special: special_ids.iter().copied().min().unwrap_or(0),
        }
    }

    #[inline]
    pub(crate) fn is_special(&self, id: u32) -> bool {
        self.special
            .get(id as usize)
            .is_some_and(|&special| special)
    }

    pub(crate) fn has_special(&self, ids: &[u32]) -> bool {
        ids.iter().any(|&id| self.is_special(id))
    }

    pub(crate) fn special_positions(&self, ids: &[u32]) -> impl Iterator<Item = usize> {
        // Most vocabularies keep their special ids together, and most texts have none of them.
        let span = self.special.len() as u32 - self.lowest_special;
        let offsets = ids.iter().map(|id| id.wrapping_sub(self.lowest_special));
        let suspects = if vectorized!(_ => offsets.fold(u32::MAX, u32::min)) < span {
            ids.len()
        } else {
            0
        };
        (0..suspects).filter(move |&at| self.is_special(ids[at]))
    }

    /// Appends `ids`, if each is in the vocabulary or special.
    pub(crate) fn admit<T: Copy + Into<i64>>(&self, ids: &[T], out: &mut Vec<u32>) -> Result<()> {
        let vocab_size = self.size.unwrap_or(MAX_VOCAB_SIZE);
        let start = out.len();
        out.resize(start + ids.len(), 0);
        let largest = vectorized!(_ => out[start..].iter_mut().zip(ids).fold(0, |largest, (out, &id)| {
            *out = id.into() as u32;
            largest.max(id.into() as u64)
        }));
        if largest < vocab_size.into() {
            return Ok(());
        }
        let is_valid =
            |id| u32::try_from(id).is_ok_and(|id| id < vocab_size || self.is_special(id));
        match ids.iter().position(|&id| !is_valid(id.into())) {
            None => Ok(()),
            Some(position) => Err(Error::IdOutOfRange {
                id: ids[position].into(),
                position,
                vocab_size,
            }),
        }
    }
}
