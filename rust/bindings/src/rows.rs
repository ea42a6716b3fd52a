use std::borrow::Cow;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use wmrs::scan::TextColumn;
use wmrs::scan::rows::{self, Values};

use crate::call::brief;
use crate::detector::Column;

/// Arrow's offsets and bytes.
pub(crate) type TextBuffers<'py> = (Column<'py, i64>, Column<'py, u8>);

pub(crate) fn text_buffers(py: Python<'_>, column: TextColumn) -> TextBuffers<'_> {
    (
        PyArray1::from_vec(py, column.offsets),
        PyArray1::from_vec(py, column.bytes),
    )
}

#[derive(FromPyObject)]
pub(crate) enum Buffers<'py> {
    /// Offsets, bytes, and whether they are JSON.
    Text(PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, u8>, bool),
    Integers(PyReadonlyArray1<'py, i64>),
    Floats(PyReadonlyArray1<'py, f64>),
}

type NamedBuffers<'py> = (String, Buffers<'py>, Option<PyReadonlyArray1<'py, bool>>);

fn column<'a>((name, buffers, nulls): &'a NamedBuffers<'_>) -> PyResult<rows::Column<'a>> {
    let values = match buffers {
        Buffers::Text(offsets, bytes, true) => Values::Json(offsets.as_slice()?, bytes.as_slice()?),
        Buffers::Text(offsets, bytes, false) => {
            Values::Text(offsets.as_slice()?, bytes.as_slice()?)
        }
        Buffers::Integers(values) => Values::Integers(values.as_slice()?),
        Buffers::Floats(values) => Values::Floats(values.as_slice()?),
    };
    Ok(rows::Column {
        name,
        values,
        nulls: nulls.as_ref().map(|nulls| nulls.as_slice()).transpose()?,
    })
}

#[pyfunction]
pub(crate) fn render_rows(
    py: Python<'_>,
    columns: Vec<NamedBuffers<'_>>,
    count: usize,
    as_csv: bool,
    header: bool,
) -> PyResult<Cow<'static, [u8]>> {
    let columns = columns.iter().map(column).collect::<PyResult<Vec<_>>>()?;
    brief(py, || {
        Ok(match as_csv {
            true => rows::csv(&columns, count, header).into(),
            false => rows::json_lines(&columns, count).into(),
        })
    })
}

#[pyfunction]
pub(crate) fn unquote<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<'_, i64>,
    bytes: PyReadonlyArray1<'_, u8>,
) -> PyResult<TextBuffers<'py>> {
    let (offsets, bytes) = (offsets.as_slice()?, bytes.as_slice()?);
    Ok(text_buffers(
        py,
        brief(py, || Ok(rows::unquoted(offsets, bytes)))?,
    ))
}
