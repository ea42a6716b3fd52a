//! How often a text reads each entry of SynthID's table, for the default size.
//!
//! Modulo 2^16, a layer's entry is the draw's *place* plus the layer's *offset*, so the loads of the
//! entries are the convolution of the two.

use crate::simd::vectorized;

pub(super) const SIZE: usize = 1 << 16;
/// Up to this many reads, going through them is quicker than going through the table.
const FEW_READS: usize = 60_000;

/// Sums over the table's entries.
pub(super) struct Sums {
    /// Of the loads of those that hold a 1.
    pub(super) ones: u64,
    pub(super) squares: u64,
}

/// For layers of weight 1, in bytes, which fit the fastest cache. `None` if one may have wrapped.
fn of_few(places: &[u16], layers: &[(u16, u32)], coins: &[u8]) -> Option<Sums> {
    let (mut loads, mut earlier) = ([0_u8; SIZE], 0);
    for &(offset, _) in layers {
        for &place in places {
            let load = &mut loads[usize::from(place.wrapping_add(offset))];
            earlier += u32::from(*load);
            *load = load.wrapping_add(1);
        }
    }
    // All loads add up to at most `FEW_READS`, which 16 bits hold.
    let of_ones = loads
        .iter()
        .zip(coins)
        .map(|(&load, &coin)| load & coin.wrapping_neg());
    let ones: u16 = vectorized!(_ => of_ones.map(u16::from).sum());
    (earlier < 255 * 256 / 2).then(|| Sums {
        ones: ones.into(),
        squares: (places.len() * layers.len()) as u64 + 2 * u64::from(earlier),
    })
}

fn of_many(places: &[u16], layers: &[(u16, u32)], coins: &[u8]) -> Sums {
    const BLOCK: usize = 1024;
    let mut counts = vec![0_u32; SIZE + BLOCK];
    places.iter().for_each(|&it| counts[usize::from(it)] += 1);
    counts.copy_within(..BLOCK, SIZE);
    let (mut ones, mut squares) = (0, 0);
    vectorized!(_ => for (start, coins) in (0..).step_by(BLOCK).zip(coins.chunks(BLOCK)) {
        let mut loads = [0_u32; BLOCK];
        for &(offset, weight) in layers {
            let first = (start + SIZE - usize::from(offset)) % SIZE;
            for (load, count) in loads.iter_mut().zip(&counts[first..]) {
                *load += weight * count;
            }
        }
        ones += loads.iter().zip(coins).map(|(load, &coin)| load * u32::from(coin)).sum::<u32>();
        squares += loads.iter().map(|&load| u64::from(load).pow(2)).sum::<u64>();
    });
    Sums {
        ones: ones.into(),
        squares,
    }
}

/// For each layer's offset and weight. `None` where the plain way is quicker, or 32 bits too few.
pub(super) fn sums(places: &[u16], layers: &[(u16, u32)], coins: &[u8]) -> Option<Sums> {
    let weight: u32 = layers.iter().map(|layer| layer.1).sum();
    let (reads, load) = (
        places.len() * layers.len(),
        places.len() as u64 * u64::from(weight),
    );
    match reads {
        ..=FEW_READS if weight as usize == layers.len() => of_few(places, layers, coins),
        ..=FEW_READS => None,
        _ => (load <= u32::MAX.into()).then(|| of_many(places, layers, coins)),
    }
}
