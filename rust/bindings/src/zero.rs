//! The zero-watermark's per-sentence work. Sketches and packed matrices cross as `bytes`.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use wmrs::zero::{self, Pair, sketches};
use wmrs::{Interrupt, stats};

use crate::call::{brief, lengthy};
use crate::detector::Column;
use crate::inputs::text;

/// Up to this many pairs of sketches take well under a second.
const BRIEF_PAIRS: usize = 1 << 27;

fn over_pairs<T: Send>(
    py: Python<'_>,
    a: &[u8],
    b: &[u8],
    work: impl FnOnce(&Interrupt) -> wmrs::Result<T> + Send,
) -> PyResult<T> {
    match a.len().saturating_mul(b.len()) / zero::SKETCH_BYTES.pow(2) <= BRIEF_PAIRS {
        true => brief(py, || work(&Interrupt::default())),
        false => lengthy(py, work),
    }
}

/// The canonical text, and its units.
#[pyfunction]
pub(crate) fn sentences(given: &Bound<'_, PyAny>) -> PyResult<(String, Vec<String>)> {
    let text = text(given)?;
    brief(given.py(), || {
        let canonical = zero::canonical(&text)?;
        let units = zero::sentences(&canonical)
            .into_iter()
            .map(String::from)
            .collect();
        Ok((canonical, units))
    })
}

#[pyfunction]
pub(crate) fn paper_units(given: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let text = text(given)?;
    brief(given.py(), || zero::paper_units(&text))
}

#[pyfunction]
pub(crate) fn adjacency<'py>(vectors: PyReadonlyArray2<'py, f32>) -> PyResult<Column<'py, f64>> {
    let (py, width, values) = (vectors.py(), vectors.shape()[1], vectors.as_slice()?);
    Ok(PyArray1::from_vec(
        py,
        brief(py, || Ok(zero::adjacency(values, width)))?,
    ))
}

#[pyfunction]
pub(crate) fn packed_adjacency(vectors: PyReadonlyArray2<'_, f32>) -> PyResult<Vec<u8>> {
    let (py, width, values) = (vectors.py(), vectors.shape()[1], vectors.as_slice()?);
    brief(py, || Ok(zero::packed_adjacency(values, width)))
}

#[pyfunction]
pub(crate) fn pearson(
    x: PyReadonlyArray1<'_, f64>,
    y: PyReadonlyArray1<'_, f64>,
) -> PyResult<Option<f64>> {
    Ok(stats::pearson(x.as_slice()?, y.as_slice()?))
}

type Aligned = (f64, Option<f64>, Vec<(usize, usize, u16)>);

/// The score, r over the aligned matrices, and the pairs.
#[pyfunction]
pub(crate) fn align(
    py: Python<'_>,
    a: &[u8],
    b: &[u8],
    a_matrix: &[u8],
    b_matrix: &[u8],
) -> PyResult<Aligned> {
    over_pairs(py, a, b, |interrupt| {
        let found = zero::align(sketches(a)?, sketches(b)?, interrupt)?;
        let fields = |pair: &Pair| (pair.a, pair.b, pair.distance);
        let pearson = zero::aligned_pearson(a_matrix, b_matrix, &found.pairs);
        Ok((
            found.score,
            pearson,
            found.pairs.iter().map(fields).collect(),
        ))
    })
}

/// The stored index, the query's index and the distance of each hit, end to end.
#[pyfunction]
pub(crate) fn search<'py>(
    stored: PyReadonlyArray1<'py, u8>,
    queries: &[u8],
    radius: u16,
    threads: usize,
) -> PyResult<Column<'py, i64>> {
    let (py, stored) = (stored.py(), stored.as_slice()?);
    let hits = over_pairs(py, stored, queries, |interrupt| {
        zero::search(
            sketches(stored)?,
            sketches(queries)?,
            radius,
            threads,
            interrupt,
        )
    })?;
    let fields = |hit: zero::Hit| [hit.stored as i64, hit.query as i64, hit.distance.into()];
    Ok(PyArray1::from_iter(py, hits.into_iter().flat_map(fields)))
}
