//! Finds brackets in ArkTS that oxc cannot parse.

use crate::dialect::compile_regex;

/// The offset after the bracket that closes the one at `start`, or else the end of `code`.
pub fn find_group_end(code: &str, start: usize) -> usize {
    let mut depth = 0;
    let length = code.bytes().skip(start).position(|byte| {
        depth += i32::from(matches!(byte, b'(' | b'{')) - i32::from(matches!(byte, b')' | b'}'));
        depth == 0
    });
    length.map_or(code.len(), |length| start + length + 1)
}

/// `text` with spaces for every byte of its comments, strings, templates and regular expressions, except newlines.
pub fn mask_literals(text: &str) -> String {
    let literal_pattern =
        compile_regex(r#"^(?://.*|/\*[\s\S]*?\*/|'(?:[^'\\\n]|\\[\s\S])*'|"(?:[^"\\\n]|\\[\s\S])*")"#);
    let regexp_pattern = compile_regex(r"^/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/");
    let template_part_pattern = compile_regex(r"^[`}](?:[^`\\]|\\[\s\S])*?(?:`|\$\{)");
    let mut masked = String::with_capacity(text.len());
    // For each open brace, whether it starts a substitution in a template.
    let mut open_braces = Vec::new();
    let mut expects_operand = true;
    while let Some(character) = text[masked.len()..].chars().next() {
        let rest = &text[masked.len()..];
        let is_template_part = character == '`' || (character == '}' && open_braces.pop() == Some(true));
        let literal = match character {
            _ if is_template_part => template_part_pattern.find(rest),
            '\'' | '"' => literal_pattern.find(rest),
            '/' => {
                literal_pattern.find(rest).or_else(|| expects_operand.then(|| regexp_pattern.find(rest))?)
            }
            _ => None,
        };
        let Some(literal) = literal.map(|literal| literal.as_str()) else {
            masked.push(character);
            open_braces.extend((character == '{').then_some(false));
            if !character.is_whitespace() {
                // `!` is either operator: prefix where an operand is expected, and a non-null assertion elsewhere.
                let is_operator = "(,=:[&|?{};+-*%<>~^".contains(character) || masked.ends_with("return");
                expects_operand = is_operator || (character == '!' && expects_operand);
            }
            continue;
        };
        let opens_substitution = is_template_part && literal.ends_with('{');
        open_braces.extend(opens_substitution.then_some(true));
        if !literal.starts_with("//") && !literal.starts_with("/*") {
            expects_operand = opens_substitution;
        }
        masked.extend(literal.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
    }
    masked
}
