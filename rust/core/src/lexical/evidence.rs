//! The test that is exact over the key: whatever the text, each cell's target is a fair draw.

use std::collections::BTreeMap;
use std::f64::consts::LN_10;
use std::ops::Range;

use super::lexicon::Lexicon;
use super::{CONTEXT_BITS, Cell, Lexical, Site, scores};
use crate::Score;
use crate::Verdict;
use crate::detect::Evidence;
use crate::stats::{Null, Statistic};

/// Scores are rounded to whole numbers up to this, so that their sum's law can be computed.
const TOP_LEVEL: f64 = 63.0;

/// A site's cell and member in 64 bits, which sort by cell. They hold nothing of the secret.
pub(crate) fn entry(site: &Site) -> u64 {
    (u64::from(site.cell.group) << CONTEXT_BITS | u64::from(site.cell.context)) << 8
        | u64::from(site.entry.member)
}

fn cell_of(entry: u64) -> Cell {
    Cell {
        group: (entry >> (8 + CONTEXT_BITS)) as u16,
        context: (entry >> 8) as u32 % (1 << CONTEXT_BITS),
    }
}

/// How often each word occurs in each cell, over any number of texts.
#[derive(Debug, Clone, Default)]
pub struct Tally(BTreeMap<u64, u64>);

impl Tally {
    /// Counts what [`Detector::sites`](crate::Detector::sites) or a pooled scan found.
    pub fn add(&mut self, entries: &[u64]) {
        for &entry in entries {
            *self.0.entry(entry).or_default() += 1;
        }
    }

    /// The count of each member of `lexicon`, in order, over all contexts.
    pub(crate) fn by_member(&self, lexicon: &Lexicon) -> Vec<Vec<u64>> {
        let mut counts: Vec<_> = lexicon
            .groups
            .iter()
            .map(|it| vec![0; it.members.len()])
            .collect();
        for (&entry, count) in &self.0 {
            counts[usize::from(cell_of(entry).group)][usize::from(entry as u8)] += count;
        }
        counts
    }
}

/// One group's part in a verdict. It shows the key's choice.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct GroupEvidence {
    /// The first form of each member.
    pub words: Vec<String>,
    /// How often each was seen.
    pub counts: Vec<u64>,
    /// What marking writes; `None` where that depends on the previous word.
    pub target: Option<String>,
    /// The occurrences that are what marking would write.
    pub hits: u64,
    /// The share of z that comes from this group.
    pub z: f64,
}

/// A lexical verdict, and what it rests on.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct LexicalEvidence {
    /// Its `scored` is the number of sites, and its `score` the hits among them.
    pub verdict: Verdict,
    /// log10 of the smallest p-value that any key could give for this text.
    pub log10_floor: f64,
    /// The groups that were seen, strongest first.
    pub groups: Vec<GroupEvidence>,
}

/// The cells of a tally, with a count and a level for each member of each.
pub(crate) struct Cells<'a> {
    lexical: &'a Lexical,
    cells: Vec<(Cell, Range<usize>)>,
    counts: Vec<u64>,
    levels: Vec<u32>,
}

impl<'a> Cells<'a> {
    /// The counts of `baseline` are those of unmarked text.
    pub(crate) fn new(lexical: &'a Lexical, baseline: &Lexicon, tally: &Tally) -> Self {
        let (mut cells, mut counts) = (Vec::<(Cell, Range<usize>)>::new(), Vec::new());
        for (&entry, &count) in &tally.0 {
            let cell = cell_of(entry);
            if cells.last().is_none_or(|(last, _)| *last != cell) {
                cells.push((cell, counts.len()..counts.len() + lexical.members(cell)));
                counts.resize(counts.len() + lexical.members(cell), 0);
            }
            counts[cells[cells.len() - 1].1.start + usize::from(entry as u8)] = count;
        }

        let (mut scores, mut shares, mut likelihoods) =
            (Vec::with_capacity(counts.len()), Vec::new(), Vec::new());
        for of_group in cells.chunk_by(|a, b| a.0.group == b.0.group) {
            let members = baseline.groups[usize::from(of_group[0].0.group)]
                .members
                .iter();
            let in_text = |member| {
                of_group
                    .iter()
                    .map(|(_, at)| counts[at.start + member])
                    .sum::<u64>()
            };
            shares.clear();
            match lexical.finder.by_context {
                true => shares.extend((0..members.len()).map(|member| in_text(member) as f64)),
                false => shares.extend(members.map(|member| member.count as f64 + 0.5)),
            }
            let total: f64 = shares.iter().sum();
            shares.iter_mut().for_each(|share| *share /= total);
            for counts in of_group.iter().map(|(_, at)| &counts[at.clone()]) {
                match lexical.finder.by_context {
                    true => scores::by_excess(counts, &shares, &mut scores),
                    false => scores::likelihoods(counts, &shares, &mut likelihoods),
                }
            }
        }
        if !lexical.finder.by_context {
            scores::by_likelihood(
                cells.iter().map(|(_, at)| &likelihoods[at.clone()]),
                &mut scores,
            );
        }

        for (_, at) in &cells {
            let least = scores[at.clone()].iter().copied().fold(f64::MAX, f64::min);
            scores[at.clone()]
                .iter_mut()
                .for_each(|score| *score -= least);
        }
        let scale = TOP_LEVEL / scores.iter().copied().fold(1e-6, f64::max);
        let levels = scores
            .iter()
            .map(|score| (score * scale).round() as u32)
            .collect();
        Self {
            lexical,
            cells,
            counts,
            levels,
        }
    }

    /// Each cell, with the level of each of its members.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (Cell, &[u32])> {
        self.cells
            .iter()
            .map(|(cell, at)| (*cell, &self.levels[at.clone()]))
    }

    pub(crate) fn evidence(&self) -> Evidence {
        let (mut null, mut statistic, mut hits) = (Null::binomial(0, 0.5), 0, 0);
        for (cell, at) in &self.cells {
            let target = at.start + self.lexical.target(*cell);
            null.add_draws(&self.levels[at.clone()], 1);
            statistic += u64::from(self.levels[target]);
            hits += self.counts[target];
        }
        Evidence {
            statistic: Statistic::Count(statistic, null),
            score: Score::Count(hits),
            scored: self.counts.iter().sum(),
        }
    }

    /// `verdict` is that of `evidence`, as the best of `tries` tests.
    pub(crate) fn report(
        &self,
        evidence: &Evidence,
        verdict: Verdict,
        tries: f64,
    ) -> LexicalEvidence {
        let deviation = evidence.statistic.deviation().max(f64::MIN_POSITIVE);
        let of_group = |cells: &[(Cell, Range<usize>)]| {
            let names = self.lexical.lexicon().groups[usize::from(cells[0].0.group)].names();
            let mut group = GroupEvidence {
                words: names.iter().map(|&name| name.into()).collect(),
                counts: vec![0; names.len()],
                target: None,
                hits: 0,
                z: 0.0,
            };
            for (cell, at) in cells {
                let (target, levels) = (self.lexical.target(*cell), &self.levels[at.clone()]);
                let mean = f64::from(levels.iter().sum::<u32>()) / levels.len() as f64;
                group.z += (f64::from(levels[target]) - mean) / deviation;
                group.hits += self.counts[at.start + target];
                group.target = (!self.lexical.finder.by_context).then(|| names[target].into());
                let totals = group.counts.iter_mut().zip(&self.counts[at.clone()]);
                totals.for_each(|(total, count)| *total += count);
            }
            group
        };
        let groups = self.cells.chunk_by(|a, b| a.0.group == b.0.group);
        let mut groups: Vec<_> = groups.map(of_group).collect();
        groups.sort_by(|a, b| b.z.total_cmp(&a.z));
        let ln_floor = evidence.statistic.ln_p_of(evidence.statistic.most()) + tries.ln();
        LexicalEvidence {
            verdict,
            log10_floor: ln_floor.min(0.0) / LN_10,
            groups,
        }
    }
}
