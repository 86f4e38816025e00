//! The supervisor of one sandbox. The broker starts it, with their socket as its stdin.

fn main() -> std::process::ExitCode {
    abilitykit_sandbox::supervise()
}
