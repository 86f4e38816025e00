//! A byte queue in memory shared with one peer, which is not trusted.
//!
//! The peer can write anywhere in the mapping at any time. So each side keeps its own position privately,
//! checks the other's before use, and only ever copies bytes in and out.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

const CAPACITY: usize = 256 << 10;
/// The reader reports progress in steps this large, which keeps it off the writer's cache lines.
const REPORT_BYTES: u64 = CAPACITY as u64 / 4;
const CONTROL_BYTES: usize = 4096;
const TOTAL_BYTES: usize = CONTROL_BYTES + 2 * CAPACITY;

#[repr(C, align(128))]
struct CacheAligned<T>(T);

/// All zeroes is the starting state.
#[repr(C)]
struct Control {
    written: CacheAligned<AtomicU64>,
    read: CacheAligned<AtomicU64>,
    /// The reader's exact position, where `read` lags. The writer loads it only at the end.
    consumed: CacheAligned<AtomicU64>,
    reader_awake: CacheAligned<AtomicU32>,
    writer_waiting: CacheAligned<AtomicU32>,
    writer: CacheAligned<WriterState>,
}

#[repr(C)]
struct WriterState {
    finished: AtomicU32,
    /// The writer has bytes that did not fit. The flag outlives the writer, so that the reader can detect lost
    /// data.
    has_backlog: AtomicU32,
    /// The reader has closed. It is written once, so it can share the writer's cache line.
    reader_closed: AtomicU32,
}

/// Memory for two rings, one each way, sealed so that no peer can shrink it under the other.
pub fn create() -> io::Result<OwnedFd> {
    let memory = memfd_create("abilitykit-channel", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&memory, TOTAL_BYTES as u64)?;
    fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(memory)
}

/// The two peers pass opposite values of `first`.
pub fn open(memory: impl AsFd, first: bool) -> io::Result<(Writer, Reader)> {
    let mapping = Mapping::new(memory)?;
    Ok((
        Writer {
            ring: Ring { mapping: mapping.clone(), index: first.into() },
            written: 0,
            limit: CAPACITY as u64,
        },
        Reader {
            ring: Ring { mapping, index: (!first).into() },
            read: 0,
            reported: 0,
            limit: 0,
            stopped: false,
        },
    ))
}

/// Lets a third party stop the first peer's writes, however busy the reader is. It holds no descriptor.
pub struct WriteShutdownHandle(Ring);

impl WriteShutdownHandle {
    pub fn new(memory: impl AsFd) -> io::Result<WriteShutdownHandle> {
        Ok(WriteShutdownHandle(Ring { mapping: Mapping::new(memory)?, index: true.into() }))
    }

    pub fn shut(&self) {
        self.0.refuse_writes();
    }
}

struct Mapping(NonNull<u8>);

impl Mapping {
    fn new(memory: impl AsFd) -> io::Result<Arc<Mapping>> {
        if fstat(&memory)?.st_size as usize != TOTAL_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe { mmap(ptr::null_mut(), TOTAL_BYTES, access, MapFlags::SHARED, memory, 0) }?;
        Ok(Arc::new(Mapping(NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?)))
    }
}

// SAFETY: the mapping is reached only through atomics and raw copies, from any thread alike.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no reference to it remains.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), TOTAL_BYTES) };
    }
}

struct Ring {
    mapping: Arc<Mapping>,
    index: usize,
}

impl Ring {
    fn control(&self) -> &Control {
        const { assert!(2 * size_of::<Control>() <= CONTROL_BYTES) };
        // SAFETY: in bounds and aligned, and any bit pattern is a valid set of atomic integers.
        unsafe { self.mapping.0.cast::<Control>().add(self.index).as_ref() }
    }

    fn refuse_writes(&self) {
        self.control().writer.0.reader_closed.store(1, SeqCst);
    }

    /// The one or two memory ranges that hold `length` bytes from `position`.
    fn get_spans(&self, position: u64, length: usize) -> [(*mut u8, usize); 2] {
        assert!(length <= CAPACITY);
        let data = self.mapping.0.as_ptr().wrapping_add(CONTROL_BYTES + self.index * CAPACITY);
        let offset = position as usize % CAPACITY;
        let before_wrap = length.min(CAPACITY - offset);
        [(data.wrapping_add(offset), before_wrap), (data, length - before_wrap)]
    }
}

pub struct Writer {
    ring: Ring,
    written: u64,
    /// The cached upper bound of `written`.
    limit: u64,
}

impl Writer {
    /// Copies as many bytes as fit. The reader sees them after [`Writer::publish`].
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        if self.limit - self.written < bytes.len() as u64 {
            self.refresh_free_space();
        }
        let length = bytes.len().min((self.limit - self.written) as usize);
        let mut from = bytes.as_ptr();
        for (span, count) in self.ring.get_spans(self.written, length) {
            // SAFETY: the spans lie inside the mapping and together are `length` bytes, which `bytes` has.
            unsafe { ptr::copy_nonoverlapping(from, span, count) };
            from = from.wrapping_add(count);
        }
        self.written += length as u64;
        length
    }

    pub fn is_reader_closed(&self) -> bool {
        self.ring.control().writer.0.reader_closed.load(SeqCst) != 0
    }

    pub fn count_unread_bytes(&self) -> usize {
        self.written.saturating_sub(self.ring.control().consumed.0.load(SeqCst)) as usize
    }

    pub fn has_free_space(&mut self) -> bool {
        self.refresh_free_space();
        self.limit > self.written
    }

    fn refresh_free_space(&mut self) {
        let read = self.ring.control().read.0.load(SeqCst).min(self.written);
        self.limit = self.limit.max(read + CAPACITY as u64);
    }

    /// True if the reader must be woken.
    pub fn publish(&self) -> bool {
        let control = self.ring.control();
        control.written.0.store(self.written, SeqCst);
        control.reader_awake.0.load(SeqCst) == 0 && control.reader_awake.0.swap(1, SeqCst) == 0
    }

    /// Requests a wakeup when space becomes free. Returns false if there is free space already.
    pub fn request_wakeup_on_space(&mut self) -> bool {
        self.ring.control().writer_waiting.0.store(1, SeqCst);
        !self.has_free_space()
    }

    pub fn set_has_backlog(&self, is_behind: bool) {
        let has_backlog = &self.ring.control().writer.0.has_backlog;
        if has_backlog.load(Relaxed) != u32::from(is_behind) {
            has_backlog.store(is_behind.into(), SeqCst);
        }
    }

    pub fn finish(&self) {
        self.ring.control().writer.0.finished.store(1, SeqCst);
    }
}

pub struct Reader {
    ring: Ring,
    read: u64,
    reported: u64,
    /// The cached upper bound of `read`.
    limit: u64,
    /// `limit` is final.
    stopped: bool,
}

impl Reader {
    /// What is in the ring now is all that will be read, even if the writer goes on.
    pub fn refuse_more(&mut self) {
        self.ring.refuse_writes();
        self.available(CAPACITY);
        self.stopped = true;
    }

    /// How many bytes can be read, looking at the shared counter only if fewer than `byte_count` are known.
    pub fn available(&mut self, byte_count: usize) -> usize {
        if self.limit - self.read < byte_count as u64 && !self.stopped {
            let written = self.ring.control().written.0.load(SeqCst);
            self.limit = written.clamp(self.limit, self.read + CAPACITY as u64);
        }
        (self.limit - self.read) as usize
    }

    /// Appends up to `byte_count` bytes.
    pub fn read_into(&mut self, out: &mut Vec<u8>, byte_count: usize) {
        let length = self.available(byte_count).min(byte_count);
        out.reserve(length);
        for (span, count) in self.ring.get_spans(self.read, length) {
            // SAFETY: the span lies inside the mapping, and `out` has capacity for the bytes that it gains.
            unsafe {
                ptr::copy_nonoverlapping(span, out.as_mut_ptr().add(out.len()), count);
                out.set_len(out.len() + count);
            }
        }
        self.read += length as u64;
    }

    /// Publishes the read position, which frees space. Returns true if the writer must be woken.
    pub fn report_progress(&mut self) -> bool {
        self.ring.control().consumed.0.store(self.read, Relaxed);
        if self.read - self.reported < REPORT_BYTES {
            return false;
        }
        self.reported = self.read;
        let control = self.ring.control();
        control.read.0.store(self.read, SeqCst);
        control.writer_waiting.0.load(SeqCst) != 0 && control.writer_waiting.0.swap(0, SeqCst) != 0
    }

    /// Asks to be woken for new bytes. False if `byte_count` have come already.
    pub fn sleep(&mut self, byte_count: usize) -> bool {
        self.ring.control().reader_awake.0.store(0, SeqCst);
        let asleep = self.available(byte_count) < byte_count;
        if !asleep {
            self.wake();
        }
        asleep
    }

    pub fn wake(&self) {
        self.ring.control().reader_awake.0.store(1, Relaxed);
    }

    /// Whether the writer has bytes, in the ring or not, that we have not read.
    pub fn is_behind(&self) -> bool {
        let control = self.ring.control();
        control.writer.0.has_backlog.load(SeqCst) != 0 || control.written.0.load(SeqCst) > self.read
    }

    pub fn writer_finished(&self) -> bool {
        self.ring.control().writer.0.finished.load(Acquire) != 0
    }
}
