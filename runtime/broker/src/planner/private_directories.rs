//! A project's private home and temporary directories, which are kept in the state directory.
//!
//! Commands can put anything in them, so nothing here follows a symbolic link.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use crate::process;
use crate::state_directory::StateDirectory;

pub const HOME: &str = "home";
pub const TMP: &str = "tmp";
/// The host's shared directories, each with the private one that replaces it.
pub const TEMPORARY_DIRECTORIES: [(&str, &str); 3] =
    [("/tmp", TMP), ("/var/tmp", "var-tmp"), ("/dev/shm", "shm")];
/// Holds the project's root. Its modification time is the last use.
const ROOT_FILE: &str = "root";
/// Holds the settings as they were last provided, so that a command's own edits stay until the user's change.
const PROVIDED_DIRECTORY: &str = "provided";
const EXPIRY_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const DIRECTORY_FLAGS: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct PrivateDirectories {
    pub path: PathBuf,
    directory: OwnedFd,
}

pub enum CleanScope<'a> {
    /// The projects at or below this directory, and the one that contains it.
    Project(&'a Path),
    All,
    Expired,
}

/// The directory that holds the projects of one user, or of one app for that user.
pub fn get_owner_directory(state: &StateDirectory, bundle: Option<&str>, account: u32) -> PathBuf {
    bundle
        .map_or(state.path.clone(), |bundle| state.data_path(bundle))
        .join("projects")
        .join(format!("user-{account}"))
}

/// The directories to remove for `scope`. Without `account`, those of every user.
pub fn list_project_directories(state_path: &Path, account: Option<u32>, scope: &CleanScope) -> Vec<PathBuf> {
    let list_children =
        |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_selected = |project: &PathBuf| {
        let root_file = project.join(ROOT_FILE);
        let Some(status) = root_file.symlink_metadata().ok().filter(|status| status.is_file()) else {
            return false;
        };
        match scope {
            CleanScope::All => true,
            CleanScope::Expired => {
                status.modified().is_ok_and(|used| used.elapsed().is_ok_and(|age| age > EXPIRY_AGE))
            }
            CleanScope::Project(directory) => std::fs::read(root_file).is_ok_and(|root| {
                let root = PathBuf::from(OsString::from_vec(root));
                root.starts_with(directory) || (root.parent().is_some() && directory.starts_with(root))
            }),
        }
    };
    list_children(state_path.join("data"))
        .chain([state_path.to_owned()])
        .flat_map(|owner| list_children(owner.join("projects")))
        .filter(|user| account.is_none_or(|account| user.ends_with(format!("user-{account}"))))
        .flat_map(list_children)
        .filter(|project| !project.is_symlink() && is_selected(project))
        .collect()
}

/// The link in the host's `/tmp` that may lead to the temporary directory in `project_directory`.
pub fn get_short_link(project_directory: &Path) -> PathBuf {
    format!(
        "/tmp/.abilitykit-{}",
        format_digest(Sha256::digest(project_directory.as_os_str().as_encoded_bytes()))
    )
    .into()
}

pub fn format_digest(digest: impl AsRef<[u8]>) -> String {
    digest.as_ref()[..10].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl PrivateDirectories {
    pub fn open(owner_directory: &Path, project_root: &Path) -> io::Result<PrivateDirectories> {
        let root = project_root.as_os_str().as_encoded_bytes();
        let name = format_digest(Sha256::digest(root));
        let directory =
            open_subdirectory(&fs::open(owner_directory, DIRECTORY_FLAGS, Mode::empty())?, name.as_ref())?;
        for name in TEMPORARY_DIRECTORIES.iter().map(|(_, name)| *name).chain([HOME]) {
            open_subdirectory(&directory, name.as_ref())?;
        }
        let private = PrivateDirectories { path: owner_directory.join(name), directory };
        let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        match fs::utimensat(
            &private.directory,
            ROOT_FILE,
            &fs::Timestamps { last_access: now, last_modification: now },
            AtFlags::SYMLINK_NOFOLLOW,
        ) {
            Err(Errno::NOENT) => private.write_file(ROOT_FILE.as_ref(), root)?,
            result => result?,
        }
        Ok(private)
    }

    /// `files` are relative to the home. Those that were provided before and are not now, are removed.
    pub fn provide_files(
        &self,
        files: &BTreeMap<PathBuf, String>,
        known_names: impl Iterator<Item = &'static str>,
    ) -> io::Result<()> {
        for (name, content) in files {
            let (record, file) = (Path::new(PROVIDED_DIRECTORY).join(name), Path::new(HOME).join(name));
            let is_current =
                std::fs::read(self.path.join(&record)).is_ok_and(|provided| provided == content.as_bytes());
            if !is_current || !self.path.join(&file).symlink_metadata().is_ok_and(|status| status.is_file()) {
                self.write_file(&file, content.as_bytes())?;
                self.write_file(&record, content.as_bytes())?;
            }
        }
        for name in known_names.map(Path::new).filter(|name| !files.contains_key(*name)) {
            if fs::unlinkat(&self.directory, Path::new(PROVIDED_DIRECTORY).join(name), AtFlags::empty())
                .is_ok()
            {
                let (parent, name) = self.open_parent(&Path::new(HOME).join(name))?;
                let _ = fs::unlinkat(parent, name, AtFlags::empty());
            }
        }
        Ok(())
    }

    pub fn create_mount_point(&self, relative: &Path, is_directory: bool) -> io::Result<()> {
        let (parent, name) = self.open_parent(relative)?;
        if is_directory {
            return open_subdirectory(&parent, &name).map(drop);
        }
        if get_file_type(&parent, &name) != Some(FileType::RegularFile) {
            remove_obstacle(&parent, &name)?;
            fs::mknodat(&parent, &name, FileType::RegularFile, Mode::RUSR, 0)?;
        }
        Ok(())
    }

    pub fn create_link(&self, relative: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.open_parent(relative)?;
        if !fs::readlinkat(&parent, &name, Vec::new())
            .is_ok_and(|old| old.as_bytes() == target.as_os_str().as_encoded_bytes())
        {
            remove_obstacle(&parent, &name)?;
            fs::symlinkat(target, &parent, &name)?;
        }
        Ok(())
    }

    /// A running command sees the old content or the new, never a part.
    fn write_file(&self, relative: &Path, content: &[u8]) -> io::Result<()> {
        let (parent, name) = self.open_parent(relative)?;
        let temporary = format!("new-{}", process::generate_token()?);
        let file = fs::openat(
            &self.directory,
            &temporary,
            OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
            Mode::RUSR | Mode::WUSR,
        )?;
        if get_file_type(&parent, &name) == Some(FileType::Directory) {
            remove_obstacle(&parent, &name)?;
        }
        std::fs::File::from(file)
            .write_all(content)
            .and_then(|()| Ok(fs::renameat(&self.directory, &temporary, &parent, &name)?))
            .inspect_err(|_| _ = fs::unlinkat(&self.directory, &temporary, AtFlags::empty()))
    }

    fn open_parent(&self, relative: &Path) -> io::Result<(OwnedFd, OsString)> {
        let mut names = relative.iter();
        let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
        Ok((
            names.try_fold(self.directory.try_clone()?, |parent, name| open_subdirectory(&parent, name))?,
            name.into(),
        ))
    }
}

/// Creates the directory if necessary.
fn open_subdirectory(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    match fs::openat(parent, name, DIRECTORY_FLAGS, Mode::empty()) {
        Err(Errno::NOENT) => {}
        Err(Errno::NOTDIR | Errno::LOOP) => remove_obstacle(parent, name)?,
        directory => return Ok(directory?),
    }
    fs::mkdirat(parent, name, Mode::RWXU)?;
    Ok(fs::openat(parent, name, DIRECTORY_FLAGS, Mode::empty())?)
}

fn get_file_type(parent: &OwnedFd, name: &OsStr) -> Option<FileType> {
    Some(FileType::from_raw_mode(fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok()?.st_mode))
}

/// Frees a name. What may hold a command's data is renamed rather than deleted.
fn remove_obstacle(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match get_file_type(parent, name) {
        None => Ok(()),
        Some(FileType::Symlink) => Ok(fs::unlinkat(parent, name, AtFlags::empty())?),
        Some(FileType::Directory) if fs::unlinkat(parent, name, AtFlags::REMOVEDIR).is_ok() => Ok(()),
        Some(_) => Ok(fs::renameat(
            parent,
            name,
            parent,
            Path::new(name).with_added_extension(process::generate_token()?),
        )?),
    }
}
