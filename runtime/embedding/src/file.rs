//! The model file: [`MAGIC`], then a table for each model. Numbers are little-endian.
//!
//! A table is the `u32` length of its [`TableInfo`], that as JSON, the text of the sorted tokens, a `u32` length,
//! `u32` row and `f32` score for each token, and the rows. A row is an `f32` scale and an `i8` for each dimension.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::vocabulary::{Algorithm, Token, Vocabulary};

/// In the state directory.
pub const FILE_NAME: &str = "model.bin";
const MAGIC: &[u8] = b"akmodel1";
const TOKEN_BYTES: u64 = 12;
const SCALE_BYTES: usize = 4;
/// English vocabularies have up to 7% of tokens that are not ASCII, and multilingual ones over 40%.
const MAX_ENGLISH_NON_ASCII_SHARE: f64 = 0.1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableInfo {
    /// The name or directory that it was installed from.
    pub source: String,
    /// Of the original weights.
    pub sha256: String,
    pub algorithm: Algorithm,
    pub is_english_only: bool,
    pub dimension: u16,
    pub token_count: u32,
    text_bytes: u32,
}

pub struct Table {
    pub info: TableInfo,
    /// Of the tokens' text.
    offset: u64,
}

impl Table {
    pub fn read_vocabulary(&self, file: &File) -> io::Result<Vocabulary> {
        let mut text = read_range(file, self.offset, self.get_row_offset(0) - self.offset)?;
        let (entries, mut end) = (text.split_off(self.info.text_bytes as usize), 0u32);
        text.shrink_to_fit();
        let tokens = entries.as_chunks::<4>().0.as_chunks::<3>().0.iter().map(|[length, row, score]| {
            let start = end;
            end = end.saturating_add(u32::from_le_bytes(*length));
            Token { range: start..end, row: u32::from_le_bytes(*row), score: f32::from_le_bytes(*score) }
        });
        Ok(Vocabulary { algorithm: self.info.algorithm, text, tokens: tokens.collect() })
    }

    pub fn add_row(&self, file: &File, row: u32, sum: &mut [f32]) -> io::Result<()> {
        let bytes = read_range(file, self.get_row_offset(row), (SCALE_BYTES + sum.len()) as u64)?;
        let (scale, values) = bytes.split_first_chunk().ok_or_else(create_format_error)?;
        let scale = f32::from_le_bytes(*scale);
        sum.iter_mut()
            .zip(values)
            .for_each(|(total, value)| *total += scale * f32::from(value.cast_signed()));
        Ok(())
    }

    fn get_row_offset(&self, row: u32) -> u64 {
        let TableInfo { text_bytes, token_count, dimension, .. } = self.info;
        let rows_offset = self.offset + u64::from(text_bytes) + u64::from(token_count) * TOKEN_BYTES;
        rows_offset + u64::from(row) * (SCALE_BYTES as u64 + u64::from(dimension))
    }
}

pub fn read_tables(file: &File) -> io::Result<Vec<Table>> {
    let (file_size, mut offset, mut tables) = (file.metadata()?.len(), MAGIC.len() as u64, Vec::new());
    if read_range(file, 0, offset)? != MAGIC {
        return Err(create_format_error());
    }
    while offset < file_size {
        let mut length = [0; 4];
        file.read_exact_at(&mut length, offset)?;
        let length = u64::from(u32::from_le_bytes(length)).min(file_size);
        let info = serde_json::from_slice(&read_range(file, offset + 4, length)?)?;
        let table = Table { info, offset: offset + 4 + length };
        offset = table.get_row_offset(table.info.token_count);
        tables.push(table);
    }
    if offset == file_size && !tables.is_empty() { Ok(tables) } else { Err(create_format_error()) }
}

pub fn read_table_infos(file: &File) -> io::Result<Vec<TableInfo>> {
    Ok(read_tables(file)?.into_iter().map(|table| table.info).collect())
}

fn read_range(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn create_format_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged, or has the format of another release")
}

pub struct ModelWriter<W>(pub W);

impl<W: Write> ModelWriter<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(MAGIC)?;
        Ok(ModelWriter(output))
    }

    /// `tokens` has the text and the score of each row. Each row must then be written, in that order.
    pub fn begin_table(
        &mut self,
        source: String,
        sha256: String,
        algorithm: Algorithm,
        dimension: u16,
        tokens: &[(String, f32)],
    ) -> io::Result<()> {
        let mut sorted: Vec<_> = tokens.iter().zip(0u32..).collect();
        sorted.sort_by_key(|((text, _), _)| text);
        let text: String = sorted.iter().map(|((text, _), _)| text.as_str()).collect();
        let non_ascii_count =
            tokens.iter().filter(|(text, _)| !text.trim_start_matches('▁').is_ascii()).count();
        let info = serde_json::to_vec(&TableInfo {
            source,
            sha256,
            algorithm,
            is_english_only: (non_ascii_count as f64) < MAX_ENGLISH_NON_ASCII_SHARE * tokens.len() as f64,
            dimension,
            token_count: tokens.len() as u32,
            text_bytes: text.len() as u32,
        })?;
        self.0.write_all(&(info.len() as u32).to_le_bytes())?;
        self.0.write_all(&info)?;
        self.0.write_all(text.as_bytes())?;
        sorted.into_iter().try_for_each(|((text, score), row)| {
            self.0.write_all(
                [(text.len() as u32).to_le_bytes(), row.to_le_bytes(), score.to_le_bytes()].as_flattened(),
            )
        })
    }

    pub fn write_row(&mut self, values: &[f32]) -> io::Result<()> {
        let scale = values.iter().fold(0.0, |largest, value| value.abs().max(largest)) / f32::from(i8::MAX);
        let quantized: Vec<_> =
            values.iter().map(|value| ((value / scale).round() as i8).cast_unsigned()).collect();
        self.0.write_all(&scale.to_le_bytes())?;
        self.0.write_all(&quantized)
    }
}
