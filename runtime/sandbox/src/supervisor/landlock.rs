//! The Landlock rules: what may be opened, at either level.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use abilitykit::model::policy::Level;
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;

use super::mounts::open_without_symlinks;
use crate::{Access, SandboxSpec, get_landlock_abi};

/// Later versions add socket rules, which the interceptor provides on every kernel.
const MAX_ABI: u32 = 6;
const DEFAULT_DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// At level `full` these lead to the sandbox's own terminals, and no others.
const TERMINAL_DEVICES: &[&str] = &["/dev/ptmx", "/dev/pts"];

fn select_abi(spec: &SandboxSpec) -> ABI {
    ABI::from(spec.max_landlock_abi.unwrap_or(MAX_ABI).min(get_landlock_abi()).clamp(1, MAX_ABI) as i32)
}

pub fn restricts_signals(spec: &SandboxSpec) -> bool {
    Scope::from_all(select_abi(spec)).contains(Scope::Signal)
}

/// `unnamed_file` belongs to the jobs alone: a terminal, or the directory of message queues.
pub fn build_ruleset(spec: &SandboxSpec, unnamed_file: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let abi = select_abi(spec);
    let (read, file_rights) = (AccessFs::from_read(abi), AccessFs::from_file(abi));
    let write = AccessFs::from_all(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi)).map_err(io::Error::other)?;
    if restricts_signals(spec) {
        ruleset = ruleset.scope(Scope::Signal).map_err(io::Error::other)?;
    }
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;

    let partially_hidden = spec.find_partially_hidden_directories();
    for (path, access) in &spec.rules {
        let rights = match access {
            Access::Write => write,
            Access::Read if partially_hidden.contains(path.as_path()) => AccessFs::ReadDir.into(),
            Access::Read => read,
            Access::Hidden if spec.private_directories.contains_key(path) => write,
            Access::Hidden => continue,
        };
        if let Some(file) = ignore_missing(open_without_symlinks(path))? {
            add_rule(&mut ruleset, file.as_fd(), rights)?;
        }
    }
    for directory in &partially_hidden {
        let has_own_rule = |name: &OsStr| {
            let path = directory.join(name);
            spec.rules.contains_key(&path) || partially_hidden.contains(path.as_path())
        };
        allow_entries(&mut ruleset, directory, read, has_own_rule)?;
    }

    let is_full = spec.level == Level::Full;
    let open = |path: &&str| rustix::fs::open(*path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let devices: Vec<_> =
        DEFAULT_DEVICES.iter().chain(if is_full { TERMINAL_DEVICES } else { &[] }).filter_map(open).collect();
    for device in devices.iter().map(AsFd::as_fd).chain(unnamed_file) {
        add_rule(&mut ruleset, device, file_rights)?;
    }
    // The supervisor reads it. At level `full` it shows the sandbox's own processes, which may name their threads.
    if let Some(proc) = open(&"/proc") {
        add_rule(&mut ruleset, proc.as_fd(), if is_full { read | file_rights } else { read })?;
    }
    Option::from(ruleset).ok_or_else(|| io::Error::other("the kernel has no Landlock"))
}

fn allow_entries(
    ruleset: &mut RulesetCreated,
    directory: &Path,
    rights: BitFlags<AccessFs>,
    is_excluded: impl Fn(&OsStr) -> bool,
) -> io::Result<()> {
    let open_entry = |parent: &OwnedFd, name: &OsStr, flags| {
        rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
    };
    let listing =
        open_without_symlinks(directory).and_then(|fd| open_entry(&fd, ".".as_ref(), OFlags::DIRECTORY));
    let Some(listing) = ignore_missing(listing)? else { return Ok(()) };
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(&listing, &mut buffer);
    while let Some(entry) = entries.next().map(ignore_missing).transpose()?.flatten() {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        // The rule for a symbolic link's target applies to it.
        if name == "." || name == ".." || entry.file_type().is_symlink() || is_excluded(name) {
            continue;
        }
        if let Some(file) = ignore_missing(open_entry(&listing, name, OFlags::PATH))? {
            add_rule(ruleset, file.as_fd(), rights)?;
        }
    }
    Ok(())
}

/// A file that is missing or inaccessible needs no rule.
fn ignore_missing<T>(result: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => Err(cause.into()),
        result => Ok(result.ok()),
    }
}

fn add_rule(ruleset: &mut RulesetCreated, file: BorrowedFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
    // For a file, the crate omits the rights that only a directory can have.
    ruleset.add_rule(PathBeneath::new(file, rights)).map(drop).map_err(io::Error::other)
}
