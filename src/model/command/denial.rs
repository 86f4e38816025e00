//! What a sandbox has refused, and the policy that would allow it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Further targets are not recorded.
pub const MAX_DENIALS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum DenialKind {
    Network,
    Socket,
    Write,
    ProtectedPath,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    pub kind: DenialKind,
    /// A path, a name, or `host:port`. The command chose it.
    pub target: String,
    pub count: u32,
    /// Absent if no addition to the policy would allow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_with: Option<Value>,
}

/// What a sandbox reports while its job runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobNotice {
    Denied(Denial),
    ApprovalRequested { kind: DenialKind, target: String },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    pub session_id: String,
    pub kind: DenialKind,
    pub target: String,
}

/// What the user of an MCP client has allowed for a project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The server's directory.
    pub project: String,
    pub kind: ApprovalKind,
    /// `host:port`, or a path without symbolic links.
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ApprovalKind {
    Network,
    Read,
    Write,
}

/// Merges the `allowWith` of every denial into `policy`.
pub fn suggest_policy(mut policy: Value, denials: &[Denial]) -> Value {
    denials
        .iter()
        .flat_map(|denial| &denial.allow_with)
        .for_each(|fragment| merge_fragment(&mut policy, fragment));
    policy
}

/// Lists are joined, and keys match in any letter case, as in a policy.
pub fn merge_fragment(policy: &mut Value, fragment: &Value) {
    match (policy, fragment) {
        (Value::Object(entries), Value::Object(additions)) => {
            for (key, addition) in additions {
                let spelling =
                    entries.keys().find(|existing| existing.eq_ignore_ascii_case(key)).unwrap_or(key);
                merge_fragment(entries.entry(spelling.clone()).or_insert(json!(null)), addition);
            }
        }
        (Value::Array(items), Value::Array(additions)) => {
            for addition in additions {
                if !items.contains(addition) {
                    items.push(addition.clone());
                }
            }
        }
        (replaced, _) => *replaced = fragment.clone(),
    }
}
