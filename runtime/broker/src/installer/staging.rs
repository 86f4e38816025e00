//! The slow part of an install, which runs on a worker thread: reading the project, and copying it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::InstallOptions;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_bundle::{Project, is_ignored};
use walkdir::{DirEntry, WalkDir};

use super::copy::{Copier, add_link_warning, copy_file};
use super::fingerprint::{
    compute_fingerprint, is_cache, is_in_packages, list_external_skill_directories, may_run_build_output,
};
use super::node_search::find_node;
use crate::registry::Fingerprint;
use crate::state_directory::{StateDirectory, remove_directory};

const MOCKS_DIRECTORY: &str = ".mocks";

pub struct StagedProject {
    pub project: Project,
    pub options: InstallOptions,
    /// The name of the copy under `bundles/`, unless the project is linked.
    pub bundle_directory: Option<String>,
    pub fingerprint: Fingerprint,
    pub linked_skills: Vec<PathBuf>,
}

pub fn stage_project(mut options: InstallOptions, state_directory: &StateDirectory) -> Result<StagedProject> {
    let root = options.project.canonicalize().unwrap_or(options.project.clone());
    if root.starts_with(&state_directory.path) {
        return Err(Error::invalid(format!("{} is inside the broker's state directory", root.display())));
    }
    if let Some(install) = &options.test {
        let mut project = Project::read(&root)?;
        project.add_test_runner(install)?;
        let linked_skills = list_external_skill_directories(&project.root, &project.manifest).collect();
        let fingerprint = Fingerprint::default();
        return Ok(StagedProject { project, options, bundle_directory: None, fingerprint, linked_skills });
    }
    let node_search = options.node_search.take();
    let resolve_node =
        |node| node_search.map_or(Ok(node), |search| find_node(&search, &state_directory.runtime_dir));
    if options.link {
        // A linked project may gain a JavaScript entry at any time.
        options.node = resolve_node(options.node.take())?;
        let (mut project, fingerprint) = read_linked_project(&root, &state_directory.path)?;
        warn_of_external_links(&mut project);
        let linked_skills = list_external_skill_directories(&project.root, &project.manifest).collect();
        return Ok(StagedProject { project, options, bundle_directory: None, fingerprint, linked_skills });
    }
    let mut project = Project::read(&options.project)?;
    if project.manifest.requires_node() {
        options.node = resolve_node(options.node.take())?;
    }
    let name = StateDirectory::generate_bundle_directory_name(&project.manifest.bundle_name)?;
    let destination = state_directory.bundles_path().join(&name);
    let mut copy_project = || {
        fs::create_dir_all(&destination).or_internal(format_args!("create {}", destination.display()))?;
        Copier::new(&mut project, &state_directory.path).copy_to(&destination)?;
        copy_mocks(&mut options.mocks, &destination)?;
        fs::File::open(&destination)
            .and_then(|copy| Ok(rustix::fs::syncfs(copy)?))
            .or_internal("write the copy to disk")
    };
    copy_project().inspect_err(|_| _ = remove_directory(&destination))?;
    let (bundle_directory, fingerprint) = (Some(name), Fingerprint::default());
    Ok(StagedProject { project, options, bundle_directory, fingerprint, linked_skills: Vec::new() })
}

/// The project is read again after the fingerprint is computed, so that the next scan detects an edit in between.
pub fn read_linked_project(root: &Path, state_path: &Path) -> Result<(Project, Fingerprint)> {
    let project = Project::read(root)?;
    let fingerprint =
        compute_fingerprint(root, state_path, may_run_build_output(&project), &project.manifest);
    Ok((Project::read(root)?, fingerprint))
}

/// Warns of each symbolic link out of the project, except skill directories, which the app may read.
fn warn_of_external_links(project: &mut Project) {
    let is_package = |entry: &DirEntry| entry.file_type().is_dir() && is_in_packages(entry.path());
    let is_included = |entry: &DirEntry| {
        entry.depth() == 0 || !(is_ignored(entry.file_name()) || is_package(entry) || is_cache(entry.path()))
    };
    let root = project.root.clone();
    for link in
        WalkDir::new(&root).into_iter().filter_entry(is_included).flatten().filter(DirEntry::path_is_symlink)
    {
        let is_skill =
            project.manifest.skills.iter().any(|skill| root.join(&skill.directory).starts_with(link.path()));
        if let Some(target) =
            link.path().canonicalize().ok().filter(|target| !is_skill && !target.starts_with(&root))
        {
            add_link_warning(project, link.path(), &target);
        }
    }
}

/// Replaces each path in `mocks` with that of its copy, relative to `destination`.
fn copy_mocks(mocks: &mut BTreeMap<String, PathBuf>, destination: &Path) -> Result<()> {
    for (index, file) in mocks.values_mut().enumerate() {
        let directory = Path::new(MOCKS_DIRECTORY).join(index.to_string());
        let copy = directory.join(file.file_name().unwrap_or_default());
        fs::create_dir_all(destination.join(directory))
            .and_then(|()| copy_file(file, &destination.join(&copy)))
            .or_internal(format_args!("copy {}", file.display()))?;
        *file = copy;
    }
    Ok(())
}
