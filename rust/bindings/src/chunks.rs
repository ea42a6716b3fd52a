use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use wmrs::scan::{Bytes, Chunk, ChunkReader, Fields, Source};

use crate::call::{brief, error};
use crate::detector::Column;
use crate::inputs::Documents;
use crate::lexical::PyLexicalMarker;
use crate::rows::{TextBuffers, text_buffers};

/// An exception from a Python file. The core would report it as a damaged file and go on, but it
/// means that the file is out of reach, so it is raised again.
#[derive(Clone, Default)]
struct Failure(Arc<Mutex<Option<PyErr>>>);

impl Failure {
    fn call<T>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> io::Result<T> {
        let mut failure = self.0.lock().map_err(|_| io::ErrorKind::Other)?;
        if failure.is_none() {
            match Python::attach(call) {
                Ok(value) => return Ok(value),
                Err(exception) => *failure = Some(exception),
            }
        }
        Err(io::ErrorKind::Other.into())
    }
}

struct PythonFile(Py<PyAny>, Failure);

impl Read for PythonFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.call(|py| {
            let bytes = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            Ok(bytes.cast::<PyBytes>()?.as_bytes().read(buffer)?)
        })
    }
}

#[derive(FromPyObject)]
enum Location {
    Path(PathBuf),
    /// Takes an offset, and returns a binary file that is open there.
    Opener(Py<PyAny>),
}

impl Location {
    fn open(&self, offset: u64, failure: &Failure) -> io::Result<Bytes> {
        match self {
            Self::Path(path) => {
                let mut file = File::open(path)?;
                if offset > 0 {
                    file.seek(SeekFrom::Start(offset))?;
                }
                Ok(Box::new(file))
            }
            Self::Opener(open) => {
                let file = failure.call(|py| open.call1(py, (offset,)))?;
                Ok(Box::new(PythonFile(file, failure.clone())))
            }
        }
    }
}

#[pyfunction]
pub(crate) fn is_plain(head: &[u8]) -> bool {
    Source::is_plain(head)
}

#[pyclass(frozen, name = "ChunkReader", module = "wmrs._core")]
pub(crate) struct PyChunkReader(Mutex<ChunkReader>, Failure);

#[pymethods]
impl PyChunkReader {
    /// Each source is a location, a format, and the start and the end of its range.
    #[new]
    fn new(sources: Vec<(Location, String, u64, Option<u64>)>, text_field: &str) -> PyResult<Self> {
        let failure = Failure::default();
        let source = |(location, format, start, stop): (Location, String, u64, Option<u64>)| {
            let failure = failure.clone();
            Ok(Source {
                format: format.parse().map_err(error)?,
                open: Box::new(move |offset| location.open(offset, &failure)),
                range: start..stop.unwrap_or(u64::MAX),
            })
        };
        let sources = sources.into_iter().map(source).collect::<PyResult<_>>()?;
        Ok(Self(ChunkReader::new(sources, text_field).into(), failure))
    }

    /// The next chunk, with the share `index` of `count` of its records.
    fn next_chunk(&self, py: Python<'_>, index: u64, count: u64) -> PyResult<Option<PyChunk>> {
        let chunk = brief(py, || {
            let mut chunk = self.0.lock().map_err(|_| wmrs::Error::Interrupted)?.next();
            chunk
                .iter_mut()
                .for_each(|chunk| chunk.keep_share(index, count));
            Ok(chunk)
        })?;
        self.1
            .0
            .lock()
            .map_err(error)?
            .take()
            .map_or(Ok(chunk.map(PyChunk)), Err)
    }
}

type Excerpt<'a, Record = &'a [u8]> = (&'a [u8], Vec<Record>);
type PieceFields = (usize, usize, u64, Option<u64>, u64, bool);
type Parsed<'py> = (Documents, Vec<TextBuffers<'py>>, Vec<(usize, String)>);

#[pyclass(frozen, name = "Chunk", module = "wmrs._core")]
pub(crate) struct PyChunk(Chunk);

#[pymethods]
impl PyChunk {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn pieces(&self) -> Vec<PieceFields> {
        let pieces = self.0.pieces.iter();
        pieces
            .map(|it| {
                (
                    it.source,
                    it.records().len(),
                    it.rows,
                    it.end,
                    it.stored_bytes,
                    it.is_damaged,
                )
            })
            .collect()
    }

    fn rows<'py>(&self, py: Python<'py>) -> Column<'py, i64> {
        PyArray1::from_iter(
            py,
            self.0
                .pieces
                .iter()
                .flat_map(|piece| piece.records().map(|(row, _)| row as i64)),
        )
    }

    /// The documents, the carried fields as JSON, and the index and cause of each unreadable record.
    fn parse<'py>(
        &self,
        py: Python<'py>,
        text: String,
        text_is_ids: bool,
        carried: Vec<String>,
    ) -> PyResult<Parsed<'py>> {
        let mut table = brief(py, || {
            Ok(self.0.parse(&Fields {
                text,
                text_is_ids,
                carried,
            }))
        })?;
        let carried = table
            .carried
            .drain(..)
            .map(|column| text_buffers(py, column))
            .collect();
        let causes = table.documents().enumerate();
        let faults = causes
            .filter_map(|(index, document)| Some((index, document.err()?.into())))
            .collect();
        Ok((Documents::parsed(table), carried, faults))
    }

    /// For each piece, its header and its records with the field `text` marked.
    fn marked_records(
        &self,
        py: Python<'_>,
        text: &str,
        marker: &PyLexicalMarker,
    ) -> PyResult<Vec<Excerpt<'_, Vec<u8>>>> {
        let pieces = self.0.pieces.iter();
        brief(py, || {
            Ok(pieces
                .map(|it| (it.header(), it.marked_records(text, &marker.0)))
                .collect())
        })
    }

    /// For each piece, its header and those of its records that are `chosen`.
    fn records(&self, chosen: PyReadonlyArray1<'_, bool>) -> PyResult<Vec<Excerpt<'_>>> {
        let mut chosen = chosen.as_slice()?.iter();
        let pieces = self.0.pieces.iter().map(|piece| {
            let records = piece
                .records()
                .zip(chosen.by_ref())
                .filter(|(_, chosen)| **chosen);
            (
                piece.header(),
                records.map(|((_, bytes), _)| bytes).collect(),
            )
        });
        Ok(pieces.collect())
    }
}
