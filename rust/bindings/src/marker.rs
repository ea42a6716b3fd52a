use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use wmrs::Marker;

use crate::call::{brief, error};
use crate::key::PyKey;

/// Every array is C-contiguous, with one row for each sequence.
#[pyclass(frozen, name = "Marker", module = "wmrs._core")]
pub(crate) struct PyMarker(Marker);

pub(crate) fn rows<'a, T: numpy::Element>(
    array: &'a PyReadonlyArray2<'_, T>,
) -> PyResult<Vec<&'a [T]>> {
    let (values, width) = (array.as_slice().map_err(error)?, array.shape()[1]);
    Ok((0..array.shape()[0])
        .map(|row| &values[row * width..][..width])
        .collect())
}

#[pymethods]
impl PyMarker {
    #[new]
    fn new(py: Python<'_>, key: &PyKey) -> PyResult<Self> {
        brief(py, || Marker::new(&key.0).map(Self))
    }

    fn candidates(&self) -> Option<usize> {
        self.0.candidates()
    }

    fn has_masks(&self) -> bool {
        self.0.has_masks()
    }

    fn usable_width(&self, width: usize) -> PyResult<usize> {
        self.0.usable_width(width).map_err(error)
    }

    fn masks<'py>(
        &self,
        histories: PyReadonlyArray2<'py, i64>,
        width: usize,
    ) -> PyResult<Bound<'py, PyArray2<u8>>> {
        let (py, histories, bytes) = (histories.py(), rows(&histories)?, width.div_ceil(8));
        let mut masks = vec![0; histories.len() * bytes];
        brief(py, || {
            let mut pairs = histories.iter().zip(masks.chunks_mut(bytes.max(1)));
            pairs.try_for_each(|(history, bits)| self.0.mask(history, width, bits))
        })?;
        PyArray1::from_vec(py, masks).reshape([histories.len(), bytes])
    }

    fn bias(
        &self,
        histories: PyReadonlyArray2<'_, i64>,
        logits: PyReadonlyArray2<'_, f32>,
        mut marked: PyReadwriteArray2<'_, f32>,
    ) -> PyResult<()> {
        let (py, width) = (histories.py(), logits.shape()[1]);
        let (histories, logits) = (rows(&histories)?, rows(&logits)?);
        let marked = marked
            .as_slice_mut()
            .map_err(error)?
            .chunks_mut(width.max(1));
        brief(py, || {
            let mut steps = histories.iter().zip(logits).zip(marked);
            steps.try_for_each(|((history, logits), marked)| self.0.bias(history, logits, marked))
        })
    }

    fn screen<'py>(
        &self,
        histories: PyReadonlyArray2<'py, i64>,
        candidates: PyReadonlyArray2<'py, i64>,
    ) -> PyResult<Bound<'py, PyArray2<bool>>> {
        let (py, shape) = (
            histories.py(),
            [candidates.shape()[0], candidates.shape()[1]],
        );
        let steps = rows(&histories)?.into_iter().zip(rows(&candidates)?);
        let green = brief(py, || {
            let rows = steps.map(|(history, candidates)| self.0.screen(history, candidates));
            Ok(rows.collect::<wmrs::Result<Vec<_>>>()?.concat())
        })?;
        PyArray1::from_vec(py, green).reshape(shape)
    }
}
