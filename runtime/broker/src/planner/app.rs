//! What an app's own processes get: its code, the system's directories, and its data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Level, Network};
use abilitykit::model::remote::Settings;
use abilitykit::model::{OrInternal, Result, well_known_paths};
use abilitykit_sandbox::{Access, SandboxSpec};

use super::builder::SandboxSpecBuilder;
use super::environment::SYSTEM_PATH;
use super::inputs::PlanInputs;
use super::network::{
    add_app_network, is_passed_network_variable, list_stub_variables, plan_filter, select_proxy_variables,
};
use crate::process;
use crate::registry::App;
use crate::state_directory::StateDirectory;

const LIBRARY_NAME: &str = "libabilitykit.so.0";

/// Creates the directory in which an app keeps what it writes for one user.
pub fn create_data_directory(inputs: &PlanInputs, bundle: &str, clone: u32, account: u32) -> Result<PathBuf> {
    let (state, app_user) = (inputs.state, inputs.app_user.as_ref());
    let directory = state.clone_data_path(bundle, clone).join(format!("user-{account}"));
    state.create_private_directory(&directory, app_user)?;
    // The app may have put symbolic links here, so these are created with its permissions.
    let create_subdirectories = || {
        for name in ["files", "cache", "temp", "preferences", "database"] {
            let _ = std::fs::create_dir(directory.join(name));
        }
    };
    process::run_as_user(app_user, create_subdirectories).or_internal("create the app's directories")?;
    Ok(directory)
}

pub fn plan_host(
    inputs: &PlanInputs,
    app: &App,
    data: &Path,
) -> Result<(SandboxSpec, BTreeMap<String, String>)> {
    let mut builder = create_builder(inputs)?;
    add_app_rules(&mut builder, inputs, app, data)?;
    plan_filter(&mut builder, inputs, select_proxy_variables(&app.network_env))?;
    builder.spec.max_user_processes = inputs.app_user.as_ref().map(|_| inputs.config.system.max_processes);
    let runtime = &inputs.state.runtime_dir;
    let node_directory = app.node.as_ref().and_then(|node| node.executable.parent());
    let path_prefix = node_directory.map(|directory| format!("{}:", directory.display())).unwrap_or_default();
    let mut env = create_app_env(data);
    env.insert("PATH".into(), format!("{path_prefix}{SYSTEM_PATH}:{}", runtime.display()));
    env.insert("LD_LIBRARY_PATH".into(), find_library_directory(runtime).display().to_string());
    env.insert("LANG".into(), "C.UTF-8".into());
    env.extend(std::env::var("TZ").map(|zone| ("TZ".into(), zone)));
    let network_env = app.network_env.clone().into_iter();
    env.extend(network_env.filter(|(name, _)| is_passed_network_variable(&builder.spec, name)));
    env.extend(list_stub_variables(&builder.spec));
    env.extend(app.env.clone());
    Ok((finish_spec(builder)?, env))
}

pub fn plan_gateway(inputs: &PlanInputs, settings: &Settings) -> Result<SandboxSpec> {
    plan_network_process(inputs, settings.files().map(AsRef::as_ref))
}

/// The gateway and the relay parse what other machines send, so they get the network, `files`, and little else.
pub(super) fn plan_network_process<'a>(
    inputs: &PlanInputs,
    files: impl IntoIterator<Item = &'a Path>,
) -> Result<SandboxSpec> {
    let mut builder = create_builder(inputs)?;
    for path in well_known_paths::SYSTEM_READABLE.iter().map(Path::new).chain([&*inputs.state.runtime_dir]) {
        builder.allow_if_present(path, Access::Read);
    }
    builder.hide_secrets(inputs.config);
    files.into_iter().for_each(|file| builder.allow_if_present(file, Access::Read));
    builder.spec.network = Network::All;
    finish_spec(builder)
}

fn create_builder(inputs: &PlanInputs) -> Result<SandboxSpecBuilder> {
    let mut builder =
        SandboxSpecBuilder::new(inputs.level.clone()?, inputs.app_user.clone(), inputs.state, None)?;
    builder.spec.max_landlock_abi = inputs.config.broker.max_landlock_abi;
    Ok(builder)
}

fn finish_spec(mut builder: SandboxSpecBuilder) -> Result<SandboxSpec> {
    if builder.spec.level != Level::Unconfined {
        builder.assign_restrictions()?;
    }
    Ok(builder.spec)
}

pub(super) fn add_app_rules(
    builder: &mut SandboxSpecBuilder,
    inputs: &PlanInputs,
    app: &App,
    data: &Path,
) -> Result<()> {
    let (root, own_files) = (app.root(inputs.state), list_own_files(inputs.state));
    let interpreter = app.node.iter().flat_map(|node| node.needs.iter().chain([&node.executable])).cloned();
    // A proxy's certificate must be readable to be of use.
    let certificates =
        app.network_env.values().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
    let project = app.linked.iter().chain(&app.linked_skills).cloned();
    let system = well_known_paths::SYSTEM_READABLE.iter().map(PathBuf::from);
    for path in system.chain(interpreter).chain(own_files.clone()).chain(certificates).chain(project) {
        builder.allow_if_present(&path, Access::Read);
    }
    builder.hide_secrets(inputs.config);

    for (path, is_writable) in &app.paths {
        let (target, access) =
            (builder.resolve(path)?, if *is_writable { Access::Write } else { Access::Read });
        // It was resolved when it was granted, so the app itself may have created a link that is there now.
        if target.exists() && target.links.is_empty() {
            builder.check_state_directory_overlap(&target.path, access)?;
            builder.grant_access(target, access);
        }
    }
    for path in own_files.iter().filter(|path| app.paths.get(*path) != Some(&true)) {
        let target = builder.resolve(path)?;
        builder.protect_path(target);
    }
    builder.allow_if_present(&root, Access::Read);
    app.mocks.values().for_each(|mock| builder.allow_if_present(&root.join(mock), Access::Read));
    builder.set_access(data, Access::Write);
    add_app_network(&mut builder.spec, app)
}

pub(super) fn create_app_env(data: &Path) -> BTreeMap<String, String> {
    [("HOME", "files"), ("TMPDIR", "temp")]
        .map(|(name, child)| (name.into(), data.join(child).display().to_string()))
        .into()
}

/// abilitykit's executables and library, which run unconfined.
pub(super) fn list_own_files(state: &StateDirectory) -> Vec<PathBuf> {
    let runtime = &state.runtime_dir;
    // In the npm package, `package.json` decides what Node loads.
    let is_package =
        |directory: &&Path| directory.parent().is_some_and(|parent| parent.ends_with("node_modules"));
    match runtime.ancestors().find(is_package) {
        Some(package) => vec![package.to_owned()],
        None => {
            let library_directory = find_library_directory(runtime);
            let command = library_directory.with_file_name("bin").join("abilitykit");
            let is_installed = library_directory != runtime;
            [runtime.clone(), library_directory.join(LIBRARY_NAME)]
                .into_iter()
                .chain(is_installed.then_some(command))
                .collect()
        }
    }
}

/// The library is beside the executables in a build, and one level up once installed.
fn find_library_directory(runtime: &Path) -> &Path {
    runtime.parent().filter(|_| !runtime.join(LIBRARY_NAME).exists()).unwrap_or(runtime)
}
