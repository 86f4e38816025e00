//! Mocks of kits. A mock replaces only the members that it exports, under both their `@kit.*` and `@ohos.*` names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::barrel::BarrelCache;
use crate::reference;
use crate::sources::Sources;

/// By export of the kit module, the mock file and its export that replace it.
pub type MockedExports = BTreeMap<String, (PathBuf, String)>;

pub fn find_mocked_exports(
    sources: &Sources,
    barrels: &mut BarrelCache,
    importer: &Path,
    module: &str,
) -> MockedExports {
    let mut exports = MockedExports::new();
    // A mock may import the module that it replaces.
    for (mocked_module, file) in sources.mocks.iter().filter(|(_, file)| *file != importer) {
        let (is_kit, is_mocked_kit) = (module.starts_with("@kit."), mocked_module.starts_with("@kit."));
        // Pairs of an export of `module` and the export of `mocked_module` that is the same member.
        let aliases: Vec<(String, String)> = if mocked_module == module {
            let names = &barrels.get_barrel(sources, file).names;
            // The import of a file that does not compile reports its error.
            let names =
                names.iter().cloned().chain(sources.compile_file(file).is_err().then(|| "default".into()));
            exports.extend(names.map(|name| (name.clone(), (file.clone(), name))));
            continue;
        } else if is_kit && !is_mocked_kit {
            let members = reference::list_kit_members(module).filter(|(_, origin)| origin == mocked_module);
            members.map(|(name, _)| (name, "default".into())).collect()
        } else if is_mocked_kit && !is_kit {
            let members = reference::list_kit_members(mocked_module).filter(|(_, origin)| origin == module);
            members.map(|(name, _)| ("default".into(), name)).collect()
        } else {
            continue;
        };
        for (name, mock_name) in aliases {
            if barrels.get_barrel(sources, file).names.contains(&mock_name) {
                exports.entry(name).or_insert((file.clone(), mock_name));
            }
        }
    }
    exports
}
