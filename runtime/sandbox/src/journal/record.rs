//! The journal's format. A record is 14 little-endian 64-bit words, a digest, a path, and then its content.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::SystemTime;

use abilitykit::model::changes::UnsavedReason;

use super::files::{FileIdentity, FileStatus};

const WORD_COUNT: usize = 14;
const FIXED_BYTES: usize = WORD_COUNT * 8 + size_of::<Digest>();
const MAX_PATH_BYTES: u64 = 1 << 20;

pub type Digest = [u8; 32];

/// In the order in which they appear. 0 is not a kind, so a record that was not completed ends the journal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordKind {
    /// Its content is the broker's description of the change set.
    Header = 1,
    Before = 2,
    /// Something at or below the path was changed without a record.
    Gap = 3,
    /// No process of the job is left.
    End = 4,
    After = 5,
}

/// What the sandbox's rules said about a path when it was recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// The job could move it but not read it, so a diff must not show it.
    pub is_hidden: bool,
    /// It was a git hook or git configuration already.
    pub is_git_file: bool,
}

/// A range of bytes in the journal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub offset: u64,
    pub length: u64,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub kind: RecordKind,
    /// Absolute, and without symbolic links before the last component.
    pub path: PathBuf,
    pub time_ns: u64,
    pub marks: Marks,
    /// `None` if the path does not exist.
    pub status: Option<FileStatus>,
    /// A file's bytes, or a link's target.
    pub content: Result<Extent, UnsavedReason>,
    pub digest: Option<Digest>,
}

pub fn get_time_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

impl Record {
    pub fn new(kind: RecordKind, path: PathBuf) -> Record {
        let (marks, content) = (Marks::default(), Ok(Extent::default()));
        Record { kind, path, time_ns: get_time_ns(), marks, status: None, content, digest: None }
    }

    /// The number of bytes that precede the content.
    pub(super) fn get_prefix_length(&self) -> u64 {
        (FIXED_BYTES + self.path.as_os_str().len()) as u64
    }

    pub(super) fn encode_prefix(&self, buffer: &mut Vec<u8>) {
        let path = self.path.as_os_str().as_bytes();
        let status = self.status.map_or([0; 8], |status| {
            let FileIdentity { device, inode, size, modified_ns } = status.identity;
            let owner = u64::from(status.uid) << 32 | u64::from(status.gid);
            [
                status.raw_mode.into(),
                owner,
                status.link_count,
                status.changed_ns,
                device,
                inode,
                size,
                modified_ns,
            ]
        });
        let words = [
            self.kind as u64,
            path.len() as u64,
            self.content.map_or(0, |extent| extent.length),
            self.content.err().map_or(0, |reason| reason as u64),
            self.time_ns,
            u64::from(self.marks.is_hidden) | u64::from(self.marks.is_git_file) << 1,
        ];
        words.iter().chain(&status).for_each(|word| buffer.extend_from_slice(&word.to_le_bytes()));
        buffer.extend_from_slice(&self.digest.unwrap_or_default());
        buffer.extend_from_slice(path);
    }
}

/// Returns the complete records, and the offset at which they end.
pub fn read_records(file: &File) -> io::Result<(Vec<Record>, u64)> {
    let (file_length, mut reader) = (file.metadata()?.len(), BufReader::with_capacity(64 << 10, file));
    let (mut records, mut offset) = (Vec::new(), 0);
    reader.rewind()?;
    while let Some((record, end)) = read_record(&mut reader, offset, file_length)? {
        records.push(record);
        offset = end;
    }
    Ok((records, offset))
}

fn read_record(
    reader: &mut BufReader<&File>,
    offset: u64,
    file_length: u64,
) -> io::Result<Option<(Record, u64)>> {
    use RecordKind::*;
    if file_length - offset < FIXED_BYTES as u64 {
        return Ok(None);
    }
    let (mut words, mut digest) = ([[0; 8]; WORD_COUNT], Digest::default());
    reader.read_exact(words.as_flattened_mut())?;
    reader.read_exact(&mut digest)?;
    let [kind, path_length, length, reason, time_ns, marks, status @ ..] = words.map(u64::from_le_bytes);
    let [raw_mode, owner, link_count, changed_ns, device, inode, size, modified_ns] = status;
    let content_offset = (offset + FIXED_BYTES as u64).saturating_add(path_length);
    let end = content_offset.saturating_add(length);
    let kind = [Header, Before, Gap, End, After].into_iter().find(|known| *known as u64 == kind);
    let Some(kind) = kind.filter(|_| path_length <= MAX_PATH_BYTES && end <= file_length) else {
        return Ok(None);
    };
    let mut path = vec![0; path_length as usize];
    reader.read_exact(&mut path)?;
    reader.seek_relative(length as i64)?;
    let record = Record {
        kind,
        path: OsString::from_vec(path).into(),
        time_ns,
        marks: Marks { is_hidden: marks & 1 != 0, is_git_file: marks & 2 != 0 },
        status: (raw_mode != 0).then_some(FileStatus {
            identity: FileIdentity { device, inode, size, modified_ns },
            raw_mode: raw_mode as u32,
            uid: (owner >> 32) as u32,
            gid: owner as u32,
            link_count,
            changed_ns,
        }),
        content: UnsavedReason::from_repr(reason as u32)
            .map_or(Ok(Extent { offset: content_offset, length }), Err),
        digest: (digest != Digest::default()).then_some(digest),
    };
    Ok(Some((record, end)))
}
