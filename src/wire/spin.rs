//! Adaptive spinning before a blocking wait.
//!
//! A sleep and a wake-up cost several microseconds; a successful spin costs a fraction of one. Each miss
//! doubles the number of waits that skip spinning, so a slow peer costs almost no CPU.

use std::time::{Duration, Instant};

const DEFAULT_TIMEOUT: Duration = Duration::from_micros(40);
/// After this long the peer probably needs this CPU.
const YIELD_DELAY: Duration = Duration::from_micros(2);
const MAX_MISSES: u32 = 10;

pub struct Spinner {
    timeout: Duration,
    misses: u32,
    waits_to_skip: u32,
}

impl Default for Spinner {
    fn default() -> Self {
        Spinner::new(DEFAULT_TIMEOUT)
    }
}

impl Spinner {
    pub fn new(timeout: Duration) -> Self {
        Spinner { timeout, misses: 0, waits_to_skip: 0 }
    }

    /// Returns true if `has_arrived` became true in time. `is_interrupted` ends the wait without counting a
    /// miss.
    pub fn wait(&mut self, mut has_arrived: impl FnMut() -> bool, is_interrupted: impl Fn() -> bool) -> bool {
        if self.waits_to_skip > 0 {
            self.waits_to_skip -= 1;
            return false;
        }
        let started = Instant::now();
        while !is_interrupted() {
            let waited = started.elapsed();
            if waited > self.timeout {
                self.misses = (self.misses + 1).min(MAX_MISSES);
                self.waits_to_skip = (1 << self.misses) - 2;
                break;
            }
            if has_arrived() {
                self.misses = self.misses.saturating_sub(1);
                return true;
            }
            if waited < YIELD_DELAY { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
        false
    }
}
