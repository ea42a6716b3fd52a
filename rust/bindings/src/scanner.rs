use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wmrs::Threshold;
use wmrs::scan::{DECOYS, Finding, Pool, ScanOptions, Scanner};

use crate::call::{brief, error, interruptible};
use crate::detector::{PyDetector, VerdictFields, span_fields, verdict_columns, verdict_fields};
use crate::inputs::{Documents, with_prompt};

#[pyclass(frozen, name = "Scanner", module = "wmrs._core")]
pub(crate) struct PyScanner(Scanner, /** Whether a key's scores are not whole. */ bool);

#[pymethods]
impl PyScanner {
    #[new]
    fn new(detectors: Vec<PyRef<'_, PyDetector>>, spans: bool, pool: bool) -> PyResult<Self> {
        let are_real = detectors.iter().any(|it| it.0.key().scheme().is_gumbel());
        let detectors = detectors
            .iter()
            .map(|detector| detector.0.clone())
            .collect();
        Scanner::new(detectors, ScanOptions { spans, pool })
            .map(|scanner| Self(scanner, are_real))
            .map_err(error)
    }

    fn keys_check(&self) -> u16 {
        self.0.keys_check()
    }

    fn pool(&self, key: usize) -> PyResult<PyPool> {
        self.0.pool(key).map(PyPool).map_err(error)
    }

    fn detect(
        &self,
        document: &Bound<'_, PyAny>,
        prompt: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<(usize, VerdictFields)> {
        let found = with_prompt(document, prompt, |input, prompt, interrupt| {
            self.0.detect(input, prompt, interrupt)
        })?;
        Ok((found.key, verdict_fields(found.verdict)))
    }

    fn detect_batch(
        &self,
        py: Python<'_>,
        documents: &Documents,
        threads: usize,
    ) -> PyResult<Vec<(usize, VerdictFields)>> {
        let found = documents.with_inputs(py, |inputs| {
            interruptible(py, inputs, |interrupt| {
                self.0.detect_batch(inputs, threads, interrupt)
            })
        })?;
        Ok(found
            .iter()
            .map(|it| (it.key, verdict_fields(it.verdict)))
            .collect())
    }

    fn detect_pooled(
        &self,
        py: Python<'_>,
        documents: &Documents,
    ) -> PyResult<(usize, VerdictFields)> {
        let (key, verdict) = documents.with_inputs(py, |inputs| {
            interruptible(py, inputs, |interrupt| {
                self.0.detect_pooled(inputs, interrupt)
            })
        })?;
        Ok((key, verdict_fields(verdict)))
    }

    /// The stub's `_Scanned` lists the result's entries.
    fn scan<'py>(
        &self,
        py: Python<'py>,
        documents: &Documents,
        decoy_interval: u64,
    ) -> PyResult<Bound<'py, PyDict>> {
        let scanned = documents.with_inputs(py, |inputs| {
            interruptible(py, inputs, |interrupt| {
                self.0.scan(inputs, decoy_interval, interrupt)
            })
        })?;
        let found = || scanned.findings.iter().map(|finding| finding.as_ref().ok());

        let verdicts: Vec<_> = found()
            .map(|finding| finding.map(|it| it.verdict).unwrap_or_default())
            .collect();
        let numbers =
            |get: fn(&Finding) -> u64| PyArray1::from_iter(py, found().map(|it| it.map_or(0, get)));

        let (mut errors, mut spans) = (Vec::new(), Vec::new());
        for (index, finding) in scanned.findings.iter().enumerate() {
            match finding {
                Ok(finding) => {
                    spans.extend(finding.spans.iter().map(|span| (index, span_fields(span))))
                }
                Err(cause) => errors.push((index, cause.to_string())),
            }
        }
        let (sampled, decoys): (Vec<_>, Vec<_>) = scanned.decoys.iter().copied().unzip();
        let decoys =
            PyArray1::from_slice(py, decoys.as_flattened()).reshape([decoys.len(), DECOYS])?;

        let result = PyDict::new(py);
        result.set_item("verdicts", verdict_columns(py, &verdicts, self.1))?;
        result.set_item("key", numbers(|finding| finding.key as u64))?;
        result.set_item("content", numbers(|finding| finding.content))?;
        result.set_item("errors", errors)?;
        result.set_item("spans", spans)?;
        result.set_item("sampled", PyArray1::from_vec(py, sampled))?;
        result.set_item("decoy_log10_p", decoys)?;
        let units = scanned
            .units
            .into_iter()
            .map(|units| PyArray1::from_vec(py, units));
        result.set_item("units", units.collect::<Vec<_>>())?;
        Ok(result)
    }
}

#[pyclass(name = "Pool", module = "wmrs._core")]
pub(crate) struct PyPool(Pool);

#[pymethods]
impl PyPool {
    #[new]
    fn new(gamma: f64, has_table: bool, public_lists: Option<u32>) -> Self {
        Self(Pool::new(gamma, has_table, public_lists))
    }

    fn add(&mut self, entries: PyReadonlyArray1<'_, u64>) -> PyResult<()> {
        let (py, entries) = (entries.py(), entries.as_slice()?);
        brief(py, || {
            self.0.add(entries);
            Ok(())
        })
    }

    /// It can be called once.
    fn verdict(
        &mut self,
        py: Python<'_>,
        tries: f64,
        fpr: f64,
        z_threshold: Option<f64>,
    ) -> PyResult<VerdictFields> {
        let threshold = z_threshold.map_or(Threshold::PValue(fpr), Threshold::Z);
        let pool = std::mem::replace(&mut self.0, Pool::new(0.5, false, None));
        brief(py, || Ok(pool.verdict(tries, threshold))).map(verdict_fields)
    }
}
