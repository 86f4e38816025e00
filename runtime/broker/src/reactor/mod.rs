//! The event loop's primitives: descriptor readiness, timers and worker threads. None calls back into a
//! service; each returns plain values.

mod poller;
mod timer_queue;
mod worker_pool;

pub use self::poller::{Poller, Source};
pub use self::timer_queue::TimerQueue;
pub use self::worker_pool::WorkerPool;
