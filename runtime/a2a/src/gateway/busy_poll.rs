//! Keeps the server's thread awake while the next event is probably near.
//!
//! A thread that has slept pays for the wake-up, and then for cold caches in all the code that it runs. As in the
//! library's `Spinner`, each miss doubles the number of waits that skip polling, so a slow agent or an occasional
//! request costs almost no CPU.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use abilitykit::client::lock;
use tokio::sync::Notify;

/// Above the round trip to an agent that answers at once.
const POLL_TIMEOUT: Duration = Duration::from_micros(400);
const MAX_MISSES: u32 = 10;

/// The time to the next event depends on the last one, so each kind has its own backoff.
#[derive(Clone, Copy)]
pub enum Activity {
    Request,
    AgentEvent,
}

#[derive(Default)]
pub struct BusyPoller {
    /// The latest activity, until the poller has seen it.
    activity: Mutex<Option<Activity>>,
    has_activity: Notify,
}

#[derive(Default)]
struct Backoff {
    miss_count: u32,
    waits_to_skip: u32,
}

impl BusyPoller {
    pub fn record_activity(&self, activity: Activity) {
        *lock(&self.activity) = Some(activity);
        self.has_activity.notify_one();
    }

    pub async fn poll_after_activity(&self) {
        let mut backoffs: [Backoff; 2] = Default::default();
        loop {
            self.has_activity.notified().await;
            let Some(activity) = lock(&self.activity).take() else { continue };
            let Backoff { miss_count, waits_to_skip } = &mut backoffs[activity as usize];
            if *waits_to_skip > 0 {
                *waits_to_skip -= 1;
            } else if self.poll_for_activity().await {
                *miss_count = miss_count.saturating_sub(1);
            } else {
                *miss_count = MAX_MISSES.min(*miss_count + 1);
                *waits_to_skip = (1 << *miss_count) - 2;
            }
        }
    }

    /// Returns false if there was none within `POLL_TIMEOUT`.
    async fn poll_for_activity(&self) -> bool {
        let deadline = Instant::now() + POLL_TIMEOUT;
        while Instant::now() < deadline {
            // Runs the other tasks, and polls the sockets without blocking.
            tokio::task::yield_now().await;
            if lock(&self.activity).is_some() {
                return Instant::now() < deadline;
            }
            // The agent or the client may need this CPU.
            std::thread::yield_now();
        }
        false
    }
}
