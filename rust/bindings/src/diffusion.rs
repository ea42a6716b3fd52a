//! What marking a diffusion model and learning its bands need from the core.

use std::collections::HashMap;

use numpy::{
    PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use wmrs::bands::{BandTable, Records};
use wmrs::{Rewarder, Written};

use crate::call::{brief, error, lengthy};
use crate::key::PyKey;
use crate::marker::rows;

/// Every array is C-contiguous.
#[pyclass(frozen, name = "Rewarder", module = "wmrs._core")]
pub(crate) struct PyRewarder(Rewarder);

/// The units of each text of a batch.
#[pyclass(frozen, name = "Written", module = "wmrs._core")]
pub(crate) struct PyWritten(Vec<Written>);

#[pymethods]
impl PyRewarder {
    #[new]
    fn new(py: Python<'_>, key: &PyKey) -> PyResult<Self> {
        brief(py, || Rewarder::new(&key.0).map(Self))
    }

    fn text_flags<'py>(&self, py: Python<'py>, width: i64) -> Bound<'py, PyArray1<bool>> {
        PyArray1::from_iter(py, (0..width).map(|id| self.0.is_text(id)))
    }

    fn written(&self, texts: PyReadonlyArray2<'_, i64>) -> PyResult<PyWritten> {
        let (py, texts) = (texts.py(), rows(&texts)?);
        let written = |text: &&[i64]| self.0.written(text);
        brief(py, || Ok(PyWritten(texts.iter().map(written).collect())))
    }

    /// (n, contexts, context width) and (n, tokens) give (n, contexts, tokens). Each of the n
    /// belongs to the text of `written` that `texts` says.
    fn rewards<'py>(
        &self,
        contexts: PyReadonlyArray3<'py, i64>,
        tokens: PyReadonlyArray2<'py, i64>,
        written: Option<&PyWritten>,
        texts: PyReadonlyArray1<'py, i64>,
    ) -> PyResult<Bound<'py, PyArray3<f32>>> {
        let shape = [texts.len(), contexts.shape()[1], tokens.shape()[1]];
        let (py, tokens, texts) = (texts.py(), rows(&tokens)?, texts.as_slice()?);
        let contexts = contexts.as_slice()?.chunks(shape[1] * self.0.context());
        let (mut rewards, nothing) = (vec![0.0; shape.iter().product()], Written::default());
        brief(py, || {
            let outputs = rewards.chunks_mut(shape[1] * shape[2]);
            for (((contexts, tokens), &text), out) in contexts.zip(tokens).zip(texts).zip(outputs) {
                let written = written.map_or(&nothing, |written| &written.0[text as usize]);
                self.0.rewards(contexts, tokens, written, out);
            }
            Ok(())
        })?;
        PyArray1::from_vec(py, rewards).reshape(shape)
    }
}

#[pyfunction]
pub(crate) fn fit_bands<'py>(
    start: PyReadonlyArray1<'py, u8>,
    count: u32,
    ids: PyReadonlyArray2<'py, i32>,
    probabilities: PyReadonlyArray2<'py, f32>,
    strength: f64,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let mut bands = start.to_vec()?;
    let records = Records {
        ids: ids.as_slice()?,
        probabilities: probabilities.as_slice()?,
        width: ids.shape()[1],
    };
    lengthy(start.py(), |interrupt| {
        wmrs::bands::fit(&mut bands, count, records, strength, interrupt)
    })?;
    Ok(PyArray1::from_vec(start.py(), bands))
}

#[pyfunction]
pub(crate) fn band_table_file(
    bands: Vec<u8>,
    count: u32,
    tokenizer_fingerprint: Option<String>,
    notes: HashMap<String, String>,
) -> PyResult<Vec<u8>> {
    let table = BandTable::new(bands, count, tokenizer_fingerprint);
    table.and_then(|table| table.to_bytes(notes)).map_err(error)
}
