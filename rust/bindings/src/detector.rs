use std::num::NonZeroUsize;

use numpy::PyArray1;
use pyo3::prelude::*;
use wmrs::{Detector, Options, Span, Verdict};

use crate::call::{brief, error, interruptible};
use crate::inputs::{Document, Documents};
use crate::key::PyKey;

pub(crate) type VerdictFields = (&'static str, f64, f64, f64, u64, u64);
pub(crate) type SpanFields = (
    Option<usize>,
    Option<usize>,
    usize,
    usize,
    f64,
    f64,
    u64,
    u64,
);
type TokenFields = (u32, Option<usize>, Option<usize>, Option<u8>, &'static str);
pub(crate) type Column<'py, T> = Bound<'py, PyArray1<T>>;
pub(crate) type VerdictColumns<'py> = (
    Column<'py, u8>,
    Column<'py, f64>,
    Column<'py, f64>,
    Column<'py, f64>,
    Column<'py, i64>,
    Column<'py, i64>,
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
    (status.into(), p_value, log10_p, z, scored, score)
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
        span.score,
    )
}

pub(crate) fn verdict_columns<'py>(py: Python<'py>, verdicts: &[Verdict]) -> VerdictColumns<'py> {
    (
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.status as u8)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.p_value)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.log10_p)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.z)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.scored as i64)),
        PyArray1::from_iter(py, verdicts.iter().map(|verdict| verdict.score as i64)),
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
        let (py, document) = (document.py(), Document::new(document)?);
        let prompt = prompt.map(Document::new).transpose()?;
        let (input, prompt) = (document.input(), prompt.as_ref().map(Document::input));
        interruptible(py, &[input], |interrupt| {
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
        Ok(verdict_columns(py, &verdicts))
    }

    fn explain(
        &self,
        document: &Bound<'_, PyAny>,
        prompt: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<(VerdictFields, Vec<TokenFields>, Vec<SpanFields>)> {
        let (py, document) = (document.py(), Document::new(document)?);
        let prompt = prompt.map(Document::new).transpose()?;
        let (input, prompt) = (document.input(), prompt.as_ref().map(Document::input));
        let explanation = interruptible(py, &[input], |interrupt| {
            self.0.explain(input, prompt, interrupt)
        })?;
        let tokens = explanation.tokens.into_iter().map(|token| {
            let (start, end) = token.chars.map(|chars| (chars.start, chars.end)).unzip();
            (
                token.id,
                start,
                end,
                token.green.map(u8::from),
                token.role.into(),
            )
        });
        Ok((
            verdict_fields(explanation.verdict),
            tokens.collect(),
            explanation.spans.iter().map(span_fields).collect(),
        ))
    }
}
