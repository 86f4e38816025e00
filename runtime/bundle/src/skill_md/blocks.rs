//! Markdown as a flat list of blocks.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::pattern::pattern;
use crate::document::Source;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockKind {
    Heading(usize),
    Paragraph,
    /// A list item, or a row of a table.
    Item,
    Code,
}

#[derive(Debug)]
pub struct Block {
    pub kind: BlockKind,
    /// Without markup.
    pub text: String,
    /// Byte offsets in the source.
    pub range: Range<usize>,
}

pub struct Page<'a> {
    pub source: &'a Source,
    pub blocks: Vec<Block>,
}

pub fn parse_page(source: &Source, start: usize) -> Page<'_> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut in_table_head = false;
    for (event, range) in Parser::new_ext(&source.text[start..], Options::ENABLE_TABLES).into_offset_iter() {
        let range = start + range.start..start + range.end;
        let is_first_in_item =
            blocks.last().is_some_and(|last| last.kind == BlockKind::Item && last.text.is_empty());
        let kind = match &event {
            Event::Start(Tag::Heading { level, .. }) => Some(BlockKind::Heading(*level as usize)),
            Event::Start(Tag::Paragraph) if !is_first_in_item => Some(BlockKind::Paragraph),
            Event::Start(Tag::Item | Tag::TableRow) => Some(BlockKind::Item),
            Event::Start(Tag::CodeBlock(_)) => Some(BlockKind::Code),
            _ => None,
        };
        if let Some(kind) = kind {
            // An item ends where a block inside it begins.
            if let Some(last) = blocks.last_mut() {
                last.range.end = last.range.end.min(range.start);
            }
            blocks.push(Block { kind, text: String::new(), range });
        }
        let text = match &event {
            Event::Start(Tag::TableHead) | Event::End(TagEnd::TableHead) => {
                in_table_head = !in_table_head;
                continue;
            }
            Event::Text(text) | Event::Code(text) => text,
            Event::SoftBreak | Event::HardBreak => "\n",
            Event::End(TagEnd::TableCell) => " ",
            _ => continue,
        };
        if let Some(block) = blocks.last_mut().filter(|_| !in_table_head) {
            block.text.push_str(text);
        }
    }
    Page { source, blocks }
}

/// "场景1：…", or a title that ends in a method's name in parentheses, and not in an annotation such as "（JSON）".
pub fn is_function_heading(text: &str) -> bool {
    let name = pattern!(r"[(（]\s*([a-z_]\w*)\s*[)）]\s*$").captures(text);
    let annotation_pattern =
        pattern!(r"^(json|schema|args|arguments|params|results?|triggers?|exclusions?|optional)$");
    pattern!(r"(?i)^(场景|scenario)\s*[0-9一二三四五六七八九十]").is_match(text)
        || name.is_some_and(|name| !annotation_pattern.is_match(&name[1]))
}
