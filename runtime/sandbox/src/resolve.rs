//! Resolves a path as the kernel would, recording the symbolic links, and continuing where it does not exist.

use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

/// The kernel's own limit.
pub const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Resolved {
    pub path: PathBuf,
    /// Absent if the path does not exist.
    pub file_type: Option<FileType>,
    /// The symbolic links that were followed.
    pub links: Vec<PathBuf>,
}

impl Resolved {
    pub fn exists(&self) -> bool {
        self.file_type.is_some()
    }

    pub fn is_directory(&self) -> bool {
        self.file_type == Some(FileType::Directory)
    }

    /// Whether write access to `directory` could change or redirect this path.
    pub fn depends_on(&self, directory: &Path) -> bool {
        self.links.iter().chain([&self.path]).any(|path| path.starts_with(directory))
    }
}

/// `path` is absolute.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    resolve_with(path, &mut |path| Some(FileType::from_raw_mode(rustix::fs::lstat(path).ok()?.st_mode)))
}

/// `get_type` is called for each component that is traversed, and must not follow a symbolic link.
pub fn resolve_with(
    path: &Path,
    get_type: &mut impl FnMut(&Path) -> Option<FileType>,
) -> io::Result<Resolved> {
    let mut resolved = Resolved { path: "/".into(), file_type: Some(FileType::Directory), links: Vec::new() };
    append_components(path, &mut resolved, get_type)?;
    Ok(resolved)
}

fn append_components(
    path: &Path,
    resolved: &mut Resolved,
    get_type: &mut impl FnMut(&Path) -> Option<FileType>,
) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::RootDir => resolved.path = "/".into(),
            Component::ParentDir => {
                resolved.path.pop();
                resolved.file_type = get_type(&resolved.path);
            }
            Component::Normal(name) => {
                resolved.path.push(name);
                resolved.file_type = if resolved.is_directory() { get_type(&resolved.path) } else { None };
                if resolved.file_type == Some(FileType::Symlink) {
                    resolved.links.push(resolved.path.clone());
                    if resolved.links.len() > MAX_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    let target = resolved.path.read_link()?;
                    resolved.path.pop();
                    resolved.file_type = Some(FileType::Directory);
                    append_components(&target, resolved, get_type)?;
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Ok(())
}
