//! The names of the modules that are built into the engine: a prefix, and their path in this repository.

pub const PREFIX: &str = "builtin:";
pub const MAIN: &str = "builtin:runtime/script/kits/main";
/// The kits that are loaded when a script first needs them.
pub const LAZY_DIRECTORY: &str = "runtime/script/kits/lazy";

/// Resolves the relative `specifier` against the built-in module `base`.
pub fn resolve_specifier(base: &str, specifier: &str) -> String {
    let mut segments: Vec<_> = base.trim_start_matches(PREFIX).split('/').collect();
    segments.pop();
    for segment in specifier.split('/') {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    format!("{PREFIX}{}", segments.join("/"))
}
