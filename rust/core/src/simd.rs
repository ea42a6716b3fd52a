//! Chooses the instruction set at run time.

use fearless_simd::Level;

/// Compiles an expression once per instruction set, and runs the best one for this CPU.
/// Functions that it calls must be `#[inline(always)]` to be compiled along with it. It borrows
/// what it names, so a loop is quicker on copies that are made inside it.
macro_rules! vectorized {
    ($simd:pat => $work:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $work)
    };
}
pub(crate) use vectorized;

/// Packs bytes that are 0 or 1 into bits, lowest bit first. `flags` holds 8 for each of `bits`.
#[inline(always)]
pub(crate) fn pack_flags(flags: &[u8], bits: &mut [u8]) {
    for (byte, eight) in bits.iter_mut().zip(flags.as_chunks::<8>().0) {
        *byte = (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
}

/// The indices of the bytes that are 1, among a multiple of 64 that are 0 or 1.
#[inline(always)]
pub(crate) fn flagged<const N: usize>(flags: &[u8; N]) -> impl Iterator<Item = usize> {
    const { assert!(N.is_multiple_of(64)) };
    let (mut groups, mut word, mut next_base) = (flags.as_chunks::<64>().0.iter(), 0, 0);
    std::iter::from_fn(move || {
        while word == 0 {
            let mut bits = [0; 8];
            pack_flags(groups.next()?, &mut bits);
            (word, next_base) = (u64::from_le_bytes(bits), next_base + 64);
        }
        let at = next_base - 64 + word.trailing_zeros() as usize;
        word &= word - 1;
        Some(at)
    })
}

#[cfg(not(test))]
pub(crate) fn level() -> Level {
    Level::new()
}

#[cfg(test)]
thread_local!(static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) });

#[cfg(test)]
pub(crate) fn level() -> Level {
    FORCED.get().unwrap_or_else(Level::new)
}

/// Runs a check under each instruction set of this CPU, from the portable one up.
#[cfg(test)]
pub(crate) fn for_each_level(mut check: impl FnMut()) {
    let best = Level::new();
    let mut levels = vec![Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(best.as_sse4_2().map(Level::Sse4_2));
        levels.extend(best.as_avx2().map(Level::Avx2));
    }
    levels.push(best);
    for level in levels {
        FORCED.set(Some(level));
        check();
    }
    FORCED.set(None);
}
