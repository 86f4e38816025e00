//! Embeds words with each table of a model file, and compares the results.

use std::fs::File;
use std::io;

use crate::file::{Table, read_tables};
use crate::vocabulary::Vocabulary;

/// An ASCII word whose tokens have at most this average length is unknown to the model.
const MAX_FRAGMENT_BYTES: usize = 3;
/// Independent sums, which the compiler can vectorise.
const LANE_COUNT: usize = 16;

pub struct Model {
    file: File,
    tables: Vec<(Table, Vocabulary)>,
}

pub struct Embedding {
    /// One for each table.
    vectors: Vec<Vector>,
    /// Otherwise the vectors come from fragments of words, and resemble others only by chance.
    pub has_known_word: bool,
}

struct Vector {
    /// Of length 1, or all zero.
    values: Vec<f32>,
    /// The share of the text that the table can read.
    coverage: f32,
}

impl Model {
    /// Reads the vocabularies, and none of the vectors.
    pub fn open(file: File) -> io::Result<Model> {
        let add_vocabulary =
            |table: Table| table.read_vocabulary(&file).map(|vocabulary| (table, vocabulary));
        let tables = read_tables(&file)?.into_iter().map(add_vocabulary).collect::<io::Result<_>>()?;
        Ok(Model { file, tables })
    }

    /// `words` are in lower case.
    pub fn embed_words(&self, words: &[String]) -> io::Result<Embedding> {
        let total_bytes = words.iter().map(String::len).sum::<usize>().max(1);
        let mut embedding = Embedding { vectors: Vec::new(), has_known_word: false };
        for (table, vocabulary) in &self.tables {
            let (mut values, mut covered_bytes) = (vec![0.0; table.info.dimension.into()], 0);
            // An English model has tokens for other scripts too, but their vectors are noise.
            for word in words.iter().filter(|word| word.is_ascii() || !table.info.is_english_only) {
                let rows = vocabulary.tokenize_word(word);
                rows.iter().try_for_each(|row| table.add_row(&self.file, *row, &mut values))?;
                covered_bytes += word.len();
                embedding.has_known_word |= match rows.len() {
                    0 => false,
                    row_count => {
                        row_count == 1 || !word.is_ascii() || word.len() > row_count * MAX_FRAGMENT_BYTES
                    }
                };
            }
            let length = compute_dot_product(&values, &values).sqrt().max(f32::MIN_POSITIVE);
            values.iter_mut().for_each(|value| *value /= length);
            embedding.vectors.push(Vector { values, coverage: covered_bytes as f32 / total_bytes as f32 });
        }
        Ok(embedding)
    }
}

impl Embedding {
    /// The mean of the tables' cosine similarities, each weighted by how much of both texts its table can read.
    pub fn compute_similarity(&self, other: &Embedding) -> f32 {
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for (left, right) in self.vectors.iter().zip(&other.vectors) {
            let weight = left.coverage * right.coverage;
            sum += weight * compute_dot_product(&left.values, &right.values);
            total_weight += weight;
        }
        sum / f32::max(total_weight, 1.0)
    }
}

fn compute_dot_product(left: &[f32], right: &[f32]) -> f32 {
    let ((left_chunks, left_rest), (right_chunks, right_rest)) =
        (left.as_chunks::<LANE_COUNT>(), right.as_chunks::<LANE_COUNT>());
    let mut sums = [0.0; LANE_COUNT];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for lane in 0..LANE_COUNT {
            sums[lane] += left[lane] * right[lane];
        }
    }
    sums.into_iter().chain(left_rest.iter().zip(right_rest).map(|(left, right)| left * right)).sum()
}
