//! Reads a skill's files. The server is not confined, so this must give away nothing that the sandbox hides.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use abilitykit_bundle::skill_md;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use walkdir::WalkDir;

/// The limits of the Skills extension for one skill.
pub const MAX_FILES: usize = 512;
pub const MAX_BYTES: u64 = 16 << 20;

pub struct SkillDirectory(File);

impl SkillDirectory {
    /// Refuses a directory that overlaps one of `guarded_paths`, where commands can write or must not read.
    pub fn open(path: &Path, guarded_paths: &[PathBuf]) -> io::Result<SkillDirectory> {
        let directory = SkillDirectory(
            rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into(),
        );
        let overlaps = |path: &Path| {
            guarded_paths.iter().any(|guarded| path.starts_with(guarded) || guarded.starts_with(path))
        };
        if overlaps(path) || overlaps(&directory.get_fd_path().read_link()?) {
            return Err(io::Error::other(
                "it is in a directory that commands can write, or that has denied paths",
            ));
        }
        directory.open_file(skill_md::FILE_NAME)?;
        Ok(directory)
    }

    /// The relative path and the size of each file, sorted. It stops at one more than [`MAX_FILES`].
    pub fn list_files(&self) -> Vec<(String, u64)> {
        let root = self.get_fd_path();
        let walk = WalkDir::new(&root).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| !entry.file_name().to_str().is_none_or(is_excluded));
        let files = entries.flatten().filter_map(|entry| {
            let path = entry.path().strip_prefix(&root).ok()?.to_str()?;
            Some((path.to_owned(), self.open_file(path).ok()?.metadata().ok()?.len()))
        });
        files.take(MAX_FILES + 1).collect()
    }

    pub fn read_file(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("it is over {MAX_BYTES} bytes")));
        }
        Ok(bytes)
    }

    fn open_file(&self, path: &str) -> io::Result<File> {
        if path.split('/').any(is_excluded) {
            return Err(io::Error::other("it is hidden, or outside the skill's directory"));
        }
        // Opening a FIFO would block.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = match openat2(&self.0, path, flags, Mode::empty(), ResolveFlags::BENEATH) {
            Err(rustix::io::Errno::XDEV) => {
                return Err(io::Error::other("it is outside the skill's directory"));
            }
            result => File::from(result?),
        };
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    fn get_fd_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// A hidden file, such as `.env`, may hold a script's credentials. Installed packages are no part of a skill.
fn is_excluded(name: &str) -> bool {
    name.starts_with('.') || name == "node_modules" || name == "__pycache__"
}
