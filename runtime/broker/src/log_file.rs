//! An append-only file of bounded size. When it is full it is renamed to `NAME.1`, and a new one begins.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::state_directory::open_private_file;

const MAX_BYTES: u64 = 8 << 20;

pub struct LogFile {
    path: PathBuf,
    /// The open file and its inode number.
    file: Option<(File, u64)>,
}

impl LogFile {
    pub fn new(path: PathBuf) -> LogFile {
        LogFile { path, file: None }
    }

    /// Appends all of `bytes` or nothing, so that a full disk leaves no partial line.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut metadata = self.path.metadata().ok();
        if metadata.take_if(|metadata| metadata.len() + bytes.len() as u64 > MAX_BYTES).is_some() {
            std::fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        // The inode also differs after logrotate has renamed the file.
        let current_inode = metadata.as_ref().map(MetadataExt::ino);
        let (file, _) = match self.file.take().filter(|(_, inode)| Some(*inode) == current_inode) {
            Some(open_file) => self.file.insert(open_file),
            None => {
                let file = open_private_file(&self.path)?;
                let inode = file.metadata()?.ino();
                self.file.insert((file, inode))
            }
        };
        file.write_all(bytes).inspect_err(|_| _ = file.set_len(metadata.map_or(0, |metadata| metadata.len())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_two_files_of_bounded_size() {
        let directory = tempfile::tempdir().unwrap();
        let mut log = LogFile::new(directory.path().join("log"));
        for byte in 1..=5 {
            log.append(&vec![byte; 3 << 20]).unwrap();
        }
        let read_blocks = |name| {
            let mut bytes = std::fs::read(directory.path().join(name)).unwrap();
            bytes.dedup();
            bytes
        };
        assert_eq!(read_blocks("log.1"), [3, 4]);
        assert_eq!(read_blocks("log"), [5]);
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }
}
