//! A command's `policy`.

use abilitykit::model::policy::{Effect, Limits, Network, PathRule, Policy};
use proptest::collection::btree_set;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::invariants::policy::{check, to_policy_json};
use crate::seeded::{create_config, mutate_bytes};

fn arbitrary_policy() -> impl Strategy<Value = Policy> {
    let rules = |effect| {
        btree_set(r#"~?(/[a-zé中 "\\:]{1,5}){1,3}"#, 0..3).prop_map(move |paths| {
            paths.into_iter().map(|path| PathRule { path, effect }).collect::<Vec<_>>()
        })
    };
    let paths = [Effect::Read, Effect::Write, Effect::ReadOnly, Effect::Deny].map(rules);
    let network = option::of(select(&[Network::None, Network::Loopback, Network::All]));
    (paths, network, any::<bool>(), prop::array::uniform3(option::of(1u32..))).prop_map(
        |(paths, network, dev_preset, [memory_mb, processes, cpu_seconds])| Policy {
            paths: paths.concat(),
            network,
            dev_preset,
            limits: Limits { memory_mb, processes, cpu_seconds },
            ..Policy::default()
        },
    )
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn every_rule_is_read_whatever_the_order_and_case_of_the_keys(policy in arbitrary_policy()) {
        let written = to_policy_json(&policy);
        let entries = written.as_object().unwrap().iter().rev();
        let respelled: Value = entries.map(|(key, value)| (key.to_uppercase(), value.clone())).collect();
        prop_assert_eq!(Policy::parse(&format!("{respelled:#}"))?, policy);
    }

    #[test]
    fn mutated_policies_keep_the_invariants(bytes in mutate_bytes(arbitrary_policy().prop_map(|policy| format!("{:#}", to_policy_json(&policy))))) {
        check(&bytes);
    }
}

#[test]
fn a_repeated_key_is_refused_instead_of_dropping_its_first_rule() {
    for (text, key) in [
        (r#"{"deny":["/a"],"deny":["/b"]}"#, "deny"),
        (r#"{"deny":["/a"],"Deny":["/b"]}"#, "deny"),
        (r#"{"mounts":[{"source":"/a","mode":"ro","mod\u0065":"rw"}]}"#, "mode"),
    ] {
        let detail = Policy::parse(text).unwrap_err().detail;
        assert!(detail.contains(key) && detail.contains("must be given once"), "{detail}");
    }
}

#[test]
fn reading_stops_at_the_first_path_too_many() {
    let mounts = |count| (0..count).map(|n| json!({ "source": format!("/{n}"), "mode": "ro" }));
    let full: Value = mounts(1024).collect();
    assert_eq!(Policy::from_value(&json!({ "mounts": full })).unwrap().paths.len(), 1024);
    let faulty_further_on: Value = mounts(1025).chain([json!("no mount")]).collect();
    for over in [json!({ "mounts": full, "deny": ["/a"] }), json!({ "mounts": faulty_further_on })] {
        assert_eq!(Policy::from_value(&over).unwrap_err().detail, "policy lists over 1024 paths");
    }
}

#[test]
fn a_huge_or_deep_policy_is_refused() {
    assert!(Policy::parse(&" ".repeat(102_401)).unwrap_err().detail.contains("over 102400 bytes"));
    assert!(Policy::parse(&"[".repeat(100_000)).unwrap_err().detail.contains("recursion limit"));
}
