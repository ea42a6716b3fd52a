//! The one way into the core: without the GIL, and with every failure turned into `wmrs.Error`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use wmrs::{Input, Interrupt};

pyo3::create_exception!(wmrs, Error, PyException, "Every failure that wmrs reports.");

/// Up to this many bytes take a second or two with the slowest scheme, and a scan's chunks fit.
const BRIEF_BYTES: usize = 3 << 20;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) fn error(cause: impl ToString) -> PyErr {
    Error::new_err(cause.to_string())
}

fn contained<T>(work: impl FnOnce() -> wmrs::Result<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| error("an internal error in wmrs; please report it with the input"))?
        .map_err(error)
}

/// Runs work that ends soon.
pub(crate) fn brief<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> wmrs::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| contained(work))
}

/// Runs work on `inputs`, which is brief or lengthy by their size.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    inputs: &[Input<'_>],
    work: impl FnOnce(&Interrupt) -> wmrs::Result<T> + Send,
) -> PyResult<T> {
    // An id is as much work as several bytes of text.
    let bytes = |input: &Input<'_>| input.size() * if input.is_text() { 1 } else { 16 };
    if inputs.iter().map(bytes).sum::<usize>() <= BRIEF_BYTES {
        return brief(py, || work(&Interrupt::default()));
    }
    lengthy(py, work)
}

/// Python only handles signals on its main thread, so long work moves to another while this one
/// watches for Ctrl-C.
pub(crate) fn lengthy<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> wmrs::Result<T> + Send,
) -> PyResult<T> {
    let interrupt = &Interrupt::default();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = channel();
            let worker = move || sender.send(contained(|| work(interrupt))).ok();
            std::thread::Builder::new()
                .spawn_scoped(scope, worker)
                .map_err(error)?;
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    outcome => return outcome.map_err(error)?,
                }
                Python::attach(|py| py.check_signals()).inspect_err(|_| interrupt.raise())?;
            }
        })
    })
}
