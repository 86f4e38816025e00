//! Splits a word into the tokens of a model.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// SentencePiece's mark of a word's start.
const WORD_START: char = '▁';
/// WordPiece's mark of a token that continues a word.
const CONTINUATION: &str = "##";
/// Lower than any token's log probability.
const UNKNOWN_SCORE: f32 = -1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Algorithm {
    Unigram,
    WordPiece,
}

pub struct Token {
    /// In the vocabulary's text.
    pub range: Range<u32>,
    pub row: u32,
    /// Its log probability, for [`Algorithm::Unigram`].
    pub score: f32,
}

pub struct Vocabulary {
    pub algorithm: Algorithm,
    pub text: Vec<u8>,
    /// Sorted by their text.
    pub tokens: Vec<Token>,
}

impl Vocabulary {
    /// The rows of the tokens of `word`, without those that are unknown.
    pub fn tokenize_word(&self, word: &str) -> Vec<u32> {
        match self.algorithm {
            Algorithm::Unigram => self.find_likeliest_tokens(&format!("{WORD_START}{word}")),
            Algorithm::WordPiece => {
                let parts = word.split_inclusive(is_unspaced);
                parts.flat_map(|part| self.find_longest_tokens(part).unwrap_or_default()).collect()
            }
        }
    }

    /// The Viterbi algorithm.
    fn find_likeliest_tokens(&self, text: &str) -> Vec<u32> {
        // For each offset, the best segmentation that ends there: its score, and its last token's start and row.
        let mut best = vec![(f32::NEG_INFINITY, 0, None); text.len() + 1];
        best[0].0 = 0.0;
        for (start, character) in text.char_indices() {
            let known = self
                .list_prefixes(&text[start..])
                .map(|(length, token)| (length, token.score, Some(token.row)));
            for (length, score, row) in known.chain([(character.len_utf8(), UNKNOWN_SCORE, None)]) {
                let total = best[start].0 + score;
                if total > best[start + length].0 {
                    best[start + length] = (total, start, row);
                }
            }
        }
        let ends =
            std::iter::successors(Some(text.len()), |end| Some(best[*end].1).filter(|start| *start > 0));
        ends.filter_map(|end| best[end].2).collect()
    }

    fn find_longest_tokens(&self, word: &str) -> Option<Vec<u32>> {
        let (mut rows, mut rest, mut mark) = (Vec::new(), word, "");
        while !rest.is_empty() {
            let text = format!("{mark}{rest}");
            let (length, token) =
                self.list_prefixes(&text).last().filter(|(length, _)| *length > mark.len())?;
            rows.push(token.row);
            (rest, mark) = (rest.get(length - mark.len()..)?, CONTINUATION);
        }
        Some(rows)
    }

    /// The tokens that `text` starts with, each with its length, shortest first.
    fn list_prefixes(&self, text: &str) -> impl Iterator<Item = (usize, &Token)> {
        let mut candidates = &self.tokens[..];
        let first_candidates = text.bytes().enumerate().map_while(move |(index, byte)| {
            let get_byte = |token: &Token| self.get_text(token).get(index).copied();
            candidates = &candidates[candidates.partition_point(|token| get_byte(token) < Some(byte))..];
            candidates = &candidates[..candidates.partition_point(|token| get_byte(token) == Some(byte))];
            Some((index + 1, candidates.first()?))
        });
        first_candidates.filter(|(length, token)| token.range.len() == *length)
    }

    fn get_text(&self, token: &Token) -> &[u8] {
        self.text.get(token.range.start as usize..token.range.end as usize).unwrap_or_default()
    }
}

/// Chinese and Japanese have no spaces between words.
pub fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokenize(algorithm: Algorithm, entries: &[(&'static str, f32)], word: &str) -> Vec<&'static str> {
        let mut vocabulary = Vocabulary { algorithm, text: Vec::new(), tokens: Vec::new() };
        assert!(entries.is_sorted_by_key(|(text, _)| *text));
        for (row, (text, score)) in (0..).zip(entries) {
            let start = vocabulary.text.len() as u32;
            vocabulary.text.extend(text.bytes());
            vocabulary.tokens.push(Token { range: start..vocabulary.text.len() as u32, row, score: *score });
        }
        let mut tokens: Vec<_> =
            vocabulary.tokenize_word(word).iter().map(|row| entries[*row as usize].0).collect();
        tokens.sort_unstable();
        tokens
    }

    #[test]
    fn unigram_prefers_the_likeliest_tokens_to_the_longest_and_skips_unknown_characters() {
        let entries = [("c", -9.0), ("▁", -1.0), ("▁a", -2.0), ("▁ab", -2.0), ("天气", -3.0)];
        assert_eq!(tokenize(Algorithm::Unigram, &entries, "abc"), ["c", "▁ab"]);
        assert_eq!(tokenize(Algorithm::Unigram, &entries, "查天气"), ["▁", "天气"]);
        let entries = [("bc", -2.0), ("c", -9.0), ("▁a", -2.0), ("▁ab", -2.0)];
        assert_eq!(tokenize(Algorithm::Unigram, &entries, "abc"), ["bc", "▁a"]);
    }

    #[test]
    fn word_piece_takes_the_longest_tokens_and_drops_a_word_that_it_cannot_finish() {
        let entries = ["#", "##ing", "##s", "play", "plays", "天"].map(|text| (text, 0.0));
        assert_eq!(tokenize(Algorithm::WordPiece, &entries, "playing"), ["##ing", "play"]);
        assert_eq!(tokenize(Algorithm::WordPiece, &entries, "plays"), ["plays"]);
        assert_eq!(tokenize(Algorithm::WordPiece, &entries, "player"), [""; 0]);
        assert_eq!(tokenize(Algorithm::WordPiece, &entries, "天气天"), ["天", "天"]);
    }
}
