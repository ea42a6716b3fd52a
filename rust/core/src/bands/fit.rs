//! Learns bands that split a model's likely choices evenly.

use super::{MAX_BANDS, checked_count};
use crate::{Error, Interrupt, Result};

const MAX_PASSES: usize = 12;

/// What a model believed at some commits: rows of `width` candidates, with their probabilities.
#[derive(Debug, Clone, Copy)]
pub struct Records<'a> {
    /// The candidates' ids. None occurs twice in a row with a probability above 0.
    pub ids: &'a [i32],
    /// Their probabilities.
    pub probabilities: &'a [f32],
    /// The candidates in a row.
    pub width: usize,
}

/// Moves tokens between `bands` to raise the chance that a tilt of `strength` picks a green one.
///
/// That chance is concave in a band's mass, so it is highest where the bands share each record's
/// mass equally. Tokens that no record holds keep their band.
pub fn fit(
    bands: &mut [u8],
    count: u32,
    records: Records<'_>,
    strength: f64,
    interrupt: &Interrupt,
) -> Result<()> {
    let count = checked_count(count)?;
    let is_token = |&id: &i32| usize::try_from(id).is_ok_and(|id| id < bands.len());
    if records.width == 0
        || records.ids.len() != records.probabilities.len()
        || !records.ids.iter().all(is_token)
        || bands.iter().any(|&band| usize::from(band) >= count)
    {
        return Err(Error::Invalid(
            "the records do not fit the band table's vocabulary".into(),
        ));
    }

    let mut uses = vec![Vec::new(); bands.len()];
    let mut masses = vec![0.0; records.ids.len().div_ceil(records.width) * count];
    for (at, (&id, &chance)) in records.ids.iter().zip(records.probabilities).enumerate() {
        let (row, id) = (at / records.width * count, id as usize);
        if chance > 0.0 {
            uses[id].push((row, f64::from(chance)));
            masses[row + usize::from(bands[id])] += f64::from(chance);
        }
    }
    let total = |uses: &Vec<(usize, f64)>| uses.iter().map(|&(_, chance)| chance).sum();
    let mut order: Vec<(f64, usize)> = uses.iter().map(total).zip(0..).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));

    let boost = strength.exp();
    let green = |mass: f64| mass * boost / (1.0 + mass * (boost - 1.0));
    for _ in 0..MAX_PASSES {
        let mut has_moved = false;
        for &(_, token) in &order {
            interrupt.check()?;
            let (old, mut gains) = (usize::from(bands[token]), [0.0; MAX_BANDS]);
            for &(row, chance) in &uses[token] {
                masses[row + old] = (masses[row + old] - chance).max(0.0);
                for (gain, &mass) in gains.iter_mut().zip(&masses[row..row + count]) {
                    *gain += green(mass + chance) - green(mass);
                }
            }
            // Rounding alone must not move a token, or the passes would never settle.
            let better = |best: usize, band| match gains[band] > gains[best] * (1.0 + 1e-9) {
                true => band,
                false => best,
            };
            let new = (0..count).fold(old, better);
            for &(row, chance) in &uses[token] {
                masses[row + new] += chance;
            }
            bands[token] = new as u8;
            has_moved |= new != old;
        }
        if !has_moved {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rivals_end_in_different_bands_and_unseen_tokens_stay() {
        let records = Records {
            ids: &[0, 1, 2, 3, 2, 3, 4, 5],
            probabilities: &[0.25; 8],
            width: 4,
        };
        let mut bands = [3; 7];
        fit(&mut bands, 4, records, 4.0, &Interrupt::default()).unwrap();
        for rivals in [&bands[..4], &bands[2..6]] {
            assert_eq!(rivals.iter().fold(0, |seen, band| seen | 1 << band), 15);
        }
        assert_eq!(bands[6], 3);
        assert!(fit(&mut [0; 5], 4, records, 4.0, &Interrupt::default()).is_err());
    }
}
