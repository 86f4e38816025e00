//! Files that re-export modules with `export *`. The exports of a package that is not installed are unknown, so
//! they are taken to be every name that is imported from such a file and that no other module provides.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::sources::{ImportTarget, Sources};

#[derive(Default)]
pub struct Barrel {
    /// The exports that come from the app's own files.
    pub names: BTreeSet<String>,
    /// The kits and missing packages that are re-exported whole.
    kits: BTreeSet<String>,
}

impl Barrel {
    pub fn new(sources: &Sources, file: &Path) -> Barrel {
        let (mut barrel, mut queue, mut visited) = (Barrel::default(), vec![file.to_owned()], HashSet::new());
        while let Some(path) = queue.pop() {
            let Some(Ok(file)) = visited.insert(path.clone()).then(|| sources.compile_file(&path)) else {
                continue;
            };
            barrel.names.extend(file.script.exports.iter().cloned());
            for (specifier, _) in file.script.imports.iter().filter(|(_, import)| import.is_reexported) {
                match sources.resolve_import(&path, specifier) {
                    ImportTarget::File(next) => queue.push(next),
                    ImportTarget::Kit => barrel.kits.extend([specifier.clone()]),
                    ImportTarget::Missing => {}
                }
            }
        }
        barrel
    }

    /// Returns the likeliest missing package, and the names in `requested` that only it can have exported.
    pub fn find_missing_exports(
        &self,
        requested: &BTreeSet<String>,
        list_members: impl Fn(&str) -> Vec<String>,
    ) -> Option<(String, BTreeSet<String>)> {
        let kits = Vec::from_iter(self.kits.iter().map(|kit| (kit, list_members(kit))));
        // A package that is missing altogether is likelier than a kit that lacks some members.
        let (package, _) = kits.iter().min_by_key(|(_, members)| members.len())?;
        let is_provided = |name: &String| {
            name == "default"
                || self.names.contains(name)
                || kits.iter().any(|(_, members)| members.contains(name))
        };
        let missing = BTreeSet::from_iter(requested.iter().filter(|name| !is_provided(name)).cloned());
        (!missing.is_empty()).then(|| (package.to_string(), missing))
    }
}

/// Caches the [`Barrel`] of each file.
#[derive(Clone, Default)]
pub struct BarrelCache(HashMap<PathBuf, Rc<Barrel>>);

impl BarrelCache {
    pub fn get_barrel(&mut self, sources: &Sources, file: &Path) -> &Barrel {
        self.0.entry(file.to_owned()).or_insert_with(|| Barrel::new(sources, file).into())
    }
}
