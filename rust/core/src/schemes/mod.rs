//! The keyed functions. Nothing outside this module sees a secret at work.

mod bands;
mod dlm_kgw;
mod graded;
pub(crate) mod greenlist;
mod gumbel;
mod sglang;
mod synthid;
mod synthid_loads;
mod synthid_secrets;
mod unigram;
mod vllm;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use self::bands::TOKEN_BITS;
pub(crate) use self::dlm_kgw::DlmKgw;
pub(crate) use self::graded::{Graded, Totals};
pub(crate) use self::sglang::Sglang;
pub(crate) use self::synthid::{SynthId, SynthIdSettings, TableSettings};
pub(crate) use self::unigram::Unigram;
pub(crate) use self::vllm::Vllm;
use crate::key::{Key, Keying};
use crate::{Error, Result};

/// A *window* is a token with the [`context`](Windows::context) tokens before it. Each has a seed.
pub(crate) trait Windows: Send + Sync {
    /// The number of tokens before a token that belong to its window.
    fn context(&self) -> usize;

    /// The number of tokens that a text's first window needs before its own, which those of a
    /// prompt may be: 0 where contexts are padded.
    fn lead(&self, _prompt_len: usize) -> usize {
        self.context()
    }

    /// Replaces `seeds` with the seed of each window of `ids`.
    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>);

    /// Clears the flag of each seed that depends so little on the key that anyone can guess its list.
    fn keep_keyed(&self, _seeds: &[u64], _flags: &mut [u8]) {}
}

/// Each (seed, token) pair is one coin that is green or red.
pub(crate) trait GreenList: Windows {
    /// Clears the flag of each (seed, token) pair that is red. Flags are 0 or 1, and no costly
    /// work is done for those that are already 0.
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]);

    /// Writes one bit for each token under `seed`, lowest bit first. `bits` holds at least the
    /// key's vocabulary; its bits past the vocabulary are undefined.
    fn mask(&self, seed: u64, bits: &mut [u8]);

    /// Whether a common word has the same colour in most texts, whatever comes before it.
    fn has_few_lists(&self) -> bool {
        self.context() == 0
    }

    /// How many lists all keys together have, where that is few enough to be looked through.
    fn public_lists(&self) -> Option<u32> {
        None
    }
}

#[derive(Clone)]
pub(crate) enum Scheme {
    Green(Arc<dyn GreenList>),
    Graded(Arc<dyn Graded>),
}

impl Deref for Scheme {
    type Target = dyn Windows;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Green(scheme) => &**scheme,
            Self::Graded(scheme) => &**scheme,
        }
    }
}

impl Scheme {
    /// The scheme of `key`, which may spend `cache_bytes` on remembering its answers.
    pub(crate) fn of(key: &Key, cache_bytes: usize) -> Result<Self> {
        Ok(Self::Green(match key.keying() {
            Keying::Lexical(_) => {
                return Err(Error::Invalid(
                    "a lexical key marks text that is already written: use `wmrs mark`".into(),
                ));
            }
            Keying::Graded(scheme) => return Ok(Self::Graded(scheme.clone())),
            Keying::Native(settings) => Arc::new(greenlist::Native::new(settings, key.gamma())),
            Keying::Bands(settings, table) => Arc::new(bands::Bands::new(
                settings,
                key.gamma(),
                key.vocabulary().clone(),
                table.clone(),
            )),
            Keying::DlmKgw(scheme) => Arc::new(scheme.clone()),
            Keying::Unigram(scheme) => scheme.clone(),
            Keying::Peer(settings) => Arc::new(greenlist::Peer::new(settings, cache_bytes)),
        }))
    }
}
