//! The queue behind `setTimeout` and `setInterval`.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

#[derive(Default)]
pub struct Timers {
    queue: BTreeSet<(Instant, u32)>,
    due_by_id: HashMap<u32, Instant>,
}

impl Timers {
    /// Schedules or reschedules timer `id`; `None` cancels it.
    pub fn set_timer(&mut self, id: u32, due: Option<Instant>) {
        if let Some(previous) = self.due_by_id.remove(&id) {
            self.queue.remove(&(previous, id));
        }
        self.due_by_id.extend(due.map(|due| (id, due)));
        self.queue.extend(due.map(|due| (due, id)));
    }

    pub fn get_next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<u32> {
        let (_, id) = self.queue.first().copied().filter(|(due, _)| *due <= now)?;
        self.set_timer(id, None);
        Some(id)
    }
}
