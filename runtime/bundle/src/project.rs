//! A project's contents, and the operations that the readers of its parts share.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::card::Card;

use crate::document::{Document, Node};
use crate::manifest::{Manifest, Module, Runtime, Skill};
use crate::skill_md::{self, DocumentedExamples, SkillMd};
use crate::spelling;

/// After this many, a final diagnostic says that the rest are omitted.
const MAX_DIAGNOSTICS: usize = 500;

#[derive(Debug, Default)]
pub struct Project {
    pub root: PathBuf,
    pub manifest: Manifest,
    pub cards: Vec<Card>,
    /// For each of the manifest's skills, the calls and results that it documents.
    pub examples: Vec<DocumentedExamples>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Project {
    pub(crate) fn add_diagnostic(&mut self, diagnostic: impl FnOnce() -> Diagnostic) {
        match self.diagnostics.len() {
            ..MAX_DIAGNOSTICS => self.diagnostics.push(diagnostic()),
            MAX_DIAGNOSTICS => {
                let message =
                    format!("there are over {MAX_DIAGNOSTICS} diagnostics; fix these to see the rest");
                self.diagnostics.push(Diagnostic { message, ..diagnostic() });
            }
            _ => {}
        }
    }

    /// Records the error of `part` as a diagnostic, so that reading can continue without it.
    pub(crate) fn record_error<T>(&mut self, part: Result<T, Diagnostic>) -> Option<T> {
        part.map_err(|error| self.add_diagnostic(|| error)).ok()
    }

    pub(crate) fn read_document(&mut self, file: &Path) -> Result<Document, Diagnostic> {
        let document = Document::read(&self.root, file)?;
        document.ambiguities(Severity::Warning).for_each(|error| self.add_diagnostic(|| error));
        Ok(document)
    }

    /// An unknown name is valid, as most have a meaning on a device, but one that resembles a `known` name is a typo.
    pub(crate) fn check_spelling(&mut self, node: &Node, actual: &str, known: &[&str]) {
        if let Some(suggestion) = spelling::suggest_name(actual, known) {
            self.add_diagnostic(|| {
                node.create_diagnostic(
                    "",
                    Severity::Warning,
                    format!("'{actual}' has no effect; did you mean '{suggestion}'?"),
                )
            });
        }
    }

    /// The file that `node` names, relative to the module's `src/main`.
    pub(crate) fn resolve_source_file(&self, module: &Module, node: &Node) -> Result<PathBuf, Diagnostic> {
        let mut file = module.get_main_directory();
        for component in Path::new(&node.text()?.replace('\\', "/")).components() {
            match component {
                Component::Normal(name) => file.push(name),
                Component::CurDir => {}
                Component::ParentDir if file.pop() => {}
                _ => return Err(node.must("be a path inside the project, relative to src/main")),
            }
        }
        let display_path = file.display();
        match self.root.join(&file).metadata().ok().filter(|status| status.is_file()) {
            None => {
                Err(node
                    .must(&format!("name a file, relative to src/main, but {display_path} does not exist")))
            }
            Some(status)
                if matches!(Runtime::of(&file), Runtime::Executable(_))
                    && status.permissions().mode() & 0o100 == 0 =>
            {
                let is_source = file.extension().is_some_and(|extension| {
                    ["c", "cc", "cpp", "rs", "go"].iter().any(|kind| extension == *kind)
                });
                let remedy = if is_source {
                    "compile it, and name the result".into()
                } else {
                    format!("run chmod +x {display_path}")
                };
                Err(node.must(&format!("name a script or an executable; {remedy}")))
            }
            Some(_) => Ok(file),
        }
    }

    pub(crate) fn read_skill_md(
        &mut self,
        directory: &Path,
        expected_name: &str,
    ) -> Result<SkillMd, Diagnostic> {
        let (skill_md, diagnostics) = skill_md::read(&self.root, directory, expected_name)?;
        diagnostics.into_iter().for_each(|diagnostic| self.add_diagnostic(|| diagnostic));
        Ok(skill_md)
    }

    pub(crate) fn add_skill(&mut self, skill: Skill, examples: DocumentedExamples) {
        self.manifest.skills.push(skill);
        self.examples.push(examples);
    }
}
