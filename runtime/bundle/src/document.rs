//! Text files and JSON5 documents with source locations for diagnostics.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, ast, parse_to_ast};
use serde_json::Value;

/// Enough for a profile of a thousand large cards.
const MAX_DOCUMENT_BYTES: u64 = 32 << 20;
/// A parsed value takes hundreds of bytes of memory, however short its text.
const MAX_VALUES: usize = 500_000;
/// Deeper than any real file, and shallow enough for the parsers that read it again from the store.
const MAX_DEPTH: usize = 64;
/// The maximum number that is reported for one document.
const MAX_REPEATED_KEYS: usize = 20;

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, String> {
    // Opening a FIFO would block indefinitely.
    if !path.metadata().map_err(|cause| cause.to_string())?.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > max_bytes => Err(format!("it is over {max_bytes} bytes")),
        (text, _, _) if text.contains('\0') => {
            Err("it contains a NUL character, so it is binary or not UTF-8; remove that, or save it as UTF-8"
                .into())
        }
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err("it is not UTF-8; save it in that encoding".into()),
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The path that diagnostics show.
    pub file: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(root: &Path, file: &Path, max_bytes: u64) -> Result<Source, Diagnostic> {
        let source = |text| Source { file: file.to_owned(), text };
        read_text(&root.join(file), max_bytes)
            .map(source)
            .map_err(|cause| source(String::new()).at(0, Severity::Error, format!("cannot be read: {cause}")))
    }

    pub fn at(&self, offset: usize, severity: Severity, message: impl Into<String>) -> Diagnostic {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Diagnostic {
            severity,
            file: self.file.clone(),
            line: before.matches('\n').count() + 1,
            column,
            message: message.into(),
        }
    }

    /// A syntax error, naming any look-alike punctuation on its line.
    pub fn syntax_error(&self, offset: usize, message: &str) -> Diagnostic {
        let start =
            self.text[..self.text.floor_char_boundary(offset)].rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        let is_look_alike = |c: &char| "，：；“”‘’｛｝［］＂（）\u{a0}\u{3000}".contains(*c);
        let near = self.text[self.text.floor_char_boundary(offset)..].chars().next().filter(is_look_alike);
        let hint = near
            .or(line.chars().find(is_look_alike))
            .map(|c| if c.is_whitespace() { format!("the space U+{:04X}", u32::from(c)) } else { c.into() })
            .map(|character| format!("; if {character} is meant as syntax, type it in ASCII"))
            .or(line.starts_with("```").then(|| "; remove the Markdown fence".into()));
        self.at(offset, Severity::Error, format!("{message}{}", hint.unwrap_or_default()))
    }
}

/// An error is a byte offset and a message.
pub fn parse_json5(text: &str) -> Result<ast::Value<'_>, (usize, String)> {
    if text.bytes().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
        return Err((0, format!("it has over {MAX_VALUES} commas and brackets")));
    }
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &Default::default(), &options)
        .map_err(|error| (error.range().start, error.kind().to_string()))?;
    let root = parsed.value.ok_or((0, "the file is empty".to_owned()))?;
    check_structure(&root, 0)?;
    Ok(root)
}

fn check_structure(value: &ast::Value, depth: usize) -> Result<(), (usize, String)> {
    match value {
        _ if depth > MAX_DEPTH => Err((value.start(), format!("it is nested over {MAX_DEPTH} deep"))),
        ast::Value::Array(array) => {
            array.elements.iter().try_for_each(|item| check_structure(item, depth + 1))
        }
        ast::Value::Object(object) => {
            object.properties.iter().try_for_each(|property| check_structure(&property.value, depth + 1))
        }
        _ => Ok(()),
    }
}

fn find_repeated_keys(value: &ast::Value, text: &str, found: &mut Vec<(usize, String)>) {
    match value {
        ast::Value::Array(array) => {
            array.elements.iter().for_each(|item| find_repeated_keys(item, text, found))
        }
        ast::Value::Object(object) => {
            let mut seen = HashMap::new();
            for ast::ObjectProp { name, value, .. } in &object.properties {
                let written = value.text(text);
                if seen.insert(name.as_str(), written).is_some_and(|first| first != written)
                    && found.len() < MAX_REPEATED_KEYS
                {
                    found.push((name.start(), name.as_str().into()));
                }
                find_repeated_keys(value, text, found);
            }
        }
        _ => {}
    }
}

pub struct Document {
    pub value: Value,
    source: Source,
    /// Each with its offset.
    repeated_keys: Vec<(usize, String)>,
    /// The offset of each value, by JSON pointer. Computed when the first diagnostic needs it.
    offsets: std::cell::OnceCell<HashMap<String, usize>>,
}

impl Document {
    pub fn read(root: &Path, file: &Path) -> Result<Document, Diagnostic> {
        let source = Source::read(root, file, MAX_DOCUMENT_BYTES)?;
        let tree =
            parse_json5(&source.text).map_err(|(offset, message)| source.syntax_error(offset, &message))?;
        let mut repeated_keys = Vec::new();
        find_repeated_keys(&tree, &source.text, &mut repeated_keys);
        Ok(Document { value: tree.into(), source, repeated_keys, offsets: Default::default() })
    }

    /// Keys that an object has twice, with different values. JSON5 keeps the last.
    pub fn ambiguities(&self, severity: Severity) -> impl Iterator<Item = Diagnostic> {
        self.repeated_keys.iter().map(move |(offset, key)| {
            self.source.at(
                *offset,
                severity,
                format!("'{key}' is given twice, which hides the first; merge them"),
            )
        })
    }

    /// A diagnostic at the value that `pointer` names, or at its nearest existing ancestor.
    pub fn at(&self, mut pointer: &str, severity: Severity, message: impl Into<String>) -> Diagnostic {
        let offsets = self.offsets.get_or_init(|| {
            let mut offsets = Default::default();
            if let Ok(root) = parse_json5(&self.source.text) {
                index_offsets(&root, String::new(), &mut offsets);
            }
            offsets
        });
        while let Some((parent, _)) = pointer.rsplit_once('/').filter(|_| !offsets.contains_key(pointer)) {
            pointer = parent;
        }
        self.source.at(offsets.get(pointer).copied().unwrap_or(0), severity, message)
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, value: &self.value, pointer: String::new() }
    }
}

fn index_offsets(value: &ast::Value, pointer: String, offsets: &mut HashMap<String, usize>) {
    match value {
        ast::Value::Array(array) => {
            array
                .elements
                .iter()
                .enumerate()
                .for_each(|(index, item)| index_offsets(item, format!("{pointer}/{index}"), offsets));
        }
        ast::Value::Object(object) => {
            object.properties.iter().for_each(|property| {
                index_offsets(&property.value, format!("{pointer}/{}", property.name.as_str()), offsets)
            });
        }
        _ => {}
    }
    offsets.insert(pointer, value.start());
}

/// A value with its JSON pointer. An absent value is `null`.
#[derive(Clone)]
pub struct Node<'a> {
    document: &'a Document,
    pub value: &'a Value,
    pointer: String,
}

impl<'a> Node<'a> {
    pub fn get(&self, key: &str) -> Node<'a> {
        Node { document: self.document, value: &self.value[key], pointer: format!("{}/{key}", self.pointer) }
    }

    pub fn create_diagnostic(
        &self,
        relative_pointer: &str,
        severity: Severity,
        message: impl Into<String>,
    ) -> Diagnostic {
        self.document.at(&format!("{}{relative_pointer}", self.pointer), severity, message)
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.create_diagnostic("", Severity::Error, message)
    }

    pub fn must(&self, requirement: &str) -> Diagnostic {
        self.error(format!("'{}' must {requirement}", self.pointer.trim_start_matches('/').replace('/', ".")))
    }

    pub fn text(&self) -> Result<&'a str, Diagnostic> {
        self.value
            .as_str()
            .filter(|text| !text.is_empty())
            .ok_or_else(|| self.must("be a string that is not empty"))
    }

    pub fn get_optional_text(&self) -> Result<Option<&'a str>, Diagnostic> {
        if self.value.is_null() || self.value == "" { Ok(None) } else { self.text().map(Some) }
    }

    pub fn flag(&self) -> Result<bool, Diagnostic> {
        if self.value.is_null() {
            Ok(false)
        } else {
            self.value.as_bool().ok_or_else(|| self.must("be true or false"))
        }
    }

    pub fn items(&self) -> Result<Vec<Node<'a>>, Diagnostic> {
        let item = |(index, value)| Node {
            document: self.document,
            value,
            pointer: format!("{}/{index}", self.pointer),
        };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.must("be an array")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, Diagnostic> {
        self.items()?.iter().map(|item| item.text().map(str::to_owned)).collect()
    }
}
