//! Whether git applies the planner's clean filter to a denied file.

use std::path::Path;

use globset::GlobBuilder;

use crate::read_bounded_file;

/// The filter is configured for the project's repository alone, and a repository's own attributes override it.
pub fn is_filter_applied(path: &Path, project_root: &Path, git_directory: &Path) -> bool {
    let sets_own_filter = |file: &Path, base: &Path| {
        let text = String::from_utf8_lossy(&read_bounded_file(file).unwrap_or_default()).into_owned();
        path.strip_prefix(base).is_ok_and(|relative| text.lines().any(|line| may_set_filter(line, relative)))
    };
    let mut directories =
        path.ancestors().skip(1).take_while(|directory| directory.starts_with(project_root));
    path.starts_with(project_root)
        && !sets_own_filter(&git_directory.join("info/attributes"), project_root)
        && directories.all(|directory| {
            (directory == project_root || directory.join(".git").symlink_metadata().is_err())
                && !sets_own_filter(&directory.join(".gitattributes"), directory)
        })
}

/// A quoted pattern or a macro counts as a match.
fn may_set_filter(line: &str, relative_path: &Path) -> bool {
    let mut words = line.trim_start_matches('\u{feff}').split_whitespace();
    let Some(pattern) = words.next().filter(|pattern| !pattern.starts_with('#')) else { return false };
    if !words.any(|attribute| attribute.trim_start_matches(['-', '!']).starts_with("filter")) {
        return false;
    }
    let prefix = if pattern.contains('/') { "" } else { "**/" };
    let glob = GlobBuilder::new(&format!("{prefix}{}", pattern.trim_start_matches('/')))
        .case_insensitive(true)
        .build();
    pattern.starts_with('"')
        || pattern.starts_with("[attr]")
        || glob.map_or(true, |glob| glob.compile_matcher().is_match(relative_path))
}
