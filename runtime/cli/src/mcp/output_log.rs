//! The recent text of one output stream, addressed by byte offsets from the start of the stream.

use std::ops::Range;

use abilitykit::model::{Error, Result};

const MIN_RETAINED_BYTES: usize = 8 << 20;

pub struct OutputLog {
    max_result_bytes: usize,
    text: String,
    /// The offset of `text`.
    start_offset: usize,
    /// What precedes it has been returned or skipped.
    read_offset: usize,
    /// The start of the unread text, once `text` has lost it.
    evicted_head: Option<String>,
}

pub struct Page {
    pub text: String,
    pub offset: usize,
    pub total_bytes: usize,
}

impl OutputLog {
    pub fn new(max_result_bytes: usize) -> OutputLog {
        OutputLog {
            max_result_bytes,
            text: String::new(),
            start_offset: 0,
            read_offset: 0,
            evicted_head: None,
        }
    }

    pub fn push(&mut self, text: &str) {
        self.text += text;
        let retained_bytes = MIN_RETAINED_BYTES.max(self.max_result_bytes);
        // Evicting in batches keeps the cost linear.
        if self.text.len() <= retained_bytes + retained_bytes / 4 {
            return;
        }
        let evicted_bytes = self.text.floor_char_boundary(self.text.len() - retained_bytes);
        if (self.start_offset..self.start_offset + evicted_bytes).contains(&self.read_offset) {
            self.evicted_head = Some(self.get_unread_head(self.max_result_bytes / 2).into());
        }
        self.text.drain(..evicted_bytes);
        self.start_offset += evicted_bytes;
    }

    pub fn get_retained_text(&self) -> &str {
        &self.text
    }

    pub fn count_unread_bytes(&self) -> usize {
        self.get_end_offset() - self.read_offset
    }

    /// Beyond `max_bytes`, `format_gap` replaces the middle, whose offsets it receives.
    pub fn take_unread(
        &mut self,
        max_bytes: usize,
        format_gap: impl FnOnce(Range<usize>) -> String,
    ) -> String {
        let text = if self.count_unread_bytes() <= max_bytes {
            self.get_unread_head(max_bytes).into()
        } else {
            let head = self.get_unread_head(max_bytes / 2);
            let tail_index = self.text.ceil_char_boundary(self.text.len() - (max_bytes - head.len()));
            let gap = format_gap(self.read_offset + head.len()..self.start_offset + tail_index);
            [head, &gap, &self.text[tail_index..]].concat()
        };
        (self.read_offset, self.evicted_head) = (self.get_end_offset(), None);
        text
    }

    /// The page starts after `offset` if that part was evicted.
    pub fn read_page(&self, offset: usize, max_bytes: usize) -> Result<Page> {
        let total_bytes = self.get_end_offset();
        if offset > total_bytes {
            return Err(Error::invalid(format!(
                "offset is {offset}, but the stream has {total_bytes} bytes"
            )));
        }
        let start_index = self.text.floor_char_boundary(offset.saturating_sub(self.start_offset));
        let text = &self.text[start_index..self.text.floor_char_boundary(start_index + max_bytes)];
        Ok(Page { text: text.into(), offset: self.start_offset + start_index, total_bytes })
    }

    fn get_end_offset(&self) -> usize {
        self.start_offset + self.text.len()
    }

    fn get_unread_head(&self, max_bytes: usize) -> &str {
        let unread = match &self.evicted_head {
            Some(head) => head.as_str(),
            None => &self.text[self.read_offset - self.start_offset..],
        };
        &unread[..unread.floor_char_boundary(max_bytes)]
    }
}
