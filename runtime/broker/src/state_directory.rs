//! The layout of the state directory.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_sandbox::User;

use crate::mode::Mode;
use crate::process;

/// Distinguishes the directories that the broker created under `bundles/` from the user's own.
const BUNDLE_DIRECTORY_MARKER: &str = ".copy-";

pub struct StateDirectory {
    /// Canonical.
    pub path: PathBuf,
    /// Absolute, with symbolic links unresolved. Those links need the same protection as the directory.
    pub given_path: PathBuf,
    /// The directory of the executables.
    pub runtime_dir: PathBuf,
    /// The mode of intermediate directories, which other users of a system broker must traverse.
    traversable_mode: u32,
}

impl StateDirectory {
    /// Creates the directory if it is missing, and restricts its mode.
    pub fn open(path: &Path, mode: Mode) -> Result<StateDirectory> {
        let action = format!("use the state directory {}", path.display());
        let traversable_mode = if mode == Mode::System { 0o711 } else { 0o700 };
        DirBuilder::new().recursive(true).mode(traversable_mode).create(path).or_internal(&action)?;
        let directory = File::open(path).or_internal(&action)?;
        if directory.metadata().or_internal(&action)?.uid() != rustix::process::geteuid().as_raw() {
            let detail = format!("the state directory {} belongs to another user", path.display());
            return Err(Error::invalid(detail));
        }
        directory.set_permissions(Permissions::from_mode(traversable_mode)).or_internal(&action)?;
        let executable = std::env::current_exe().or_internal("find the executables")?;
        Ok(StateDirectory {
            path: path.canonicalize().or_internal(&action)?,
            given_path: std::path::absolute(path).or_internal(&action)?,
            runtime_dir: executable.with_file_name("").components().collect(),
            traversable_mode,
        })
    }

    pub fn config_path(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub fn store_path(&self) -> PathBuf {
        self.path.join("store.db")
    }

    pub fn model_path(&self) -> PathBuf {
        self.path.join(abilitykit_embedding::FILE_NAME)
    }

    pub fn tools_path(&self) -> PathBuf {
        self.path.join("tools")
    }

    pub fn bundles_path(&self) -> PathBuf {
        self.path.join("bundles")
    }

    /// Holds an app's data, for every user and clone.
    pub fn data_path(&self, bundle: &str) -> PathBuf {
        self.path.join("data").join(bundle)
    }

    pub fn clone_data_path(&self, bundle: &str, clone: u32) -> PathBuf {
        self.data_path(bundle).join(format!("clone-{clone}"))
    }

    pub fn logs_path(&self) -> PathBuf {
        self.path.join("logs")
    }

    pub fn log_path(&self, name: &str) -> PathBuf {
        self.logs_path().join(format!("{name}.log"))
    }

    /// An unused name under [`StateDirectory::bundles_path`].
    pub fn generate_bundle_directory_name(bundle: &str) -> Result<String> {
        let token = process::generate_token().or_internal("generate a directory name")?;
        Ok(format!("{bundle}{BUNDLE_DIRECTORY_MARKER}{token}"))
    }

    /// The existing names from [`StateDirectory::generate_bundle_directory_name`].
    pub fn list_bundle_directories(&self) -> impl Iterator<Item = String> + use<> {
        list_entry_names(&self.bundles_path()).filter(|name| name.contains(BUNDLE_DIRECTORY_MARKER))
    }

    /// Creates a subdirectory that only `owner`, or else the broker's user, can access.
    pub fn create_private_directory(&self, directory: &Path, owner: Option<&User>) -> Result<()> {
        let create = || {
            let parent = directory.parent().unwrap_or(directory);
            DirBuilder::new().recursive(true).mode(self.traversable_mode).create(parent)?;
            let (uid, gid) = owner.map(|user| (user.uid, user.gid)).unzip();
            match DirBuilder::new().mode(0o700).create(directory) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
                _ => std::os::unix::fs::lchown(directory, uid, gid),
            }
        };
        create().or_internal(format_args!("create {}", directory.display()))
    }
}

fn list_entry_names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Opens `path` for appending, and creates it with mode 0600 if it is missing.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// Removes a directory recursively, including subdirectories whose mode denies access.
pub fn remove_directory(path: &Path) -> io::Result<()> {
    if fs::remove_dir_all(path).is_ok() || !path.exists() {
        return Ok(());
    }
    let mut directories = vec![path.to_owned()];
    while let Some(directory) = directories.pop() {
        fs::set_permissions(&directory, Permissions::from_mode(0o700))?;
        for entry in directory.read_dir()?.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(entry.path());
            }
        }
    }
    fs::remove_dir_all(path)
}
