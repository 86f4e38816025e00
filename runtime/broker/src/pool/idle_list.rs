//! The idle sandboxes: which one to reuse, and which to evict.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::ids::SandboxId;

/// For the most recently used sandbox of each specification. It outlasts a model's pause between commands.
const IDLE_TIMEOUT: Duration = Duration::from_mins(15);
/// For the other sandboxes of that specification, which a burst of concurrent commands leaves behind.
const SURPLUS_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_SANDBOXES: usize = 64;
/// An idle sandbox holds up to six descriptors, so idle sandboxes take at most an eighth of the broker's limit.
const DESCRIPTOR_LIMIT_PER_SANDBOX: usize = 48;

pub struct IdleList<Spec> {
    /// Least recently used first.
    entries: Vec<Entry<Spec>>,
    capacity: usize,
}

struct Entry<Spec> {
    id: SandboxId,
    spec: Rc<Spec>,
    idle_since: Instant,
    is_surplus: bool,
}

impl<Spec> Entry<Spec> {
    fn deadline(&self) -> Instant {
        self.idle_since + if self.is_surplus { SURPLUS_IDLE_TIMEOUT } else { IDLE_TIMEOUT }
    }
}

impl<Spec> IdleList<Spec> {
    pub fn new(descriptor_limit: usize) -> Self {
        let capacity = (descriptor_limit / DESCRIPTOR_LIMIT_PER_SANDBOX).clamp(1, MAX_IDLE_SANDBOXES);
        IdleList { entries: Vec::new(), capacity }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Returns the sandbox that is evicted to make space, preferably a surplus one.
    pub fn push(&mut self, id: SandboxId, spec: Rc<Spec>, now: Instant) -> Option<SandboxId> {
        if let Some(index) = self.find_most_recent(&spec) {
            self.entries[index].is_surplus = true;
        }
        self.entries.push(Entry { id, spec, idle_since: now, is_surplus: false });
        (self.entries.len() > self.capacity).then(|| {
            let index = self.entries.iter().position(|entry| entry.is_surplus).unwrap_or(0);
            self.entries.remove(index).id
        })
    }

    pub fn take_matching(
        &mut self,
        spec: &Rc<Spec>,
        is_usable: impl Fn(SandboxId) -> bool,
    ) -> Option<SandboxId> {
        let index =
            self.entries.iter().rposition(|entry| Rc::ptr_eq(&entry.spec, spec) && is_usable(entry.id))?;
        Some(self.entries.remove(index).id)
    }

    pub fn remove(&mut self, id: SandboxId) {
        self.entries.retain(|entry| entry.id != id);
    }

    pub fn take_where(&mut self, predicate: impl Fn(&Rc<Spec>) -> bool) -> Vec<SandboxId> {
        self.entries.extract_if(.., |entry| predicate(&entry.spec)).map(|entry| entry.id).collect()
    }

    pub fn take_expired(&mut self, now: Instant) -> Vec<SandboxId> {
        self.entries.extract_if(.., |entry| entry.deadline() <= now).map(|entry| entry.id).collect()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.entries.iter().map(Entry::deadline).min()
    }

    fn find_most_recent(&self, spec: &Rc<Spec>) -> Option<usize> {
        self.entries.iter().rposition(|entry| Rc::ptr_eq(&entry.spec, spec))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_the_most_recent_sandbox_of_the_same_specification() {
        let (mut idle, now) = (IdleList::new(1024), Instant::now());
        let (first, second) = (Rc::new("equal"), Rc::new("equal"));
        for (id, spec) in [(1, &first), (2, &first), (3, &second)] {
            assert_eq!(idle.push(SandboxId(id), spec.clone(), now), None);
        }
        let taken = [(); 3].map(|()| idle.take_matching(&first, |_| true));
        assert_eq!(taken, [Some(SandboxId(2)), Some(SandboxId(1)), None]);
    }

    #[test]
    fn keeps_one_sandbox_of_each_specification_for_fifteen_minutes() {
        let (mut idle, now) = (IdleList::new(1024), Instant::now());
        let (first, second) = (Rc::new(1), Rc::new(2));
        for (id, spec) in [(1, &first), (2, &second), (3, &first)] {
            idle.push(SandboxId(id), spec.clone(), now);
        }
        assert_eq!(idle.take_expired(now + Duration::from_mins(14)), [SandboxId(1)]);
        assert_eq!(idle.next_deadline(), Some(now + Duration::from_mins(15)));
        assert_eq!(idle.take_expired(now + Duration::from_mins(15)), [SandboxId(2), SandboxId(3)]);
        assert_eq!(idle.next_deadline(), None);
    }

    #[test]
    fn evicts_surplus_sandboxes_first_under_a_low_descriptor_limit() {
        let (mut idle, now) = (IdleList::new(96), Instant::now());
        let specs = [1, 2, 3].map(Rc::new);
        let evicted = [(1, 0), (2, 1), (3, 1), (4, 2)]
            .map(|(id, index)| idle.push(SandboxId(id), specs[index].clone(), now));
        assert_eq!(evicted, [None, None, Some(SandboxId(2)), Some(SandboxId(1))]);
    }
}
