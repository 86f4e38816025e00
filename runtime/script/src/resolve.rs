//! Resolves import specifiers to files. `node_modules` follows Node's rules; everything else follows DevEco's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use oxc_resolver::{ResolveOptions, Resolver};

use crate::packages;

/// Declaration files come last, because they have no code.
const EXTENSIONS: &[&str] = &["ets", "ts", "js", "mjs", "d.ets", "d.ts"];
const INDEX_NAMES: &[&str] = &["Index", "index"];
const KIT_PREFIXES: &[&str] = &["@kit.", "@ohos.", "@system.", "@hms.", "@arkts."];

pub fn is_relative(specifier: &str) -> bool {
    specifier.starts_with(['.', '/'])
}

/// A native library counts as a kit: the package under its name only declares its types.
pub fn is_kit(specifier: &str) -> bool {
    KIT_PREFIXES.iter().any(|prefix| specifier.starts_with(prefix))
        || specifier == "abilitykit"
        || specifier.ends_with(".so")
}

/// `None` for a kit, and if no file matches.
pub fn resolve_specifier(importer: &Path, specifier: &str) -> Option<PathBuf> {
    let directory = importer.parent().filter(|_| !is_kit(specifier))?;
    let file = if is_relative(specifier) {
        resolve_path(&directory.join(specifier))
    } else {
        resolve_ohpm_package(directory, specifier).or_else(|| resolve_npm_package(directory, specifier))
    };
    file?.canonicalize().ok()
}

fn resolve_npm_package(directory: &Path, specifier: &str) -> Option<PathBuf> {
    static RESOLVER: LazyLock<Resolver> = LazyLock::new(|| {
        Resolver::new(ResolveOptions {
            condition_names: vec!["import".into(), "module".into()],
            extensions: EXTENSIONS.iter().map(|extension| format!(".{extension}")).collect(),
            main_fields: vec!["module".into(), "main".into()],
            main_files: INDEX_NAMES.iter().map(|name| name.to_string()).collect(),
            node_path: false,
            ..ResolveOptions::default()
        })
    });
    RESOLVER.resolve(directory, specifier).ok().map(|resolution| resolution.into_path_buf())
}

fn resolve_ohpm_package(directory: &Path, specifier: &str) -> Option<PathBuf> {
    let name_length = specifier
        .match_indices('/')
        .nth(specifier.starts_with('@').into())
        .map_or(specifier.len(), |(index, _)| index);
    let (name, subpath) = specifier.split_at(name_length);
    packages::list_package_directories(directory, name)
        .find_map(|package| resolve_path(&package.join(subpath.trim_start_matches('/'))))
}

/// A match in exact case, with any extension, takes precedence.
fn resolve_path(path: &Path) -> Option<PathBuf> {
    resolve_path_with(path, &|path| Some(path.into()))
        .or_else(|| resolve_path_with(path, &find_case_insensitive))
}

fn resolve_path_with(path: &Path, find_entry: &dyn Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let find_file = |path: &Path| {
        list_candidates(path).find_map(|candidate| find_entry(&candidate).filter(|entry| entry.is_file()))
    };
    find_file(path).or_else(|| {
        let directory = find_entry(path)?;
        let main = ["oh-package.json5", "package.json"].iter().find_map(|name| {
            let manifest = packages::read_manifest(&directory, name);
            ["module", "main"].iter().find_map(|key| find_file(&directory.join(manifest[key].as_str()?)))
        });
        main.or_else(|| INDEX_NAMES.iter().find_map(|name| find_file(&directory.join(name))))
    })
}

fn list_candidates(path: &Path) -> impl Iterator<Item = PathBuf> {
    // TypeScript resolves "./x.js" to x.ts.
    let typed_sources = ["ets", "ts"]
        .into_iter()
        .filter(|_| path.extension().is_some_and(|extension| extension == "js"))
        .map(|extension| path.with_extension(extension));
    let with_extensions = EXTENSIONS.iter().map(|extension| path.with_added_extension(extension));
    [path.to_owned()].into_iter().chain(with_extensions).chain(typed_sources)
}

/// DevEco ignores case by default, as Windows and macOS do. `None` if the match is ambiguous.
fn find_case_insensitive(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return Some(path.into());
    }
    let directory = find_case_insensitive(path.parent()?)?;
    let Some(name) = path.file_name() else { return Some(directory.join("..")) };
    let mut matches =
        directory.read_dir().ok()?.flatten().filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
    matches.next().filter(|_| matches.next().is_none()).map(|entry| entry.path())
}
