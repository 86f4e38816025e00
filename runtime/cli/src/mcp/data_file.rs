//! A file in memory that the server shares with one command, apart from its standard streams.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use abilitykit::model::{OrInternal, Result};
use rustix::fs::{MemfdFlags, memfd_create};

pub struct DataFile(File);

impl DataFile {
    pub fn new(content: &[u8]) -> Result<DataFile> {
        let file = File::from(memfd_create("data", MemfdFlags::CLOEXEC).or_internal("create a data file")?);
        file.write_all_at(content, 0).or_internal("write a data file")?;
        Ok(DataFile(file))
    }

    pub fn duplicate(&self) -> Result<OwnedFd> {
        self.0.try_clone().map(Into::into).or_internal("duplicate a data file")
    }

    /// Returns `None` if the content exceeds `max_bytes`.
    pub fn read_content(&self, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        let byte_count = self.0.metadata().or_internal("read a data file")?.len();
        if byte_count > max_bytes as u64 {
            return Ok(None);
        }
        let mut content = vec![0; byte_count as usize];
        self.0.read_exact_at(&mut content, 0).or_internal("read a data file")?;
        Ok(Some(content))
    }
}
