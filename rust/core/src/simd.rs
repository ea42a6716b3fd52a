//! Chooses the instruction set at run time.

use fearless_simd::Level;

/// Compiles an expression once per instruction set, and runs the best one for this CPU.
/// Functions that it calls must be `#[inline(always)]` to be compiled along with it.
macro_rules! vectorized {
    ($simd:pat => $work:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $work)
    };
}
pub(crate) use vectorized;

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
