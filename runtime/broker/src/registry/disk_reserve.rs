//! Disk space that is kept for uninstalling and revoking, which must commit even when the disk is full.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};

use crate::state_directory::open_private_file;

const GRANULARITY_BYTES: u64 = 256 << 10;
const MIN_BYTES: u64 = 64 << 10;
const MAX_BYTES: u64 = 64 << 20;

pub struct DiskReserve {
    path: PathBuf,
    allocated_bytes: u64,
}

impl DiskReserve {
    pub fn new(store_path: &Path) -> DiskReserve {
        let path = store_path.with_extension("reserve");
        // A copy of the state directory may have made the file sparse.
        let allocated_bytes =
            path.metadata().map_or(0, |metadata| metadata.len().min(metadata.blocks() * 512));
        DiskReserve { path, allocated_bytes }
    }

    /// Grows the reserve, if the disk allows. A deletion writes each of the store's pages at most once.
    pub fn replenish(&mut self, store_bytes: u64) {
        let mut size = (store_bytes.next_multiple_of(GRANULARITY_BYTES) + GRANULARITY_BYTES).min(MAX_BYTES);
        // On a nearly full disk, a smaller reserve is better than none.
        while size > self.allocated_bytes && size >= MIN_BYTES {
            let Ok(file) = open_private_file(&self.path) else { return };
            match fallocate(&file, FallocateFlags::empty(), 0, size) {
                Ok(()) => self.allocated_bytes = size,
                // A failed allocation can leave blocks allocated.
                Err(_) => _ = file.set_len(self.allocated_bytes),
            }
            size /= 2;
        }
    }

    pub fn release(&mut self) {
        self.allocated_bytes = 0;
        let _ = std::fs::remove_file(&self.path);
    }
}
