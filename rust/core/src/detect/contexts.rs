//! With a band table, the units of one context share one draw of the key.

use super::distinct::Distinct;
use crate::bands::BandTable;
use crate::stats::Null;

const ALONE: u32 = u32::MAX;

/// A document's windows, grouped by context.
#[derive(Default)]
pub(super) struct Contexts {
    /// 1 for the first unit of each context. Those are independent coins.
    pub(super) firsts: Vec<u8>,
    zeros: Vec<u32>,
    /// Of each later window: its place, its context's first place, its token, and whether it counts.
    places: Vec<u32>,
    owners: Vec<u64>,
    tokens: Vec<u32>,
    flags: Vec<u8>,
    /// For each first unit, where its context's row of `counts` starts; for a later window, the
    /// first's place.
    rows: Vec<u32>,
    /// For each context with several units, how many of them lie in each band.
    counts: Vec<u32>,
}

impl Contexts {
    /// Groups the windows that are `counted`. Unless it `keeps_repeats`, it also clears the flags
    /// of those, which it need only look for among the few windows whose context came before.
    pub(super) fn group(
        &mut self,
        (seeds, tokens): (&[u64], &[u32]),
        counted: &mut [u8],
        keeps_repeats: bool,
        distinct: &mut Distinct,
    ) {
        self.firsts.clear();
        self.firsts.extend(&*counted);
        self.zeros.resize(counted.len(), 0);
        self.places.clear();
        self.owners.clear();
        self.rows.clear();
        self.rows.resize(counted.len(), ALONE);
        distinct.find_repeats(seeds, &self.zeros, &mut self.firsts, |at, earlier| {
            self.rows[at] = self.rows[earlier].min(earlier as u32);
            self.places.push(at as u32);
            self.owners.push(self.rows[at].into());
        });
        self.tokens.clear();
        self.tokens
            .extend(self.places.iter().map(|&at| tokens[at as usize]));
        let is_new = |(&first, &token): (&u64, &u32)| {
            u8::from(keeps_repeats | (tokens[first as usize] != token))
        };
        self.flags.clear();
        self.flags
            .extend(self.owners.iter().zip(&self.tokens).map(is_new));
        if !keeps_repeats && self.places.len() > 1 {
            distinct.clear_repeats(&self.owners, &self.tokens, &mut self.flags);
        }
        for (&at, &flag) in self.places.iter().zip(&self.flags) {
            counted[at as usize] = flag;
        }
    }

    /// The null of the `units` that were [grouped](Self::group).
    pub(super) fn null(&mut self, table: &BandTable, tokens: &[u32], units: u64) -> Null {
        let (width, band) = (table.count(), |token| usize::from(table.band(token)));
        let later: usize = self.flags.iter().map(|&flag| usize::from(flag)).sum();
        self.counts.clear();
        self.counts.resize((later + 1) * width, 0);
        // Whether a window counts, or opens a row, is too random to branch on.
        let mut used = 0;
        for ((&first, &token), &flag) in self.owners.iter().zip(&self.tokens).zip(&self.flags) {
            let (first, flag) = (first as usize, u32::from(flag));
            let row = self.rows[first].min(used) as usize;
            let opens = flag & u32::from(self.rows[first] == ALONE);
            self.rows[first] = self.rows[first].min(used | opens.wrapping_sub(1));
            self.counts[row + band(tokens[first])] += opens;
            self.counts[row + band(token)] += flag;
            used += opens * width as u32;
        }
        let sharing = later + used as usize / width;
        let mut null = Null::binomial(units - sharing as u64, 1.0 / width as f64);
        null.add_rows(&mut self.counts[..used as usize], width);
        null
    }
}
