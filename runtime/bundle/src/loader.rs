//! Reads a directory as an app or as instruction-only skills.

use std::path::Path;

use abilitykit::model::bundle::Diagnostic;
use abilitykit::model::{Error, Result};

use crate::layout::APP_MANIFEST;
use crate::project::Project;
use crate::{app, plain};

impl Project {
    pub fn read(root: &Path) -> Result<Project> {
        Project::read_or_diagnose(root)?.map_err(|diagnostics| {
            Error::invalid(diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
        })
    }

    /// The inner error holds the diagnostics of a project that has nothing valid to install.
    pub fn read_or_diagnose(root: &Path) -> Result<Result<Project, Vec<Diagnostic>>> {
        let display_path = root.display();
        let root = root.canonicalize().map_err(|cause| Error::invalid(format!("{display_path}: {cause}")))?;
        if !root.is_dir() {
            let is_compiled = root
                .extension()
                .is_some_and(|extension| ["hap", "hsp", "app"].iter().any(|known| extension == *known));
            let description = if is_compiled {
                "a compiled package, whose bytecode cannot run here"
            } else {
                "not a directory"
            };
            return Err(Error::invalid(format!(
                "{display_path} is {description}; specify the source project's directory"
            )));
        }
        let mut project = Project { root, ..Project::default() };
        if project.root.join(APP_MANIFEST).exists() {
            let result = app::read_app(&mut project);
            project.record_error(result);
        } else {
            plain::read_plain_skills(&mut project)?;
        }
        // An empty project must not replace a working version.
        let is_empty = project.manifest.modules.is_empty() && project.manifest.skills.is_empty();
        Ok(if is_empty { Err(project.diagnostics) } else { Ok(project) })
    }
}
