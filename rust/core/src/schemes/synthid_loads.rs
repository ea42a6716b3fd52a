//! How often a text reads each entry of SynthID's table, for the default size.
//!
//! Modulo 2^16, a layer's entry is the draw's *place* plus the layer's *offset*, so the loads of the
//! entries are the convolution of the two. Only the sum of their squares is needed, and which way to
//! it is quickest depends on the text's length.

use crate::simd::vectorized;

pub(super) const SIZE: usize = 1 << 16;
const WORDS: usize = SIZE / 64;
/// The bits of a load in [`squares_of_set`], and the layers whose reads they can count.
const PLANES: usize = 5;
const MOST_LAYERS: usize = (1 << PLANES) - 1;
/// What the two ways through the whole table cost, in pairs of places.
const SET_COST: usize = 6_000;
const CONVOLUTION_COST: usize = 200_000;

/// What one key's layers make of any place.
pub(super) struct Reads {
    /// Each layer's offset and weight.
    layers: Vec<(u16, u16)>,
    weight: u16,
    /// For each place, the ones that it reads, without and with the weights.
    ones: [Vec<u16>; 2],
    /// For each distance between two places, the product of their loads, over all entries.
    overlaps: Box<[u32; SIZE]>,
}

impl Reads {
    /// `None` for another size of table, or for weights that 16 bits cannot sum.
    pub(super) fn new(layers: &[(u16, u64)], coins: &[u8]) -> Option<Self> {
        let weight = layers.iter().map(|it| it.1).sum::<u64>().try_into().ok()?;
        (coins.len() == SIZE).then_some(())?;
        let layers: Vec<_> = layers.iter().map(|it| (it.0, it.1 as u16)).collect();
        let mut overlaps: Box<[u32; SIZE]> = vec![0; SIZE].try_into().ok()?;
        let (mut ones, twice) = ([vec![0; SIZE], vec![0; SIZE]], coins.repeat(2));
        for &(offset, weight) in &layers {
            for (ones, weight) in ones.iter_mut().zip([1, weight]) {
                let all = ones.iter_mut().zip(&twice[offset.into()..]);
                all.for_each(|(ones, &coin)| *ones += weight * u16::from(coin));
            }
            for other in &layers {
                overlaps[usize::from(offset.wrapping_sub(other.0))] +=
                    u32::from(weight) * u32::from(other.1);
            }
        }
        Some(Self {
            layers,
            weight,
            ones,
            overlaps,
        })
    }

    /// The ones that `places` read, without and with the weights.
    pub(super) fn ones(&self, places: &[u16]) -> [u64; 2] {
        let sum = |ones: &Vec<u16>| {
            places
                .iter()
                .map(|&it| u64::from(ones[usize::from(it)]))
                .sum()
        };
        self.ones.each_ref().map(sum)
    }

    /// The sum of the entries' squared loads. `None` if 32 bits may be too few for a load.
    pub(super) fn squares(&self, places: &[u16]) -> Option<u64> {
        u32::try_from(places.len() as u64 * u64::from(self.weight)).ok()?;
        let pairs = places.len().pow(2) / 2;
        let is_plain = usize::from(self.weight) == self.layers.len();
        if pairs > SET_COST && is_plain && self.layers.len() <= MOST_LAYERS {
            let (set, sorted, distinct) = set_of(places);
            if (places.len() - distinct) * places.len() <= CONVOLUTION_COST {
                return Some(squares_of_set(&set, &self.layers) + self.added(&sorted, distinct));
            }
        }
        Some(match pairs {
            ..=CONVOLUTION_COST => self.added(places, 0),
            _ => self.convolved(places),
        })
    }

    /// What the places from `start` on add to the squares of those before them.
    fn added(&self, places: &[u16], start: usize) -> u64 {
        let of_place = |at: usize| {
            let overlap =
                |other| u64::from(self.overlaps[usize::from(places[at].wrapping_sub(other))]);
            overlap(places[at]) + 2 * places[..at].iter().copied().map(overlap).sum::<u64>()
        };
        (start..places.len()).map(of_place).sum()
    }

    fn convolved(&self, places: &[u16]) -> u64 {
        const BLOCK: usize = 1024;
        let mut counts = vec![0_u32; SIZE + BLOCK];
        places.iter().for_each(|&it| counts[usize::from(it)] += 1);
        counts.copy_within(..BLOCK, SIZE);
        let mut squares = 0;
        vectorized!(_ => for start in (0..SIZE).step_by(BLOCK) {
            let mut loads = [0_u32; BLOCK];
            for &(offset, weight) in &self.layers {
                let first = (start + SIZE - usize::from(offset)) % SIZE;
                for (load, count) in loads.iter_mut().zip(&counts[first..]) {
                    *load += u32::from(weight) * count;
                }
            }
            squares += loads.iter().map(|&load| u64::from(load).pow(2)).sum::<u64>();
        });
        squares
    }
}

/// One bit for each place, after a copy that is rotated once. Neighbours lie in neighbouring words,
/// so adding an offset to all places starts at another word and rotates each.
type Set = [u64; 2 * WORDS];

fn position(place: u16) -> (usize, u32) {
    (usize::from(place) % WORDS, u32::from(place) / WORDS as u32)
}

/// The set, `places` with the repeats moved to the end, and the number of the others.
fn set_of(places: &[u16]) -> (Set, Vec<u16>, usize) {
    let (mut set, mut sorted, mut distinct) = ([0; 2 * WORDS], places.to_vec(), places.len());
    for at in (0..places.len()).rev() {
        let (word, bit) = position(places[at]);
        if set[WORDS + word] >> bit & 1 == 1 {
            distinct -= 1;
            sorted.swap(at, distinct);
        }
        set[WORDS + word] |= 1 << bit;
        set[word] |= 1 << ((bit + 1) % 64);
    }
    (set, sorted, distinct)
}

/// Adds 64 pairs of numbers of `N` bits at once, and a carry to each. Word k holds their bits k.
#[inline(always)]
fn add<const N: usize>(a: [u64; PLANES], b: [u64; PLANES], mut carry: u64) -> [u64; PLANES] {
    let mut sum = [0; PLANES];
    for k in 0..N {
        (sum[k], carry) = (a[k] ^ b[k] ^ carry, a[k] & b[k] | carry & (a[k] ^ b[k]));
    }
    sum[N] = carry;
    sum
}

/// For layers of weight 1, whose shifted sets are added bit by bit.
fn squares_of_set(set: &Set, layers: &[(u16, u16)]) -> u64 {
    let mut shifted = [(&[0_u64; WORDS], 0); MOST_LAYERS];
    for (shifted, &(offset, _)) in shifted.iter_mut().zip(layers) {
        let (word, bit) = position(offset);
        let words = set[WORDS - word..].first_chunk();
        *shifted = (words.expect("the set is there twice"), bit);
    }
    vectorized!(_ => {
        let mut squares = 0;
        for word in 0..WORDS {
            // Macros, since closures of this size would not be inlined.
            macro_rules! one { ($at:expr) => { shifted[$at].0[word].rotate_left(shifted[$at].1) }; }
            macro_rules! three { ($at:expr) => { add::<1>([one!($at); PLANES], [one!($at + 1); PLANES], one!($at + 2)) }; }
            macro_rules! seven { ($at:expr) => { add::<2>(three!($at), three!($at + 3), one!($at + 6)) }; }
            macro_rules! fifteen { ($at:expr) => { add::<3>(seven!($at), seven!($at + 7), one!($at + 14)) }; }
            let loads = add::<4>(fifteen!(0), fifteen!(15), one!(30));
            // The square of a sum of bits, term by term.
            let both = |j: usize, k: usize| u64::from((loads[j] & loads[k]).count_ones());
            squares += both(0, 0)
                + 4 * (both(0, 1) + both(1, 1))
                + 8 * both(0, 2)
                + 16 * (both(0, 3) + both(1, 2) + both(2, 2))
                + 32 * (both(0, 4) + both(1, 3))
                + 64 * (both(1, 4) + both(2, 3) + both(3, 3))
                + 128 * both(2, 4)
                + 256 * (both(3, 4) + both(4, 4));
        }
        squares
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_equals_counting_the_reads() {
        let mut random = fastrand::Rng::with_seed(7);
        let coins: Vec<u8> = (0..SIZE).map(|_| random.u8(..2)).collect();
        for (count, heaviest) in [(1, 1), (30, 1), (31, 1), (32, 1), (30, 290)] {
            // Offsets near 0 wrap around, and some are equal.
            let mut layer = |at: usize| {
                let offset = random.u16(..[u16::MAX, 9][at % 2]).wrapping_sub(4);
                (offset, random.u64(1..=heaviest))
            };
            let layers: Vec<_> = (0..count).map(&mut layer).collect();
            let reads = Reads::new(&layers, &coins).unwrap();
            for (len, variety) in [
                (0, 1),
                (40, 30),
                (300, 300),
                (500, 1),
                (900, 65535),
                (5000, 65535),
            ] {
                let places: Vec<u16> = (0..len).map(|_| !random.u16(..variety)).collect();
                let (mut loads, mut ones) = (vec![0; SIZE], [0, 0]);
                for (&place, &(offset, weight)) in places
                    .iter()
                    .flat_map(|it| [it].into_iter().cycle().zip(&layers))
                {
                    let entry = usize::from(place.wrapping_add(offset));
                    let coin = u64::from(coins[entry]);
                    loads[entry] += weight;
                    ones = [ones[0] + coin, ones[1] + coin * weight];
                }
                assert_eq!(reads.ones(&places), ones);
                let squares = loads.iter().map(|load| load * load).sum();
                crate::simd::for_each_level(|| assert_eq!(reads.squares(&places), Some(squares)));
            }
        }
    }
}
