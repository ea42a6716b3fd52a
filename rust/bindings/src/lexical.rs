//! Marking and testing under a `lexical` key.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use wmrs::Input;
use wmrs::lexical::{LexicalMarker, MarkingStream, Tally};

use crate::call::{brief, error, interruptible};
use crate::detector::PyDetector;
use crate::inputs::{Documents, text};
use crate::key::PyKey;

#[pyclass(frozen, name = "LexicalMarker", module = "wmrs._core")]
pub(crate) struct PyLexicalMarker(pub(crate) LexicalMarker);

#[pymethods]
impl PyLexicalMarker {
    #[new]
    fn new(key: &PyKey) -> PyResult<Self> {
        LexicalMarker::new(&key.0).map(Self).map_err(error)
    }

    fn mark(&self, given: &Bound<'_, PyAny>) -> PyResult<String> {
        let text = text(given)?;
        brief(given.py(), || Ok(self.0.mark(&text)))
    }

    /// The start and end of each in characters, and the new word.
    fn edits(&self, given: &Bound<'_, PyAny>) -> PyResult<Vec<(usize, usize, String)>> {
        let text = text(given)?;
        brief(given.py(), || {
            let (mut byte, mut index) = (0, 0);
            let mut char_at = |next: usize| {
                index += text[std::mem::replace(&mut byte, next)..next]
                    .chars()
                    .count();
                index
            };
            let edits = self.0.edits(&text).into_iter();
            Ok(edits
                .map(|it| (char_at(it.bytes.start), char_at(it.bytes.end), it.with))
                .collect())
        })
    }

    fn stream(&self) -> PyMarkingStream {
        PyMarkingStream(Some(self.0.stream()))
    }
}

#[pyclass(name = "MarkingStream", module = "wmrs._core")]
pub(crate) struct PyMarkingStream(Option<MarkingStream>);

const FINISHED: &str = "this stream is finished; take a new one for each text";

#[pymethods]
impl PyMarkingStream {
    fn push(&mut self, piece: &Bound<'_, PyAny>) -> PyResult<String> {
        let (stream, text) = (
            self.0.as_mut().ok_or_else(|| error(FINISHED))?,
            text(piece)?,
        );
        brief(piece.py(), || Ok(stream.push(&text)))
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<String> {
        let stream = self.0.take().ok_or_else(|| error(FINISHED))?;
        brief(py, || Ok(stream.finish()))
    }
}

#[pyclass(name = "Tally", module = "wmrs._core")]
pub(crate) struct PyTally {
    detector: std::sync::Arc<wmrs::Detector>,
    tally: Tally,
}

#[pymethods]
impl PyTally {
    #[new]
    fn new(detector: &PyDetector) -> PyResult<Self> {
        detector.0.sites(Input::Text("")).map_err(error)?;
        Ok(Self {
            detector: detector.0.clone(),
            tally: Tally::default(),
        })
    }

    fn add(&mut self, py: Python<'_>, documents: &Documents) -> PyResult<()> {
        documents.with_inputs(py, |inputs| {
            interruptible(py, inputs, |interrupt| {
                self.detector.tally(inputs, &mut self.tally, interrupt)
            })
        })
    }

    fn add_entries(&mut self, entries: PyReadonlyArray1<'_, u64>) -> PyResult<()> {
        let (py, entries) = (entries.py(), entries.as_slice()?);
        brief(py, || {
            self.tally.add(entries);
            Ok(())
        })
    }

    /// As JSON.
    fn evidence(&self, py: Python<'_>, tries: f64) -> PyResult<String> {
        let evidence = brief(py, || self.detector.lexical_evidence(&self.tally, tries))?;
        serde_json::to_string(&evidence).map_err(error)
    }

    fn baseline(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        brief(py, || self.detector.baseline(&self.tally))
    }
}
