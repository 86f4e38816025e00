//! Reads a model in the Model2Vec format: a tokenizer, and one tensor with a row for each token.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use abilitykit::model::{Error, Result};
use abilitykit_embedding::{Algorithm, ModelWriter};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::checksum::Checksum;

pub const MAX_FILE_BYTES: u64 = 8 << 30;
const MAX_JSON_BYTES: u64 = 256 << 20;
const CONFIG_FILE: &str = "config.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
const WEIGHTS_FILE: &str = "model.safetensors";
const TENSOR_NAME: &str = "embeddings";

pub struct ModelFiles {
    tokenizer: File,
    weights: File,
}

#[derive(Deserialize)]
struct Tokenizer {
    model: TokenizerModel,
}

#[derive(Deserialize)]
struct TokenizerModel {
    #[serde(rename = "type")]
    algorithm: Algorithm,
    vocab: Box<RawValue>,
}

#[derive(Deserialize)]
struct Tensor {
    dtype: DataType,
    shape: (usize, u16),
}

#[derive(Clone, Copy, Deserialize)]
enum DataType {
    F32,
    F16,
    I8,
}

impl ModelFiles {
    /// A model of another architecture is refused before its weights are opened, which may download them.
    pub fn open(source: &str, mut open_file: impl FnMut(&str) -> Result<File>) -> Result<ModelFiles> {
        let config: Value = read_json(open_file(CONFIG_FILE)?, CONFIG_FILE)
            .map_err(|cause| Error::invalid(format!("{source}: {cause}")))?;
        if let Some(model_type) = config.get("model_type").filter(|model_type| *model_type != "model2vec") {
            return Err(Error::invalid(format!(
                "the model_type of {source} is {model_type}; only static models of type \"model2vec\" are supported"
            )));
        }
        Ok(ModelFiles { tokenizer: open_file(TOKENIZER_FILE)?, weights: open_file(WEIGHTS_FILE)? })
    }

    pub fn open_directory(directory: &Path) -> Result<ModelFiles> {
        ModelFiles::open(&directory.to_string_lossy(), |name| {
            let path = directory.join(name);
            // Opening a FIFO would block.
            let file = path.metadata().and_then(|metadata| match metadata.is_file() {
                true => File::open(&path),
                false => Err(io::Error::other("it is not a regular file")),
            });
            file.map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))
        })
    }

    /// An invalid model is [`io::ErrorKind::InvalidData`].
    pub fn convert(mut self, source: &str, writer: &mut ModelWriter<impl Write>) -> io::Result<()> {
        let (algorithm, tokens) = read_tokens(&self.tokenizer)?;
        let mut checksum = Checksum::new_sha256();
        let file_size = io::copy(&mut self.weights, &mut checksum)?;
        self.weights.rewind()?;

        let mut weights = BufReader::new(&self.weights);
        let Tensor { dtype, shape: (row_count, dimension) } = read_tensor_header(&mut weights, file_size)?;
        if row_count != tokens.len() || row_count == 0 || dimension == 0 {
            let cause = format!("its shape is [{row_count}, {dimension}], for {} tokens", tokens.len());
            return Err(create_data_error(WEIGHTS_FILE, cause));
        }
        let mut bytes = vec![0; usize::from(dimension) * dtype.get_size()];
        if weights.stream_position()? + (row_count * bytes.len()) as u64 != file_size {
            return Err(create_data_error(WEIGHTS_FILE, "its size does not match its header; copy it again"));
        }
        writer.begin_table(source.into(), checksum.into_hex(), algorithm, dimension, &tokens)?;
        for row in 0..row_count {
            weights.read_exact(&mut bytes)?;
            let values = dtype.decode_values(&bytes);
            if !values.iter().all(|value| value.is_finite()) {
                return Err(create_data_error(
                    WEIGHTS_FILE,
                    format!("row {row} has a value that is not finite"),
                ));
            }
            writer.write_row(&values)?;
        }
        Ok(())
    }
}

/// The text and the score of each row's token.
fn read_tokens(file: &File) -> io::Result<(Algorithm, Vec<(String, f32)>)> {
    let Tokenizer { model: TokenizerModel { algorithm, vocab } } = read_json(file, TOKENIZER_FILE)?;
    let tokens = match algorithm {
        Algorithm::Unigram => read_json(vocab.get().as_bytes(), TOKENIZER_FILE)?,
        Algorithm::WordPiece => {
            let rows: BTreeMap<String, usize> = read_json(vocab.get().as_bytes(), TOKENIZER_FILE)?;
            let mut tokens = vec![(String::new(), 0.0); rows.len()];
            for (text, row) in rows {
                let create_error =
                    || create_data_error(TOKENIZER_FILE, format!("the id {row} is out of range"));
                tokens.get_mut(row).ok_or_else(create_error)?.0 = text;
            }
            tokens
        }
    };
    Ok((algorithm, tokens))
}

/// Leaves `weights` at the tensor's data.
fn read_tensor_header(weights: &mut impl Read, file_size: u64) -> io::Result<Tensor> {
    let mut length = [0; 8];
    if weights.read_exact(&mut length).is_err() || u64::from_le_bytes(length) > file_size {
        return Err(create_data_error(
            WEIGHTS_FILE,
            "it is not a safetensors file; a Git clone needs `git lfs pull`",
        ));
    }
    let mut tensors: BTreeMap<String, Value> =
        read_json(weights.take(u64::from_le_bytes(length)), WEIGHTS_FILE)?;
    tensors.remove("__metadata__");
    if let Some(name) = tensors.keys().find(|name| *name != TENSOR_NAME) {
        let cause = format!("it has the tensor {name:?}; only {TENSOR_NAME:?} is supported");
        return Err(create_data_error(WEIGHTS_FILE, cause));
    }
    serde_json::from_value(tensors.remove(TENSOR_NAME).unwrap_or_default())
        .map_err(|cause| create_data_error(WEIGHTS_FILE, cause))
}

impl DataType {
    fn get_size(self) -> usize {
        match self {
            DataType::F32 => 4,
            DataType::F16 => 2,
            DataType::I8 => 1,
        }
    }

    fn decode_values(self, bytes: &[u8]) -> Vec<f32> {
        match self {
            DataType::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            DataType::F16 => {
                bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).map(decode_f16).collect()
            }
            DataType::I8 => bytes.iter().map(|byte| byte.cast_signed().into()).collect(),
        }
    }
}

/// Moves the fields to their positions in an `f32`, and corrects the exponent's bias from 15 to 127.
fn decode_f16(bits: u16) -> f32 {
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    if bits & 0x7c00 == 0x7c00 { f32::NAN } else { f32::from_bits(sign | magnitude) * 2f32.powi(127 - 15) }
}

fn read_json<T: DeserializeOwned>(reader: impl Read, file_name: &str) -> io::Result<T> {
    let mut bytes = Vec::new();
    reader.take(MAX_JSON_BYTES).read_to_end(&mut bytes)?;
    serde_json::from_slice(&bytes).map_err(|cause| create_data_error(file_name, cause))
}

fn create_data_error(file_name: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{file_name} cannot be used: {cause}"))
}
