//! The file operations under `fileIo` and `preferences`. The sandbox decides what they may access.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rquickjs::convert::List;
use rquickjs::{Ctx, IntoJs, TypedArray, Value};
use rustix::fs::FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared};
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, XattrFlags};
use serde::Deserialize;
use serde_json::json;

use crate::deadline::poll_deadline;
use crate::file_watch;
use crate::values::{Bytes, as_slice};

/// For one read, whose buffer is outside the engine's memory limit.
const MAX_READ_BYTES: u64 = 256 << 20;
/// The kernel's `XATTR_SIZE_MAX`.
const MAX_ATTRIBUTE_BYTES: usize = 65_536;
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Operation {
    /// With Linux's flags as x86 numbers them, which is how `OpenMode` is defined.
    Open(PathBuf, u32),
    Close(i32),
    Read {
        fd: i32,
        length: u64,
        offset: Option<u64>,
    },
    Write {
        fd: i32,
        offset: Option<u64>,
    },
    Truncate(i32, u64),
    Sync(i32),
    SyncData(i32),
    /// With `lseek`'s offset and whence. Returns the new position.
    Seek(i32, i64, u8),
    Duplicate(i32),
    /// Returns the access mode, as in `OpenMode`.
    GetAccessMode(i32),
    /// Takes an advisory lock, or fails with `EAGAIN`.
    TryLock {
        fd: i32,
        exclusive: bool,
    },
    Unlock(i32),
    StatOpen(i32),
    Stat(PathBuf),
    StatLink(PathBuf),
    Access(PathBuf, u32),
    List(PathBuf),
    MakeDirectory {
        path: PathBuf,
        recursive: bool,
    },
    RemoveTree(PathBuf),
    RemoveEmptyDirectory(PathBuf),
    Unlink(PathBuf),
    CreateSymlink(PathBuf, PathBuf),
    ReadSymlink(PathBuf),
    /// Returns the absolute path without links.
    Resolve(PathBuf),
    /// With milliseconds since the epoch.
    SetModifiedTime(PathBuf, f64),
    GetAttribute(PathBuf, String),
    SetAttribute(PathBuf, String),
    /// With inotify's event mask. Returns the descriptor to read the events from.
    Watch(PathBuf, u32),
    ReadEvents(i32),
    Unwatch(i32),
    Rename(PathBuf, PathBuf),
    Copy(PathBuf, PathBuf),
    /// Opens a file or directory and waits for its exclusive lock. Returns the descriptor.
    Lock(PathBuf),
    /// Takes a shared lock. Returns whether no other process holds a lock on the file.
    LockShared(i32),
    /// Returns the file's content, or null if it does not exist.
    ReadIfExists(PathBuf),
    /// Replaces the file atomically; with `durable`, the new content is on disk when this returns.
    Replace {
        path: PathBuf,
        durable: bool,
    },
}

enum Output {
    Bytes(Vec<u8>),
    Json(serde_json::Value),
}

/// Returns bytes, JSON text, or the errno and its text.
pub fn run_operation<'js>(
    ctx: Ctx<'js>,
    operation: String,
    data: Option<Bytes<'js>>,
) -> rquickjs::Result<Value<'js>> {
    let operation = serde_json::from_str(&operation).map_err(|_| rustix::io::Errno::INVAL.into());
    match operation.and_then(|operation| perform_operation(operation, data.as_ref().map_or(&[], as_slice))) {
        Ok(Output::Bytes(bytes)) => TypedArray::<u8>::new_copy(ctx.clone(), bytes)?.into_js(&ctx),
        Ok(Output::Json(value)) => value.to_string().into_js(&ctx),
        Err(cause) => List((cause.raw_os_error().unwrap_or(0), cause.to_string())).into_js(&ctx),
    }
}

/// Scripts hold descriptors as numbers, as they do on OpenHarmony.
pub fn borrow_file(fd: i32) -> io::Result<ManuallyDrop<File>> {
    if fd < 0 {
        return Err(rustix::io::Errno::BADF.into());
    }
    // SAFETY: it is not dropped here. A descriptor that the script does not own affects only its own process.
    Ok(ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }))
}

fn perform_operation(operation: Operation, data: &[u8]) -> io::Result<Output> {
    Ok(Output::Json(match operation {
        Operation::Open(path, mode) => {
            json!(rustix::fs::open(path, convert_open_flags(mode), Mode::from_raw_mode(0o666))?.into_raw_fd())
        }
        Operation::Close(fd) => {
            let file = borrow_file(fd)?;
            file.metadata()?;
            drop(ManuallyDrop::into_inner(file));
            json!(null)
        }
        Operation::Read { fd, length, offset } => {
            return read_range(&*borrow_file(fd)?, length, offset).map(Output::Bytes);
        }
        Operation::Write { fd, offset: Some(offset) } => {
            borrow_file(fd)?.write_all_at(data, offset).map(|()| json!(data.len()))?
        }
        Operation::Write { fd, offset: None } => {
            borrow_file(fd)?.write_all(data).map(|()| json!(data.len()))?
        }
        Operation::Truncate(fd, length) => json!(borrow_file(fd)?.set_len(length)?),
        Operation::Sync(fd) => json!(borrow_file(fd)?.sync_all()?),
        Operation::SyncData(fd) => json!(borrow_file(fd)?.sync_data()?),
        Operation::Seek(fd, offset, whence) => {
            let target = match (whence, offset.try_into()) {
                (0, Ok(position)) => SeekFrom::Start(position),
                (1, _) => SeekFrom::Current(offset),
                (2, _) => SeekFrom::End(offset),
                _ => return Err(rustix::io::Errno::INVAL.into()),
            };
            json!(borrow_file(fd)?.seek(target)?)
        }
        Operation::Duplicate(fd) => json!(borrow_file(fd)?.try_clone()?.into_raw_fd()),
        Operation::GetAccessMode(fd) => {
            json!((rustix::fs::fcntl_getfl(&*borrow_file(fd)?)? & OFlags::RWMODE).bits())
        }
        Operation::TryLock { fd, exclusive } => {
            let kind = if exclusive { NonBlockingLockExclusive } else { NonBlockingLockShared };
            json!(rustix::fs::flock(&*borrow_file(fd)?, kind)?)
        }
        Operation::Unlock(fd) => json!(borrow_file(fd)?.unlock()?),
        Operation::StatOpen(fd) => describe_metadata(&borrow_file(fd)?.metadata()?),
        Operation::Stat(path) => describe_metadata(&path.metadata()?),
        Operation::StatLink(path) => describe_metadata(&path.symlink_metadata()?),
        Operation::Access(path, mode) => {
            json!(rustix::fs::access(path, rustix::fs::Access::from_bits_truncate(mode as _))?)
        }
        Operation::List(path) => {
            let names = path.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            json!(names.collect::<io::Result<std::collections::BTreeSet<_>>>()?)
        }
        Operation::MakeDirectory { path, recursive } => {
            path.parent().filter(|_| recursive).map(fs::create_dir_all).transpose()?;
            json!(fs::create_dir(path)?)
        }
        Operation::RemoveTree(path) => json!(fs::remove_dir_all(path)?),
        Operation::Unlink(path) => json!(fs::remove_file(path)?),
        Operation::RemoveEmptyDirectory(path) => json!(fs::remove_dir(path)?),
        Operation::CreateSymlink(target, path) => json!(std::os::unix::fs::symlink(target, path)?),
        Operation::ReadSymlink(path) => json!(path.read_link()?.to_string_lossy()),
        Operation::Resolve(path) => json!(path.canonicalize()?.to_string_lossy()),
        Operation::SetModifiedTime(path, time_ms) => json!(set_modified_time(&path, time_ms)?),
        Operation::GetAttribute(path, name) => {
            let mut value = Vec::with_capacity(MAX_ATTRIBUTE_BYTES);
            rustix::fs::getxattr(path, name, rustix::buffer::spare_capacity(&mut value))?;
            return Ok(Output::Bytes(value));
        }
        Operation::SetAttribute(path, name) => {
            json!(rustix::fs::setxattr(path, name, data, XattrFlags::empty())?)
        }
        Operation::Watch(path, mask) => json!(file_watch::add_watch(&path, mask)?.into_raw_fd()),
        Operation::ReadEvents(fd) => json!(file_watch::read_events(&*borrow_file(fd)?)?),
        Operation::Unwatch(fd) => json!(file_watch::remove_watch(&*borrow_file(fd)?)),
        Operation::Rename(from, to) => json!(fs::rename(from, to)?),
        Operation::Copy(from, to) => {
            let get_identity = |path: &Path| path.metadata().map(|status| (status.dev(), status.ino()));
            // The copy would truncate its source.
            if get_identity(&to).ok() == Some(get_identity(&from)?) {
                return Err(rustix::io::Errno::INVAL.into());
            }
            json!(fs::copy(from, to)?)
        }
        Operation::Lock(path) => json!(wait_for_lock(&path)?.into_raw_fd()),
        Operation::LockShared(fd) => {
            let file = borrow_file(fd)?;
            let is_only_holder = file.try_lock().is_ok();
            file.lock_shared().map(|()| json!(is_only_holder))?
        }
        Operation::ReadIfExists(path) => match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => json!(null),
            file => return read_range(&file?, u64::MAX, None).map(Output::Bytes),
        },
        Operation::Replace { path, durable } => json!(replace_file(&path, data, durable)?),
    }))
}

fn convert_open_flags(mode: u32) -> OFlags {
    let flags_by_bit = [
        (0o1, OFlags::WRONLY),
        (0o2, OFlags::RDWR),
        (0o100, OFlags::CREATE),
        (0o1000, OFlags::TRUNC),
        (0o2000, OFlags::APPEND),
        (0o4000, OFlags::NONBLOCK),
        (0o10000, OFlags::SYNC),
        (0o200000, OFlags::DIRECTORY),
        (0o400000, OFlags::NOFOLLOW),
    ];
    flags_by_bit
        .into_iter()
        .filter(|(bit, _)| mode & bit != 0)
        .fold(OFlags::CLOEXEC, |flags, (_, flag)| flags | flag)
}

/// Reading at an offset preserves the file position.
fn read_range(mut file: &File, length: u64, offset: Option<u64>) -> io::Result<Vec<u8>> {
    let position = offset.map(|offset| {
        file.stream_position().and_then(|position| file.seek(SeekFrom::Start(offset)).and(Ok(position)))
    });
    let (position, mut bytes) = (position.transpose()?, Vec::new());
    file.take(length.min(MAX_READ_BYTES + 1)).read_to_end(&mut bytes)?;
    position.map(|position| file.seek(SeekFrom::Start(position))).transpose()?;
    if bytes.len() as u64 > MAX_READ_BYTES { Err(rustix::io::Errno::FBIG.into()) } else { Ok(bytes) }
}

/// Sets the access time again, or inotify would report a change of content rather than of attributes.
fn set_modified_time(path: &Path, time_ms: f64) -> io::Result<()> {
    let metadata = path.metadata()?;
    let time = Duration::try_from_secs_f64(time_ms / 1000.0).map_err(|_| rustix::io::Errno::INVAL)?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: metadata.atime(), tv_nsec: metadata.atime_nsec() as _ },
        last_modification: Timespec { tv_sec: time.as_secs() as _, tv_nsec: (time_ms % 1000.0 * 1e6) as _ },
    };
    Ok(rustix::fs::utimensat(rustix::fs::CWD, path, &times, AtFlags::empty())?)
}

fn describe_metadata(metadata: &Metadata) -> serde_json::Value {
    json!({
        "dev": metadata.dev().to_string(),
        "ino": metadata.ino().to_string(),
        "mode": metadata.mode(),
        "uid": metadata.uid(),
        "gid": metadata.gid(),
        "size": metadata.len(),
        "atime": metadata.atime(),
        "mtime": metadata.mtime(),
        "ctime": metadata.ctime(),
        "nanoseconds": [metadata.atime_nsec(), metadata.mtime_nsec(), metadata.ctime_nsec()],
    })
}

/// Polls, because a blocking `flock` would ignore the call's deadline.
fn wait_for_lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if poll_deadline() => return Err(rustix::io::Errno::AGAIN.into()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL_INTERVAL),
        }
    }
}

fn replace_file(path: &Path, data: &[u8], is_durable: bool) -> io::Result<()> {
    let temporary_path = path.with_added_extension("new");
    let mut file = File::create(&temporary_path)?;
    file.write_all(data)
        .and_then(|()| if is_durable { file.sync_all() } else { Ok(()) })
        .inspect_err(|_| drop(fs::remove_file(&temporary_path)))?;
    fs::rename(temporary_path, path)?;
    if is_durable { File::open(path.parent().unwrap_or(path))?.sync_all() } else { Ok(()) }
}
