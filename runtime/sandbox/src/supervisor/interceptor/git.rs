//! The files with which a command could make the user's git run a program: hooks and configuration.
//!
//! A `.git` file can point git at any directory that has `HEAD`, `objects` and `refs`, so every such directory
//! is protected, whatever its name. A directory is checked when it is about to become one.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashSet;
use rustix::fs::{self, AtFlags, CWD, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::guard::Intent;
use crate::bounded_read::{MAX_FILE_BYTES, read_bounded_file};
use crate::git_config::{ConfigEntry, format_entries, parse_entries};

const MARKERS: [&str; 3] = ["HEAD", "objects", "refs"];

#[derive(Clone, Copy, PartialEq)]
pub enum GitFileKind {
    Config,
    /// `commondir`, which makes git use another directory's configuration and hooks.
    Redirect,
    HooksDirectory,
    SampleHook,
    Hook,
}

pub struct GitFile<'a> {
    pub kind: GitFileKind,
    pub git_directory: &'a Path,
    /// The protected entry of `git_directory` that holds the file.
    pub top: &'a Path,
}

impl GitFileKind {
    /// `git init` and `git clone` need these. Configuration is replaced by [`replace_config`].
    pub fn allows(self, intent: Intent, path: &Path) -> bool {
        match (self, intent) {
            (GitFileKind::Config, Intent::ChangeMode) => true,
            (GitFileKind::HooksDirectory, Intent::CreateDirectory | Intent::ChangeMode) => true,
            (GitFileKind::HooksDirectory, Intent::Remove) => is_inert_hooks_directory(path),
            (GitFileKind::SampleHook, Intent::Write | Intent::ChangeMode | Intent::Remove) => true,
            _ => false,
        }
    }
}

fn has_name(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

pub fn is_named_git(path: &Path) -> bool {
    has_name(path, ".git")
}

pub fn is_git_directory(directory: &Path) -> bool {
    is_named_git(directory) || MARKERS.iter().all(|marker| directory.join(marker).symlink_metadata().is_ok())
}

/// Whether `path` is a hook or a configuration file of a git directory.
pub fn is_git_file(path: &Path) -> bool {
    classify(path, is_git_directory).is_some()
}

pub fn classify(path: &Path, is_git_directory: impl Fn(&Path) -> bool) -> Option<GitFile<'_>> {
    let parent = path.parent()?;
    let find_hooks =
        || path.ancestors().find(|top| has_name(top, "hooks") && top.parent().is_some_and(&is_git_directory));
    if let Some(top) = find_hooks() {
        let kind = match path == top {
            true => GitFileKind::HooksDirectory,
            false if parent == top && is_sample(path) => GitFileKind::SampleHook,
            false => GitFileKind::Hook,
        };
        return Some(GitFile { kind, git_directory: top.parent()?, top });
    }
    let kind = if has_name(path, "config.worktree") || (has_name(path, "config") && is_git_directory(parent))
    {
        GitFileKind::Config
    } else if has_name(path, "commondir") && is_git_directory(parent) {
        GitFileKind::Redirect
    } else {
        return None;
    };
    Some(GitFile { kind, git_directory: parent, top: path })
}

fn is_sample(hook: &Path) -> bool {
    hook.extension().is_some_and(|extension| extension == "sample")
}

fn is_inert_hooks_directory(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(status) if status.is_dir() => path
            .read_dir()
            .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| is_sample(&entry.path())))),
        Ok(_) => false,
        Err(_) => true,
    }
}

/// The directory that the creation of `path` would turn into a git directory.
pub fn find_completed_directory(path: &Path) -> Option<&Path> {
    let (own_marker, parent) = (MARKERS.iter().find(|marker| has_name(path, marker))?, path.parent()?);
    let is_present = |marker: &&str| parent.join(marker).symlink_metadata().is_ok();
    MARKERS.iter().all(|marker| is_present(marker) != (marker == own_marker)).then_some(parent)
}

/// Checks what a command wrote in `directory` while it was not protected.
pub fn adopt_directory(directory: &Path, is_config_checked: bool) -> Result<()> {
    if !is_inert_hooks_directory(&directory.join("hooks"))
        || directory.join("commondir").symlink_metadata().is_ok()
    {
        return Err(Errno::ROFS);
    }
    let config = directory.join("config");
    let content = match read_bounded_file(&config) {
        Err(Errno::NOENT | Errno::ISDIR) => return Ok(()),
        Ok(content) if is_config_checked => return check_config(&[], &content, &config),
        content => content?,
    };
    check_config(&[], &content, &config)?;
    write_config(&config, &content, &config)
}

/// Does the rename with which git commits a new configuration, if no unsafe entry is new.
pub fn replace_config(source: &Path, config: &Path) -> Result<()> {
    let content = read_bounded_file(source)?;
    check_config(&read_bounded_file(config).unwrap_or_default(), &content, config)?;
    write_config(config, &content, source)?;
    fs::unlinkat(CWD, source, AtFlags::empty())
}

fn check_config(old_content: &[u8], content: &[u8], config: &Path) -> Result<()> {
    let old_entries: FxHashSet<_> = parse_entries(old_content).into_iter().flatten().collect();
    let is_accepted = |entry: &ConfigEntry| {
        !entry.is_unsafe() || old_entries.contains(entry) || is_submodule_work_tree(entry, config)
    };
    parse_entries(content).filter(|entries| entries.iter().all(is_accepted)).map(drop).ok_or(Errno::ROFS)
}

/// `core.worktree` as `git submodule` sets it: a relative path that stays inside the superproject.
fn is_submodule_work_tree(entry: &ConfigEntry, config: &Path) -> bool {
    let value = Path::new(entry.value.as_deref().unwrap_or("/"));
    let level_count = value.components().take_while(|component| *component == Component::ParentDir).count();
    let superproject =
        config.ancestors().filter(|ancestor| has_name(ancestor, ".git")).last().and_then(Path::parent);
    let top = config.ancestors().nth(level_count + 1);
    entry.is_named("core", "worktree")
        && value.components().skip(level_count).all(|component| matches!(component, Component::Normal(_)))
        && top.zip(superproject).is_some_and(|(top, superproject)| top.starts_with(superproject))
}

/// Writes a new inode, as the command may still have a descriptor or a hard link for the one that it wrote.
fn write_config(config: &Path, content: &[u8], mode_source: &Path) -> Result<()> {
    let mode = Mode::from_raw_mode(fs::lstat(mode_source)?.st_mode & 0o666);
    let temporary = config
        .with_added_extension(format!("{:016x}.lock", crate::supervisor::sys::generate_random_number()));
    let file = fs::open(
        &temporary,
        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    fs::fchmod(&file, mode)
        .and_then(|()| File::from(file).write_all(content).map_err(to_errno))
        .and_then(|()| fs::rename(&temporary, config))
        .inspect_err(|_| _ = fs::unlink(&temporary))
}

/// A configuration file that `cp` or `tar` is creating. The command writes to memory, and safe content is copied.
pub struct PendingConfig {
    pub path: PathBuf,
    file: File,
    buffer: File,
    flushed_length: u64,
    verdict: Result<()>,
}

impl PendingConfig {
    /// Returns the descriptor for the command too.
    pub fn new(path: PathBuf, file: OwnedFd) -> Result<(PendingConfig, OwnedFd)> {
        let buffer = fs::memfd_create("config", MemfdFlags::CLOEXEC)?;
        let command_end = rustix::io::fcntl_dupfd_cloexec(&buffer, 0)?;
        Ok((
            PendingConfig {
                path,
                file: file.into(),
                buffer: buffer.into(),
                flushed_length: 0,
                verdict: Ok(()),
            },
            command_end,
        ))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let (own, other) = (fs::fstat(&self.file), fs::lstat(path));
        own.and_then(|own| {
            other.map(|other| (own.st_dev, own.st_ino, 1) == (other.st_dev, other.st_ino, other.st_nlink))
        })
        .unwrap_or(false)
    }

    /// Fails if the content is refused. The file then has it with the refused entries as comments.
    pub fn flush(&mut self) -> Result<()> {
        let length = self.buffer.metadata().map_err(to_errno)?.len();
        if length > MAX_FILE_BYTES {
            return Err(Errno::FBIG);
        }
        if length != self.flushed_length {
            let mut content = vec![0; length as usize];
            self.buffer.read_exact_at(&mut content, 0).map_err(to_errno)?;
            self.verdict = check_config(&[], &content, &self.path);
            if self.verdict.is_err() {
                content = disable_unsafe_entries(&content).into_bytes();
            }
            self.file.set_len(0).and_then(|()| self.file.write_all_at(&content, 0)).map_err(to_errno)?;
            self.flushed_length = length;
        }
        self.verdict
    }
}

/// `mv` deletes the original, so no entry may be lost.
fn disable_unsafe_entries(content: &[u8]) -> String {
    let (mut result, refused_text) = match parse_entries(content) {
        Some(entries) => {
            let (refused, kept): (Vec<_>, Vec<_>) = entries.into_iter().partition(ConfigEntry::is_unsafe);
            (format_entries(&kept), format_entries(&refused))
        }
        None => (String::new(), String::from_utf8_lossy(content).into_owned()),
    };
    result.extend(refused_text.lines().flat_map(|line| ["# ", line, "\n"]));
    result
}

fn to_errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
