//! A fixed-size map from `u64` to `u16` that may forget, but never confuses two keys.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::words::Words;

const WAYS: usize = 4;
/// An entry is one atomic word: 47 bits of the key's hash, an in-use bit and the value. The hash
/// is one-to-one, and its other 17 bits pick the bucket.
const BUCKET_BITS: u32 = 17;
const IN_USE: u64 = 1 << 16;

pub(super) struct Memo(Words);

impl Memo {
    pub(super) const BYTES: usize = (8 * WAYS) << BUCKET_BITS;

    pub(super) fn new() -> Option<Self> {
        Words::zeroed(WAYS << BUCKET_BITS).map(Self)
    }

    #[inline]
    fn locate(&self, key: u64) -> (&[AtomicU64], u64) {
        let hash = (key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (hash >> (64 - BUCKET_BITS)) as usize;
        (
            &self.0[bucket * WAYS..][..WAYS],
            hash << BUCKET_BITS | IN_USE,
        )
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<u16> {
        let (bucket, tag) = self.locate(key);
        let differences = bucket.iter().map(|entry| entry.load(Relaxed) ^ tag);
        u16::try_from(differences.fold(u64::MAX, u64::min)).ok()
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
        let memo = Memo::new().unwrap();
        assert_eq!(memo.get(0), None);
        let key = |index: u64| index.rotate_right(9);
        (0..1_000_000).for_each(|index| memo.set(key(index), index as u16));
        let kept = (0..2_000_000).filter_map(|index| Some((index, memo.get(key(index))?)));
        let checked =
            kept.inspect(|&(index, value)| assert!(index < 1_000_000 && value == index as u16));
        assert!(checked.count() > 400_000);
    }
}
