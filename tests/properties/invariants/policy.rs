//! A policy is refused with a reason, or means the same however it is saved and when it is written out again.

use abilitykit::model::Code;
use abilitykit::model::policy::{Effect, Limits, Network, Policy};
use serde_json::{Value, json};

pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let parsed = Policy::parse(&text);
    assert_eq!(Policy::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).ok(), parsed.clone().ok());
    match parsed {
        Ok(policy) => {
            assert!(
                policy.paths.iter().all(|rule| !rule.path.is_empty() && !rule.path.contains(['\0', '*']))
            );
            assert!(!(policy.unconfined && policy.restricts()));
            assert_eq!(Policy::from_value(&to_policy_json(&policy)), Ok(policy));
        }
        Err(error) => {
            assert!(matches!(error.code, Code::InvalidParameter | Code::NotSupported));
            assert!(error.detail.starts_with("policy"), "{error}");
        }
    }
}

/// What a user would write for `policy`.
pub fn to_policy_json(policy: &Policy) -> Value {
    let mounted =
        policy.paths.iter().rposition(|rule| rule.effect == Effect::Read).map_or(0, |index| index + 1);
    let (mounts, listed) = policy.paths.split_at(mounted);
    let mode = |effect| if effect == Effect::Read { "ro" } else { "rw" };
    let mounts: Value =
        mounts.iter().map(|rule| json!({ "source": rule.path, "mode": mode(rule.effect) })).collect();
    let list = |effect| -> Value {
        listed.iter().filter(|rule| rule.effect == effect).map(|rule| &*rule.path).collect()
    };
    let Limits { memory_mb, processes, cpu_seconds } = policy.limits;
    json!({
        "mounts": mounts,
        "write": list(Effect::Write),
        "readOnly": list(Effect::ReadOnly),
        "deny": list(Effect::Deny),
        "network": if policy.network == Some(Network::Filtered) { json!(policy.network_lists) } else { json!(policy.network) },
        "preset": policy.dev_preset.then_some("dev"),
        "limits": { "memoryMb": memory_mb, "processes": processes, "cpuSeconds": cpu_seconds },
        "unconfined": policy.unconfined,
    })
}
