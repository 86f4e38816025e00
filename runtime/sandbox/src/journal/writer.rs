//! Appends records to a journal.
//!
//! Content is copied. A hard link would be cheaper for a large file, but a process that has the file open could
//! still change it, and at level `full` the store is on another mount.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use abilitykit::model::changes::UnsavedReason;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::files::open_for_reading;
use super::record::{Extent, Record};

/// A file up to this size is appended with its record in one write.
const MAX_BUFFERED_BYTES: u64 = 128 << 10;
/// Content leaves this much of the disk for the records that report it as unsaved.
const RESERVED_DISK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JournalLimits {
    pub max_file_bytes: u64,
    pub max_journal_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrackingOptions {
    /// Changes at and below these paths are recorded.
    pub roots: Vec<PathBuf>,
    pub limits: JournalLimits,
}

pub struct JournalWriter {
    file: File,
    length: u64,
    limits: JournalLimits,
    buffer: Vec<u8>,
    /// The last bytes of the journal, which are not in the file yet.
    deferred: Vec<u8>,
    /// The disk is known to have room until the journal has this length.
    checked_length: u64,
}

impl JournalWriter {
    /// `length` is the offset at which the complete records of `file` end.
    pub fn new(file: File, length: u64, limits: JournalLimits) -> JournalWriter {
        JournalWriter { file, length, limits, buffer: Vec::new(), deferred: Vec::new(), checked_length: 0 }
    }

    /// Appends `record` with `content`, unless it is marked as unsaved, and sets its extent.
    pub fn append(&mut self, record: &mut Record, content: &[u8]) -> io::Result<()> {
        if record.content.is_ok() {
            return self.append_from(record, content, content.len() as u64);
        }
        self.append_from(record, io::empty(), 0)
    }

    /// Appends `record` without content. The next other append or [`JournalWriter::flush`] writes it.
    pub fn append_deferred(&mut self, record: &Record) {
        record.encode_prefix(&mut self.deferred);
        self.length += record.get_prefix_length();
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let deferred = std::mem::take(&mut self.deferred);
        let offset = self.length - deferred.len() as u64;
        self.file.write_all_at(&deferred, offset).inspect_err(|_| {
            self.length = offset;
            let _ = self.file.set_len(offset);
        })
    }

    /// Appends `record` with the content of `name`, or else with the reason why that could not be saved.
    pub fn save_file(&mut self, record: &mut Record, parent: BorrowedFd, name: &OsStr) -> io::Result<()> {
        let reason = match record.status.map(|status| (status.get_type(), status.identity.size)) {
            Some((FileType::RegularFile, size @ 1..)) => {
                let saved = self.check_capacity(size).and_then(|()| {
                    let file = open_for_reading(parent, name).map_err(|_| UnsavedReason::IoError)?;
                    self.append_from(record, file, size).map_err(|cause| match cause.kind() {
                        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => UnsavedReason::DiskFull,
                        _ => UnsavedReason::IoError,
                    })
                });
                let Err(reason) = saved else { return Ok(()) };
                reason
            }
            Some((FileType::Symlink, _)) => match rustix::fs::readlinkat(parent, name, Vec::new()) {
                Ok(target) => return self.append(record, target.as_bytes()),
                Err(_) => UnsavedReason::IoError,
            },
            _ => return self.append(record, &[]),
        };
        record.content = Err(reason);
        self.append(record, &[])
    }

    pub fn check_capacity(&mut self, size: u64) -> Result<(), UnsavedReason> {
        if size > self.limits.max_file_bytes {
            Err(UnsavedReason::FileTooLarge)
        } else if self.length + size > self.limits.max_journal_bytes {
            Err(UnsavedReason::StoreFull)
        } else if self.length + size <= self.checked_length {
            Ok(())
        } else {
            self.check_disk(size)
        }
    }

    /// One query covers many small files.
    fn check_disk(&mut self, size: u64) -> Result<(), UnsavedReason> {
        let disk = rustix::fs::fstatvfs(&self.file).ok().filter(|disk| disk.f_blocks > 0);
        let free_bytes = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let usable_bytes = free_bytes.saturating_sub(RESERVED_DISK_BYTES);
        self.checked_length = self.length + usable_bytes.min(RESERVED_DISK_BYTES / 2);
        if size <= usable_bytes { Ok(()) } else { Err(UnsavedReason::DiskFull) }
    }

    fn append_from(&mut self, record: &mut Record, mut source: impl Read, length: u64) -> io::Result<()> {
        self.flush()?;
        let offset = self.length + record.get_prefix_length();
        record.content = record.content.and(Ok(Extent { offset, length }));
        self.buffer.clear();
        record.encode_prefix(&mut self.buffer);
        let write = || {
            if length <= MAX_BUFFERED_BYTES {
                let prefix_length = self.buffer.len();
                self.buffer.resize(prefix_length + length as usize, 0);
                source.read_exact(&mut self.buffer[prefix_length..])?;
            } else {
                // The prefix is written last, so that a partial copy is not a record.
                self.file.seek(SeekFrom::Start(offset))?;
                if io::copy(&mut source.take(length), &mut self.file)? < length {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            self.file.write_all_at(&self.buffer, self.length)
        };
        write().inspect_err(|_| _ = self.file.set_len(self.length))?;
        self.length = offset + length;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{RecordKind, read_records};

    #[test]
    fn reads_only_the_complete_records_of_a_truncated_journal() {
        let file = File::from(rustix::fs::memfd_create("journal", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        let limits = JournalLimits { max_file_bytes: 0, max_journal_bytes: 0 };
        let mut writer = JournalWriter::new(file.try_clone().unwrap(), 0, limits);
        let ends = ["/a", "/b/c"].map(|path| {
            writer.append(&mut Record::new(RecordKind::Before, path.into()), b"content").unwrap();
            writer.length
        });
        for length in (0..=ends[1]).rev() {
            file.set_len(length).unwrap();
            let (records, end) = read_records(&file).unwrap();
            let complete: Vec<_> = ends.into_iter().filter(|end| *end <= length).collect();
            assert_eq!(records.len(), complete.len());
            assert_eq!(end, complete.last().copied().unwrap_or(0));
        }
    }
}
