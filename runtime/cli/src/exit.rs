//! Error messages and exit statuses.

use std::process::ExitCode;

use abilitykit::model::{Code, Error};

pub const STATUS_HELP: &str = "\
Exit status: 0 success, 1 failure, 2 bad argument, 3 not permitted, 4 not found, 5 not supported here.";

/// Prints the error as one JSON object, or as a line of text.
pub fn report_error(program: &str, error: &Error, as_json: bool) -> ExitCode {
    let number = error.code as i32;
    if as_json {
        eprintln!("{}", serde_json::json!({ "code": number, "message": error.to_string() }));
    } else {
        eprintln!("{program}: {} (error {number})", error.detail);
    }
    ExitCode::from(get_exit_status(error.code))
}

fn get_exit_status(code: Code) -> u8 {
    use Code::*;
    match code {
        InvalidParameter => 2,
        PermissionDenied | NotSystemApp | InvisibleAbility | AbilityPermission | Controlled
        | ControlledByEdm => 3,
        AbilityNotFound | BundleNotFound | AgentNotFound | SkillBundleNotFound | SkillNotFound
        | ToolNotFound => 4,
        NotSupported => 5,
        _ => 1,
    }
}
