//! Timers as values. Each service has its own queue, of its own timeout type.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// The sequence number orders timers with equal deadlines.
type Position = (Instant, u64);

/// Holds at most one timer for each value of `T`.
pub struct TimerQueue<T> {
    by_deadline: BTreeMap<Position, T>,
    positions: FxHashMap<T, Position>,
    last_sequence_number: u64,
}

impl<T> Default for TimerQueue<T> {
    fn default() -> Self {
        TimerQueue { by_deadline: BTreeMap::new(), positions: FxHashMap::default(), last_sequence_number: 0 }
    }
}

impl<T: Clone + Eq + Hash> TimerQueue<T> {
    /// Starts the timer, or restarts it if it is running.
    pub fn start(&mut self, timer: T, delay: Duration) {
        self.cancel(&timer);
        self.last_sequence_number += 1;
        let position = (Instant::now() + delay, self.last_sequence_number);
        self.positions.insert(timer.clone(), position);
        self.by_deadline.insert(position, timer);
    }

    pub fn cancel(&mut self, timer: &T) {
        if let Some(position) = self.positions.remove(timer) {
            self.by_deadline.remove(&position);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.by_deadline.first_key_value().map(|((deadline, _), _)| *deadline)
    }

    pub fn pop_expired(&mut self, now: Instant) -> Option<T> {
        let timer = self.by_deadline.first_entry().filter(|entry| entry.key().0 <= now)?.remove();
        self.positions.remove(&timer);
        Some(timer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expires_in_deadline_order_after_restarts_and_cancellations() {
        let mut timers = TimerQueue::default();
        for (timer, hours) in [('a', 1), ('b', 2), ('c', 3), ('d', 9), ('a', 4)] {
            timers.start(timer, Duration::from_hours(hours));
        }
        timers.cancel(&'c');
        let now = Instant::now() + Duration::from_hours(5);
        assert_eq!(std::iter::from_fn(|| timers.pop_expired(now)).collect::<String>(), "ba");
        assert_eq!(Vec::from_iter(timers.positions.keys()), [&'d']);
        assert!(timers.next_deadline() > Some(now));
    }
}
