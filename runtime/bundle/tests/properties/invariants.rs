//! What holds for any SKILL.md. `fuzz/` runs this too.

use std::collections::HashSet;

use abilitykit::model::bundle::Diagnostic;
use abilitykit::model::skill::{SCRIPT_TOOL, SkillDoc};
use abilitykit_bundle::skill_md;

pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace(['\r', '\u{feff}'], "");
    let (doc, diagnostics) = read(text.as_bytes());

    let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    // One form for each input, as reading is what a fuzzer's time goes on.
    let resaved = match text.len() % 3 {
        0 => on_windows.into_bytes(),
        1 => on_windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.replace('\n', "\r").into_bytes(),
    };
    assert_eq!(format!("{:?}", read(&resaved)), format!("{:?}", (&doc, &diagnostics)));

    assert!(doc.is_some() || !diagnostics[0].message.is_empty());
    for diagnostic in diagnostics {
        let line = text.split('\n').nth(diagnostic.line - 1).expect("the line is in the file");
        assert!((1..=line.chars().count() + 1).contains(&diagnostic.column));
    }
    let mut names = HashSet::new();
    for function in doc.into_iter().flat_map(|doc| doc.functions) {
        let words = shell_words(&function.command);
        assert_eq!(words[0], SCRIPT_TOOL);
        assert!(words[1..].chunks(2).any(|flag| flag == ["--functionName", &function.name]));
        assert!(names.insert(function.name));
    }
}

/// Reads a skill called `weather`, giving every diagnostic and every place that one could be reported at.
pub fn read(bytes: &[u8]) -> (Option<SkillDoc>, Vec<Diagnostic>) {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join(skill_md::FILE_NAME), bytes).unwrap();
    match skill_md::read(root.path(), "".as_ref(), "weather") {
        Ok((skill_md::SkillMd { name_error, doc, examples, .. }, mut diagnostics)) => {
            diagnostics.extend(name_error);
            diagnostics.extend(examples.calls.into_iter().map(|(_, location)| location));
            diagnostics.extend(examples.results.into_iter().map(|(_, _, location)| location));
            (Some(doc), diagnostics)
        }
        Err(fault) => (None, vec![fault]),
    }
}

/// Splits as a shell would, and panics at anything that a shell would act on.
pub fn shell_words(command: &str) -> Vec<String> {
    let (mut words, mut is_quoted) = (vec![String::new()], false);
    let mut characters = command.chars();
    while let Some(character) = characters.next() {
        let word = words.last_mut().unwrap();
        match character {
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted || character.is_ascii_alphabetic() || character == '-' => word.push(character),
            '\\' => word.extend(characters.next()),
            ' ' => words.push(String::new()),
            _ => panic!("{character:?} is not quoted in {command}"),
        }
    }
    assert!(!is_quoted, "a quote is left open in {command}");
    words
}
