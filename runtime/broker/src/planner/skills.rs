//! Lets commands read the references of instruction-only skills, and run their scripts.

use abilitykit::model::well_known_paths::is_system_or_home_directory;
use abilitykit_bundle::skill_md;
use abilitykit_sandbox::Access;

use super::builder::SandboxSpecBuilder;
use super::inputs::PlanInputs;
use crate::registry::App;

/// Call it after the secrets are hidden, because copies are in the state directory.
pub fn expose_skill_directories(builder: &mut SandboxSpecBuilder, inputs: &PlanInputs) {
    let apps = inputs.catalog.iter().flat_map(|catalog| catalog.apps());
    for app in apps.filter(|app| app.manifest.plain && app.block.is_none()) {
        if app.linked.is_some() {
            expose_linked_skills(builder, app);
        } else {
            // A copy holds nothing but skills.
            builder.allow_if_present(&app.root(inputs.state), Access::Read);
        }
    }
}

fn expose_linked_skills(builder: &mut SandboxSpecBuilder, app: &App) {
    let Some(root) = &app.linked else { return };
    for skill in &app.manifest.skills {
        let Some(target) = builder.find_existing(&root.join(&skill.directory)) else { continue };
        // A command may have replaced the directory with a symbolic link since the project was read.
        let is_installed = target.links.is_empty()
            || app.linked_skills.contains(&target.path)
            || (target.path.starts_with(root) && target.path.join(skill_md::FILE_NAME).exists());
        let is_private = is_system_or_home_directory(&target.path, &builder.homes)
            || builder.secrets.iter().any(|secret| target.path.starts_with(secret));
        if is_installed && !is_private {
            builder.raise_access(target, Access::Read);
        }
    }
}
