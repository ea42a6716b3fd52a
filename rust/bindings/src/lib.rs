//! `wmrs._core`. Each function converts its arguments, releases the GIL and calls the core.

mod call;
mod chunks;
mod detector;
mod diffusion;
mod functions;
mod inputs;
mod key;
mod lexical;
mod marker;
mod rows;
mod scanner;
mod zero;

use pyo3::prelude::*;
use strum::VariantNames;

/// It parses a tokenizer an eighth sooner. On macOS, copies of it have clashed with pyarrow's.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("SCHEMES", wmrs::SchemeName::VARIANTS)?;
    module.add("STATUSES", wmrs::Status::VARIANTS)?;
    module.add("DEFAULT_CACHE_BYTES", wmrs::limits::DEFAULT_CACHE_BYTES)?;
    module.add("MAX_DOCUMENT_SIZE", wmrs::limits::MAX_DOCUMENT_SIZE)?;
    module.add("SPLITTER_VERSION", wmrs::zero::SPLITTER_VERSION)?;
    module.add("PAD", wmrs::bands::PAD)?;
    module.add("Error", module.py().get_type::<call::Error>())?;
    module.add_class::<key::PyKey>()?;
    module.add_class::<key::PyTokenizerFile>()?;
    module.add_class::<detector::PyDetector>()?;
    module.add_class::<inputs::Documents>()?;
    module.add_class::<marker::PyMarker>()?;
    module.add_class::<diffusion::PyRewarder>()?;
    module.add_class::<diffusion::PyWritten>()?;
    module.add_class::<scanner::PyPool>()?;
    module.add_class::<lexical::PyLexicalMarker>()?;
    module.add_class::<lexical::PyMarkingStream>()?;
    module.add_class::<lexical::PyTally>()?;
    module.add_class::<chunks::PyChunk>()?;
    module.add_class::<chunks::PyChunkReader>()?;
    module.add_class::<scanner::PyScanner>()?;
    module.add_function(wrap_pyfunction!(chunks::is_plain, module)?)?;
    module.add_function(wrap_pyfunction!(rows::render_rows, module)?)?;
    module.add_function(wrap_pyfunction!(rows::unquote, module)?)?;
    module.add_function(wrap_pyfunction!(functions::parse_ids, module)?)?;
    module.add_function(wrap_pyfunction!(diffusion::fit_bands, module)?)?;
    module.add_function(wrap_pyfunction!(diffusion::band_table_file, module)?)?;
    module.add_function(wrap_pyfunction!(functions::binomial_log10_tail, module)?)?;
    module.add_function(wrap_pyfunction!(functions::gamma_log10_tail, module)?)?;
    module.add_function(wrap_pyfunction!(functions::decode, module)?)?;
    module.add_function(wrap_pyfunction!(functions::normalize, module)?)?;
    module.add_function(wrap_pyfunction!(functions::randperm, module)?)?;
    module.add_function(wrap_pyfunction!(zero::sentences, module)?)?;
    module.add_function(wrap_pyfunction!(zero::paper_units, module)?)?;
    module.add_function(wrap_pyfunction!(zero::adjacency, module)?)?;
    module.add_function(wrap_pyfunction!(zero::packed_adjacency, module)?)?;
    module.add_function(wrap_pyfunction!(zero::pearson, module)?)?;
    module.add_function(wrap_pyfunction!(zero::align, module)?)?;
    module.add_function(wrap_pyfunction!(zero::search, module)?)?;
    // The module is private, and its stub need not repeat every name in a list.
    module.delattr("__all__")
}
