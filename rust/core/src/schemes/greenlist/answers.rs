//! The latest answers for (32-bit seed, token) pairs, in four bytes each.
//!
//! Language repeats its pairs, and this table is small enough for the processor's caches, which
//! the rows of whole lists are not.

use std::sync::atomic::Ordering::Relaxed;

use super::peer::BATCH;
use super::words::Words;

use crate::simd::vectorized;

/// A pair is 51 bits. Its one-to-one hash picks a slot with 20, and the other 31 are kept
/// above the answer, so no pair can be mistaken for another. A slot holds its two latest pairs.
const SLOT_BITS: u32 = 20;
const PAIR_BITS: u32 = SLOT_BITS + 31;
const TOKEN_BOUND: u32 = 1 << (PAIR_BITS - 32);

pub(super) struct Answers(Words);

/// A pair's slot and tag. Tag 0 is that of an empty slot, so such a pair is never found.
#[inline(always)]
fn locate(seed: u64, token: u32) -> (u64, u32) {
    let pair = seed << 32 | u64::from(token % TOKEN_BOUND) << (64 - PAIR_BITS);
    let hash = (pair ^ pair >> 45 << (64 - PAIR_BITS)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (
        hash >> (64 - SLOT_BITS),
        (hash >> (64 - PAIR_BITS - 1)) as u32,
    )
}

impl Answers {
    pub(super) const BYTES: usize = 8 << SLOT_BITS;

    /// `None` for a vocabulary whose ids do not fit, which is twice any in use.
    pub(super) fn new(vocab_size: u32) -> Option<Self> {
        (vocab_size <= TOKEN_BOUND).then_some(())?;
        Words::zeroed(1 << SLOT_BITS).map(Self)
    }

    /// Reads the answer of each pair that has one, and clears its `missing` flag.
    pub(super) fn read(
        &self,
        seeds: &[u64],
        tokens: &[u32],
        answers: &mut [u8; BATCH],
        missing: &mut [u8; BATCH],
    ) {
        let (mut slots, mut tags) = ([0_u64; BATCH], [0; BATCH]);
        let places = slots.iter_mut().zip(&mut tags).zip(seeds).zip(tokens);
        vectorized!(_ => for (((slot, tag), &seed), &token) in places {
            (*slot, *tag) = locate(seed, token);
        });
        let table = &self.0[..1 << SLOT_BITS];
        for slot in &mut slots[..seeds.len()] {
            *slot = table[*slot as usize % (1 << SLOT_BITS)].load(Relaxed);
        }
        let all = answers.iter_mut().zip(missing).zip(&slots).zip(&tags);
        vectorized!(_ => for (((answer, missing), entry), &tag) in all {
            let nearest = (*entry as u32 ^ tag).min((entry >> 32) as u32 ^ tag);
            *answer = nearest as u8 & 1;
            *missing &= u8::from((nearest > 1) | (tag == 0));
        });
    }

    /// Records an answer if its slot has room, or if it may `evict` the older one there.
    pub(super) fn write(&self, seed: u64, token: u32, answer: u8, evict: bool) {
        let (slot, tag) = locate(seed, token);
        let slot = &self.0[slot as usize];
        let held = slot.load(Relaxed);
        if evict || held >> 32 == 0 {
            slot.store(held << 32 | u64::from(tag | u32::from(answer)), Relaxed);
        }
    }
}
