//! The core's pieces that Python uses on their own.

use std::borrow::Cow;

use numpy::PyArray1;
use pyo3::prelude::*;
use wmrs::rng::{Device, Gpu, TorchEra};
use wmrs::text::Normalizer;

use crate::call::{brief, error};
use crate::key::PyTokenizerFile;

#[pyfunction]
pub(crate) fn binomial_log10_tail(k: u64, n: u64, p: f64) -> f64 {
    wmrs::stats::binomial_ln_tail(k, n, p) / std::f64::consts::LN_10
}

#[pyfunction]
pub(crate) fn gamma_log10_tail(x: f64, terms: u64, alpha: f64) -> f64 {
    wmrs::stats::gamma_ln_tail(x, terms, alpha) / std::f64::consts::LN_10
}

/// It keeps the GIL, which making the string needs for longer, and which is slow to get back.
#[pyfunction]
pub(crate) fn decode(bytes: &[u8]) -> PyResult<Cow<'_, str>> {
    wmrs::text::decode(bytes).map_err(error)
}

#[pyfunction]
pub(crate) fn normalize<'a>(
    py: Python<'_>,
    text: &'a str,
    normalizer: &str,
    tokenizer: Option<&PyTokenizerFile>,
) -> PyResult<Cow<'a, str>> {
    brief(py, || {
        let tokenizer = tokenizer.map(|file| file.0.tokenizer()).transpose()?;
        normalizer.parse::<Normalizer>()?.apply(text, tokenizer)
    })
}

#[pyfunction]
#[pyo3(signature = (seed, n, gpu_threads=None, torch_version="2.7"))]
pub(crate) fn randperm<'py>(
    py: Python<'py>,
    seed: u64,
    n: u32,
    gpu_threads: Option<u32>,
    torch_version: &str,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let torch =
        TorchEra::of(torch_version).ok_or_else(|| error("not a supported torch version"))?;
    let device = gpu_threads.map_or(Device::Cpu, |threads| Device::Cuda(Gpu { threads, torch }));
    Ok(PyArray1::from_vec(
        py,
        brief(py, || Ok(device.permutation(seed, n)))?,
    ))
}

#[pyfunction]
pub(crate) fn parse_ids(py: Python<'_>, text: &str) -> PyResult<Vec<i64>> {
    let mut ids = Vec::new();
    brief(py, || wmrs::text::parse_ids(text, &mut ids))?;
    Ok(ids)
}
