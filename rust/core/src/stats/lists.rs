//! Where a key only chooses among few public lists, a token's chance of being green is not gamma.
//!
//! It is the share of those lists that hold it, which strays from gamma by chance, and by the same
//! amount under every key. A long text of the tokens that stray furthest would always be flagged.

/// A shift in z that is let pass. It does less harm than a text built for one of the lists, which
/// nothing can prevent, and it leaves a page its exact tail.
const HARMLESS_SHIFT: f64 = 0.5;

/// The chance to allow each of `coins` coins, where `lists` public ones are all there are.
pub(crate) fn green_chance(gamma: f64, lists: Option<u32>, coins: u64) -> f64 {
    let Some(lists) = lists.map(f64::from) else {
        return gamma;
    };
    // In standard deviations, a bound on the mean of the largest among about as many tokens.
    let luckiest = (2.0 * lists.ln()).sqrt();
    let stray = luckiest / lists.sqrt() - HARMLESS_SHIFT / (coins as f64).sqrt();
    (gamma + stray.max(0.0) * (gamma * (1.0 - gamma)).sqrt()).min(1.0 - f64::EPSILON)
}
