//! The limit on the engine's memory.
//!
//! Exceeding it exits the process. After an exception the memory would stay allocated, and the app's next
//! call would fail too.

use rquickjs::allocator::{Allocator, RustAllocator};

pub struct CappedAllocator {
    used_bytes: usize,
    limit_mb: usize,
}

impl CappedAllocator {
    pub fn new(limit_mb: usize) -> CappedAllocator {
        CappedAllocator { used_bytes: 0, limit_mb }
    }

    fn check_limit(&self, extra_bytes: usize) {
        if self.used_bytes.saturating_add(extra_bytes) > self.limit_mb << 20 {
            eprintln!(
                "out of memory: the script exceeded its limit of {} MB; see skills.memory_mb in config.toml",
                self.limit_mb
            );
            std::process::exit(1);
        }
    }

    fn record_block(&mut self, block: *mut u8) -> *mut u8 {
        // SAFETY: a block that is not null has just come from `RustAllocator`.
        self.used_bytes += if block.is_null() { 0 } else { unsafe { RustAllocator::usable_size(block) } };
        block
    }
}

// SAFETY: every request goes to `RustAllocator` unchanged.
unsafe impl Allocator for CappedAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.check_limit(size);
        self.record_block(RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.check_limit(count.saturating_mul(size));
        self.record_block(RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller guarantees that `block` came from this allocator.
        unsafe {
            self.used_bytes = self.used_bytes.saturating_sub(RustAllocator::usable_size(block));
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller guarantees that `block` came from this allocator.
        unsafe {
            self.used_bytes = self.used_bytes.saturating_sub(RustAllocator::usable_size(block));
            self.check_limit(size);
            self.record_block(RustAllocator.realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller guarantees that `block` came from this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
