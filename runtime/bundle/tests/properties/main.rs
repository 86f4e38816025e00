//! Property tests of the SKILL.md reader.

mod invariants;
#[path = "../../../../tests/properties/seeded.rs"]
mod seeded;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::json;

const WEATHER: &str = include_str!("../../../../examples/weather/entry/skills/weather/SKILL.md");

/// The example's front matter, then some of its paragraphs in any order.
fn rearranged() -> impl Strategy<Value = String> {
    let (front, body) = WEATHER.split_once("\n\n").unwrap();
    subsequence(body.split("\n\n").collect::<Vec<_>>(), 0..12)
        .prop_shuffle()
        .prop_map(move |paragraphs| format!("{front}\n\n{}", paragraphs.join("\n\n")))
}

proptest! {
    #![proptest_config(seeded::create_config())]

    #[test]
    fn what_is_documented_is_found(
        description in "[A-Z中][a-z中:' ]{0,20}[.。]",
        triggers in vec("[a-c中][a-c中 ]{0,12}[?？]", 0..4),
        arguments in btree_map("get[A-Z][a-z]{0,5}", r#"[a-z中 $;"\\]{0,8}"#, 0..4),
    ) {
        let args = |argument| json!({ "arg1": argument }).to_string();
        let schema = |name| json!({ "type": "object", "properties": { "arg1": { "title": name } } });
        let mut text = format!("---\nname: weather\ndescription: {description}\n---\n## Triggers\n");
        text.extend(triggers.iter().map(|trigger| format!("- \"{trigger}\"\n")));
        for (name, argument) in &arguments {
            let call = format!("ohos-arkTSScript --functionName {name} \\\n  --args '{}'", args(argument));
            text += &format!("\n## Look up ({name})\n```\n{call}\n```\n```json\n{:#}\n```\n", schema(name));
        }

        let doc = invariants::read(text.as_bytes()).0.unwrap();
        prop_assert_eq!((doc.description, doc.triggers), (description, triggers));
        prop_assert_eq!(doc.functions.len(), arguments.len());
        for (function, (name, argument)) in doc.functions.into_iter().zip(&arguments) {
            let words = invariants::shell_words(&function.command);
            prop_assert_eq!(&words[1..], ["--functionName", name, "--args", &args(argument)]);
            prop_assert_eq!(function.args_schema, Some(schema(name)));
        }
    }

    #[test]
    fn mutated_documents_keep_the_invariants(bytes in seeded::mutate_bytes(rearranged())) {
        invariants::check(&bytes);
    }
}
