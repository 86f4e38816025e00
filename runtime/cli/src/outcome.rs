//! How a command ended, as `exec` and the MCP server report it.

use abilitykit::model::command::denial::{Denial, DenialKind};
use abilitykit::model::command::{Outcome, quote_shell_argument};
use serde_json::Value;

/// The value of `limitExceeded` for a descendant that was killed while it was still working.
pub const DESCENDANT_TIMEOUT: &str = "descendantTimeout";

pub fn describe_exceeded_limit(outcome: &Outcome) -> Option<String> {
    Some(match outcome.limit_exceeded.as_deref()? {
        DESCENDANT_TIMEOUT => format!(
            "a background process was still working after the shell had exited, and was killed \
             ({DESCENDANT_TIMEOUT}); its output may be incomplete, so wait for it in the command"
        ),
        "protectedPath" => "the sandbox refused a part of the command's changes (protectedPath)".into(),
        limit => format!("the command was terminated by the limit {limit}"),
    })
}

/// The target is quoted, because the command chose it.
pub fn describe_denial(Denial { kind, target, count, allow_with }: &Denial) -> String {
    let action = match kind {
        DenialKind::Network => "network access to",
        DenialKind::Socket => "a connection to the socket",
        DenialKind::Write => "a write to",
        DenialKind::ProtectedPath => "a write to the protected path",
    };
    let repetitions = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    let remedy =
        allow_with.as_ref().map(|policy| format!("; the user can allow it with {}", format_flag(policy)));
    format!("{action} {target:?}{repetitions}{}", remedy.unwrap_or_default())
}

fn format_flag(policy: &Value) -> String {
    let flags = [
        ("--allow-host", "/network/allow"),
        ("--host-port", "/network/hostPorts"),
        ("--publish", "/network/publish"),
        ("--socket", "/sockets"),
        ("--write", "/write"),
    ];
    let list_arguments = |(flag, pointer)| {
        policy.pointer(pointer).and_then(Value::as_array).into_iter().flatten().map(move |value| {
            format!("{flag} {}", value.as_str().map_or_else(|| value.to_string(), quote_shell_argument))
        })
    };
    flags.into_iter().flat_map(list_arguments).collect::<Vec<_>>().join(" ")
}
