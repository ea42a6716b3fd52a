//! With a band table, the units of one context share one draw of the key.

use super::distinct::Distinct;
use crate::bands::BandTable;
use crate::stats::Null;

const ALONE: u32 = u32::MAX;

/// A document's units, grouped by context.
#[derive(Default)]
pub(super) struct Contexts {
    /// 1 for the first unit of each context. Those are independent coins.
    pub(super) firsts: Vec<u8>,
    zeros: Vec<u32>,
    /// For each first unit, where its context's row of `counts` starts.
    rows: Vec<u32>,
    /// For each context with several units, how many of them lie in each band.
    counts: Vec<u32>,
}

impl Contexts {
    /// The null of the units that are `counted`.
    pub(super) fn null(
        &mut self,
        table: &BandTable,
        (seeds, tokens, counted): (&[u64], &[u32], &[u8]),
        units: u64,
        distinct: &mut Distinct,
    ) -> Null {
        self.firsts.clear();
        self.firsts.extend(counted);
        self.zeros.resize(counted.len(), 0);
        self.rows.clear();
        self.rows.resize(counted.len(), ALONE);
        self.counts.clear();

        let (width, mut sharing) = (table.count(), 0);
        distinct.find_repeats(seeds, &self.zeros, &mut self.firsts, |at, first| {
            let band = |at: usize| usize::from(table.band(tokens[at]));
            if self.rows[first] == ALONE {
                let row = self.counts.len();
                self.rows[first] = row as u32;
                self.counts.resize(row + width, 0);
                self.counts[row + band(first)] = 1;
                sharing += 1;
            }
            self.counts[self.rows[first] as usize + band(at)] += 1;
            sharing += 1;
        });

        let mut null = Null::binomial(units - sharing, 1.0 / width as f64);
        for counts in self.counts.chunks_exact(width) {
            null.add_draws(counts, 1);
        }
        null
    }
}
