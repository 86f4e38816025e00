//! Finds a project's ohpm packages.

use std::path::{Path, PathBuf};

use abilitykit_bundle::{Document, MODULE_MANIFEST, list_modules};
use serde_json::Value;

const PACKAGE_MANIFEST: &str = "oh-package.json5";

/// `Value::Null` if the file cannot be read.
pub fn read_manifest(directory: &Path, name: &str) -> Value {
    Document::read(directory, name.as_ref()).map_or(Value::Null, |document| document.value)
}

/// The directories that the package `name` can refer to from `start`, nearest first: a local dependency, an
/// installed package, or a module of the project.
pub fn list_package_directories(start: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    let list_candidates = move |directory: &Path| {
        let manifest = read_manifest(directory, PACKAGE_MANIFEST);
        let dependency = ["overrides", "dependencies", "dynamicDependencies", "devDependencies"]
            .iter()
            .find_map(|key| manifest[key][name].as_str());
        let local = dependency.map(|path| directory.join(path.trim_start_matches("file:")));
        let enclosing = (manifest["name"] == name).then(|| directory.to_owned());
        let installed = directory.join("oh_modules").join(name);
        let sibling = Some(directory.join(name)).filter(|module| module.join(MODULE_MANIFEST).exists());
        local.into_iter().chain(enclosing).chain([installed]).chain(sibling)
    };
    // The targets of `@module:` and `@param:` dependencies.
    let modules = start
        .ancestors()
        .flat_map(list_modules)
        .filter(move |module| read_manifest(module, PACKAGE_MANIFEST)["name"] == name);
    start.ancestors().flat_map(list_candidates).chain(modules).filter(|path| path.is_dir())
}

/// `module` and its transitive dependencies, breadth first.
pub fn list_dependency_directories(module: String) -> Vec<String> {
    let (mut directories, mut index) = (vec![PathBuf::from(module)], 0);
    while let Some(directory) = directories.get(index).cloned() {
        let manifest = read_manifest(&directory, PACKAGE_MANIFEST);
        for name in manifest["dependencies"].as_object().into_iter().flat_map(|entries| entries.keys()) {
            let package =
                list_package_directories(&directory, name).find_map(|path| path.canonicalize().ok());
            directories.extend(package.filter(|package| !directories.contains(package)));
        }
        index += 1;
    }
    directories.iter().map(|directory| directory.to_string_lossy().into()).collect()
}
