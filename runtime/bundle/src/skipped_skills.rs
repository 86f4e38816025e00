//! Reports what looks like an instruction-only skill, but is not found as one.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use walkdir::WalkDir;

use crate::layout::{MAX_SKILL_DEPTH, is_outside_skill_search};
use crate::project::Project;
use crate::skill_md::FILE_NAME;

const MAX_ENTRIES: usize = 100_000;
/// In lower case. An editor on Windows may append `.txt`.
const SIMILAR_FILE_NAMES: &[&str] = &["skill.md", "skill.md.txt", "skill.md.md", "skill.markdown"];

/// `directories` are those of the skills that were found.
pub fn report_skipped_skills(project: &mut Project, directories: &[PathBuf]) {
    let root = project.root.clone();
    let found: HashSet<_> = directories.iter().flat_map(|path| root.join(path).canonicalize()).collect();
    let is_in_skill =
        |path: &Path| path.ancestors().flat_map(Path::canonicalize).any(|path| found.contains(&path));
    let mut add_warning = |path: &Path, message: String| {
        let file = path.strip_prefix(&root).unwrap_or(path).to_owned();
        project.add_diagnostic(|| Diagnostic {
            severity: Severity::Warning,
            file,
            line: 1,
            column: 1,
            message,
        });
    };
    let mut visited = HashSet::new();
    let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter().filter_entry(|entry| {
        !entry.file_type().is_dir()
            || ((entry.depth() == 0 || !is_outside_skill_search(entry.file_name()))
                && entry.path().canonicalize().is_ok_and(|path| visited.insert(path)))
    });
    for (index, entry) in walk.enumerate() {
        let entry = match entry {
            Ok(entry) if index >= MAX_ENTRIES => {
                let message = format!(
                    "the search for misnamed and nested skills ends here, after {MAX_ENTRIES} entries"
                );
                return add_warning(entry.path(), message);
            }
            Ok(entry) => entry,
            Err(error) => {
                if let (Some(path), Some(cause)) = (error.path(), error.io_error())
                    && matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
                    && !is_in_skill(path)
                {
                    add_warning(path, format!("it cannot be searched for skills: {cause}"));
                }
                continue;
            }
        };
        let (path, name) = (entry.path(), entry.file_name());
        if !entry.file_type().is_file() || !resembles_skill_file(name) {
            continue;
        }
        let directory = path.parent().unwrap_or(path);
        let is_found = directory.canonicalize().is_ok_and(|directory| found.contains(&directory));
        let cause = match (name == FILE_NAME, is_in_skill(directory)) {
            _ if is_found => continue,
            (false, true) => continue,
            (true, true) => "it is inside another skill; install its directory separately".into(),
            (true, false) => {
                format!("it is over {MAX_SKILL_DEPTH} directories deep; install its directory separately")
            }
            (false, false) if is_archive(name) => "it is an archive; unpack it".into(),
            (false, false) => format!("the file must be named {FILE_NAME}; rename it"),
        };
        add_warning(path, format!("this skill is not installed, as {cause}"));
    }
}

fn resembles_skill_file(name: &OsStr) -> bool {
    is_archive(name) || SIMILAR_FILE_NAMES.iter().any(|similar| name.eq_ignore_ascii_case(similar))
}

fn is_archive(name: &OsStr) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == "skill")
}
