//! Band tables: splits of a vocabulary that depend on neither key nor context.

mod fit;
mod table;

pub use fit::{Records, fit};
pub use table::BandTable;

use crate::limits::MAX_VOCAB_SIZE;
use crate::{Error, Result};

/// Stands in a context for a position before the text, and for a special token.
pub const PAD: u32 = MAX_VOCAB_SIZE - 1;

/// The most bands.
pub const MAX_BANDS: usize = 8;

/// `count`, if a vocabulary can be split into that many bands.
pub(crate) fn checked_count(count: u32) -> Result<usize> {
    match count as usize {
        count @ 2..=MAX_BANDS if count.is_power_of_two() => Ok(count),
        _ => Err(Error::Invalid(
            "the number of bands must be 2, 4 or 8".into(),
        )),
    }
}
