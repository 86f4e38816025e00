//! The project that a command works in: its root, its git directories, and the files in it that run by themselves.

use std::path::{Path, PathBuf};

use abilitykit::model::well_known_paths::{PROTECTED_NAMES, is_system_or_home_directory};
use abilitykit_sandbox::Resolved;
use abilitykit_sandbox::git_config::{ConfigEntry, parse_entries};
use rustix::fs::FileType;

use super::builder::SandboxSpecBuilder;

const MAX_INCLUDED_FILES: usize = 32;

pub struct Project {
    /// The git work tree that contains `workDir`, or else `workDir`.
    pub root: PathBuf,
    /// The work tree's own git directory, then the one that it shares with other work trees.
    pub git_directories: Vec<PathBuf>,
    /// The values of `core.hooksPath` in the user's own configuration.
    pub user_hooks_paths: Vec<String>,
}

impl Project {
    /// `None` for a home or system directory.
    pub fn find(builder: &mut SandboxSpecBuilder, work_dir: &Path) -> Option<Project> {
        let homes = builder.homes.clone();
        let mut candidates = work_dir
            .ancestors()
            .take_while(|directory| !is_system_or_home_directory(directory, &homes))
            .peekable();
        candidates.peek()?;
        let repository = candidates.find_map(|root| Some((root, builder.find_existing(&root.join(".git"))?)));
        let Some((root, entry)) = repository else {
            return Some(Project {
                root: work_dir.into(),
                git_directories: Vec::new(),
                user_hooks_paths: Vec::new(),
            });
        };
        let git_directories = match entry.file_type {
            Some(FileType::Directory) if entry.path.starts_with(root) => vec![entry.path],
            Some(FileType::RegularFile) => follow_git_file(builder, root, &entry.path).unwrap_or_default(),
            _ => Vec::new(),
        };
        Some(Project { root: root.into(), git_directories, user_hooks_paths: Vec::new() })
    }

    /// The paths whose content git executes or trusts, apart from the hooks and `config` that the guard knows.
    pub fn list_git_paths(&self, builder: &mut SandboxSpecBuilder) -> Vec<PathBuf> {
        let entry = self.root.join(".git");
        let is_file = builder.find_existing(&entry).is_some_and(|entry| !entry.is_directory());
        let mut paths = Vec::from_iter(is_file.then_some(entry));
        if let [own, _] = &self.git_directories[..] {
            paths.extend(["commondir", "gitdir"].map(|name| own.join(name)));
        }
        let Some(common) = self.git_directories.last() else { return paths };
        // The guard sees the targets of symbolic links under their own names.
        let hooks = common.join("hooks");
        let linked = list_directory(builder, &hooks).into_iter().chain([hooks, common.join("config")]);
        paths.extend(linked.filter(|path| path.is_symlink()));

        let mut files = vec![common.join("config"), self.git_directories[0].join("config.worktree")];
        let (own_file_count, mut index) = (files.len(), 0);
        let mut hooks_paths = self.user_hooks_paths.clone();
        while let Some(file) = files.get(index).filter(|_| index < MAX_INCLUDED_FILES).cloned() {
            for entry in read_git_config(builder, &file) {
                let Some(value) = entry.value.as_deref() else { continue };
                if entry.is_named("core", "hookspath") {
                    hooks_paths.push(value.into());
                } else if is_include(&entry) {
                    files.push(expand_git_path(builder, value, &file.with_file_name("")));
                }
            }
            index += 1;
        }
        for value in hooks_paths {
            let directory = expand_git_path(builder, &value, &self.root);
            // Husky's generated hooks in `.husky/_` run the scripts beside that directory.
            paths.push(if directory.ends_with("_") { directory.with_file_name("") } else { directory });
        }
        paths.extend(files.into_iter().skip(own_file_count));
        paths
    }

    /// The metadata of work trees that the command cannot see, which `git worktree prune` would delete.
    pub fn list_other_work_trees(&self, builder: &mut SandboxSpecBuilder) -> Vec<PathBuf> {
        let Some(common) = self.git_directories.last() else { return Vec::new() };
        let mut directories = list_directory(builder, &common.join("worktrees"));
        directories.retain(|directory| {
            read_path_file(builder, &directory.join("gitdir"), "")
                .is_some_and(|git_file| !git_file.path.starts_with(&self.root))
        });
        directories
    }
}

/// What editors, shells and assistants run when they open `directory`.
pub fn list_protected_paths(directory: &Path) -> impl Iterator<Item = PathBuf> {
    PROTECTED_NAMES.iter().map(|name| directory.join(name))
}

/// A command can write a `.git` file, so it counts only if the directory that it names refers back to `root`.
fn follow_git_file(builder: &mut SandboxSpecBuilder, root: &Path, git_file: &Path) -> Option<Vec<PathBuf>> {
    let directory = read_path_file(builder, git_file, "gitdir: ")?.path;
    builder.find_existing(&directory.join("HEAD"))?;
    if let Some(common) =
        directory.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent)
        && read_path_file(builder, &directory.join("gitdir"), "")
            .is_some_and(|target| target.path == root.join(".git"))
    {
        ["HEAD", "objects", "refs"]
            .iter()
            .try_for_each(|name| builder.find_existing(&common.join(name)).map(drop))?;
        return Some(vec![directory.clone(), common.into()]);
    }
    let entries = read_git_config(builder, &directory.join("config"));
    let work_tree = entries.iter().rfind(|entry| entry.is_named("core", "worktree"))?.value.as_ref()?;
    (builder.find_existing(&directory.join(work_tree))?.path == root).then(|| vec![directory])
}

/// Reads a file that has one line: `prefix`, and a path that may be relative to the file's directory.
fn read_path_file(builder: &mut SandboxSpecBuilder, file: &Path, prefix: &str) -> Option<Resolved> {
    let text = String::from_utf8(read_file(builder, file)?).ok()?;
    builder.find_existing(
        &file.with_file_name("").join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])),
    )
}

fn list_directory(builder: &mut SandboxSpecBuilder, directory: &Path) -> Vec<PathBuf> {
    if builder.find_existing(directory).is_none() {
        return Vec::new();
    }
    builder.snapshot.add_directory_entries(directory);
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Reads a regular file whose content the specification will depend on.
pub fn read_file(builder: &mut SandboxSpecBuilder, path: &Path) -> Option<Vec<u8>> {
    let path = builder.find_existing(path).filter(|file| file.file_type == Some(FileType::RegularFile))?.path;
    builder.snapshot.add(&path);
    abilitykit_sandbox::read_bounded_file(&path).ok()
}

fn read_git_config(builder: &mut SandboxSpecBuilder, path: &Path) -> Vec<ConfigEntry> {
    read_file(builder, path).and_then(|content| parse_entries(&content)).unwrap_or_default()
}

pub fn is_include(entry: &ConfigEntry) -> bool {
    entry.is_named("include", "path") || entry.is_named("includeif", "path")
}

pub fn expand_git_path(builder: &SandboxSpecBuilder, value: &str, base: &Path) -> PathBuf {
    match (value.strip_prefix("~/"), builder.homes.first()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(value),
    }
}
