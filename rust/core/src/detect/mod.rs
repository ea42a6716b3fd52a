//! Text -> ids -> distinct units -> green count -> exact tail -> [`Verdict`].

mod distinct;
mod explain;
mod units;
mod verdict;

use std::num::NonZeroUsize;

pub use self::explain::{ExplainedToken, Explanation, Role};
pub use self::units::Count;
use self::units::Units;
use self::verdict::Threshold;
pub use self::verdict::{Status, Verdict};
use crate::limits::{DEFAULT_CACHE_BYTES, MAX_DOCUMENT_SIZE};
use crate::schemes::{self, Scheme};
use crate::simd::vectorized;
use crate::text::{Normalizer, decode};
use crate::{Error, Interrupt, Key, Result, parallel};

/// The bytes or ids in one job of a batch: enough to outweigh starting a thread.
const JOB_SIZE: usize = 1 << 15;

/// A document, or the prompt before it.
#[derive(Debug, Clone, Copy)]
pub enum Input<'a> {
    /// Text, which needs a key with a tokenizer.
    Text(&'a str),
    /// Text that is yet to be [decoded](crate::text::decode).
    Bytes(&'a [u8]),
    /// Token ids.
    Ids(&'a [u32]),
    /// Token ids as tensors hold them.
    WideIds(&'a [i64]),
}

impl Input<'_> {
    /// The number of bytes or ids.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Ids(ids) => ids.len(),
            Self::WideIds(ids) => ids.len(),
        }
    }
}

/// How a [`Detector`] decides, and what it may use.
#[derive(Debug, Clone)]
pub struct Options {
    /// The largest p-value that is reported as watermarked.
    pub fpr: f64,
    /// Decides by z above this, in place of `fpr`.
    pub z_threshold: Option<f64>,
    /// Which tokens count.
    pub count: Count,
    /// Replaces the key's normaliser.
    pub normalizer: Option<Normalizer>,
    /// The threads for a batch; all cores if `None`.
    pub threads: Option<NonZeroUsize>,
    /// The most memory to spend on remembering a peer scheme's green lists.
    pub cache_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            fpr: 1e-5,
            z_threshold: None,
            count: Count::Distinct,
            normalizer: None,
            threads: None,
            cache_bytes: DEFAULT_CACHE_BYTES,
        }
    }
}

/// Tests documents for one key's watermark. Threads can share it, and its cache with it.
pub struct Detector {
    key: Key,
    scheme: Box<dyn Scheme>,
    normalizer: Normalizer,
    threshold: Threshold,
    count: Count,
    threads: usize,
}

impl Detector {
    /// A detector for `key`.
    pub fn new(key: &Key, options: Options) -> Result<Self> {
        if !(options.fpr > 0.0 && options.fpr < 1.0) {
            return Err(Error::Invalid(
                "`fpr` must be between 0 and 1, such as 1e-5".into(),
            ));
        }
        if options.z_threshold.is_some_and(f64::is_nan) {
            return Err(Error::Invalid("`z_threshold` must be a number".into()));
        }
        let threads = options
            .threads
            .or_else(|| std::thread::available_parallelism().ok());
        Ok(Self {
            key: key.clone(),
            scheme: schemes::build(key, options.cache_bytes),
            normalizer: options
                .normalizer
                .unwrap_or_else(|| key.normalizer().clone()),
            threshold: options
                .z_threshold
                .map_or(Threshold::FalsePositiveRate(options.fpr), Threshold::Z),
            count: options.count,
            threads: threads.map_or(1, NonZeroUsize::get),
        })
    }

    /// The detector's key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The number of threads that a batch may use.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Tests one document. A `prompt` is context for its first tokens, and is never scored.
    pub fn detect(
        &self,
        input: Input<'_>,
        prompt: Option<Input<'_>>,
        interrupt: &Interrupt,
    ) -> Result<Verdict> {
        Units::with(|units| {
            self.read(input, prompt, units)?;
            units.green.clone_from(&units.counted);
            units.colour(&*self.scheme, interrupt)?;
            Ok(self.verdict(units))
        })
    }

    /// Tests many documents, on all of the detector's threads.
    pub fn detect_batch(
        &self,
        inputs: &[Input<'_>],
        interrupt: &Interrupt,
    ) -> Result<Vec<Verdict>> {
        if inputs
            .iter()
            .any(|input| matches!(input, Input::Text(_) | Input::Bytes(_)))
        {
            self.key.tokenizer()?;
        }
        let (mut starts, mut size) = (vec![0], 0);
        for (index, input) in inputs.iter().enumerate() {
            if size >= JOB_SIZE {
                starts.push(index);
                size = 0;
            }
            size += input.size() + 1;
        }
        starts.push(inputs.len());
        let jobs = parallel::try_map(starts.len() - 1, self.threads, |job| {
            let detect = |index| match self.detect(inputs[index], None, interrupt) {
                Err(Error::Interrupted) => Err(Error::Interrupted),
                other => other.map_err(|cause| Error::Document {
                    index,
                    cause: Box::new(cause),
                }),
            };
            (starts[job]..starts[job + 1])
                .map(detect)
                .collect::<Result<Vec<_>>>()
        })?;
        Ok(jobs.concat())
    }

    /// The ids that the detector reads in `input`.
    pub fn ids(&self, input: Input<'_>) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.append_ids(input, &mut ids)?;
        Ok(ids)
    }

    fn append_ids(&self, input: Input<'_>, ids: &mut Vec<u32>) -> Result<()> {
        if input.size() > MAX_DOCUMENT_SIZE {
            return Err(Error::TooLarge {
                what: "the document",
                limit: MAX_DOCUMENT_SIZE,
            });
        }
        match input {
            Input::Ids(given) => self.key.vocabulary().admit(given, ids),
            Input::WideIds(given) => self.key.vocabulary().admit(given, ids),
            Input::Bytes(bytes) => self.append_ids(Input::Text(&decode(bytes)?), ids),
            Input::Text(text) => {
                let tokenizer = self.key.tokenizer()?;
                tokenizer.encode(&self.normalizer.apply(text, Some(tokenizer))?, ids)
            }
        }
    }

    fn read(&self, input: Input<'_>, prompt: Option<Input<'_>>, units: &mut Units) -> Result<()> {
        if let Some(prompt) = prompt {
            self.append_ids(prompt, &mut units.ids)?;
        }
        units.prompt_len = units.ids.len();
        self.append_ids(input, &mut units.ids)?;
        units.select(&self.key, &*self.scheme, self.count);
        Ok(())
    }

    fn verdict(&self, units: &Units) -> Verdict {
        let add = |(score, scored): (u32, u32), (&counted, &green): (&u8, &u8)| {
            (
                score + u32::from(counted & green),
                scored + u32::from(counted),
            )
        };
        let (score, scored) =
            vectorized!(_ => units.counted.iter().zip(&units.green).fold((0, 0), add));
        Verdict::new(
            score.into(),
            scored.into(),
            self.key.gamma(),
            self.threshold,
        )
    }
}
