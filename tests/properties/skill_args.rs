//! The `--args` of `ohos-arkTSScript`.

use abilitykit::model::skill_args::to_argv;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::invariants::skill_args::check;
use crate::seeded::{create_config, mutate_bytes};

fn arbitrary_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        r#"[a中 "\\\n]{0,6}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map("arg[0-9]{1,4}|[a-c ]", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn numbered_keys_take_their_indices_and_the_others_follow(
        numbered in btree_map(1..30usize, any::<String>(), 0..12),
        named in btree_map("[A-Zb-z]{1,3}", any::<String>(), 0..4),
    ) {
        let entries = numbered.iter().map(|(position, text)| (format!("arg{position}"), text.clone()));
        let args: Value = entries.chain(named.clone()).rev().collect();
        let places = 1..=numbered.keys().max().copied().unwrap_or(0);
        let placed = places.map(|position| numbered.get(&position).cloned().unwrap_or_default());
        prop_assert_eq!(to_argv(&args.to_string())?, placed.chain(named.into_values()).collect::<Vec<_>>());
    }

    #[test]
    fn a_number_keeps_its_digits(number in r"-?[1-9][0-9]{0,30}(\.[0-9]{1,25})?(e[0-9]{1,3})?") {
        let argv = to_argv(&format!(r#"{{"arg1": {number}, "arg2": [ {number} ]}}"#))?;
        prop_assert_eq!(argv, [number.clone(), format!("[{number}]")]);
    }

    #[test]
    fn a_nested_value_becomes_compact_json(value in arbitrary_value()) {
        prop_assert_eq!(to_argv(&format!("{:#}", json!([[value]])))?, [json!([value]).to_string()]);
    }

    #[test]
    fn mutated_arguments_keep_the_invariants(bytes in mutate_bytes(arbitrary_value().prop_map(|value| format!("{value:#}")))) {
        check(&bytes);
    }
}

#[test]
fn what_no_argv_can_hold_is_refused() {
    assert_eq!(to_argv(r#"{"arg1024":1}"#).unwrap().len(), 1024);
    for args in [r#"{"arg1025":1}"#, r#"{"arg1024":1,"z":2}"#, &json!(vec![0; 1025]).to_string()] {
        assert!(to_argv(args).unwrap_err().detail.contains("over 1024"));
    }
    assert!(to_argv(r#"["\ud83d"]"#).unwrap_err().detail.contains("not Unicode"));
}
