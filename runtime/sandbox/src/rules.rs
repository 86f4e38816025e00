//! Access to paths, and the rules that the supervisor's guard enforces on intercepted file calls.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// Rules by name, so they hold for a path that does not exist yet or that the host replaces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GuardRules {
    /// The most access at and below each path. The nearest rule applies; a path without one is unrestricted.
    pub paths: FxHashMap<PathBuf, Access>,
    /// Absolute glob patterns. A match is hidden, with everything below it.
    pub hidden_patterns: Vec<String>,
    /// The project's own git directories, whose hooks and configuration cannot be removed either.
    pub git_directories: Vec<PathBuf>,
    pub project_root: Option<PathBuf>,
    /// Where the command finds its private home.
    pub private_home: Option<PathBuf>,
}

impl GuardRules {
    /// Whether calls that only read must be intercepted too.
    pub fn hides_paths(&self) -> bool {
        !self.hidden_patterns.is_empty() || self.paths.values().any(|access| *access == Access::Hidden)
    }
}

pub fn find_nearest_rule<'a>(
    rules: &'a FxHashMap<PathBuf, Access>,
    path: &Path,
) -> Option<(&'a Path, Access)> {
    let (rule_path, access) = path.ancestors().find_map(|ancestor| rules.get_key_value(ancestor))?;
    Some((rule_path, *access))
}

/// As in `.gitignore`, `*` stays within one path component and `**` crosses them.
pub fn compile_patterns(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build()?);
    }
    set.build()
}
