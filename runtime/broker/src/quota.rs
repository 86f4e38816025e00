//! Usage counters for limits. A check costs one lookup, however much is in use.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::identity::{Caller, QuotaKey};

/// The usage of one resource, by caller and by account. Clones share their counts.
#[derive(Clone, Default)]
pub struct UsageCounter(Rc<RefCell<Counts>>);

#[derive(Default)]
struct Counts {
    by_caller: FxHashMap<QuotaKey, usize>,
    by_account: FxHashMap<u32, usize>,
}

/// An amount that counts towards a caller's usage until it is dropped.
#[must_use]
pub struct Charge {
    counter: UsageCounter,
    key: QuotaKey,
    account: u32,
    amount: usize,
}

impl UsageCounter {
    pub fn charge(&self, caller: &Caller, amount: usize) -> Charge {
        let mut charge =
            Charge { counter: self.clone(), key: caller.quota_key(), account: caller.account, amount: 0 };
        charge.set_amount(amount);
        charge
    }

    pub fn get_caller_usage(&self, caller: &Caller) -> usize {
        self.0.borrow().by_caller.get(&caller.quota_key()).copied().unwrap_or(0)
    }

    pub fn get_account_usage(&self, account: u32) -> usize {
        self.0.borrow().by_account.get(&account).copied().unwrap_or(0)
    }
}

impl Charge {
    pub fn set_amount(&mut self, amount: usize) {
        let previous = std::mem::replace(&mut self.amount, amount);
        if previous != amount {
            let mut counts = self.counter.0.borrow_mut();
            replace_amount(&mut counts.by_caller, self.key.clone(), previous, amount);
            replace_amount(&mut counts.by_account, self.account, previous, amount);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set_amount(0);
    }
}

/// Removes a count that reaches 0, so that the map does not grow with every pid.
fn replace_amount<K: Eq + Hash>(counts: &mut FxHashMap<K, usize>, key: K, previous: usize, amount: usize) {
    match counts.entry(key) {
        Entry::Occupied(entry) if *entry.get() + amount == previous => _ = entry.remove(),
        Entry::Occupied(mut entry) => *entry.get_mut() = *entry.get() + amount - previous,
        Entry::Vacant(entry) => _ = entry.insert(amount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_process_and_their_account() {
        let counter = UsageCounter::default();
        let (first, second) = (Caller::for_other_user(7, 1), Caller::for_other_user(7, 2));
        let _charges = [counter.charge(&first, 2), counter.charge(&second, 3), counter.charge(&first, 4)];
        assert_eq!(counter.get_caller_usage(&first), 6);
        assert_eq!(counter.get_caller_usage(&second), 3);
        assert_eq!(counter.get_account_usage(7), 9);
        assert_eq!(counter.get_account_usage(8), 0);
    }

    #[test]
    fn charges_a_command_to_the_caller_that_started_it() {
        let (counter, app) = (UsageCounter::default(), Caller::for_app("com.test.a"));
        let _charge = counter.charge(&Caller::for_command(Caller::for_command(app.clone())), 1);
        assert_eq!(counter.get_caller_usage(&app), 1);
        assert_eq!(counter.get_caller_usage(&Caller::for_app("com.test.b")), 0);
        assert_eq!(counter.get_caller_usage(&Caller { account: 7, ..app }), 0);
    }

    #[test]
    fn keeps_no_entry_after_the_last_charge_is_dropped() {
        let (counter, caller) = (UsageCounter::default(), Caller::for_other_user(7, 1));
        let (mut first, second) = (counter.charge(&caller, 0), counter.charge(&caller, 1));
        first.set_amount(10);
        first.set_amount(4);
        assert_eq!(counter.get_account_usage(7), 5);
        drop(second);
        assert_eq!(counter.get_account_usage(7), 4);
        drop(first);
        let counts = counter.0.borrow();
        assert!(counts.by_caller.is_empty() && counts.by_account.is_empty());
    }
}
