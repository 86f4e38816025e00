//! Copies a project into the state directory.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_bundle::{Project, is_ignored};
use walkdir::WalkDir;

const MAX_FILES: usize = 1_000_000;
const MAX_BYTES: u64 = 16 << 30;

pub struct Copier<'a> {
    project: &'a mut Project,
    state_path: &'a Path,
    file_count: usize,
    byte_count: u64,
}

impl<'a> Copier<'a> {
    pub fn new(project: &'a mut Project, state_path: &'a Path) -> Self {
        Copier { project, state_path, file_count: 0, byte_count: 0 }
    }

    pub fn copy_to(&mut self, destination: &Path) -> Result<()> {
        let root = self.project.root.clone();
        // Skill directories are often symbolic links. No other link is followed, because its target could be a
        // file that the app must not read.
        let skills = self.project.manifest.skills.iter().map(|skill| skill.directory.clone());
        let is_inside_root = |directory: &PathBuf| {
            root.join(directory).canonicalize().is_ok_and(|path| path.starts_with(&root))
        };
        let separate_skills: Vec<_> =
            skills.filter(|directory| self.project.manifest.plain || !is_inside_root(directory)).collect();
        if !self.project.manifest.plain {
            self.copy_directory(&root, destination, &separate_skills)?;
        }
        for directory in separate_skills {
            let source = root
                .join(&directory)
                .canonicalize()
                .or_internal(format_args!("read {}", directory.display()))?;
            self.copy_directory(&source, &destination.join(directory), &[])?;
        }
        Ok(())
    }

    fn copy_directory(&mut self, source: &Path, destination: &Path, skipped: &[PathBuf]) -> Result<()> {
        let state_path = self.state_path;
        let is_included = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || (!is_ignored(entry.file_name()) && entry.path() != state_path)
        };
        for entry in WalkDir::new(source).into_iter().filter_entry(is_included) {
            let entry = entry.or_internal("read the project")?;
            let relative = entry.path().strip_prefix(source).unwrap_or(entry.path());
            self.file_count += 1;
            self.byte_count += entry.metadata().map_or(0, |metadata| metadata.len());
            if self.file_count > MAX_FILES || self.byte_count > MAX_BYTES {
                return Err(Error::invalid(format!(
                    "the project has over {MAX_FILES} files or {MAX_BYTES} bytes; use --link"
                )));
            }
            if !(entry.path_is_symlink() && skipped.iter().any(|skill| skill.starts_with(relative))) {
                let copied = self.copy_entry(&entry, source, &destination.join(relative));
                copied.or_internal(format_args!("copy {}", entry.path().display()))?;
            }
        }
        Ok(())
    }

    fn copy_entry(&mut self, entry: &walkdir::DirEntry, source: &Path, to: &Path) -> io::Result<()> {
        if entry.file_type().is_dir() {
            fs::create_dir_all(to)
        } else if entry.file_type().is_file() {
            copy_file(entry.path(), to)
        } else if let Some(target) =
            entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten()
        {
            let Ok(inside) = target.strip_prefix(source) else {
                add_link_warning(self.project, entry.path(), &target);
                return std::os::unix::fs::symlink(target, to);
            };
            std::os::unix::fs::symlink(
                Path::new(&format!("./{}", "../".repeat(entry.depth() - 1))).join(inside),
                to,
            )
        } else {
            Ok(())
        }
    }
}

/// Keeps only the execute bit of the mode, because the app may run as a user that does not own the copy.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = fs::File::open(from)?;
    let mut copy = fs::File::create_new(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(if source.metadata()?.mode() & 0o100 == 0 {
        0o644
    } else {
        0o755
    }))
}

pub fn add_link_warning(project: &mut Project, link: &Path, target: &Path) {
    let file = link.strip_prefix(&project.root).unwrap_or(link).to_owned();
    let message =
        format!("it links out of the project, to {}, which the app reads only if granted", target.display());
    project.diagnostics.push(Diagnostic { severity: Severity::Warning, file, line: 1, column: 1, message });
}
