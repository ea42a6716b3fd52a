use std::num::NonZeroUsize;

use numpy::PyArray1;
use pyo3::prelude::*;
use wmrs::{Detector, Options, Score, Span, Verdict};

use crate::call::{brief, error, interruptible};
use crate::inputs::{Document, Documents, with_prompt};
use crate::key::PyKey;

#[derive(IntoPyObject)]
pub(crate) enum Number {
    Whole(u64),
    Real(f64),
}

impl From<Score> for Number {
    fn from(score: Score) -> Self {
        match score {
            Score::Count(count) => Self::Whole(count),
            Score::Sum(sum) => Self::Real(sum),
        }
    }
}

pub(crate) type VerdictFields = (&'static str, f64, f64, f64, u64, Number);
pub(crate) type SpanFields = (
    Option<usize>,
    Option<usize>,
    usize,
    usize,
    f64,
    f64,
    u64,
    Number,
);
type TokenFields = (
    u32,
    Option<usize>,
    Option<usize>,
    Option<Number>,
    &'static str,
    Option<bool>,
);
pub(crate) type Column<'py, T> = Bound<'py, PyArray1<T>>;
pub(crate) type VerdictColumns<'py> = (
    Column<'py, u8>,
    Column<'py, f64>,
    Column<'py, f64>,
    Column<'py, f64>,
    Column<'py, i64>,
    Bound<'py, PyAny>,
);

pub(crate) fn verdict_fields(verdict: Verdict) -> VerdictFields {
    let Verdict {
        status,
        p_value,
        log10_p,
        z,
        scored,
        score,
        ..
    } = verdict;
    (status.into(), p_value, log10_p, z, scored, score.into())
}

pub(crate) fn span_fields(span: &Span) -> SpanFields {
    let (start, end) = span
        .chars
        .as_ref()
        .map(|chars| (chars.start, chars.end))
        .unzip();
    (
        start,
        end,
        span.tokens.start,
        span.tokens.end,
        span.p_value,
        span.log10_p,
        span.scored,
        span.score.into(),
    )
}

/// The scores are whole numbers, unless they `are_real`.
pub(crate) fn verdict_columns<'py>(
    py: Python<'py>,
    verdicts: &[Verdict],
    are_real: bool,
) -> VerdictColumns<'py> {
    let scores = verdicts.iter().map(|verdict| f64::from(verdict.score));
    (
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.status as u8)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.p_value)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.log10_p)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.z)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.scored as i64)),
        match are_real {
            true => PyArray1::from_iter(py, scores).into_any(),
            false => PyArray1::from_iter(py, scores.map(|score| score as i64)).into_any(),
        },
    )
}

#[pyclass(frozen, name = "Detector", module = "wmrs._core")]
pub(crate) struct PyDetector(pub(crate) std::sync::Arc<Detector>);

#[pymethods]
impl PyDetector {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        key: &Bound<'_, PyKey>,
        fpr: Option<f64>,
        count: &str,
        threads: Option<NonZeroUsize>,
        z_threshold: Option<f64>,
        normalizer: Option<&str>,
        cache_bytes: usize,
        baseline: Option<Vec<u64>>,
    ) -> PyResult<Self> {
        let count = count
            .parse()
            .map_err(|_| error("`count` must be distinct, peer or all"))?;
        let normalizer = normalizer.map(str::parse).transpose().map_err(error)?;
        let options = Options {
            fpr,
            z_threshold,
            count,
            normalizer,
            threads,
            cache_bytes,
            baseline,
        };
        let (py, key) = (key.py(), &key.get().0);
        brief(py, || Ok(Self(Detector::new(key, options)?.into())))
    }

    fn fpr(&self) -> f64 {
        self.0.fpr()
    }

    fn with_fpr(&self, fpr: f64) -> PyResult<Self> {
        let detector = Detector::clone(&self.0).with_fpr(fpr).map_err(error)?;
        Ok(Self(detector.into()))
    }

    fn p_threshold(&self) -> f64 {
        self.0.p_threshold()
    }

    fn public_lists(&self) -> Option<u32> {
        self.0.public_lists()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn ids(&self, document: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
        let (py, document) = (document.py(), Document::new(document)?);
        brief(py, || self.0.ids(document.input()))
    }

    fn detect(
        &self,
        document: &Bound<'_, PyAny>,
        prompt: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<VerdictFields> {
        with_prompt(document, prompt, |input, prompt, interrupt| {
            self.0.detect(input, prompt, interrupt)
        })
        .map(verdict_fields)
    }

    fn detect_batch<'py>(
        &self,
        py: Python<'py>,
        documents: &Documents,
    ) -> PyResult<VerdictColumns<'py>> {
        let verdicts = documents.with_inputs(py, |inputs| {
            interruptible(py, inputs, |interrupt| {
                self.0.detect_batch(inputs, interrupt)
            })
        })?;
        Ok(verdict_columns(
            py,
            &verdicts,
            self.0.key().scheme().is_gumbel(),
        ))
    }

    fn explain(
        &self,
        document: &Bound<'_, PyAny>,
        prompt: Option<&Bound<'_, PyAny>>,
        keys: u32,
    ) -> PyResult<(VerdictFields, Vec<TokenFields>, Vec<SpanFields>)> {
        let explanation = with_prompt(document, prompt, |input, prompt, interrupt| {
            self.0.explain_among(keys, input, prompt, interrupt)
        })?;
        let tokens = explanation.tokens.into_iter().map(|token| {
            let (start, end) = token.chars.map(|chars| (chars.start, chars.end)).unzip();
            (
                token.id,
                start,
                end,
                token.score.map(Number::from),
                token.role.into(),
                token.green,
            )
        });
        Ok((
            verdict_fields(explanation.verdict),
            tokens.collect(),
            explanation.spans.iter().map(span_fields).collect(),
        ))
    }
}
