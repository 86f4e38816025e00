//! The view of the file system at level `full`: read-only, with writable directories and masks mounted on it.
//!
//! Mounts add what Landlock cannot express: hidden names look absent, attributes cannot be changed, and private
//! directories appear at the usual paths.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use abilitykit::model::{OrInternal, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags,
};

use super::namespaces::classify_error;
use super::sys;
use crate::{Access, SandboxSpec};

pub fn apply_mounts(spec: &SandboxSpec) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).map_err(Into::into).map_err(classify_error("mounts"))?;

    // The mounts are cloned first, while their sources are still visible and writable.
    let mut layers = BTreeMap::new();
    for (path, access) in spec.rules.iter().filter(|(path, access)| needs_mount(spec, path, **access)) {
        let layer =
            create_layer(spec, path, *access).or_internal(format_args!("confine {}", path.display()))?;
        layers.extend(layer.map(|layer| (path, layer)));
    }
    mount_base_filesystems().map_err(classify_error("mounts"))?;
    // In the map's order a directory precedes its descendants.
    for (path, layer) in layers {
        attach_mount(layer, path).or_internal(format_args!("confine {}", path.display()))?;
    }
    replace_files(&spec.replaced_files).or_internal("replace the system's configuration files")
}

/// Fails if a symbolic link has been put on the path since it was resolved.
pub fn open_without_symlinks(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn attach_mount(layer: OwnedFd, path: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(layer, "", open_without_symlinks(path)?, "", flags)?)
}

/// `/dev` is left to Landlock, since a mask would also cover the default devices.
fn is_masked(spec: &SandboxSpec, path: &Path) -> bool {
    matches!(spec.find_rule(path), Some((rule_path, Access::Hidden)) if rule_path != Path::new("/dev"))
}

fn needs_mount(spec: &SandboxSpec, path: &Path, access: Access) -> bool {
    match access {
        Access::Write => true,
        Access::Hidden => is_masked(spec, path),
        Access::Read => {
            spec.get_inherited_access(path) == Access::Write
                || path.parent().is_some_and(|parent| is_masked(spec, parent))
        }
    }
}

/// A detached mount. There is none for a path that does not exist, or is inaccessible anyway.
fn create_layer(spec: &SandboxSpec, path: &Path, access: Access) -> io::Result<Option<OwnedFd>> {
    if let Some(source) = spec.private_directories.get(path) {
        return clone_mount(open_without_symlinks(source)?).map(Some);
    }
    let file = match open_without_symlinks(path) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => return Ok(None),
        file => file?,
    };
    let (layer, attributes) = match (access, get_file_type(&file)?) {
        // It was not one when it was resolved, and covering it would leave its target exposed.
        (_, FileType::Symlink) => return Err(Errno::LOOP.into()),
        (Access::Write, _) => return clone_mount(file).map(Some),
        (Access::Read, _) => (clone_mount(file)?, MOUNT_ATTR_RDONLY),
        (Access::Hidden, FileType::Directory) => (create_mask(spec, path)?, MOUNT_ATTR_RDONLY),
        // A device on a `nodev` mount cannot be opened, which is clearer than an empty file.
        (Access::Hidden, _) => {
            (clone_mount(open_without_symlinks("/dev/null".as_ref())?)?, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)
        }
    };
    sys::restrict_mounts(&layer, attributes)?;
    Ok(Some(layer))
}

fn clone_mount(file: OwnedFd) -> io::Result<OwnedFd> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(file, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?)
}

fn get_file_type(file: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode))
}

fn create_tmpfs() -> io::Result<OwnedFd> {
    let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "mode", "0755")?;
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

/// A directory that has only the mount points and symbolic links that the specification has below `path`.
fn create_mask(spec: &SandboxSpec, path: &Path) -> io::Result<OwnedFd> {
    let mask = create_tmpfs()?;
    let find_relative = |child: &'_ PathBuf| {
        let (nearest, _) = spec.find_rule(child.parent()?)?;
        Some(child.strip_prefix(path).ok().filter(|_| nearest == path)?.to_owned())
    };
    let create_directories = |relative: &Path| {
        let mut directory = PathBuf::new();
        for name in relative {
            directory.push(name);
            match fs::mkdirat(&mask, &directory, Mode::from_raw_mode(0o755)) {
                Err(Errno::EXIST) => {}
                result => result?,
            }
        }
        io::Result::Ok(())
    };
    for (child, relative) in spec.rules.keys().filter_map(|child| Some((child, find_relative(child)?))) {
        let Ok(original) = open_without_symlinks(child) else { continue };
        if get_file_type(original)?.is_dir() {
            create_directories(&relative)?;
        } else {
            create_directories(relative.parent().unwrap_or(&relative))?;
            fs::mknodat(&mask, &relative, FileType::RegularFile, Mode::empty(), 0)?;
        }
    }
    for (target, relative) in
        spec.links.iter().filter_map(|(link, target)| Some((target, find_relative(link)?)))
    {
        create_directories(relative.parent().unwrap_or(&relative))?;
        fs::symlinkat(target, &mask, &relative)?;
    }
    Ok(mask)
}

fn mount_base_filesystems() -> io::Result<()> {
    sys::restrict_mounts(open_without_symlinks("/".as_ref())?, MOUNT_ATTR_RDONLY)?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("proc", "/proc", "proc", flags | MountFlags::NODEV, None)?;
    if rustix::process::geteuid().is_root() {
        protect_kernel_settings()?;
    }
    Ok(mount::mount("devpts", "/dev/pts", "devpts", flags, c"newinstance,ptmxmode=0666,mode=0600")?)
}

/// Root may write most of the kernel's files in `/proc` by owning them, without any capability.
fn protect_kernel_settings() -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    for entry in std::fs::read_dir("/proc")? {
        let entry = entry?;
        let is_process = entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
        let status = entry.metadata()?;
        if !is_process && (status.is_dir() || (status.is_file() && status.mode() & 0o222 != 0)) {
            let layer = clone_mount(open_without_symlinks(&entry.path())?)?;
            sys::restrict_mounts(&layer, MOUNT_ATTR_RDONLY)?;
            attach_mount(layer, &entry.path())?;
        }
    }
    Ok(())
}

fn replace_files(files: &BTreeMap<PathBuf, String>) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    // Before Linux 6.15 only an attached mount can be cloned, so the files are staged on a directory that exists.
    let staging = Path::new("/dev/pts");
    attach_mount(create_tmpfs()?, staging)?;
    for (index, (path, content)) in files.iter().enumerate() {
        let file = staging.join(index.to_string());
        std::fs::write(&file, content)?;
        let layer = clone_mount(open_without_symlinks(&file)?)?;
        sys::restrict_mounts(&layer, MOUNT_ATTR_RDONLY)?;
        attach_mount(layer, path)?;
    }
    Ok(mount::unmount(staging, mount::UnmountFlags::DETACH)?)
}
