//! One step of marking: which tokens to favour after a history.

use xxhash_rust::xxh3::xxh3_64;

use crate::key::{Key, Keying};
use crate::limits::MAX_VOCAB_SIZE;
use crate::schemes::greenlist::Dialect;
use crate::schemes::{Graded, GreenList, Scheme};
use crate::simd::vectorized;
use crate::{Error, Result};

/// Marks a sampler's logits, which should have been through temperature and truncation.
///
/// It keeps no state between steps, so rows may be reordered, as beam search does.
pub struct Marker {
    key: Key,
    scheme: Scheme,
    has_masks: bool,
    candidates: Option<usize>,
    shortest_history: usize,
}

impl Marker {
    /// A marker for `key`.
    pub fn new(key: &Key) -> Result<Self> {
        // A list takes microseconds beside the model's milliseconds, so none is cached.
        let scheme = Scheme::of(key, 0)?;
        let (candidates, shortest_history) = match key.keying() {
            Keying::Peer(peer) if peer.dialect == Dialect::Selfhash => {
                (Some(40), peer.context_width)
            }
            Keying::Peer(peer) if peer.self_salt && peer.dialect == Dialect::Extended => {
                (Some(41), scheme.context())
            }
            _ => (None, scheme.context()),
        };
        let is_self_salted = matches!(key.keying(), Keying::Peer(peer) if peer.self_salt);
        Ok(Self {
            has_masks: matches!(scheme, Scheme::Green(_)) && !is_self_salted,
            key: key.clone(),
            scheme,
            candidates,
            shortest_history,
        })
    }

    /// Whether the scheme has a [`mask`](Self::mask), which can be applied on another device.
    pub fn has_masks(&self) -> bool {
        self.has_masks
    }

    fn green_list(&self) -> Result<&dyn GreenList> {
        match &self.scheme {
            Scheme::Green(scheme) => Ok(&**scheme),
            Scheme::Graded(_) => Err(Error::Invalid(format!(
                "{} has no green list",
                self.key.scheme()
            ))),
        }
    }

    /// `Some(n)` if each token seeds its own list, and the peer only tests the `n` likeliest
    /// tokens. Pass those to [`screen`](Self::screen).
    pub fn candidates(&self) -> Option<usize> {
        self.candidates
    }

    /// The ids among `width` logits that may be favoured: not those that only pad the matrix.
    pub fn usable_width(&self, width: usize) -> Result<usize> {
        let vocabulary = self.key.vocabulary();
        let size = vocabulary
            .size
            .map_or(width.min(MAX_VOCAB_SIZE as usize), |size| size as usize);
        if (width..size).any(|id| !vocabulary.is_special(id as u32)) {
            return Err(Error::Invalid(format!(
                "the model has {width} logits but the key's vocabulary has {size} ids; \
                 make a key with this model's tokenizer"
            )));
        }
        Ok(size.min(width))
    }

    /// The end of `history` with room for one more token, unless this step goes unmarked.
    fn window(&self, history: &[i64]) -> Option<Vec<u32>> {
        (history.len() >= self.shortest_history).then_some(())?;
        let context = history[history.len() - self.scheme.context()..].iter();
        let ids = context.map(|&id| u32::try_from(id).ok().filter(|&id| id < MAX_VOCAB_SIZE));
        ids.chain([Some(0)]).collect()
    }

    /// Sets the bit of each token to favour after `history`, lowest bit first, and clears the rest.
    ///
    /// # Panics
    /// If `bits` has fewer than `width` bits.
    pub fn mask(&self, history: &[i64], width: usize, bits: &mut [u8]) -> Result<()> {
        let green_list = self.green_list()?;
        if !self.has_masks {
            return Err(Error::Invalid(
                "a self-salted key has no mask; screen candidates".into(),
            ));
        }
        let usable = self.usable_width(width)?;
        bits.fill(0);
        let Some(window) = self.window(history) else {
            return Ok(());
        };
        let (context, vocabulary) = (&window[..window.len() - 1], self.key.vocabulary());
        // Peers bias whatever the context, and their schemes must do as they do.
        let rewards_only_evidence =
            matches!(self.key.keying(), Keying::Native(_) | Keying::Bands(..));
        if rewards_only_evidence && vocabulary.has_special(context) {
            return Ok(());
        }

        let mut seeds = Vec::new();
        self.scheme.seeds(&window, &mut seeds);
        let mut list = vec![
            0;
            vocabulary
                .size
                .map_or(usable, |size| size as usize)
                .div_ceil(8)
        ];
        green_list.mask(seeds[seeds.len() - 1], &mut list);
        let bytes = usable.div_ceil(8);
        bits[..bytes].copy_from_slice(&list[..bytes]);

        let mut clear = |id: usize| {
            bits[..bytes]
                .get_mut(id / 8)
                .map(|byte| *byte &= !(1 << (id % 8)))
        };
        (usable..8 * bytes).for_each(|id| _ = clear(id));
        if rewards_only_evidence {
            // A repeat adds no evidence, and rewarding it would hold the model in a green loop.
            let context = &history[history.len() - context.len()..];
            for earlier in history.windows(context.len() + 1) {
                if earlier[0] == context[0] && earlier.starts_with(context) {
                    clear(earlier[context.len()] as usize);
                }
            }
        }
        Ok(())
    }

    /// Writes `logits` to `marked`, with the key's [`delta`](Key::delta) added to green tokens.
    /// SynthID and Gumbel-max write the logarithms of their own probabilities.
    pub fn bias(&self, history: &[i64], logits: &[f32], marked: &mut [f32]) -> Result<()> {
        if !self.has_masks {
            marked.copy_from_slice(logits);
            let usable = self.usable_width(logits.len())?;
            let is_possible = |&id: &u32| logits[id as usize] > f32::NEG_INFINITY;
            let tokens: Vec<u32> = (0..logits.len() as u32).filter(is_possible).collect();
            if let Scheme::Graded(scheme) = &self.scheme {
                self.reweigh(&**scheme, history, &tokens, marked);
                return Ok(());
            }
            let ids: Vec<i64> = tokens
                .into_iter()
                .map(i64::from)
                .take_while(|&id| id < usable as i64)
                .collect();
            for (&id, is_green) in ids.iter().zip(self.screen(history, &ids)?) {
                marked[id as usize] += f32::from(is_green) * self.key.delta() as f32;
            }
            return Ok(());
        }
        let mut bits = vec![0; 4 * logits.len().div_ceil(32)];
        self.mask(history, logits.len(), &mut bits)?;
        let delta = self.key.delta() as f32;
        vectorized!(simd => add_where(simd, &bits, delta, logits, marked));
        Ok(())
    }

    fn reweigh(&self, scheme: &dyn Graded, history: &[i64], tokens: &[u32], logits: &mut [f32]) {
        let Some(mut context) = self.window(history) else {
            return;
        };
        context.pop();
        // The same draws a second time would distort the text, and hold the model in a loop.
        let (latest, earlier) = (
            &history[history.len() - context.len()..],
            &history[..history.len() - 1],
        );
        let is_repeat = earlier
            .windows(latest.len())
            .any(|it| it[0] == latest[0] && it == latest);
        if is_repeat || self.key.vocabulary().has_special(&context) {
            return;
        }
        let possible = || tokens.iter().map(|&id| f64::from(logits[id as usize]));
        let highest = possible().fold(f64::NEG_INFINITY, f64::max);
        if !highest.is_finite() {
            return;
        }
        let mut probabilities: Vec<f64> = possible().map(|logit| (logit - highest).exp()).collect();
        let total: f64 = probabilities.iter().sum();
        probabilities.iter_mut().for_each(|it| *it /= total);

        let mut draws = vec![0; tokens.len()];
        scheme.draws_after(&context, tokens, &mut draws);
        let luck = (xxh3_64(bytemuck::cast_slice(history)) >> 11) as f64 / (1_u64 << 53) as f64;
        scheme.reweigh(&draws, luck, &mut probabilities);
        for (&id, probability) in tokens.iter().zip(probabilities) {
            logits[id as usize] = probability.ln() as f32;
        }
    }

    /// Whether each of `candidates` would be green after `history`.
    pub fn screen(&self, history: &[i64], candidates: &[i64]) -> Result<Vec<bool>> {
        let green_list = self.green_list()?;
        let Some(mut window) = self.window(history) else {
            return Ok(vec![false; candidates.len()]);
        };
        let (last, beyond) = (window.len() - 1, MAX_VOCAB_SIZE.into());
        let tokens: Vec<u32> = candidates
            .iter()
            .map(|&id| (id as u64).min(beyond) as u32)
            .collect();
        let (mut seeds, mut one_seed) = (Vec::new(), Vec::new());
        for &token in &tokens {
            window[last] = token;
            self.scheme.seeds(&window, &mut one_seed);
            seeds.extend(one_seed.last());
        }
        let mut green = vec![1; tokens.len()];
        green_list.keep_green(&seeds, &tokens, &mut green);
        Ok(green.into_iter().map(|green| green == 1).collect())
    }
}

#[inline(always)]
fn add_where<S: fearless_simd::Simd>(
    simd: S,
    bits: &[u8],
    delta: f32,
    logits: &[f32],
    marked: &mut [f32],
) {
    use fearless_simd::{f32x16, mask32x16, prelude::*};
    let (whole, rest) = logits.as_chunks::<16>();
    let (marked_whole, marked_rest) = marked[..logits.len()].as_chunks_mut::<16>();
    let words = bits.as_chunks::<2>().0;
    for ((logits, marked), word) in whole.iter().zip(marked_whole).zip(words) {
        let logits = f32x16::load_array_ref(simd, logits);
        let green = mask32x16::from_bitmask(simd, u16::from_le_bytes(*word).into());
        green.select(logits + delta, logits).store_array(marked);
    }
    for (lane, (logit, marked)) in rest.iter().zip(marked_rest).enumerate() {
        let green = u16::from_le_bytes(words[whole.len()]) >> lane & 1 == 1;
        *marked = if green { logit + delta } else { *logit };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::bit;
    use crate::simd::for_each_level;

    #[test]
    fn bias_follows_the_mask_on_every_instruction_set() {
        let marker = Marker::new(&Key::generate("delta = 1.5".parse().unwrap()).unwrap()).unwrap();
        for width in [1, 15, 16, 17, 32, 1003] {
            let logits: Vec<f32> = (0..width).map(|id| id as f32).collect();
            let mut bits = vec![0; 126];
            marker.mask(&[3, 4], logits.len(), &mut bits).unwrap();
            let expected: Vec<f32> = (0..width)
                .map(|id| id as f32 + 1.5 * f32::from(bit(&bits, id)))
                .collect();
            for_each_level(|| {
                let mut marked = vec![-1.0; logits.len()];
                marker.bias(&[3, 4], &logits, &mut marked).unwrap();
                assert_eq!(marked, expected);
            });
        }
    }
}
