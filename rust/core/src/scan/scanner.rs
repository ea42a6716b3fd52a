//! Scores documents under one or many keys, and gathers what a corpus's totals need.

use std::f64::consts::LN_10;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::decoys::{DECOYS, Decoys};
use super::pool::{self, Pool};
use crate::detect::{Evidence, Method, Threshold, Units, Words, text_of};
use crate::lexical::Tally;
use crate::schemes::Scheme;
use crate::stats::Statistic;
use crate::{Detector, Error, Input, Interrupt, Result, Span, Status, Verdict};

/// What a [`Scanner`] does beside testing whole documents.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScanOptions {
    /// Looks for marked passages too. A verdict then covers both tests, and pays for both.
    pub spans: bool,
    /// Lists every unit, for one test over a whole corpus.
    pub pool: bool,
}

/// The result for one document.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The best key's verdict, corrected for all that was tried.
    pub verdict: Verdict,
    /// That key's index.
    pub key: usize,
    /// That key's passages.
    pub spans: Vec<Span>,
    /// A hash of the document's ids or text, by which copies of it are known.
    pub content: u64,
}

/// The results for a batch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Scanned {
    /// One for each document. One that cannot be read does not stop the others.
    pub findings: Vec<Result<Finding>>,
    /// For each sampled document, its content hash and each decoy key's log10 p. A p-value that is
    /// plainly above both 0.01 and the false-positive rate is given as 1.
    pub decoys: Vec<(u64, [f64; DECOYS])>,
    /// For each key, the units of all documents, as entries for a [`Pool`](super::Pool) or,
    /// under a `lexical` key, for a [`Tally`].
    pub units: Vec<Vec<u64>>,
}

/// Tests documents under several keys, tokenizing once for all that share a tokenizer.
pub struct Scanner {
    /// With their indices as given. Those that share a tokenizer are neighbours.
    detectors: Vec<(usize, Arc<Detector>)>,
    options: ScanOptions,
    decoys: Decoys,
    digest: [u8; 32],
    pool_salt: u64,
}

fn derive(digest: [u8; 32], purpose: &str) -> [u8; 32] {
    Sha256::new()
        .chain_update(digest)
        .chain_update(purpose)
        .finalize()
        .into()
}

impl Scanner {
    /// A scanner for at least one detector.
    pub fn new(detectors: Vec<Arc<Detector>>, options: ScanOptions) -> Result<Self> {
        if detectors.is_empty() {
            return Err(Error::Invalid("a scan needs at least one key".into()));
        }
        if options.spans
            && detectors
                .iter()
                .any(|detector| matches!(detector.threshold, Threshold::Z(_)))
        {
            return Err(Error::Invalid(
                "a search for spans needs `fpr`, not a z threshold".into(),
            ));
        }
        if options.spans {
            detectors.iter().try_for_each(|it| it.scheme().map(drop))?;
        }
        let digests = detectors
            .iter()
            .flat_map(|detector| detector.key().digest());
        let digest = Sha256::digest(digests.collect::<Vec<_>>()).into();
        let first_alike = |detector: &Detector| {
            detectors
                .iter()
                .position(|other| other.reads_like(detector, Input::Text("")))
        };
        let mut ordered: Vec<_> = detectors.iter().cloned().enumerate().collect();
        ordered.sort_by_key(|(_, detector)| first_alike(detector));
        Ok(Self {
            detectors: ordered,
            options,
            decoys: Decoys::new(derive(digest, "decoys")),
            pool_salt: xxh3_64(&derive(digest, "pool")),
            digest,
        })
    }

    /// Sixteen bits that tell whether two scanners have the same secrets and key settings.
    /// They are too few to single out even a peer's short secret.
    pub fn keys_check(&self) -> u16 {
        let [low, high, ..] = derive(self.digest, "check");
        u16::from_le_bytes([low, high])
    }

    fn check_tokenizers(&self, documents: &[Input<'_>]) -> Result<()> {
        if !documents.iter().any(Input::is_text) {
            return Ok(());
        }
        let groups = self
            .detectors
            .chunk_by(|a, b| a.1.reads_like(&b.1, Input::Text("")));
        for alike in groups.filter(|alike| alike[0].1.scheme().is_ok()) {
            alike[0].1.key().tokenizer()?;
            alike
                .iter()
                .try_for_each(|(_, detector)| detector.key().tokenizer_file().map(drop))?;
        }
        Ok(())
    }

    fn batch<'a>(&'a self, decoy_interval: u64, interrupt: &'a Interrupt) -> Batch<'a> {
        Batch {
            scanner: self,
            decoy_interval,
            lists_units: self.options.pool,
            interrupt,
            scanned: Scanned {
                units: vec![Vec::new(); self.detectors.len()],
                ..Scanned::default()
            },
            content: None,
        }
    }

    /// Scores `documents` on this thread. The decoy keys try about one in `decoy_interval`, chosen
    /// by content, or none for 0.
    pub fn scan(
        &self,
        documents: &[Input<'_>],
        decoy_interval: u64,
        interrupt: &Interrupt,
    ) -> Result<Scanned> {
        self.check_tokenizers(documents)?;
        let mut batch = self.batch(decoy_interval, interrupt);
        for &document in documents {
            let finding = batch.find(document, None);
            interrupt.check()?;
            batch.scanned.findings.push(finding);
        }
        Ok(batch.scanned)
    }

    /// As [`Detector::detect`], under the best key.
    pub fn detect(
        &self,
        document: Input<'_>,
        prompt: Option<Input<'_>>,
        interrupt: &Interrupt,
    ) -> Result<Finding> {
        self.check_tokenizers(&[document, prompt.unwrap_or(document)])?;
        self.batch(0, interrupt).find(document, prompt)
    }

    /// As [`Detector::detect_batch`], under each document's best key, and on at most so many
    /// `threads`.
    pub fn detect_batch(
        &self,
        documents: &[Input<'_>],
        threads: usize,
        interrupt: &Interrupt,
    ) -> Result<Vec<Finding>> {
        self.check_tokenizers(documents)?;
        let find = |document: Input<'_>| self.batch(0, interrupt).find(document, None);
        Detector::map_batch(documents, threads.min(self.detectors[0].1.threads()), find)
    }

    /// One test of all `documents`: the best key's index, and its verdict.
    pub fn detect_pooled(
        &self,
        documents: &[Input<'_>],
        interrupt: &Interrupt,
    ) -> Result<(usize, Verdict)> {
        self.check_tokenizers(documents)?;
        let units = Detector::map_batch(documents, self.detectors[0].1.threads(), |document| {
            let mut batch = Batch {
                lists_units: true,
                ..self.batch(0, interrupt)
            };
            batch.find(document, None).map(|_| batch.scanned.units)
        })?;
        let (tries, mut verdicts) = (self.detectors.len() as f64, Vec::new());
        for (key, detector) in &self.detectors {
            let mut entries: Vec<u64> = units.iter().flat_map(|it| &it[*key]).copied().collect();
            let verdict = if let Method::Words(_) = *detector.method {
                let mut tally = Tally::default();
                tally.add(&entries);
                detector.lexical_evidence(&tally, tries)?.verdict
            } else {
                entries.sort_unstable();
                entries.dedup();
                let mut pool = self.pool(*key)?;
                pool.add(&entries);
                pool.verdict(tries, detector.threshold)
            };
            verdicts.push((*key, verdict));
        }
        let best = verdicts.iter().fold(verdicts[0], |best, it| {
            if rank(&it.1) < rank(&best.1) {
                *it
            } else {
                best
            }
        });
        Ok(best)
    }

    /// An empty pool for the [units](Scanned::units) of the key with this index.
    pub fn pool(&self, key: usize) -> Result<Pool> {
        let found = self.detectors.iter().find(|(index, _)| *index == key);
        let (_, detector) = found.ok_or_else(|| Error::Invalid("there is no such key".into()))?;
        Pool::of(detector, self.pool_salt)
    }
}

/// Lower is better.
fn rank(verdict: &Verdict) -> impl PartialOrd + use<> {
    (verdict.status as u8, verdict.log10_p, -verdict.z)
}

/// A decoy's log10 p. One that is plainly above both 0.01 and the false-positive rate is given as 0.
fn decoy_log10_p(statistic: &Statistic, value: f64, fpr: f64) -> f64 {
    match statistic.z_of(value) {
        ..1.5 if fpr <= 0.01 => 0.0,
        _ => statistic.ln_p_of(value) / LN_10,
    }
}

struct Batch<'a> {
    scanner: &'a Scanner,
    decoy_interval: u64,
    lists_units: bool,
    interrupt: &'a Interrupt,
    scanned: Scanned,
    /// The hash of the document in hand.
    content: Option<u64>,
}

impl Batch<'_> {
    fn find(&mut self, document: Input<'_>, prompt: Option<Input<'_>>) -> Result<Finding> {
        Units::with(|units| self.find_with(document, prompt, units))
    }

    fn find_with(
        &mut self,
        document: Input<'_>,
        prompt: Option<Input<'_>>,
        units: &mut Units,
    ) -> Result<Finding> {
        let mut best: Result<Finding> = Err(Error::Interrupted);
        let mut reader: Option<&Detector> = None;
        self.content = None;
        for (key, detector) in &self.scanner.detectors {
            let found = match &*detector.method {
                Method::Words(words) => self.test_words(*key, detector, words, document),
                Method::Tokens(_) => {
                    let read = match reader.is_some_and(|it| it.reads_like(detector, document)) {
                        true => Ok(()),
                        false => detector.read(document, prompt, units),
                    };
                    reader = read.is_ok().then_some(detector);
                    read.and_then(|()| self.test_tokens(*key, detector, document, units))
                }
            };
            best = match (best, found) {
                (Ok(best), Ok(found)) if rank(&found.verdict) < rank(&best.verdict) => Ok(found),
                // Ids that lie outside one key's vocabulary may still be another's.
                (best, found) => best.or(found),
            };
        }
        best
    }

    fn test_tokens(
        &mut self,
        key: usize,
        detector: &Detector,
        document: Input<'_>,
        units: &mut Units,
    ) -> Result<Finding> {
        let evidence = detector.weigh(units, self.interrupt)?;
        let (verdict, spans) = self.judge(detector, document, units, &evidence)?;
        let (content, is_sampled) = self.content(bytemuck::cast_slice(&units.ids), verdict);
        if is_sampled {
            let (decoys, fpr) = (&self.scanner.decoys, detector.fpr());
            let log10_p = match detector.scheme()? {
                Scheme::Green(_) => decoys
                    .scores(units, detector.key())
                    .map(|score| decoy_log10_p(&evidence.statistic, score.into(), fpr)),
                Scheme::Graded(scheme) => decoys
                    .evidence(&**scheme, units.counted_draws(0..units.counted.len()))
                    .map(|it| decoy_log10_p(&it.statistic, it.statistic.value(), fpr)),
            };
            self.scanned.decoys.push((content, log10_p));
        }
        if self.lists_units {
            pool::extend(
                &mut self.scanned.units[key],
                units,
                detector,
                self.scanner.pool_salt,
            );
        }
        Ok(Finding {
            verdict,
            key,
            spans,
            content,
        })
    }

    fn test_words(
        &mut self,
        key: usize,
        detector: &Detector,
        words: &Words,
        document: Input<'_>,
    ) -> Result<Finding> {
        let (text, mut tally) = (text_of(document)?, Tally::default());
        let sites = detector.sites(Input::Text(&text))?;
        tally.add(&sites);
        let cells = words.cells(&tally);
        let (evidence, keys) = (cells.evidence(), self.scanner.detectors.len() as f64);
        let verdict = evidence.judge(evidence.ln_p(), keys, detector.threshold);
        let (content, is_sampled) = self.content(text.as_bytes(), verdict);
        if is_sampled {
            let log10_p =
                |score: u32| decoy_log10_p(&evidence.statistic, score.into(), detector.fpr());
            let scores = self.scanner.decoys.lexical_scores(&cells);
            self.scanned.decoys.push((content, scores.map(log10_p)));
        }
        if self.lists_units {
            self.scanned.units[key].extend(sites);
        }
        Ok(Finding {
            verdict,
            key,
            spans: Vec::new(),
            content,
        })
    }

    fn judge(
        &self,
        detector: &Detector,
        document: Input<'_>,
        units: &mut Units,
        evidence: &Evidence,
    ) -> Result<(Verdict, Vec<Span>)> {
        let keys = self.scanner.detectors.len() as f64;
        if !self.scanner.options.spans {
            return Ok((
                evidence.judge(evidence.ln_p(), keys, detector.threshold),
                Vec::new(),
            ));
        }
        let passage_ln_p = detector.passage_ln_p(units)?;
        let judge = |ln_p| evidence.judge(ln_p, keys * Detector::SPAN_TRIES, detector.threshold);
        let spans = match judge(passage_ln_p).status {
            Status::Watermarked => detector.spans(document, units, keys)?,
            _ => Vec::new(),
        };
        Ok((judge(evidence.ln_p().min(passage_ln_p)), spans))
    }

    /// The document's hash, from what the first key `read`, and whether this key is that one and
    /// should give the decoys' test.
    fn content(&mut self, read: &[u8], verdict: Verdict) -> (u64, bool) {
        let is_first = self.content.is_none();
        let content = *self.content.get_or_insert_with(|| xxh3_64(read));
        let is_chosen = content.checked_rem(self.decoy_interval) == Some(0);
        (
            content,
            is_first && is_chosen && verdict.status != Status::TooShort,
        )
    }
}
