//! Turns a request to run a command into its spawn request.

use abilitykit::model::command::Program;
use abilitykit::model::{Error, Result};
use abilitykit::wire::protocol::Exec;
use abilitykit_sandbox::SpawnRequest;

use crate::identity::Caller;
use crate::planner::CachedSandboxSpec;
use crate::process;
use crate::state_directory::StateDirectory;

pub fn build_spawn_request(
    state_directory: &StateDirectory,
    caller: &Caller,
    exec: &Exec,
    mut argv: Vec<String>,
    spec: &CachedSandboxSpec,
) -> Result<SpawnRequest> {
    let env = spec.create_env(caller, exec, state_directory);
    let program =
        process::run_as_user(caller.user.as_ref(), || process::find_program(&argv[0], &env["PATH"]));
    let role = if matches!(exec.program, Program::Shell(_)) { "shell" } else { "program" };
    argv[0] = program
        .ok()
        .flatten()
        .ok_or_else(|| Error::invalid(format!("{role} {:?} is not on PATH", argv[0])))?;
    let (stdin, terminal) = (!exec.options.waits_for_exit() || exec.options.has_input, exec.options.pty);
    let (directory, reports_start) = (spec.directory.clone(), stdin || terminal.is_some());
    Ok(SpawnRequest {
        argv,
        env,
        directory,
        umask: exec.umask,
        terminal,
        stdin,
        has_data_file: exec.options.wrapper.is_some(),
        reports_start,
        tracking: None,
    })
}
