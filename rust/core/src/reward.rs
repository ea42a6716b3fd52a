//! Marking in any order: what the units that a token might complete are worth.

use std::sync::Arc;

use crate::bands::PAD;
use crate::key::{Key, Keying};
use crate::schemes::{GreenList, Scheme};
use crate::{Error, Result};

/// Gives a diffusion sampler the colours of many possible units at once.
pub struct Rewarder {
    key: Key,
    scheme: Arc<dyn GreenList>,
}

/// The units of a text so far, which would add no evidence if they came again.
#[derive(Debug, Default)]
pub struct Written(Vec<(u64, u32)>);

impl Rewarder {
    /// A rewarder for a `bands`, `dlm_kgw` or `greenlist` key.
    pub fn new(key: &Key) -> Result<Self> {
        match (key.keying(), Scheme::of(key, 0)?) {
            (Keying::Native(_) | Keying::Bands(..) | Keying::DlmKgw(_), Scheme::Green(scheme)) => {
                Ok(Self {
                    key: key.clone(),
                    scheme,
                })
            }
            _ => Err(Error::Invalid(format!(
                "a {} key cannot mark a diffusion model; make a key with `--scheme bands`",
                key.scheme()
            ))),
        }
    }

    /// The number of tokens in a context.
    pub fn context(&self) -> usize {
        self.scheme.context()
    }

    /// The id as the scheme reads it: PAD for one that only pads the model's vocabulary.
    fn known(&self, id: i64) -> u32 {
        let size = self.key.vocabulary().size.unwrap_or(PAD);
        let id = u32::try_from(id).ok().filter(|&id| id < size);
        id.unwrap_or(PAD)
    }

    /// Whether a unit that ends in `id` can be evidence.
    pub fn is_text(&self, id: i64) -> bool {
        let id = self.known(id);
        // The published baseline colours special tokens like any other.
        let counts_specials = matches!(self.key.keying(), Keying::DlmKgw(_));
        id != PAD && (counts_specials || !self.key.vocabulary().is_special(id))
    }

    fn is_context(&self, ids: &[i64]) -> bool {
        let is_padded = self.scheme.lead(0) == 0;
        ids.iter()
            .all(|&id| id >= 0 && (is_padded || self.is_text(id)))
    }

    /// The units of `text`, in which a negative id is a position that is still masked.
    pub fn written(&self, text: &[i64]) -> Written {
        let ids: Vec<u32> = text.iter().map(|&id| self.known(id)).collect();
        let mut seeds = Vec::new();
        self.scheme.seeds(&ids, &mut seeds);
        let is_whole = |at: usize| {
            let window = &text[at.saturating_sub(self.context())..=at];
            window.iter().all(|&id| id >= 0)
        };
        let units = seeds.into_iter().zip(self.scheme.lead(0)..);
        let mut units: Vec<_> = units
            .filter(|&(_, at)| is_whole(at))
            .map(|(seed, at)| (seed, ids[at]))
            .collect();
        units.sort_unstable();
        Written(units)
    }

    /// Writes a row of `rewards` for each of `contexts`, with an entry for each of `tokens`:
    /// 1 - gamma for a green unit, -gamma for a red one, and 0 for one that would be no evidence.
    /// A negative id stands for nothing.
    ///
    /// # Panics
    /// If `tokens` is empty.
    pub fn rewards(
        &self,
        contexts: &[i64],
        tokens: &[i64],
        written: &Written,
        rewards: &mut [f32],
    ) {
        let (width, gamma) = (self.context(), self.key.gamma() as f32);
        let texts = tokens
            .iter()
            .enumerate()
            .filter(|(_, id)| self.is_text(**id));
        let (columns, ids): (Vec<_>, Vec<_>) = texts.map(|(at, &id)| (at, id as u32)).unzip();
        let (mut rows, mut windows) = (Vec::new(), Vec::new());
        for (row, context) in contexts.chunks_exact(width).enumerate() {
            if self.is_context(context) {
                rows.push(row);
                windows.extend(context.iter().map(|&id| self.known(id)).chain([0]));
            }
        }
        let mut seeds = Vec::new();
        self.scheme.seeds(&windows, &mut seeds);
        let seeds = seeds.into_iter().skip(width - self.scheme.lead(0));
        let seeds: Vec<u64> = seeds.step_by(width + 1).collect();

        let repeated = |&seed| std::iter::repeat_n(seed, ids.len());
        let pair_seeds: Vec<u64> = seeds.iter().flat_map(repeated).collect();
        let mut green = vec![1; pair_seeds.len()];
        self.scheme
            .keep_green(&pair_seeds, &ids.repeat(seeds.len()), &mut green);

        rewards.fill(0.0);
        for ((row, seed), green) in rows.iter().zip(seeds).zip(green.chunks(ids.len().max(1))) {
            let rewards = &mut rewards[row * tokens.len()..][..tokens.len()];
            let from = written.0.partition_point(|unit| unit.0 < seed);
            for (&column, &green) in columns.iter().zip(green) {
                rewards[column] = f32::from(green) - gamma;
            }
            for (_, repeat) in written.0[from..].iter().take_while(|unit| unit.0 == seed) {
                let repeats = columns.iter().zip(&ids).filter(|(_, id)| *id == repeat);
                repeats.for_each(|(&column, _)| rewards[column] = 0.0);
            }
        }
    }
}
