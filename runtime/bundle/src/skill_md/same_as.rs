//! Phrases such as "同上" and "same as scenario 1", which point at an earlier function.

use abilitykit::model::skill::SkillFunction;
use regex_lite::Regex;

use super::pattern::pattern;

#[derive(Clone)]
pub enum Referent {
    Previous,
    Scenario(String),
    Function(String),
}

impl Referent {
    pub fn find_function<'a>(&self, earlier: &'a [SkillFunction]) -> Option<&'a SkillFunction> {
        match self {
            Referent::Previous => earlier.last(),
            Referent::Function(name) => earlier.iter().find(|function| function.name == *name),
            Referent::Scenario(number) => earlier.iter().find(|function| {
                pattern!(SCENARIO).captures(&function.summary).is_some_and(|title| title[1] == *number)
            }),
        }
    }
}

const SCENARIO: &str = r"(?i:场景|scenario)\s*([0-9一二三四五六七八九十]+)";

fn get_phrase_pattern() -> &'static Regex {
    pattern!(&{
        let previous = r"[上前](?:[面文述]|一个?)(?:场景|函数|功能)?|上[\s)）]*$|(?i:above|previous)";
        let referent = format!(r"\s*(?:{previous}|{SCENARIO}|([A-Za-z_]\w*))");
        format!(
            r"(?:同|参?见|参考|(?i:\bsame as(?: the)?)){referent}|[与和跟]{referent}[^不]{{0,16}}?(?:相同|一致|一样)"
        )
    })
}

/// Each clause that refers to something, and what to.
pub fn find_references(text: &str) -> impl Iterator<Item = (&str, Referent)> {
    text.split(|c| "，。；\n,.;".contains(c)).filter_map(|clause| {
        let found = get_phrase_pattern().captures(clause)?;
        let get_either_group =
            |left, right| found.get(left).or(found.get(right)).map(|group| group.as_str().to_owned());
        let referent =
            get_either_group(1, 3).map(Referent::Scenario).or(get_either_group(2, 4).map(Referent::Function));
        Some((clause, referent.unwrap_or(Referent::Previous)))
    })
}

/// Whether the clause has no subject of its own, unless that is the schema.
pub fn has_no_subject(clause: &str) -> bool {
    let subject = get_phrase_pattern().find(clause).map_or(clause, |found| &clause[..found.start()]);
    !subject.contains(char::is_alphanumeric) || pattern!(r"(?i)schema|格式|结构").is_match(subject)
}
