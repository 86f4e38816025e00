//! Sandboxes in one group share a loopback network and their Unix sockets.
//!
//! A group is leased to one client's project and policy while it has a running job. Afterwards any client can
//! have it, so a short-lived client still finds a pooled sandbox.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use crate::ids::PeerId;

/// The client, and the `sharing_key` of its specification.
pub type LeaseKey = (PeerId, u64);

pub struct Group<Namespace> {
    pub namespace: Namespace,
    is_leased: Cell<bool>,
}

/// Each running job holds it.
pub struct Lease<Namespace>(pub Rc<Group<Namespace>>);

pub struct LeaseTable<Namespace>(FxHashMap<LeaseKey, Weak<Lease<Namespace>>>);

impl<Namespace> Group<Namespace> {
    pub fn new(namespace: Namespace) -> Rc<Self> {
        Rc::new(Group { namespace, is_leased: Cell::new(false) })
    }

    /// Whether a job may run in this group, given the lease that its client holds.
    pub fn admits(self: &Rc<Self>, lease: Option<&Rc<Lease<Namespace>>>) -> bool {
        lease.map_or(!self.is_leased.get(), |lease| Rc::ptr_eq(&lease.0, self))
    }
}

impl<Namespace> Drop for Lease<Namespace> {
    fn drop(&mut self) {
        self.0.is_leased.set(false);
    }
}

impl<Namespace> LeaseTable<Namespace> {
    pub fn new() -> Self {
        LeaseTable(FxHashMap::default())
    }

    pub fn find_lease(&self, key: &LeaseKey) -> Option<Rc<Lease<Namespace>>> {
        self.0.get(key)?.upgrade()
    }

    pub fn create_lease(&mut self, key: LeaseKey, group: Rc<Group<Namespace>>) -> Rc<Lease<Namespace>> {
        self.0.retain(|_, lease| lease.strong_count() > 0);
        group.is_leased.set(true);
        let lease = Rc::new(Lease(group));
        self.0.insert(key, Rc::downgrade(&lease));
        lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_admits_only_its_lessee_until_the_last_job_ends() {
        let (mut leases, group, other) = (LeaseTable::new(), Group::new(()), Group::new(()));
        let key = (PeerId(1), 7);
        let first_job = leases.create_lease(key, group.clone());
        let second_job = leases.find_lease(&key);
        assert!(group.admits(second_job.as_ref()));
        assert!(!other.admits(second_job.as_ref()));
        assert!(leases.find_lease(&(PeerId(2), 7)).is_none());
        drop(first_job);
        assert!(!group.admits(None));
        drop(second_job);
        assert!(group.admits(None));
    }
}
