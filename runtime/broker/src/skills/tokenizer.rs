//! Splits English and Chinese into the terms that ranking counts.

use std::sync::LazyLock;

use abilitykit_embedding::is_unspaced;
use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::FxHashSet;

/// Particles and pronouns, which do not indicate a topic.
const CHINESE_STOP_CHARACTERS: &str = "的了吗呢吧啊呀我你您他她它们请帮把是在和与或这那个一下么";
/// A longer word also counts by a prefix of this length, which unifies forms that the stemmer does not.
const PREFIX_LETTERS: usize = 5;

static STOP_WORDS: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| stop_words::get("en").iter().copied().collect());

pub struct SkillTokenizer;

impl bm25::Tokenizer for SkillTokenizer {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        for word in list_significant_words(text) {
            if word.starts_with(is_unspaced) {
                add_characters(&word, &mut terms)
            } else {
                add_word(&word, &mut terms)
            }
        }
        terms
    }
}

/// The words in lower case, without English stop words. A run of Chinese characters counts as one word.
pub fn list_significant_words(text: &str) -> Vec<String> {
    let folded: Vec<_> = text.chars().map(fold_full_width).collect();
    let is_same_run = |left: &char, right: &char| {
        is_unspaced(*left) == is_unspaced(*right)
            && left.is_alphanumeric() == right.is_alphanumeric()
            && !(left.is_lowercase() && right.is_uppercase())
    };
    let runs = folded.chunk_by(is_same_run).filter(|run| run[0].is_alphanumeric());
    runs.map(|run| String::from_iter(run).to_lowercase())
        .filter(|word| !STOP_WORDS.contains(word.as_str()))
        .collect()
}

/// Chinese has no spaces, so each character counts, and each pair of neighbours.
fn add_characters(run: &str, terms: &mut Vec<String>) {
    let run: Vec<_> = run.chars().collect();
    let is_significant = |character: &char| !CHINESE_STOP_CHARACTERS.contains(*character);
    terms.extend(run.iter().filter(|character| is_significant(character)).map(char::to_string));
    terms.extend(run.windows(2).filter(|pair| pair.iter().any(is_significant)).map(String::from_iter));
}

fn add_word(word: &str, terms: &mut Vec<String>) {
    let stem = Stemmer::create(Algorithm::English).stem(word).into_owned();
    terms.push(stem.chars().take(PREFIX_LETTERS).chain(['*']).collect());
    terms.push(stem);
}

/// Full-width letters and digits become ASCII.
fn fold_full_width(character: char) -> char {
    match character {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(character as u32 - 0xfee0).unwrap_or(character),
        _ => character,
    }
}
