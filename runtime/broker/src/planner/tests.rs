//! The planner against a real directory tree: the default as a table, and the ceiling as a property.

use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Level, Network, Policy};
use abilitykit::model::{Code, Result};
use abilitykit_sandbox::Access::{self, Hidden, Read, Write};
use abilitykit_sandbox::SandboxSpec;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{PlanInputs, SandboxKey, plan_command};
use crate::config::Config;
use crate::mode::Mode;
use crate::state_directory::StateDirectory;

/// Relative to the home directory.
const DIRECTORIES: &[&str] = &[
    "",
    ".ssh",
    ".config",
    ".config/gh",
    ".rustup",
    "notes",
    "src",
    "src/other",
    "src/other/.vscode",
    "src/app",
    "src/app/.git",
    "src/app/.vscode",
    "src/app/sub",
    "src/app/sub/deep",
];

struct Fixture {
    home: PathBuf,
    state: StateDirectory,
    _root: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Fixture {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        DIRECTORIES.iter().for_each(|name| std::fs::create_dir_all(home.join(name)).unwrap());
        Fixture {
            home,
            state: StateDirectory::open(&root.path().join("state"), Mode::OnDemand).unwrap(),
            _root: root,
        }
    }

    fn plan_spec(&self, work_dir: &str, policy: &Value, ceiling: Option<&Value>) -> Result<SandboxSpec> {
        let key = SandboxKey {
            policy: Policy::from_value(policy)?,
            work_dir: format!("~/{work_dir}"),
            variables: [("HOME".into(), self.home.display().to_string())].into(),
            ..SandboxKey::default()
        };
        let mut config = Config::default();
        config.commands.ceiling = ceiling.map(Policy::from_value).transpose()?;
        let inputs = PlanInputs {
            level: Ok(Level::Full),
            config: &config,
            state: &self.state,
            app_user: None,
            app: None,
            catalog: None,
        };
        plan_command(&inputs, &key).map(|cached| cached.spec)
    }

    /// The access to the host's directory, by the rules and the guard together.
    fn get_access(&self, spec: &SandboxSpec, name: &str) -> Access {
        let path = self.home.join(name);
        let guard = spec.guard.as_ref().unwrap();
        spec.get_access(&path)
            .min(path.ancestors().find_map(|ancestor| guard.paths.get(ancestor).copied()).unwrap_or(Write))
    }
}

#[test]
fn gives_each_directory_the_documented_access() {
    let fixture = Fixture::new();
    let names = [
        "notes",
        ".ssh",
        ".rustup",
        "src/other",
        "src/app",
        "src/app/.git",
        "src/app/.vscode",
        "src/app/sub",
    ];
    for (work_dir, policy, expected) in [
        ("src/app", json!({}), [Hidden, Hidden, Read, Hidden, Write, Write, Read, Write]),
        ("src/app/sub", json!({}), [Hidden, Hidden, Read, Hidden, Read, Write, Read, Write]),
        ("", json!({}), [Hidden, Hidden, Read, Hidden, Hidden, Hidden, Hidden, Hidden]),
        ("src/app", json!({ "read": ["~"] }), [Read, Hidden, Read, Read, Write, Write, Read, Write]),
        (
            "src/app",
            json!({ "read": ["~/.ssh", "sub"] }),
            [Hidden, Read, Read, Hidden, Write, Write, Read, Write],
        ),
        (
            "src/app",
            json!({ "write": ["~/src", ".vscode"] }),
            [Hidden, Hidden, Read, Write, Write, Write, Write, Write],
        ),
        (
            "src/app",
            json!({ "readOnly": ["~/notes", "."] }),
            [Hidden, Hidden, Read, Hidden, Read, Read, Read, Read],
        ),
        (
            "src/app",
            json!({ "deny": ["sub", "~/.rustup"] }),
            [Hidden, Hidden, Hidden, Hidden, Write, Write, Read, Hidden],
        ),
    ] {
        let spec = fixture.plan_spec(work_dir, &policy, None).unwrap();
        assert_eq!(names.map(|name| fixture.get_access(&spec, name)), expected, "{work_dir} {policy}");
    }
}

#[test]
fn names_the_cause_of_each_refusal() {
    let fixture = Fixture::new();
    for (policy, ceiling, code, cause) in [
        (json!({ "read": ["~/notes"] }), json!({}), Code::PermissionDenied, "read access to"),
        (json!({ "read": ["~/.ssh"] }), json!({ "read": ["~"] }), Code::PermissionDenied, ".ssh"),
        (json!({ "write": [".vscode"] }), json!({ "write": ["~/src"] }), Code::PermissionDenied, ".vscode"),
        (
            json!({ "network": "loopback" }),
            json!({ "network": "none" }),
            Code::PermissionDenied,
            "at most \"none\"",
        ),
        (
            json!({ "sockets": ["/run/example"] }),
            json!({}),
            Code::PermissionDenied,
            "the socket /run/example",
        ),
        (json!({ "deny": ["."] }), json!({}), Code::InvalidParameter, "is hidden"),
    ] {
        let error = fixture.plan_spec("src/app", &policy, Some(&ceiling)).unwrap_err();
        assert_eq!(error.code, code, "{policy}");
        assert!(error.detail.contains(cause), "{policy}: {}", error.detail);
    }
}

/// With at most `max_paths` paths under each key.
fn generate_policy(max_paths: usize) -> impl Strategy<Value = Value> {
    let path = prop::sample::select(DIRECTORIES).prop_map(|name| format!("~/{name}"));
    let [granted, restricted] = [max_paths, 1].map(|max| prop::collection::vec(path.clone(), 0..=max));
    let network = prop::option::of(prop::sample::select(&["none", "loopback", "all"][..]));
    (granted.clone(), granted, restricted.clone(), restricted, network)
        .prop_map(|(read, write, read_only, deny, network)| json!({ "read": read, "write": write, "readOnly": read_only, "deny": deny, "network": network }))
}

/// The most that `ceiling` says about `name`, where `default` is the access without any policy.
fn get_max_access(ceiling: &Value, name: &str, default: Access) -> Access {
    let find_entries = |key: &str| {
        let entries =
            ceiling[key].as_array().unwrap().iter().map(|path| Path::new(&path.as_str().unwrap()[2..]));
        entries.filter(|entry| Path::new(name).starts_with(entry)).collect::<Vec<_>>()
    };
    let boundary = [".ssh", ".config/gh"].into_iter().find(|secret| Path::new(name).starts_with(secret));
    let is_granted =
        |key| find_entries(key).iter().any(|entry| boundary.is_none_or(|secret| entry.starts_with(secret)));
    let granted = [("write", Write), ("read", Read)]
        .into_iter()
        .find(|(key, _)| is_granted(key))
        .map_or(Hidden, |(_, access)| access);
    let limit =
        [("deny", Hidden), ("readOnly", Read)].into_iter().find(|(key, _)| !find_entries(key).is_empty());
    default.max(granted).min(limit.map_or(Write, |(_, access)| access))
}

#[test]
fn no_policy_exceeds_its_ceiling() {
    let (fixture, accepted_count) = (Fixture::new(), std::cell::Cell::new(0));
    let config = ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let work_dir = prop::sample::select(&["src/app", "src/app/sub", "notes", ""][..]);
    let result = TestRunner::new(config).run(
        &(work_dir, generate_policy(1), generate_policy(4)),
        |(work_dir, policy, ceiling)| {
            let Ok(spec) = fixture.plan_spec(work_dir, &policy, Some(&ceiling)) else { return Ok(()) };
            accepted_count.set(accepted_count.get() + 1);
            let default = fixture.plan_spec(work_dir, &json!({}), None).unwrap();
            for name in DIRECTORIES {
                // A list of writable directories also bounds what `workDir` adds.
                let max_default = if ceiling["write"] == json!([]) { Write } else { Read };
                let max = get_max_access(&ceiling, name, fixture.get_access(&default, name).min(max_default));
                prop_assert!(fixture.get_access(&spec, name) <= max, "{name} exceeds {max:?}");
            }
            prop_assert!(spec.network != Network::All || ceiling["network"] == "all");
            prop_assert!(spec.network == Network::None || ceiling["network"] != "none");
            Ok(())
        },
    );
    result.unwrap();
    assert!(accepted_count.get() > 60, "only {} policies were accepted", accepted_count.get());
}
