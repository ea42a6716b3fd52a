//! How strongly a text suggests that each member of a cell is the target.
//!
//! Scores come from the text alone, so poor ones cost power and never validity.

/// The shares of a suspect's text that may come from marked output.
const MIXES: [f64; 6] = [0.05, 0.1, 0.2, 0.35, 0.6, 0.9];
/// How closely writers keep to the baseline's shares, as a Dirichlet's concentration.
const CONCENTRATION: f64 = 20.0;
/// The chance that a group shows nothing of its target.
const DOUBT: f64 = 0.05;
const LEAST_VARIANCE: f64 = 0.05;

pub(super) type ByMix = [f64; MIXES.len()];

/// ln of a (a + 1) ... (a + n - 1).
fn ln_rising(a: f64, n: u64) -> f64 {
    match n {
        0 => 0.0,
        1..16 => (0..n).map(|k| a + k as f64).product::<f64>().ln(),
        _ => libm::lgamma(a + n as f64) - libm::lgamma(a),
    }
}

/// For each member of a group, the likelihood of `counts` under each mix if it is the target,
/// up to a factor. `shares` are those of unmarked text.
pub(super) fn likelihoods(counts: &[u64], shares: &[f64], all: &mut Vec<ByMix>) {
    let start = all.len();
    all.resize(start + counts.len(), ByMix::default());
    let of_members = &mut all[start..];
    for (at, mix) in MIXES.into_iter().enumerate() {
        let mut unmarked = 0.0;
        for ((of_member, &count), share) in of_members.iter_mut().zip(counts).zip(shares) {
            let weight = CONCENTRATION * (1.0 - mix) * share;
            let plain = ln_rising(weight, count);
            of_member[at] = ln_rising(weight + CONCENTRATION * mix, count) - plain;
            unmarked += plain;
        }
        of_members
            .iter_mut()
            .for_each(|of_member| of_member[at] += unmarked);
    }
    exponentiate(of_members.as_flattened_mut());
}

/// Turns logarithms into numbers of the same ratios, none of which is 0.
fn exponentiate(logs: &mut [f64]) {
    let highest = logs.iter().copied().fold(f64::MIN, f64::max);
    logs.iter_mut()
        .for_each(|log| *log = (*log - highest).max(-300.0).exp());
}

/// The log of each member's chance to be its group's target. All groups share one mix, so the
/// frequent ones tell how to read the rare ones.
pub(super) fn by_likelihood<'a>(
    groups: impl Iterator<Item = &'a [ByMix]> + Clone,
    scores: &mut Vec<f64>,
) {
    let of_mix = |at: usize| {
        let of_group = |members: &[ByMix]| members.iter().map(|it| it[at]).sum::<f64>().ln();
        groups.clone().map(of_group).sum()
    };
    let mut mixes: ByMix = std::array::from_fn(of_mix);
    exponentiate(&mut mixes);
    for members in groups {
        let totals: ByMix = std::array::from_fn(|at| members.iter().map(|it| it[at]).sum());
        scores.extend(members.iter().map(|of_member| {
            let chances = (0..MIXES.len()).map(|at| mixes[at] * of_member[at] / totals[at]);
            let chance = chances.sum::<f64>() / mixes.iter().sum::<f64>();
            (DOUBT / members.len() as f64 + (1.0 - DOUBT) * chance).ln()
        }));
    }
}

/// How far each member's count in one context exceeds its `shares` of the whole text.
pub(super) fn by_excess(counts: &[u64], shares: &[f64], scores: &mut Vec<f64>) {
    let n = counts.iter().sum::<u64>() as f64;
    scores.extend(counts.iter().zip(shares).map(|(&count, share)| {
        (count as f64 - n * share) / ((share * (1.0 - share)).max(LEAST_VARIANCE) * n.sqrt())
    }));
}
