//! Python's texts and ids, as the core's [`Input`].

use numpy::{PyArray1, PyArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyList, PyString};
use wmrs::scan::Table;
use wmrs::{Input, Interrupt};

use crate::call::{error, interruptible};

/// The item at `index` if it is an `int` that is not negative and fits. The safe way counts a
/// reference for each item, which takes longer than all the rest of detection.
#[inline]
fn plain_id(list: &Bound<'_, PyList>, index: usize) -> Option<i64> {
    // SAFETY: the GIL is held, which this abi3 module always needs, and no call here runs Python
    // code, so the list keeps the borrowed item alive.
    let id = unsafe {
        let item = ffi::PyList_GetItem(list.as_ptr(), index as ffi::Py_ssize_t);
        if item.is_null() {
            ffi::PyErr_Clear();
            return None;
        }
        (ffi::PyLong_CheckExact(item) != 0).then(|| ffi::PyLong_AsLongLongAndOverflow(item, &mut 0))
    };
    id.filter(|&id| id >= 0)
}

/// One `str`, or a `list` of ids.
pub(crate) enum Document {
    Text(PyBackedStr),
    Ids(Vec<i64>),
}

impl Document {
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = object.cast::<PyString>() {
            let cure = "not text: the string has a lone surrogate; decode its bytes again as UTF-8";
            return text
                .clone()
                .try_into()
                .map(Self::Text)
                .map_err(|_| error(cure));
        }
        let expected =
            || error("a document must be text, or one flat sequence of integer token ids");
        let list = object.cast::<PyList>().map_err(|_| expected())?;
        let mut ids = Vec::with_capacity(list.len());
        for index in 0..list.len() {
            let id = plain_id(list, index).map_or_else(|| list.get_item(index)?.extract(), Ok);
            ids.push(id.map_err(|_| expected())?);
        }
        Ok(Self::Ids(ids))
    }

    pub(crate) fn input(&self) -> Input<'_> {
        match self {
            Self::Text(text) => Input::Text(text),
            Self::Ids(ids) => Input::WideIds(ids),
        }
    }
}

/// Runs `work` on one document and any prompt before it.
pub(crate) fn with_prompt<T: Send>(
    document: &Bound<'_, PyAny>,
    prompt: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(Input<'_>, Option<Input<'_>>, &Interrupt) -> wmrs::Result<T> + Send,
) -> PyResult<T> {
    let (py, document) = (document.py(), Document::new(document)?);
    let prompt = prompt.map(Document::new).transpose()?;
    let (input, prompt) = (document.input(), prompt.as_ref().map(Document::input));
    interruptible(py, &[input], |interrupt| work(input, prompt, interrupt))
}

/// A document that must be text.
pub(crate) fn text(object: &Bound<'_, PyAny>) -> PyResult<PyBackedStr> {
    match object
        .is_instance_of::<PyString>()
        .then(|| Document::new(object))
    {
        Some(Ok(Document::Text(text))) => Ok(text),
        Some(Err(cause)) => Err(cause),
        _ => Err(error("only text is taken here")),
    }
}

/// One buffer, cut into documents at `offsets`, as in Arrow.
enum Values {
    Utf8(Py<PyArray1<u8>>),
    Ids(Py<PyArray1<u32>>),
    WideIds(Py<PyArray1<i64>>),
}

enum Layout {
    Separate(Vec<Document>),
    Parsed(Table),
    Packed { values: Values, offsets: Vec<usize> },
}

/// A batch that borrows the caller's memory where it can.
#[pyclass(frozen, module = "wmrs._core")]
pub(crate) struct Documents(Layout);

#[pymethods]
impl Documents {
    #[staticmethod]
    fn separate(documents: &Bound<'_, PyList>) -> PyResult<Self> {
        let convert = |(index, object): (usize, Bound<'_, PyAny>)| {
            let named =
                |cause: PyErr| error(format!("document {index}: {}", cause.value(object.py())));
            Document::new(&object).map_err(named)
        };
        let documents = documents
            .iter()
            .enumerate()
            .map(convert)
            .collect::<PyResult<_>>()?;
        Ok(Self(Layout::Separate(documents)))
    }

    /// `values` holds UTF-8 if its type is uint8, and otherwise uint32 or int64 ids.
    #[staticmethod]
    fn packed(values: &Bound<'_, PyAny>, offsets: &Bound<'_, PyArray1<i64>>) -> PyResult<Self> {
        let values = if let Ok(bytes) = values.cast::<PyArray1<u8>>() {
            Values::Utf8(bytes.clone().unbind())
        } else if let Ok(ids) = values.cast::<PyArray1<u32>>() {
            Values::Ids(ids.clone().unbind())
        } else {
            Values::WideIds(values.cast::<PyArray1<i64>>()?.clone().unbind())
        };
        let offsets = offsets
            .to_vec()?
            .into_iter()
            .map(|offset| offset as usize)
            .collect();
        Ok(Self(Layout::Packed { values, offsets }))
    }

    /// `None` for bytes that are not text.
    fn values(&self, py: Python<'_>) -> PyResult<Vec<Option<Value>>> {
        let value = |input: &Input<'_>| match *input {
            Input::Text(text) => Some(Value::Text(text.into())),
            Input::Bytes(bytes) => wmrs::text::decode(bytes)
                .ok()
                .map(|it| Value::Text(it.into())),
            Input::Ids(ids) => Some(Value::Ids(ids.iter().map(|&id| id.into()).collect())),
            Input::WideIds(ids) => Some(Value::Ids(ids.into())),
        };
        self.with_inputs(py, |inputs| Ok(inputs.iter().map(value).collect()))
    }
}

#[derive(IntoPyObject)]
enum Value {
    Text(String),
    Ids(Vec<i64>),
}

fn cut<'a, T>(
    values: &'a [T],
    offsets: &[usize],
    input: impl Fn(&'a [T]) -> Input<'a>,
) -> PyResult<Vec<Input<'a>>> {
    let documents = offsets
        .windows(2)
        .map(|ends| values.get(ends[0]..ends[1]).map(&input));
    documents
        .collect::<Option<_>>()
        .ok_or_else(|| error("the batch's offsets are damaged"))
}

/// Bytes that are not UTF-8 are left for the core to report, under their document's index.
fn text_input(bytes: &[u8]) -> Input<'_> {
    simdutf8::basic::from_utf8(bytes).map_or(Input::Bytes(bytes), Input::Text)
}

impl Documents {
    pub(crate) fn parsed(table: Table) -> Self {
        Self(Layout::Parsed(table))
    }

    /// Unreadable records are given as empty documents.
    pub(crate) fn with_inputs<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&[Input<'_>]) -> PyResult<T>,
    ) -> PyResult<T> {
        match &self.0 {
            Layout::Parsed(table) => work(
                &table
                    .documents()
                    .map(|document| document.unwrap_or(Input::Ids(&[])))
                    .collect::<Vec<_>>(),
            ),
            Layout::Separate(documents) => {
                work(&documents.iter().map(Document::input).collect::<Vec<_>>())
            }
            Layout::Packed {
                values: Values::Utf8(bytes),
                offsets,
            } => work(&cut(
                bytes.bind(py).try_readonly()?.as_slice()?,
                offsets,
                text_input,
            )?),
            Layout::Packed {
                values: Values::Ids(ids),
                offsets,
            } => work(&cut(
                ids.bind(py).try_readonly()?.as_slice()?,
                offsets,
                Input::Ids,
            )?),
            Layout::Packed {
                values: Values::WideIds(ids),
                offsets,
            } => work(&cut(
                ids.bind(py).try_readonly()?.as_slice()?,
                offsets,
                Input::WideIds,
            )?),
        }
    }
}
