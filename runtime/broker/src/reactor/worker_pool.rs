//! Threads for work that would stall the event loop. Each service has its own pool, so that a long install
//! delays neither a commit nor a search.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use abilitykit::model::{Error, OrInternal, Result};
use crossbeam_channel::{Receiver, Sender, unbounded};

use super::poller::Poller;

type Channel<T> = (Sender<T>, Receiver<T>);
type Job<Output> = Box<dyn FnOnce() -> Result<Output> + Send>;

/// A `Tag` tells the owner which job an `Output` belongs to. Threads start when needed and then persist.
pub struct WorkerPool<Tag, Output> {
    poller: Poller,
    max_threads: usize,
    thread_count: usize,
    unfinished_count: usize,
    jobs: Channel<(Tag, Job<Output>)>,
    results: Channel<(Tag, Result<Output>)>,
    /// Jobs for which no thread could be started.
    rejected: VecDeque<(Tag, Result<Output>)>,
}

impl<Tag: Send + 'static, Output: Send + 'static> WorkerPool<Tag, Output> {
    pub fn new(poller: &Poller, max_threads: usize) -> Self {
        WorkerPool {
            poller: poller.clone(),
            max_threads,
            thread_count: 0,
            unfinished_count: 0,
            jobs: unbounded(),
            results: unbounded(),
            rejected: VecDeque::new(),
        }
    }

    /// Every job gives exactly one result: an error if it panics or no thread can be started.
    pub fn submit(&mut self, tag: Tag, job: impl FnOnce() -> Result<Output> + Send + 'static) {
        self.unfinished_count += 1;
        if self.thread_count < self.unfinished_count.min(self.max_threads)
            && let Err(error) = self.start_thread()
            && self.thread_count == 0
        {
            self.rejected.push_back((tag, Err(error)));
            return self.poller.wake();
        }
        let _ = self.jobs.0.send((tag, Box::new(job)));
    }

    pub fn pop_result(&mut self) -> Option<(Tag, Result<Output>)> {
        let result = self.rejected.pop_front().or_else(|| self.results.1.try_recv().ok())?;
        self.unfinished_count -= 1;
        Some(result)
    }

    pub fn is_busy(&self) -> bool {
        self.unfinished_count > 0
    }

    fn start_thread(&mut self) -> Result<()> {
        let (jobs, results, poller) = (self.jobs.1.clone(), self.results.0.clone(), self.poller.clone());
        let run_jobs = move || {
            for (tag, job) in jobs {
                let result = catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| {
                    Err(Error::internal("a worker thread of the broker panicked; see `abilitykit logs`"))
                });
                let _ = results.send((tag, result));
                poller.wake();
            }
        };
        std::thread::Builder::new().name("worker".into()).spawn(run_jobs).or_internal("start a thread")?;
        self.thread_count += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_a_panic_as_an_error_and_runs_the_next_job() {
        let poller = Poller::new().unwrap();
        let mut pool = WorkerPool::new(&poller, 1);
        pool.submit('a', || panic!("intended by the test"));
        pool.submit('b', || Ok(2));
        let mut results = Vec::new();
        while pool.is_busy() {
            poller.wait(None, &mut Vec::new()).unwrap();
            results.extend(std::iter::from_fn(|| pool.pop_result()));
        }
        assert!(
            matches!(&results[..], [('a', Err(error)), ('b', Ok(2))] if error.detail.contains("panicked"))
        );
        assert_eq!(pool.thread_count, 1);
    }
}
