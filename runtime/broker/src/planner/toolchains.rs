//! Exposes the programs that the user has installed in hidden directories, and what they need to run.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use abilitykit::model::variables::{CERTIFICATE_VARIABLES, TOOLCHAIN_VARIABLES};
use abilitykit::model::well_known_paths::{TOOLCHAINS, is_system_or_home_directory};
use abilitykit_sandbox::{Access, Resolved};

use super::builder::SandboxSpecBuilder;

/// Directories in a home that hold many programs' data, and so are never exposed as a whole.
const SHARED_DIRECTORIES: &[&str] =
    &[".cache", ".cargo", ".config", ".local", ".local/share", ".local/state"];
/// What a program in `PREFIX/bin` finds beside that directory.
const PREFIX_DIRECTORIES: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "share"];
/// These mark a prefix that is one installation: a Python environment, a Conda one, a JDK, Go.
const INSTALLATION_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta", "jmods", "lib/modules", "go.env"];
/// A directory of programs with more entries than this is not searched for links.
const MAX_DIRECTORY_ENTRIES: usize = 4096;

pub fn expose_home_toolchains(builder: &mut SandboxSpecBuilder) {
    for home in builder.homes.clone() {
        TOOLCHAINS.iter().for_each(|name| _ = expose_path(builder, &home.join(name)));
    }
}

pub fn expose_variable_paths(builder: &mut SandboxSpecBuilder, variables: &BTreeMap<String, String>) {
    for name in TOOLCHAIN_VARIABLES.iter().chain(CERTIFICATE_VARIABLES) {
        variables.get(*name).map(|path| expose_path(builder, path.as_ref()));
    }
    for directory in variables.get("PATH").into_iter().flat_map(std::env::split_paths) {
        // Most entries are the system's, and need not be revalidated before each command.
        let is_visible = |path: &Path| {
            builder.spec.get_access(path) != Access::Hidden
                && !builder.homes.iter().any(|home| path.starts_with(home))
        };
        if is_visible(&directory) && directory.canonicalize().ok().is_none_or(|target| is_visible(&target)) {
            continue;
        }
        if let Some(directory) = expose_path(builder, &directory) {
            expose_prefix(builder, &directory);
            expose_linked_programs(builder, &directory);
        }
    }
}

/// Returns the resolved path if it is readable now.
fn expose_path(builder: &mut SandboxSpecBuilder, path: &Path) -> Option<PathBuf> {
    let target = path.is_absolute().then(|| builder.find_existing(path))??;
    let resolved = target.path.clone();
    is_exposable(builder, &target).then(|| builder.raise_access(target, Access::Read)).map(|()| resolved)
}

fn is_exposable(builder: &SandboxSpecBuilder, target: &Resolved) -> bool {
    let is_shared = |home: &PathBuf| SHARED_DIRECTORIES.iter().any(|name| target.path == home.join(name));
    // A command could have planted a link in the project, to have the next one expose its target.
    let is_in_project = builder.project_root.as_ref().is_some_and(|root| target.depends_on(root));
    !is_in_project
        && !is_system_or_home_directory(&target.path, &builder.homes)
        && !builder.homes.iter().any(is_shared)
}

fn expose_prefix(builder: &mut SandboxSpecBuilder, directory: &Path) {
    if let Some(packages) = directory.ancestors().filter(|ancestor| ancestor.ends_with("node_modules")).last()
    {
        expose_path(builder, packages);
    }
    let is_program_directory = ["bin", "sbin", "condabin"].iter().any(|name| directory.ends_with(name));
    let Some(prefix) = directory.parent().filter(|_| is_program_directory) else { return };
    if builder.homes.iter().any(|home| home == prefix) {
        return;
    }
    if INSTALLATION_MARKERS.iter().any(|marker| prefix.join(marker).exists())
        && expose_path(builder, prefix).is_some()
    {
        return;
    }
    for path in PREFIX_DIRECTORIES.iter().map(|name| prefix.join(name)).filter(|path| path.is_dir()) {
        expose_path(builder, &path);
    }
}

/// Installers such as pipx and uv put only a link on `PATH`.
fn expose_linked_programs(builder: &mut SandboxSpecBuilder, directory: &Path) {
    builder.snapshot.add_directory_entries(directory);
    for entry in directory.read_dir().into_iter().flatten().flatten().take(MAX_DIRECTORY_ENTRIES) {
        let is_link = entry.file_type().is_ok_and(|file_type| file_type.is_symlink());
        let Some(program) = is_link.then(|| entry.path().canonicalize().ok()).flatten() else { continue };
        let is_executable = || {
            program
                .metadata()
                .is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
        };
        if builder.spec.get_access(&program) == Access::Hidden
            && is_executable()
            && expose_path(builder, &entry.path()).is_some()
        {
            expose_prefix(builder, &program.with_file_name(""));
        }
    }
}
