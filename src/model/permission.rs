//! The permissions that the broker enforces.

const PREFIX: &str = "ohos.permission.";

pub const INTERNET: &str = "ohos.permission.INTERNET";
pub const GET_AGENT_CARD: &str = "ohos.permission.GET_AGENT_CARD";
pub const MODIFY_AGENT_CARD: &str = "ohos.permission.MODIFY_AGENT_CARD";
pub const CONNECT_AGENT: &str = "ohos.permission.CONNECT_AGENT";
pub const EXEC_CLI_TOOL: &str = "ohos.permission.EXEC_CLI_TOOL";
pub const EXEC_PUBLIC_CLI_TOOL: &str = "ohos.permission.EXEC_PUBLIC_CLI_TOOL";
pub const QUERY_CLI_TOOL: &str = "ohos.permission.QUERY_CLI_TOOL";
pub const MANAGE_SKILL: &str = "ohos.permission.MANAGE_SKILL";
pub const MANAGE_SKILL_PRIVILEGE: &str = "ohos.permission.MANAGE_SKILL_PRIVILEGE";
pub const START_INVISIBLE_ABILITY: &str = "ohos.permission.START_INVISIBLE_ABILITY";
pub const DISTRIBUTED_DATASYNC: &str = "ohos.permission.DISTRIBUTED_DATASYNC";

pub const KNOWN: [&str; 11] = [
    INTERNET,
    GET_AGENT_CARD,
    MODIFY_AGENT_CARD,
    CONNECT_AGENT,
    EXEC_CLI_TOOL,
    EXEC_PUBLIC_CLI_TOOL,
    QUERY_CLI_TOOL,
    MANAGE_SKILL,
    MANAGE_SKILL_PRIVILEGE,
    START_INVISIBLE_ABILITY,
    DISTRIBUTED_DATASYNC,
];

/// Whether installing an ordinary app grants `name` on request.
///
/// This is an allowlist: an ability, a skill or a tool may require any permission, which would protect nothing
/// if every app could obtain it by requesting it.
pub fn is_ordinary(name: &str) -> bool {
    name == INTERNET
}

/// `CONNECT_AGENT` is short for `ohos.permission.CONNECT_AGENT`.
pub fn expand_permission_name(name: &str) -> String {
    if name.contains('.') { name.to_owned() } else { format!("{PREFIX}{name}") }
}
