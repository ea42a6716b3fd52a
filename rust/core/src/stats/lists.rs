//! Where a key only chooses among few public lists, a token's chance of being green is not gamma.
//!
//! It is the share of those lists that hold it, which strays from gamma by chance, and by the same
//! amount under every key. A long text of the tokens that stray furthest would always be flagged.

/// In standard deviations, more than the luckiest few tokens of a vocabulary stray.
const LUCKIEST: f64 = 5.0;
/// A shift in z that is let pass. It does less harm than a text built for one of the lists, which
/// nothing can prevent, and it leaves a page its exact tail.
const HARMLESS_SHIFT: f64 = 0.5;

/// The chance to allow each of `coins` coins, where `lists` public ones are all there are.
pub(crate) fn green_chance(gamma: f64, lists: Option<u32>, coins: u64) -> f64 {
    let Some(lists) = lists else { return gamma };
    let stray = LUCKIEST / f64::from(lists).sqrt() - HARMLESS_SHIFT / (coins as f64).sqrt();
    (gamma + stray.max(0.0) * (gamma * (1.0 - gamma)).sqrt()).min(1.0 - f64::EPSILON)
}
