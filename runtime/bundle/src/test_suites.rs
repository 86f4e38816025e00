//! A project's hypium tests, and the agent that runs them inside the app's own process.

use std::path::{Path, PathBuf};

use abilitykit::model::bundle::TestInstall;
use abilitykit::model::card::Card;
use abilitykit::model::{Error, Result};
use serde_json::json;

use crate::document::Document;
use crate::manifest::{Ability, AbilityKind, Manifest, Module};
use crate::project::Project;

/// Both the ability's name and its agent id.
pub const TEST_RUNNER_NAME: &str = "abilitykit.TestRunner";
/// The engine loads its built-in runner for this path. A manifest cannot name it, because it is absolute.
const TEST_RUNNER_ENTRY: &str = "/abilitykit/TestRunner.ets";
/// Under a module's `src`: DevEco's local tests, and its instrumented tests.
const TEST_DIRECTORIES: [&str; 2] = ["test", "ohosTest"];

/// The tests in one directory of a module. Paths are relative to the project.
pub struct TestSuite {
    pub module: String,
    pub directory: PathBuf,
    /// The files whose default exports declare the tests.
    pub entries: Vec<PathBuf>,
    /// The `mainElement` of the directory's own `module.json5`, which sets the tests up on a device.
    pub ability_entry: Option<PathBuf>,
}

impl Project {
    pub fn list_test_suites(&self) -> Vec<TestSuite> {
        let read_suite = |module: &Module, name: &str| {
            let directory = module.directory.join("src").join(name);
            TestSuite {
                module: module.name.clone(),
                entries: list_entries(&self.root, &directory),
                ability_entry: find_ability_entry(&self.root, &directory),
                directory,
            }
        };
        let modules = self.manifest.modules.iter();
        let suites = modules.flat_map(|module| TEST_DIRECTORIES.map(|name| read_suite(module, name)));
        suites.filter(|suite| !suite.entries.is_empty()).collect()
    }

    /// Adds the runner to `install.module`, and replaces the app's requested permissions with `install.permissions`.
    pub fn add_test_runner(&mut self, install: &TestInstall) -> Result<()> {
        let modules = &mut self.manifest.modules;
        modules.iter_mut().for_each(|module| module.request_permissions.clear());
        let module = modules.iter_mut().find(|module| module.name == install.module);
        let module =
            module.ok_or_else(|| Error::invalid(format!("the app has no module {}", install.module)))?;
        module.request_permissions.clone_from(&install.permissions);
        module.abilities.push(Ability {
            name: TEST_RUNNER_NAME.into(),
            kind: AbilityKind::Agent,
            label: String::new(),
            description: String::new(),
            entry: Some(TEST_RUNNER_ENTRY.into()),
            is_daemon: false,
            exported: false,
            permissions: Vec::new(),
        });
        let description = "Runs the app's tests";
        let card = json!({
            "agentId": TEST_RUNNER_NAME,
            "name": TEST_RUNNER_NAME,
            "description": description,
            "version": "1.0.0",
            "category": "test",
            "iconUrl": "icon.png",
            "defaultInputModes": ["application/json"],
            "defaultOutputModes": ["application/json"],
            "skills": [{ "id": "test", "name": "Test", "description": description, "tags": ["test"] }],
            "appInfo": {
                "bundleName": self.manifest.bundle_name,
                "moduleName": install.module,
                "abilityName": TEST_RUNNER_NAME,
            },
        });
        let card = Card::from_package(card, &mut Vec::new());
        self.cards.push(card.map_err(|error| Error::internal(format!("the test runner's card: {error}")))?);
        Ok(())
    }
}

impl Manifest {
    pub fn has_test_runner(&self) -> bool {
        self.abilities().any(|(_, ability)| ability.entry.as_deref() == Some(TEST_RUNNER_ENTRY.as_ref()))
    }
}

/// The outermost `List.test` file, which imports the others, or else every `*.test` file.
fn list_entries(root: &Path, directory: &Path) -> Vec<PathBuf> {
    let get_stem = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        [".test.ets", ".test.ts", ".test.js"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))
            .map(str::to_owned)
    };
    let walk = walkdir::WalkDir::new(root.join(directory)).sort_by_file_name().into_iter().flatten();
    let files = walk.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
    let files: Vec<_> = files.filter(|file| get_stem(file).is_some()).collect();
    let lists =
        files.iter().filter(|file| get_stem(file).is_some_and(|stem| stem.eq_ignore_ascii_case("List")));
    match lists.min_by_key(|file| file.components().count()) {
        Some(list) => vec![list.clone()],
        None => files,
    }
}

fn find_ability_entry(root: &Path, directory: &Path) -> Option<PathBuf> {
    let document = Document::read(root, &directory.join("module.json5")).ok()?;
    let module = &document.value["module"];
    let abilities = module["abilities"].as_array()?;
    let ability =
        abilities.iter().find(|ability| ability["name"] == module["mainElement"]).or(abilities.first())?;
    let entry = root.join(directory).join(ability["srcEntry"].as_str()?).canonicalize().ok()?;
    Some(entry.strip_prefix(root).ok()?.to_owned())
}
