//! Text -> ids -> distinct units -> score -> exact tail -> [`Verdict`].

mod contexts;
mod distinct;
mod explain;
mod lexical;
mod spans;
mod units;
mod verdict;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use prefetch_index::prefetch_index;

pub use self::explain::{ExplainedToken, Explanation, Role};
pub(crate) use self::lexical::{Words, text_of};
pub use self::spans::Span;
pub use self::units::Count;
pub(crate) use self::units::Units;
pub(crate) use self::verdict::Evidence;
pub use self::verdict::{Score, Status, Threshold, Verdict};
use crate::limits::{DEFAULT_CACHE_BYTES, MAX_DOCUMENT_SIZE};
use crate::schemes::Scheme;
use crate::simd::vectorized;
use crate::text::{Normalizer, decode};
use crate::{Error, Interrupt, Key, Result, parallel};

/// The bytes or ids in one job of a batch: enough to outweigh starting a thread.
const JOB_SIZE: usize = 1 << 15;

/// With one list for all contexts, a key that happens to favour common words shifts every long text.
/// By Markov's inequality, a cut-off this many times stricter holds the rate on any corpus under
/// all but one in as many keys.
const FEW_LISTS_MARGIN: f64 = 100.0;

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
    /// Whether it has to be tokenized.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Bytes(_))
    }

    /// Starts loading the first ids, which then arrive while the document before is scored.
    fn prefetch(&self) {
        let bytes: &[u8] = match *self {
            Self::Ids(ids) => bytemuck::cast_slice(ids),
            Self::WideIds(ids) => bytemuck::cast_slice(ids),
            Self::Text(_) | Self::Bytes(_) => &[],
        };
        (0..bytes.len().min(4096))
            .step_by(64)
            .for_each(|at| prefetch_index(bytes, at));
    }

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
    /// The false-positive rate to allow. If `None`, the one that the key is calibrated for, or 1e-5.
    pub fpr: Option<f64>,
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
    /// For a `lexical` key, what [`Detector::baseline`] counted, in place of the lexicon's counts.
    pub baseline: Option<Vec<u64>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            fpr: None,
            z_threshold: None,
            count: Count::Distinct,
            normalizer: None,
            threads: None,
            cache_bytes: DEFAULT_CACHE_BYTES,
            baseline: None,
        }
    }
}

pub(crate) enum Method {
    Tokens(Scheme),
    Words(Words),
}

/// Tests documents for one key's watermark. Threads can share it, and its cache with it.
#[derive(Clone)]
pub struct Detector {
    key: Key,
    pub(crate) method: Arc<Method>,
    normalizer: Normalizer,
    pub(crate) threshold: Threshold,
    fpr: f64,
    /// The cut-off for passages, which have no z threshold.
    p_threshold: f64,
    count: Count,
    threads: usize,
}

impl Detector {
    /// A detector for `key`.
    pub fn new(key: &Key, options: Options) -> Result<Self> {
        let calibrated = key.calibration().map(|calibration| calibration.fpr);
        let fpr = options.fpr.or(calibrated).unwrap_or(1e-5);
        if options.z_threshold.is_some_and(f64::is_nan) {
            return Err(Error::Invalid("`z_threshold` must be a number".into()));
        }
        let threads = options
            .threads
            .or_else(|| std::thread::available_parallelism().ok());
        let method = match key.require_lexical() {
            Ok(_) if options.count != Count::Distinct => {
                return Err(Error::Invalid("a lexical key has no other `count`".into()));
            }
            Ok(lexical) => Method::Words(Words::new(lexical.clone(), options.baseline.as_deref())?),
            Err(not_lexical) if options.baseline.is_some() => return Err(not_lexical),
            Err(_) => Method::Tokens(Scheme::of(key, options.cache_bytes)?),
        };
        Self {
            key: key.clone(),
            method: method.into(),
            normalizer: options
                .normalizer
                .unwrap_or_else(|| key.normalizer().clone()),
            threshold: options
                .z_threshold
                .map_or(Threshold::PValue(fpr), Threshold::Z),
            fpr,
            p_threshold: fpr,
            count: options.count,
            threads: threads.map_or(1, NonZeroUsize::get),
        }
        .with_fpr(fpr)
    }

    /// This detector with another false-positive rate to allow. Clones share one cache.
    pub fn with_fpr(self, fpr: f64) -> Result<Self> {
        if !(fpr > 0.0 && fpr < 1.0) {
            return Err(Error::Invalid(
                "`fpr` must be between 0 and 1, such as 1e-5".into(),
            ));
        }
        let has_few_lists =
            matches!(&*self.method, Method::Tokens(Scheme::Green(it)) if it.has_few_lists());
        let p_threshold = match self.key.calibration() {
            Some(calibration) if calibration.fpr == fpr => calibration.p_threshold,
            _ if has_few_lists && self.count == Count::Distinct => fpr / FEW_LISTS_MARGIN,
            _ => fpr,
        };
        let threshold = match self.threshold {
            Threshold::PValue(_) => Threshold::PValue(p_threshold),
            by_z => by_z,
        };
        Ok(Self {
            threshold,
            fpr,
            p_threshold,
            ..self
        })
    }

    /// The largest p-value that is flagged: [`fpr`](Self::fpr), or less where one key would drift.
    pub fn p_threshold(&self) -> f64 {
        self.p_threshold
    }

    /// For how many public lists the p-value of a long text allows, under a scheme that has few.
    pub fn public_lists(&self) -> Option<u32> {
        match (&*self.method, self.count) {
            (Method::Tokens(Scheme::Green(scheme)), Count::Distinct) => scheme.public_lists(),
            _ => None,
        }
    }

    /// The detector's key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The false-positive rate that the detector allows, unless it decides by z.
    pub fn fpr(&self) -> f64 {
        self.fpr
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
        if let Method::Words(_) = *self.method {
            interrupt.check()?;
            return self
                .weigh_words(input)
                .map(|evidence| self.verdict(evidence));
        }
        Units::with(|units| {
            self.read(input, prompt, units)?;
            self.weigh(units, interrupt)
                .map(|evidence| self.verdict(evidence))
        })
    }

    /// Tests many documents, on all of the detector's threads.
    pub fn detect_batch(
        &self,
        inputs: &[Input<'_>],
        interrupt: &Interrupt,
    ) -> Result<Vec<Verdict>> {
        if self.scheme().is_ok() && inputs.iter().any(Input::is_text) {
            self.key.tokenizer()?;
        }
        Self::map_batch(inputs, self.threads, |input| {
            self.detect(input, None, interrupt)
        })
    }

    pub(crate) fn map_batch<T: Send>(
        inputs: &[Input<'_>],
        threads: usize,
        work: impl Fn(Input<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (mut starts, mut size) = (vec![0], 0);
        for (index, input) in inputs.iter().enumerate() {
            if size >= JOB_SIZE {
                starts.push(index);
                size = 0;
            }
            size += input.size() + 1;
        }
        starts.push(inputs.len());
        let jobs = parallel::try_map(starts.len() - 1, threads, |job| {
            let work_on = |index: usize| {
                inputs.get(index + 1).inspect(|next| next.prefetch());
                match work(inputs[index]) {
                    Err(Error::Interrupted) => Err(Error::Interrupted),
                    other => other.map_err(|cause| Error::Document {
                        index,
                        cause: Box::new(cause),
                    }),
                }
            };
            (starts[job]..starts[job + 1])
                .map(work_on)
                .collect::<Result<Vec<_>>>()
        })?;
        Ok(jobs.into_iter().flatten().collect())
    }

    pub(crate) fn scheme(&self) -> Result<&Scheme> {
        match &*self.method {
            Method::Tokens(scheme) => Ok(scheme),
            Method::Words(_) => Err(Error::Invalid(
                "a lexical key reads words, and has no tokens or passages".into(),
            )),
        }
    }

    /// The ids that the detector reads in `input`.
    pub fn ids(&self, input: Input<'_>) -> Result<Vec<u32>> {
        self.scheme()?;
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

    /// Whether `other` reads the same ids in `input`.
    pub(crate) fn reads_like(&self, other: &Self, input: Input<'_>) -> bool {
        input.is_text()
            && self.scheme().is_ok() == other.scheme().is_ok()
            && self.key.shares_tokenizer(&other.key)
            && self.normalizer == other.normalizer
    }

    pub(crate) fn read(
        &self,
        input: Input<'_>,
        prompt: Option<Input<'_>>,
        units: &mut Units,
    ) -> Result<()> {
        units.ids.clear();
        if let Some(prompt) = prompt {
            self.append_ids(prompt, &mut units.ids)?;
        }
        units.prompt_len = units.ids.len();
        self.append_ids(input, &mut units.ids)?;
        Ok(())
    }

    /// Scores the ids that were [read](Self::read).
    pub(crate) fn weigh(&self, units: &mut Units, interrupt: &Interrupt) -> Result<Evidence> {
        units.select(&self.key, self.scheme()?, self.count);
        let scheme = match self.scheme()? {
            Scheme::Green(scheme) => &**scheme,
            Scheme::Graded(scheme) => {
                interrupt.check()?;
                return Ok(units.weigh_draws(&**scheme, 0..units.counted.len()));
            }
        };
        units.green.clone_from(&units.counted);
        units.colour(scheme, interrupt)?;
        let sum =
            |flags: &[u8]| vectorized!(_ => flags.iter().map(|&flag| u32::from(flag)).sum::<u32>());
        let (score, scored) = (sum(&units.green).into(), sum(&units.counted).into());
        let null = units.null(&self.key, scored);
        let null = null.among_lists(self.public_lists());
        Ok(Evidence::of_green(score, scored, null))
    }

    fn verdict(&self, evidence: Evidence) -> Verdict {
        evidence.judge(evidence.ln_p(), 1.0, self.threshold)
    }

    /// The characters of `text` behind each of the `ids` that were read in it.
    fn offsets(&self, text: &str, ids: &[u32]) -> Result<Vec<Range<usize>>> {
        let tokenizer = self.key.tokenizer()?;
        let (normalized, origins) = self.normalizer.trace(text, Some(tokenizer))?;
        let mut offsets = tokenizer.offsets(&normalized, ids);
        if let Some(origins) = origins {
            offsets
                .iter_mut()
                .for_each(|chars| *chars = origins[chars.start]..origins[chars.end]);
        }
        Ok(offsets)
    }
}
