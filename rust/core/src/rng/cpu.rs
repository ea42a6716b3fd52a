//! torch's CPU `randperm`: step i exchanges entry i with entry i + draw mod (n - i).

use std::cell::RefCell;

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::mt19937::{LANES, Mt19937};

use crate::simd::{pack_flags, vectorized};

/// From this divisor up a quotient is under 2^20, so in `f32` it is off by less than a half.
const SMALLEST_FLOAT_DIVISOR: u32 = 4096;
/// Adding 2^23 leaves a rounded integer in a float's low bits.
const ROUNDER: f32 = 8_388_608.0;
const LANE_INDEX: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

pub(super) fn coins(seed: u32, n: u32) -> Vec<u8> {
    let ([mut generator], mut coins) = (Mt19937::seeded([seed]), Vec::new());
    vectorized!(simd => while coins.len() < n as usize {
        let draws = generator.next(simd);
        coins.extend((0..LANES).map(|lane| draws[lane] as u8 & 1));
    });
    coins.truncate(n as usize);
    coins
}

/// The entries that the sixteen steps from `step` on exchange with. Steps past `n` give junk.
#[inline(always)]
fn next_partners<S: Simd>(simd: S, generator: &mut Mt19937, step: u32, n: u32) -> u32x16<S> {
    let draws = generator.next(simd);
    let steps = u32x16::load_array(simd, LANE_INDEX) + step;
    if n - step < SMALLEST_FLOAT_DIVISOR + LANES as u32 {
        let rest = u32x16::from_fn(simd, |lane| {
            draws[lane] % n.saturating_sub(steps[lane]).max(1)
        });
        return steps + rest;
    }
    let divisors = u32x16::splat(simd, n) - steps;
    // Halving the draw lets it convert as a signed number, which every instruction set can do.
    let halves: f32x16<S> = (draws >> 1).cast_signed().to_float();
    let floats: f32x16<S> = divisors.cast_signed().to_float();
    let quotients = (halves / floats).mul_add(2.0, ROUNDER).to_bits() - ROUNDER.to_bits();
    // The quotient is right or one too large, and then the remainder has wrapped below zero.
    let rest = draws - quotients * divisors;
    steps + rest.min(rest + divisors)
}

#[inline(always)]
fn fill_partners<S: Simd>(simd: S, seed: u32, n: u32, steps: u32, partners: &mut Vec<u32>) {
    partners.resize((steps as usize).next_multiple_of(LANES), 0);
    let [mut generator] = Mt19937::seeded([seed]);
    for (lanes, step) in partners.chunks_exact_mut(LANES).zip((0..).step_by(LANES)) {
        next_partners(simd, &mut generator, step, n).store_slice(lanes);
    }
    partners.truncate(steps as usize);
}

pub(crate) fn permutation(seed: u32, n: u32) -> Vec<u32> {
    let mut partners = Vec::new();
    vectorized!(simd => fill_partners(simd, seed, n, n, &mut partners));
    let mut entries: Vec<u32> = (0..n).collect();
    for (step, &partner) in partners.iter().enumerate() {
        entries.swap(step, partner as usize);
    }
    entries
}

/// For each (seed, token) pair, whether the token is among the first `k` entries. It follows that
/// one token through the shuffle, with no array.
pub(crate) fn are_in_prefix(pairs: &[(u32, u32)], n: u32, k: u32) -> Vec<bool> {
    const TOGETHER: usize = 4;
    let mut found = Vec::with_capacity(pairs.len());
    for pairs in pairs.chunks(TOGETHER) {
        let seeds = std::array::from_fn(|at| pairs[at % pairs.len()].0);
        for (generator, &(_, token)) in Mt19937::seeded::<TOGETHER>(seeds).iter_mut().zip(pairs) {
            found.push(vectorized!(simd => follow(simd, generator, n, k, token)));
        }
    }
    found
}

#[inline(always)]
fn follow<S: Simd>(simd: S, generator: &mut Mt19937, n: u32, k: u32, mut position: u32) -> bool {
    for first in (0..k).step_by(LANES) {
        let partners = next_partners(simd, generator, first, n);
        if position >= first + LANES as u32 && !partners.simd_eq(position).any_true() {
            continue;
        }
        for (step, partner) in (first..k).zip(partners.to_array()) {
            if partner == position {
                return true;
            }
            if step == position {
                position = partner;
            }
        }
    }
    false
}

/// Sets bit t of `bits` for each t among the first `k` entries, and clears the others.
pub(crate) fn prefix_bits(seed: u32, n: u32, k: u32, bits: &mut [u8]) {
    thread_local!(static BUFFERS: RefCell<(Vec<u32>, Vec<u8>)> = RefCell::default());
    BUFFERS.with_borrow_mut(|(partners, inside)| {
        vectorized!(simd => fill_partners(simd, seed, n, k, partners));
        // Undoing the steps, last first, takes "ends up in the prefix" back to the tokens' own
        // places. That moves flags and not entries, so it stays in the fastest cache.
        inside.clear();
        inside.resize((n as usize).next_multiple_of(8), 0);
        inside[..k as usize].fill(1);
        for (step, &partner) in partners.iter().enumerate().rev() {
            inside[step] = std::mem::replace(&mut inside[partner as usize], 1);
        }
        vectorized!(_ => pack_flags(inside, bits));
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::bit;
    use crate::simd::for_each_level;

    /// The shuffle as torch writes it, with integer division.
    fn plain_permutation(seed: u32, n: u32) -> Vec<u32> {
        let [mut generator] = Mt19937::seeded([seed]);
        let draws = std::iter::repeat_with(|| vectorized!(simd => generator.next(simd).to_array()));
        let mut entries: Vec<u32> = (0..n).collect();
        for (step, draw) in (0..n).zip(draws.flatten()) {
            entries.swap(step as usize, (step + draw % (n - step)) as usize);
        }
        entries
    }

    #[test]
    fn every_shortcut_agrees_with_the_plain_shuffle() {
        let mut random = fastrand::Rng::with_seed(1);
        for n in [
            2,
            3,
            15,
            16,
            17,
            100,
            1000,
            4111,
            4112,
            4200,
            9000,
            50257,
            1 << 20,
        ] {
            for _ in 0..(200_000 / n).clamp(1, 20) {
                let (seed, k) = (random.u32(..), random.u32(1..n));
                let expected = plain_permutation(seed, n);
                for_each_level(|| {
                    assert_eq!(permutation(seed, n), expected);
                    let mut bits = vec![0xff; n.div_ceil(8) as usize];
                    prefix_bits(seed, n, k, &mut bits);
                    assert!((0..n).all(|at| bit(&bits, expected[at as usize]) == (at < k)));
                    let places = [0, k - 1, k, n - 1, random.u32(..n), random.u32(..n)];
                    let pairs = places.map(|at| (seed, expected[at as usize]));
                    assert_eq!(are_in_prefix(&pairs, n, k), places.map(|at| at < k));
                });
            }
        }
    }
}
