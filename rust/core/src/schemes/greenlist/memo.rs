//! A fixed-size map from `u64` to `u16` that may forget, but never confuses two keys.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::words::Words;

const WAYS: usize = 4;
/// An entry is one atomic word: 47 bits of the key's hash, an in-use bit and the value. The hash
/// is one-to-one, and its other 17 bits are implied by the bucket.
const IMPLIED_BITS: u32 = 17;
const SMALLEST_BYTES: usize = (8 * WAYS) << IMPLIED_BITS;
const IN_USE: u64 = 1 << 16;

pub(super) struct Memo {
    entries: Words,
    bucket_shift: u32,
}

impl Memo {
    /// A memo within a sixteenth of a cache's budget, if that is enough for one.
    pub(super) fn within(cache_bytes: usize) -> Option<Self> {
        let bucket_bits =
            IMPLIED_BITS + (cache_bytes / 16 / SMALLEST_BYTES).checked_ilog2()?.min(7);
        Some(Self {
            entries: Words::zeroed(WAYS << bucket_bits)?,
            bucket_shift: 64 - bucket_bits,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.len() * 8
    }

    #[inline]
    fn locate(&self, key: u64) -> (&[AtomicU64], u64) {
        let hash = (key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (hash >> self.bucket_shift) as usize;
        (
            &self.entries[bucket * WAYS..][..WAYS],
            hash << IMPLIED_BITS | IN_USE,
        )
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<u16> {
        let (bucket, tag) = self.locate(key);
        // No early exit: the loads of successive calls can then overlap.
        let nearest = bucket
            .iter()
            .fold(u64::MAX, |best, entry| best.min(entry.load(Relaxed) ^ tag));
        u16::try_from(nearest).ok()
    }

    pub(super) fn set(&self, key: u64, value: u16) {
        let (bucket, tag) = self.locate(key);
        let own_or_free = bucket.iter().find(|entry| {
            let entry = entry.load(Relaxed);
            entry == 0 || entry ^ tag < IN_USE
        });
        let victim = &bucket[(tag >> 62) as usize % WAYS];
        own_or_free
            .unwrap_or(victim)
            .store(tag | u64::from(value), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overfull_memo_forgets_but_never_lies() {
        assert!(Memo::within(16 * SMALLEST_BYTES - 1).is_none());
        let memo = Memo::within(16 * SMALLEST_BYTES).unwrap();
        assert_eq!(memo.get(0), None);
        let key = |index: u64| index.rotate_right(9);
        (0..1_000_000).for_each(|index| memo.set(key(index), index as u16));
        let kept = (0..2_000_000).filter_map(|index| Some((index, memo.get(key(index))?)));
        let checked =
            kept.inspect(|&(index, value)| assert!(index < 1_000_000 && value == index as u16));
        assert!(checked.count() > 400_000);
    }
}
