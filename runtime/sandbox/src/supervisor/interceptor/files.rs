//! Performs a job's intercepted file calls. This thread has the job's Landlock rules and no more rights.

use std::cell::Cell;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use abilitykit::model::policy::Level;
use rustix::fs::{self, AtFlags, FileType, MemfdFlags, Mode, OFlags, RenameFlags, Stat};
use rustix::io::{Errno, Result};

use super::blocking::Response;
use super::caller::Caller;
use super::decode::{AttributeArguments, FileOperation, PathArgument};
use super::git::{self, GitFileKind, PendingConfig};
use super::guard::{Guard, Intent};
use super::listener::Reply;
use super::lookup::{Entry, Lookup, Target};
use super::socket_table::SocketTable;
use super::tracker::Tracker;
use crate::{Access, SandboxSpec};

const WRITE_FLAGS: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::TRUNC).union(OFlags::CREATE);
/// `/dev/tty`.
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const PSEUDO_TERMINAL_MAJOR: u32 = 136;
const MAX_PENDING_CONFIGS: usize = 64;
/// The kernel's `XATTR_SIZE_MAX`.
const MAX_ATTRIBUTE_BYTES: usize = 65_536;

pub struct FileCall<'a> {
    pub caller: Caller<'a>,
    pub spec: &'a SandboxSpec,
    pub guard: Option<&'a Guard>,
    pub sockets: &'a SocketTable,
    pub pending_configs: &'a mut Vec<PendingConfig>,
    pub tracker: Option<Tracker<'a>>,
    /// The first file of the work tree that git was not allowed to change.
    pub stale_work_tree_path: &'a mut Option<PathBuf>,
    /// A path of this call starts with `..`.
    pub has_parent_reference: Cell<bool>,
}

impl FileCall<'_> {
    pub fn perform(&mut self, operation: FileOperation) -> Result<Response> {
        let changed_path = match operation {
            FileOperation::Open { path, flags, .. } if flags.intersects(WRITE_FLAGS) => Some(path),
            FileOperation::MakeDirectory { path, .. } | FileOperation::Symlink { path, .. } => Some(path),
            // Git tries to remove each directory around a deleted file.
            FileOperation::Unlink { path, flags } if !flags.contains(AtFlags::REMOVEDIR) => Some(path),
            _ => None,
        };
        let result = self.perform_operation(operation);
        if let Err(Errno::ROFS | Errno::ACCESS) = result {
            self.tracker.iter().for_each(Tracker::report_kernel_denial);
            if self.stale_work_tree_path.is_none() {
                *self.stale_work_tree_path = changed_path.and_then(|path| self.find_work_tree_path(path));
            }
        }
        result
    }

    /// Git completes a checkout with exit code 0, although it could not replace a file.
    fn find_work_tree_path(&self, path: PathArgument) -> Option<PathBuf> {
        let path = self.find_entry(path).ok()?.path;
        (self.guard?.is_in_work_tree(&path) && self.caller.is_git()).then_some(path)
    }

    fn perform_operation(&mut self, operation: FileOperation) -> Result<Response> {
        match operation {
            FileOperation::Open { path, flags, mode } => return self.open_file(path, flags, mode),
            FileOperation::Truncate { path, length } => {
                let target = self.find_target(path, AtFlags::empty())?;
                self.check(target.path(), Intent::Write)?;
                self.track(|tracker| tracker.record_write(&target))?;
                fs::ftruncate(
                    self.open_target(&target, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?,
                    length,
                )?
            }
            FileOperation::ChangeMode { path, mode, flags } => {
                let target = self.find_target(path, flags)?;
                self.change_mode(&target, mode)?
            }
            FileOperation::SetAttribute { path, flags, attribute } => {
                let target = self.find_target(path, flags)?;
                self.set_attribute(&target, attribute)?
            }
            FileOperation::MakeDirectory { path, mode } => {
                let entry = self.prepare_creation(path, Intent::CreateDirectory)?;
                fs::mkdirat(&entry.parent, &entry.name[..], mode)?
            }
            FileOperation::MakeNode { path, raw_mode, device } => {
                let entry = self.prepare_creation(path, Intent::Replace)?;
                let file_type = if raw_mode & libc::S_IFMT == 0 {
                    FileType::RegularFile
                } else {
                    FileType::from_raw_mode(raw_mode)
                };
                fs::mknodat(&entry.parent, &entry.name[..], file_type, Mode::from_raw_mode(raw_mode), device)?
            }
            FileOperation::Symlink { target_address, path } => {
                let entry = self.prepare_creation(path, Intent::Replace)?;
                let link_target = self.caller.read_path(target_address)?;
                self.guard.map(|guard| guard.check_symlink(&entry.path, &link_target)).transpose()?;
                fs::symlinkat(link_target, &entry.parent, &entry.name[..])?
            }
            FileOperation::Link { source, destination, flags } => {
                self.create_link(source, destination, flags)?
            }
            FileOperation::Rename { source, destination, flags } => {
                let (source, destination) = (self.find_entry(source)?, self.find_entry(destination)?);
                self.rename_entry(&source, &destination, flags)?
            }
            FileOperation::Unlink { path, flags } => {
                let entry = self.find_entry(path)?;
                // `rm -f` ignores ENOENT, and no other error.
                self.check(&entry.path, Intent::Remove)
                    .map_err(|error| entry.stat().err().unwrap_or(error))?;
                self.track(|tracker| tracker.record_removal(&entry))?;
                fs::unlinkat(&entry.parent, &entry.name[..], flags)?
            }
        }
        Ok(Reply::Success.into())
    }

    /// Call it after the checks, so that a path that the job cannot change is never recorded.
    fn track(&mut self, record: impl FnOnce(&mut Tracker) -> Result<()>) -> Result<()> {
        self.tracker.as_mut().map_or(Ok(()), record)
    }

    fn read_path(&self, path: PathArgument) -> Result<Vec<u8>> {
        let bytes = path.address.map_or(Ok(Vec::new()), |address| self.caller.read_path(address))?;
        self.has_parent_reference.update(|has_reference| has_reference || bytes.starts_with(b"../"));
        Ok(bytes)
    }

    fn find_entry(&self, path: PathArgument) -> Result<Entry> {
        Lookup::new(self.caller).find_entry(path.directory_fd, &self.read_path(path)?)
    }

    fn find_target(&self, path: PathArgument, flags: AtFlags) -> Result<Target> {
        Lookup::new(self.caller).find_target(path.directory_fd, &self.read_path(path)?, flags)
    }

    fn check(&self, path: &Path, intent: Intent) -> Result<()> {
        if let Some(tracker) = &self.tracker {
            tracker.note_access(path, intent);
        }
        let Some(guard) = self.guard else { return Ok(()) };
        guard.check(path, intent)?;
        if intent != Intent::Read && guard.is_beside_project(path, self.spec, self.has_parent_reference.get())
        {
            return Err(self.refuse_private_path(path, intent));
        }
        match git::find_completed_directory(path) {
            Some(directory) if intent != Intent::Read && !guard.is_project_git_directory(directory) => {
                self.adopt_git_directory(directory)
            }
            _ => Ok(()),
        }
    }

    /// The call would succeed, and leave the file where the user does not see it.
    fn refuse_private_path(&self, path: &Path, intent: Intent) -> Errno {
        self.tracker.iter().for_each(|tracker| tracker.report_denial(path, intent));
        Errno::ROFS
    }

    fn adopt_git_directory(&self, directory: &Path) -> Result<()> {
        // The content of a pending file is checked when it is copied, and replacing the file would lose it.
        let is_pending = self.pending_configs.iter().any(|config| config.is_at(&directory.join("config")));
        git::adopt_directory(directory, is_pending)
    }

    fn is_git_config(&self, path: &Path) -> bool {
        let file = self.guard.and_then(|guard| guard.find_protected_git_file(path));
        file.is_some_and(|file| file.kind == GitFileKind::Config)
            && self.check(path, Intent::ChangeMode).is_ok()
    }

    fn prepare_creation(&mut self, path: PathArgument, intent: Intent) -> Result<Entry> {
        let entry = self.find_entry(path)?;
        // `mkdir -p` relies on this error taking precedence.
        if entry.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        self.check(&entry.path, intent)?;
        self.track(|tracker| tracker.record_entry(&entry))?;
        rustix::process::umask(self.caller.get_umask()?);
        Ok(entry)
    }

    fn open_file(&mut self, path: PathArgument, flags: OFlags, mode: Mode) -> Result<Response> {
        let path_bytes = self.read_path(path)?;
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let lookup_flags = if is_exclusive || flags.contains(OFlags::NOFOLLOW) {
            AtFlags::SYMLINK_NOFOLLOW
        } else {
            AtFlags::empty()
        };
        if flags.contains(OFlags::CREATE) && path_bytes.ends_with(b"/") {
            let entry = self.find_entry(path)?;
            return Err(match entry.bare_name() {
                b"." | b".." if is_exclusive => Errno::EXIST,
                _ => Errno::ISDIR,
            });
        }
        let mut target =
            Lookup::new(self.caller).find_target(path.directory_fd, &path_bytes, lookup_flags)?;
        let status = match target.stat() {
            Ok(_) if is_exclusive => return Err(Errno::EXIST),
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => None,
            status => Some(status?),
        };
        let is_close_on_exec = flags.contains(OFlags::CLOEXEC);
        let reply = move |fd, must_close_first| Reply::Descriptor { fd, is_close_on_exec, must_close_first };
        if status.is_none() || flags.contains(OFlags::TMPFILE) {
            rustix::process::umask(self.caller.get_umask()?);
        }
        if let Err(error) = self
            .check(target.path(), if flags.intersects(WRITE_FLAGS) { Intent::Write } else { Intent::Read })
        {
            return self
                .open_substitute(&target, status, flags, mode)
                .ok_or(error)?
                .map(|fd| reply(fd, false).into());
        }

        let file_type =
            status.map_or(FileType::RegularFile, |status| FileType::from_raw_mode(status.st_mode));
        let device = status.map(|status| (fs::major(status.st_rdev), fs::minor(status.st_rdev)));
        if file_type == FileType::CharacterDevice && device == Some(CONTROLLING_TERMINAL) {
            target = self.find_controlling_terminal()?;
        }
        // A read-only mount does not stop writes to these, and Landlock's rule for a private directory covers it.
        if !file_type.is_file()
            && flags.intersects(WRITE_FLAGS)
            && self.spec.get_access(target.path()) == Access::Read
            && !file_type.is_dir()
        {
            return Err(Errno::ACCESS);
        }
        if file_type == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) {
            let (fifo, own_fds) =
                (target.locate()?, rustix::io::fcntl_dupfd_cloexec(&self.caller.proc.own_fds, 0)?);
            return Ok(Response::Blocking(Box::new(move || {
                Ok(reply(reopen_file(&own_fds, &fifo, flags)?, true))
            })));
        }
        if file_type.is_file() && flags.intersects(WRITE_FLAGS) {
            self.track(|tracker| tracker.record_write(&target))?;
        }
        // A file that becomes a FIFO after the check must not block this thread.
        let file = self.open_target(&target, flags | OFlags::NONBLOCK, mode)?;
        if !flags.contains(OFlags::NONBLOCK) {
            fs::fcntl_setfl(&file, flags)?;
        }
        // While this thread has a program open for writing, running it fails with ETXTBSY.
        let is_program = file_type == FileType::RegularFile
            && status.map_or(mode.bits(), |status| status.st_mode) & 0o111 != 0;
        Ok(reply(file, is_program && flags.intersects(WRITE_FLAGS)).into())
    }

    fn open_target(&self, target: &Target, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        match target {
            Target::Entry(entry) => entry.open(flags | OFlags::NOCTTY, mode),
            Target::Descriptor(fd, _) => reopen_file(&self.caller.proc.own_fds, fd, flags),
        }
    }

    /// What the caller gets in place of a file that the guard refuses, if anything.
    fn open_substitute(
        &mut self,
        target: &Target,
        status: Option<Stat>,
        flags: OFlags,
        mode: Mode,
    ) -> Option<Result<OwnedFd>> {
        match status {
            None if self.is_git_config(target.path()) && self.pending_configs.len() < MAX_PENDING_CONFIGS => {
                let created = self.track(|tracker| tracker.record_target(target)).and_then(|()| {
                    self.open_target(target, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
                });
                Some(created.and_then(|file| PendingConfig::new(target.path().into(), file)).map(
                    |(config, fd)| {
                        self.pending_configs.push(config);
                        fd
                    },
                ))
            }
            // Git aborts on a tracked file that it cannot read. Its filter replaces these zeros by the staged content.
            Some(status)
                if !flags.intersects(WRITE_FLAGS)
                    && FileType::from_raw_mode(status.st_mode).is_file()
                    && self.caller.is_git()
                    && self.guard.is_some_and(|guard| guard.is_filtered_by_git(target.path())) =>
            {
                let zeros = fs::memfd_create("hidden", MemfdFlags::CLOEXEC);
                Some(zeros.and_then(|file| fs::ftruncate(&file, status.st_size as u64).map(|()| file)))
            }
            _ => None,
        }
    }

    fn find_controlling_terminal(&self) -> Result<Target> {
        let (PSEUDO_TERMINAL_MAJOR, index) = self.caller.get_terminal()? else { return Err(Errno::NXIO) };
        Lookup::new(self.caller).find_target(
            libc::AT_FDCWD,
            format!("/dev/pts/{index}").as_bytes(),
            AtFlags::empty(),
        )
    }

    fn prepare_mode_change(&self, target: &Target) -> Result<OwnedFd> {
        let (file, path) = (target.locate()?, target.path());
        self.check(path, Intent::ChangeMode)?;
        // Landlock does not restrict attributes, and level `basic` has no read-only mounts.
        let is_named = path.is_absolute() && fs::fstat(&file)?.st_nlink > 0;
        if self.spec.level == Level::Basic && is_named && self.spec.get_access(path) != Access::Write {
            return Err(Errno::ACCESS);
        }
        Ok(file)
    }

    /// Setting an access control list changes the mode too.
    fn set_attribute(&mut self, target: &Target, attribute: AttributeArguments) -> Result<()> {
        if attribute.value_length > MAX_ATTRIBUTE_BYTES {
            return Err(Errno::TOOBIG);
        }
        let name = self.caller.read_path(attribute.name_address)?;
        let value = match attribute.value_length {
            0 => Vec::new(),
            length => self.caller.read_bytes(attribute.value_address, length)?,
        };
        let file = self.prepare_mode_change(target)?;
        self.track(|tracker| tracker.record_write(target))?;
        rustix::process::fchdir(&self.caller.proc.own_fds)?;
        fs::setxattr(file.as_raw_fd().to_string(), name, &value, attribute.flags)
    }

    fn change_mode(&mut self, target: &Target, mode: Mode) -> Result<()> {
        let file = self.prepare_mode_change(target)?;
        if FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_symlink() {
            return Err(Errno::OPNOTSUPP);
        }
        self.track(|tracker| tracker.record_write(target))?;
        fs::chmodat(&self.caller.proc.own_fds, file.as_raw_fd().to_string(), mode, AtFlags::empty())
    }

    fn create_link(&mut self, source: PathArgument, destination: PathArgument, flags: AtFlags) -> Result<()> {
        let follow_flag = if flags.contains(AtFlags::SYMLINK_FOLLOW) {
            AtFlags::empty()
        } else {
            AtFlags::SYMLINK_NOFOLLOW
        };
        let source = self.find_target(source, flags & AtFlags::EMPTY_PATH | follow_flag)?;
        let file = source.locate()?;
        let destination = self.prepare_creation(destination, Intent::Replace)?;
        let status = fs::fstat(&file)?;
        // A second name would not have the first one's rule. EXDEV makes callers copy the file instead.
        self.guard
            .map(|guard| guard.check(source.path(), Intent::Replace))
            .transpose()
            .map_err(|_| Errno::XDEV)?;
        self.check_movable(&status, &file, &destination.path)?;
        self.track(|tracker| tracker.record_target(&source))?;
        let name = file.as_raw_fd().to_string();
        fs::linkat(
            &self.caller.proc.own_fds,
            name,
            &destination.parent,
            &destination.name[..],
            AtFlags::SYMLINK_FOLLOW,
        )
        // Landlock's error would otherwise take precedence over the kernel's.
        .map_err(|error| match error {
            Errno::XDEV if FileType::from_raw_mode(status.st_mode).is_dir() => Errno::PERM,
            error => error,
        })
    }

    fn rename_entry(&mut self, source: &Entry, destination: &Entry, flags: RenameFlags) -> Result<()> {
        if [source, destination].iter().any(|entry| matches!(entry.bare_name(), b"." | b"..")) {
            return Err(Errno::BUSY);
        }
        let is_file = FileType::from_raw_mode(source.stat()?.st_mode).is_file();
        if flags.contains(RenameFlags::NOREPLACE) && destination.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        if is_file && !flags.contains(RenameFlags::EXCHANGE) && self.is_git_config(&destination.path) {
            self.check(&source.path, Intent::Remove)?;
            self.track(|tracker| tracker.record_rename(source, destination, false))?;
            return git::replace_config(&source.path, &destination.path);
        }
        self.check_move(source, &destination.path)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.check_move(destination, &source.path)?;
        }
        self.track(|tracker| {
            tracker.record_rename(source, destination, flags.contains(RenameFlags::EXCHANGE))
        })?;
        fs::renameat_with(&source.parent, &source.name[..], &destination.parent, &destination.name[..], flags)
    }

    fn check_move(&self, source: &Entry, destination: &Path) -> Result<()> {
        let file = source.open(OFlags::PATH, Mode::empty())?;
        let status = fs::fstat(&file)?;
        self.check_movable(&status, &file, destination)?;
        let Some(guard) = self.guard else { return Ok(()) };
        guard.check(&source.path, Intent::Remove)?;
        if guard.is_move_to_private_directory(&source.path, destination, self.spec) {
            return Err(self.refuse_private_path(destination, Intent::Replace));
        }
        if FileType::from_raw_mode(status.st_mode).is_dir() {
            guard.check_directory_move(&source.path, destination)?;
            if git::is_named_git(destination) && !git::is_git_directory(&source.path) {
                self.adopt_git_directory(&source.path)?;
            }
        }
        self.check(destination, Intent::Replace)
    }

    fn check_movable(&self, status: &Stat, file: &OwnedFd, destination: &Path) -> Result<()> {
        match (FileType::from_raw_mode(status.st_mode), self.guard) {
            // It could take the name of one that the job is binding, or of one that the policy allows.
            (FileType::Socket, _) if !self.sockets.contains(file)? => Err(Errno::PERM),
            (FileType::Symlink, Some(guard)) => {
                guard.check_symlink(destination, fs::readlinkat(file, "", Vec::new())?.as_bytes())
            }
            _ => Ok(()),
        }
    }
}

fn reopen_file(own_fds: &OwnedFd, file: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags.difference(OFlags::NOFOLLOW | OFlags::CREATE) | OFlags::NOCTTY | OFlags::CLOEXEC;
    fs::openat(own_fds, file.as_raw_fd().to_string(), flags, Mode::empty())
}
