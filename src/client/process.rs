//! The process's handle table.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::fork_local::ForkLocal;
use super::lock;
use crate::model::{Error, Result};

/// Never 0, and never reused, not even across a fork.
pub type Handle = u64;
type Object = Arc<dyn Any + Send + Sync>;

/// Each object with the handle of the client that owns it.
static HANDLES: ForkLocal<Mutex<FxHashMap<Handle, (Handle, Object)>>> = ForkLocal::new();
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);

pub(super) fn allocate_handle() -> Handle {
    NEXT_HANDLE.fetch_add(1, Ordering::Relaxed)
}

pub(super) fn was_allocated(handle: Handle) -> bool {
    (1..NEXT_HANDLE.load(Ordering::Relaxed)).contains(&handle)
}

pub(super) fn register(handle: Handle, owner: Handle, object: Object) {
    let _replaced = lock(HANDLES.get()).insert(handle, (owner, object));
}

pub(super) fn unregister(handle: Handle) {
    // Dropped outside the lock: it may run the user's `release`.
    let _object = lock(HANDLES.get()).remove(&handle);
}

pub(super) fn unregister_all(owner: Handle) -> Vec<Object> {
    lock(HANDLES.get()).extract_if(|_, entry| entry.0 == owner).map(|(_, (_, object))| object).collect()
}

pub(super) fn find_object(handle: Handle) -> Option<Object> {
    lock(HANDLES.get()).get(&handle).map(|(_, object)| object.clone())
}

pub fn lookup<T: Any + Send + Sync>(handle: Handle, description: &str) -> Result<Arc<T>> {
    find_object(handle)
        .and_then(|object| object.downcast().ok())
        .ok_or_else(|| Error::invalid(format!("{handle} is not an open {description} of this process")))
}
