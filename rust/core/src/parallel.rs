//! Threads that live for one call. A standing pool would be dead in a forked child.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// Lets another thread stop long work, which then fails with [`Error::Interrupted`].
#[derive(Debug, Default)]
pub struct Interrupt(AtomicBool);

impl Interrupt {
    /// Asks the work to stop.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.0.load(Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }
}

/// Runs `work` on `0..jobs`, and returns the results in order, or the earliest job's error.
pub(crate) fn try_map<T: Send>(
    jobs: usize,
    threads: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if threads.min(jobs) <= 1 {
        return (0..jobs).map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        loop {
            let job = next.fetch_add(1, Relaxed);
            if job >= jobs {
                return done;
            }
            let result = work(job);
            if result.is_err() {
                next.store(jobs, Relaxed);
            }
            done.push((job, result));
        }
    };
    let mut done = std::thread::scope(|scope| {
        // A thread that cannot be started only leaves more for the others.
        let helpers: Vec<_> = (1..threads.min(jobs))
            .map_while(|_| std::thread::Builder::new().spawn_scoped(scope, worker).ok())
            .collect();
        let mut done = worker();
        for helper in helpers {
            done.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        done
    });
    done.sort_unstable_by_key(|(job, _)| *job);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_the_earliest_error_wins() {
        assert_eq!(try_map(500, 4, Ok).unwrap(), (0..500).collect::<Vec<_>>());
        let failing = |job| match job {
            0..300 => Ok(job),
            _ => Err(Error::Invalid(job.to_string())),
        };
        assert_eq!(try_map(500, 4, failing).unwrap_err().to_string(), "300");
    }
}
