//! A bounded store of whole green lists, one row of bits per 32-bit seed. Rows are only ever
//! added, so a reader needs no lock and can never see one change.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use once_cell::race::OnceBox;

use super::words::Words;

const MAX_ROWS: usize = 1 << 20;
/// Memory is taken in slabs of 2^10 rows, as rows arrive.
const SLAB_BITS: u32 = 10;
/// The index has at least two slots of 8 bytes a row, rounded up to a power of two.
const INDEX_BYTES_PER_ROW: usize = 32;

pub(super) struct Rows {
    /// Open addressing; a used slot holds `seed << 32 | row + 1`.
    index: Words,
    slabs: Box<[OnceBox<Words>]>,
    row_words: usize,
    capacity: usize,
    claimed: AtomicUsize,
}

pub(super) fn bit_of(word: &AtomicU64, token: u32) -> u8 {
    (word.load(Relaxed) >> (token % 64)) as u8 & 1
}

impl Rows {
    /// A store for rows of `bits` bits under up to `seeds` seeds, if `bytes` are enough for one.
    pub(super) fn within(bytes: usize, bits: u32, seeds: usize) -> Option<Self> {
        let row_words = bits.div_ceil(64) as usize;
        // Two threads that race for one seed use up two rows.
        let capacity = (bytes / (8 * row_words + INDEX_BYTES_PER_ROW))
            .min(seeds.saturating_mul(2))
            .min(MAX_ROWS);
        (capacity > 0).then_some(())?;
        Some(Self {
            index: Words::zeroed((2 * capacity).next_power_of_two())?,
            slabs: (0..capacity.div_ceil(1 << SLAB_BITS))
                .map(|_| OnceBox::new())
                .collect(),
            row_words,
            capacity,
            claimed: AtomicUsize::new(0),
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn row_bytes(&self) -> usize {
        8 * self.row_words
    }

    pub(super) fn len(&self) -> usize {
        self.claimed.load(Relaxed)
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= self.capacity
    }

    #[inline]
    fn slots(&self, seed: u32) -> impl Iterator<Item = &AtomicU64> {
        let index = &*self.index;
        let home = (u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        (home..).map(move |slot| &index[slot & (index.len() - 1)])
    }

    #[inline]
    fn place<'a>(&self, slab: &'a Words, row: usize) -> &'a [AtomicU64] {
        &slab[(row % (1 << SLAB_BITS)) * self.row_words..][..self.row_words]
    }

    #[inline]
    pub(super) fn word(&self, seed: u32, token: u32) -> Option<&AtomicU64> {
        let mut entries = self.slots(seed).map(|slot| slot.load(Acquire));
        let entry = entries.find(|&entry| entry >> 32 == u64::from(seed) || entry == 0)?;
        let row = (entry as u32).checked_sub(1)? as usize;
        self.place(self.slabs[row >> SLAB_BITS].get()?, row)
            .get(token as usize / 64)
    }

    /// Stores [`row_bytes`](Self::row_bytes) bytes under `seed`, if there is room.
    pub(super) fn insert(&self, seed: u32, bits: &[u8]) -> Option<()> {
        let row = self.claimed.fetch_add(1, Relaxed);
        (row < self.capacity).then_some(())?;
        let new_slab = || {
            let rows = (self.capacity - (row >> SLAB_BITS << SLAB_BITS)).min(1 << SLAB_BITS);
            Words::zeroed(rows * self.row_words).map(Box::new).ok_or(())
        };
        let slab = self.slabs[row >> SLAB_BITS]
            .get_or_try_init(new_slab)
            .ok()?;
        for (word, bytes) in self.place(slab, row).iter().zip(bits.as_chunks::<8>().0) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        let entry = u64::from(seed) << 32 | (row as u64 + 1);
        let mut slots = self.slots(seed);
        slots
            .find(|slot| slot.compare_exchange(0, entry, Release, Relaxed).is_ok())
            .map(drop)
    }
}
