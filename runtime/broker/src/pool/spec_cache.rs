//! A bounded map of sandbox specifications. Its entries are compared by address.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

const MAX_ENTRIES: usize = 64;

pub struct SpecCache<Key, Spec> {
    entries: FxHashMap<Key, Rc<Spec>>,
    eviction_count: usize,
}

impl<Key: Clone + Eq + Hash, Spec> SpecCache<Key, Spec> {
    pub fn new() -> Self {
        SpecCache { entries: FxHashMap::default(), eviction_count: 0 }
    }

    pub fn get(&self, key: &Key) -> Option<&Rc<Spec>> {
        self.entries.get(key)
    }

    pub fn contains_spec(&self, spec: &Rc<Spec>) -> bool {
        self.entries.values().any(|entry| Rc::ptr_eq(entry, spec))
    }

    /// Evicts an arbitrary entry if the cache is full. Evicting the oldest would give no hits at all to a
    /// caller that cycles through more keys than fit.
    pub fn insert(&mut self, key: Key, spec: Rc<Spec>) {
        if self.entries.len() >= MAX_ENTRIES {
            self.eviction_count += 1;
            if let Some(evicted_key) = self.entries.keys().nth(self.eviction_count % MAX_ENTRIES).cloned() {
                self.entries.remove(&evicted_key);
            }
        }
        self.entries.insert(key, spec);
    }

    pub fn remove(&mut self, key: &Key) {
        self.entries.remove(key);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_mostly_hits_for_a_cycle_slightly_larger_than_it() {
        let (mut cache, mut miss_count) = (SpecCache::new(), 0);
        let (key_count, round_count) = (MAX_ENTRIES + 4, 20);
        for key in (0..key_count).cycle().take(key_count * round_count) {
            if cache.get(&key).is_none() {
                miss_count += 1;
                cache.insert(key, Rc::new(()));
            }
            assert!(cache.entries.len() <= MAX_ENTRIES);
        }
        assert!(miss_count < key_count * round_count / 2, "{miss_count} misses");
    }
}
