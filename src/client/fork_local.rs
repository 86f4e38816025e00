//! Statics that a forked child sees as uninitialized.
//!
//! Another thread may have held a lock at the fork, so the child leaks the old value instead of dropping it.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

/// The number of forks between the process that loaded the library and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub struct ForkLocal<T> {
    /// The value, with the generation that created it.
    current: AtomicPtr<(usize, T)>,
}

impl<T: Default + Send + Sync> ForkLocal<T> {
    pub const fn new() -> Self {
        ForkLocal { current: AtomicPtr::new(ptr::null_mut()) }
    }

    pub fn get(&'static self) -> &'static T {
        loop {
            let (generation, current) =
                (GENERATION.load(Ordering::Relaxed), self.current.load(Ordering::Acquire));
            // SAFETY: the pointer is null or a box that is never freed.
            if let Some((created_in, value)) = unsafe { current.as_ref() }
                && *created_in == generation
            {
                return value;
            }
            register_fork_handler();
            let created = Box::into_raw(Box::new((generation, T::default())));
            if self.current.compare_exchange(current, created, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread was first, so this box was never shared.
                drop(unsafe { Box::from_raw(created) });
            }
        }
    }
}

fn register_fork_handler() {
    extern "C" fn start_generation() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
    // Racing threads may each register, which is harmless. A `Once` would deadlock a child forked inside it.
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Ordering::Acquire) {
        crate::wire::register_fork_handlers(start_generation);
        IS_REGISTERED.store(true, Ordering::Release);
    }
}
