use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use wmrs::Key;
use wmrs::text::TokenizerFile;

use crate::call::{brief, error};

/// Fields cross as JSON, which both sides already speak.
#[pyclass(frozen, name = "Key", module = "wmrs._core")]
pub(crate) struct PyKey(pub(crate) Key);

fn table(json: &str) -> PyResult<toml::Table> {
    // The parser's message could quote a secret.
    serde_json::from_str(json).map_err(|_| {
        error("bad key: fields must be text, booleans, finite numbers or lists of ids")
    })
}

#[pymethods]
impl PyKey {
    #[staticmethod]
    fn generate(py: Python<'_>, fields: &str) -> PyResult<Self> {
        let fields = table(fields)?;
        brief(py, || Key::generate(fields)).map(Self)
    }

    #[staticmethod]
    fn from_fields(py: Python<'_>, fields: &str) -> PyResult<Self> {
        let fields = table(fields)?;
        brief(py, || Key::from_fields(fields)).map(Self)
    }

    #[staticmethod]
    fn from_parts(py: Python<'_>, fields: &str, attachment: &[u8]) -> PyResult<Self> {
        let fields = table(fields)?;
        brief(py, || Key::from_parts(fields, attachment)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        brief(py, || Key::load(path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        brief(py, || self.0.save(path))
    }

    fn fields(&self, with_secret: bool) -> PyResult<String> {
        match with_secret {
            true => serde_json::to_string(self.0.secret_fields()),
            false => serde_json::to_string(&self.0.public_fields()),
        }
        .map_err(error)
    }

    fn attachment(&self) -> &[u8] {
        self.0.attachment()
    }

    fn lexicon_with_counts(&self, counts: Vec<u64>) -> PyResult<String> {
        self.0.lexicon_with_counts(&counts).map_err(error)
    }

    fn unresolved_tokenizer(&self) -> Option<&str> {
        self.0.unresolved_tokenizer()
    }

    fn with_tokenizer(&self, py: Python<'_>, file: &PyTokenizerFile) -> PyResult<Self> {
        brief(py, || self.0.clone().with_tokenizer(file.0.clone())).map(Self)
    }

    fn tokenizer_json(&self) -> Option<&str> {
        self.0.tokenizer_file().ok().map(TokenizerFile::json)
    }
}

#[pyclass(frozen, name = "TokenizerFile", module = "wmrs._core")]
pub(crate) struct PyTokenizerFile(pub(crate) Arc<TokenizerFile>);

#[pymethods]
impl PyTokenizerFile {
    #[new]
    fn new(py: Python<'_>, json: String) -> PyResult<Self> {
        brief(py, || Ok(Self(TokenizerFile::new(json).into())))
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        brief(py, || {
            Ok(Self(Arc::new(TokenizerFile::read(&path)?).shared()))
        })
    }

    fn token_count(&self, py: Python<'_>) -> PyResult<usize> {
        brief(py, || Ok(self.0.tokenizer()?.token_count()))
    }

    fn token_to_id(&self, py: Python<'_>, token: &str) -> PyResult<Option<u32>> {
        brief(py, || Ok(self.0.tokenizer()?.token_to_id(token)))
    }
}
