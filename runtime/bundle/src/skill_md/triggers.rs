//! When to call a skill, and when not to.

use super::blocks::{Block, BlockKind, is_function_heading};
use super::pattern::pattern;

/// A line that is no longer than this, and is not a sentence, only introduces what follows.
const MAX_LABEL_CHARACTERS: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum ListKind {
    Triggers,
    Exclusions,
}

fn is_negative(text: &str) -> bool {
    pattern!(
        r"(?i)(不|勿|禁止|无需|避免)[要应该需得可能会予用宜]{0,2}(调用|触发|使用[本此该])|不[应该要宜]{0,2}使用的(场景|情况|情形)|非(触发|调用|适用|目标)|不(适用|适合|支持|处理|负责|用于|包括|包含|属于)|排除|反例|\b(do not|don't|never|should not|must not|not to) (call|use|trigger|invoke)|\bnot (for|suitable|supported)\b|\bexclusions?\b|\b(non|anti|negative)[- ](triggers?|goals?|examples?)\b|\bout of scope\b"
    )
    .is_match(text)
}

/// Whether a sentence excludes a case. Words such as "不包含" also occur inside what a user says, so they
/// count only where a clause begins or ends with them, or refers to the skill.
fn is_exclusion(sentence: &str) -> bool {
    let unquoted = pattern!(QUOTATION).replace_all(sentence, "…");
    let invocation_pattern = pattern!(
        r"(?i)调用|触发|技能|skill|适用|反例|不属于(这些|本|此|该|以上|上述)|\b(call|use|trigger|invoke|scope)\b"
    );
    let is_utterance = pattern!(r"(?i)我|多少|怎么|[吗呢？?]$|\b(i|me|my)\b").is_match(&unquoted);
    let clause_edge_pattern = pattern!(
        r"(?i)^\s*((但是?|目前|当前|暂时?|也|并|本\S{2})*(不|排除)|not |exclusion)|(不(适合|支持|处理|负责|包括|包含)|排除(在外)?|not (suitable|supported))\s*$"
    );
    let is_a_disclaimer = pattern!(r"^\s*(绝?不(直接|声称|提供|执行|修改|自动)|请?(不要|不得|不应|切?勿|禁止|避免)(用于|[在对为把将].*(调用|触发|使用|用于)))").is_match(&unquoted);
    let mut negative =
        unquoted.split(|c| "，。；：（）—,.;:()".contains(c)).filter(|clause| is_negative(clause));
    let is_crossed_out = pattern!(r"^\s*[❌✗✘🚫]|[❌✗✘🚫]\s*$").is_match(sentence);
    is_crossed_out
        || (is_a_disclaimer && !is_utterance)
        || negative.any(|clause| {
            invocation_pattern.is_match(clause) || (!is_utterance && clause_edge_pattern.is_match(clause))
        })
}

fn is_bare_label(line: &str) -> bool {
    line.chars().count() <= MAX_LABEL_CHARACTERS && pattern!(r"(?i)(情况|场景|情形|when)$").is_match(line)
}

/// A full stop inside a quotation does not end a sentence.
fn split_sentences(line: &str) -> impl Iterator<Item = &str> {
    let sentence = pattern!(&format!(r"(?:{QUOTATION}|.)*?(?:[。！？]|[.!?]\s|$)"));
    sentence.find_iter(line).map(|found| found.as_str().trim())
}

/// The utterances of a text that only lists quotations, perhaps after a lead such as "典型话术：".
fn parse_utterances(text: &str) -> Option<Vec<&str>> {
    let list = pattern!(&format!(
        r"^(?:[^“「\x22]*(?:[:：]|如)\s*)?((?:(?:{QUOTATION})(?:[\s、，,；;/。.或和等]|or|and)*)+)$"
    ));
    let quotations = pattern!(QUOTATION).find_iter(list.captures(text)?.get(1)?.as_str());
    Some(quotations.map(|quotation| quotation.as_str().trim_matches(QUOTES)).collect())
}

fn is_about_triggers(text: &str) -> bool {
    pattern!(
        r"(?i)触发|能力边界|适用|使用场景|何时|调用时机|话术|\btriggers?\b|\bwhen to\b|\buse (this|when)\b"
    )
    .is_match(text)
}

pub fn find_triggers(blocks: &[Block]) -> (Vec<String>, Vec<String>) {
    let mut found = TriggerLists::default();
    // The level of the heading that we are under, and the list that is being filled.
    let mut section: Option<(usize, ListKind)> = None;
    for block in blocks {
        let text = block.text.trim();
        match (block.kind, &mut section) {
            (BlockKind::Heading(level), _) => {
                let outer = section.map(|(outer, _)| outer).filter(|outer| *outer < level);
                section = match outer.or((is_about_triggers(text) || is_negative(text)).then_some(level)) {
                    Some(level) if !is_function_heading(text) => Some((
                        level,
                        if is_negative(text) { ListKind::Exclusions } else { ListKind::Triggers },
                    )),
                    _ => None,
                };
            }
            (BlockKind::Item, Some((_, list))) => found.add_item(text, list),
            (BlockKind::Paragraph, Some((_, list))) => {
                text.lines().for_each(|line| found.add_line(line.trim(), list, false))
            }
            _ => {}
        }
    }
    (found.triggers, found.exclusions)
}

#[derive(Default)]
struct TriggerLists {
    triggers: Vec<String>,
    exclusions: Vec<String>,
}

impl TriggerLists {
    /// Markdown joins a label to the item above it unless a blank line separates them.
    fn add_item(&mut self, text: &str, list: &mut ListKind) {
        let is_label = |line: &str| {
            line.ends_with([':', '：'])
                || (is_bare_label(line) && (is_negative(line) || is_about_triggers(line)))
        };
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let label = lines.iter().skip(1).position(|line| is_label(line));
        let (item, after) = lines.split_at(label.map_or(lines.len(), |index| index + 1));
        self.add_line(&item.join(" "), list, true);
        after.iter().for_each(|line| self.add_line(line, list, false));
    }

    fn add_line(&mut self, line: &str, list: &mut ListKind, is_item: bool) {
        if is_item && !line.ends_with([':', '：']) {
            return self.add_entries(if is_exclusion(line) { ListKind::Exclusions } else { *list }, line);
        }
        for sentence in split_sentences(line) {
            let (lead, rest) = sentence.split_once([':', '：']).unwrap_or((sentence, ""));
            let is_label = is_bare_label(line) || (lead != sentence && rest.is_empty());
            match (is_label, if is_label { is_negative(lead) } else { is_exclusion(lead) }) {
                (true, true) => *list = ListKind::Exclusions,
                (true, false) if is_about_triggers(lead) => *list = ListKind::Triggers,
                (true, false) => {}
                (false, true) => {
                    self.add_entries(ListKind::Exclusions, if rest.is_empty() { sentence } else { rest })
                }
                (false, false) => {
                    self.add_entries(if is_exclusion(rest) { ListKind::Exclusions } else { *list }, sentence)
                }
            }
        }
    }

    fn add_entries(&mut self, list: ListKind, text: &str) {
        let text = text.trim();
        let mut entries = parse_utterances(text).unwrap_or_else(|| vec![text]);
        // A lead that names a topic is an entry too.
        let lead = text.split(QUOTES).next().unwrap_or_default().trim_end_matches([':', '：', ' ']);
        let is_filler =
            pattern!(r"(?i)^(典型|常见|示例)?(话术|说法|示例|[例比]?如|examples?|e\.g\.)?$").is_match(lead);
        if entries != [text] && !is_filler {
            entries.insert(0, lead);
        }
        let list = if list == ListKind::Triggers { &mut self.triggers } else { &mut self.exclusions };
        list.extend(entries.into_iter().filter(|entry| !entry.is_empty()).map(str::to_owned));
    }
}

const QUOTES: [char; 5] = ['"', '“', '”', '「', '」'];
const QUOTATION: &str = r#"“[^“”]*”|「[^「」]*」|"[^"]*""#;
