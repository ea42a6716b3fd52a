//! The keyed functions. Nothing outside this module sees a secret at work.

mod bands;
mod dlm_kgw;
pub(crate) mod greenlist;

pub(crate) use self::bands::TOKEN_BITS;
pub(crate) use self::dlm_kgw::DlmKgw;
use crate::key::{Key, Keying};
use crate::{Error, Result};

/// Colours tokens. A *window* is a token with the [`context`](Scheme::context) tokens before it.
/// Each window has a seed, and each (seed, token) pair is one coin that is green or red.
pub(crate) trait Scheme: Send + Sync {
    /// The number of tokens before a token that belong to its window.
    fn context(&self) -> usize;

    /// The number of tokens at the start of a text that have no window: 0 where contexts are padded.
    fn lead(&self) -> usize {
        self.context()
    }

    /// Replaces `seeds` with the seed of each window of `ids`.
    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>);

    /// Clears the flag of each seed that depends so little on the key that anyone can guess its list.
    fn keep_keyed(&self, _seeds: &[u64], _flags: &mut [u8]) {}

    /// Clears the flag of each (seed, token) pair that is red. Flags are 0 or 1, and no costly
    /// work is done for those that are already 0.
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]);

    /// Writes one bit for each token under `seed`, lowest bit first. `bits` holds at least the
    /// key's vocabulary; its bits past the vocabulary are undefined.
    fn mask(&self, seed: u64, bits: &mut [u8]);
}

/// The scheme of `key`, which may spend `cache_bytes` on remembering its answers.
pub(crate) fn build(key: &Key, cache_bytes: usize) -> Result<Box<dyn Scheme>> {
    Ok(match key.keying() {
        Keying::Lexical(_) => {
            return Err(Error::Invalid(
                "a lexical key marks text that is already written: use `wmrs mark`".into(),
            ));
        }
        Keying::Native(settings) => Box::new(greenlist::Native::new(settings, key.gamma())),
        Keying::Bands(settings, table) => Box::new(bands::Bands::new(
            settings,
            key.gamma(),
            key.vocabulary().clone(),
            table.clone(),
        )),
        Keying::DlmKgw(scheme) => Box::new(scheme.clone()),
        Keying::Peer(settings) => Box::new(greenlist::Peer::new(settings, cache_bytes)),
    })
}
