//! The skills' embeddings under the installed model. Only worker threads use this.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use abilitykit_embedding::{Embedding, Model};

use super::tokenizer::list_significant_words;

/// The rest of a longer text would barely change its mean vector.
const MAX_EMBEDDED_BYTES: usize = 4096;

/// Follows the model file, which `abilitykit model` replaces or removes without notifying the broker.
#[derive(Default)]
pub struct SemanticIndexCache(Mutex<Option<Arc<SemanticIndex>>>);

pub struct SemanticIndex {
    /// The model file's inode, and the time of its last change.
    file_version: (u64, i64, i64),
    model: Model,
    embeddings: Vec<Embedding>,
}

impl SemanticIndexCache {
    /// `None` if no model is installed. `texts` must be the same in each call.
    pub fn get_or_build(
        &self,
        model_path: &Path,
        texts: impl Iterator<Item = String>,
    ) -> io::Result<Option<Arc<SemanticIndex>>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = cached.take();
        let file = match File::open(model_path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            result => result?,
        };
        let metadata = file.metadata()?;
        let file_version = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        *cached = previous.filter(|index| index.file_version == file_version);
        if cached.is_none() {
            let model = Model::open(file)?;
            let embeddings = texts.map(|text| embed_text(&model, &text)).collect::<io::Result<_>>()?;
            *cached = Some(Arc::new(SemanticIndex { file_version, model, embeddings }));
        }
        Ok(cached.clone())
    }
}

impl SemanticIndex {
    /// The similarity of `text` to each skill, from 0 to 1.
    pub fn compute_similarities(&self, text: &str) -> io::Result<Vec<f64>> {
        let query = embed_text(&self.model, text)?;
        let compare =
            |skill| if query.has_known_word { query.compute_similarity(skill).max(0.0).into() } else { 0.0 };
        Ok(self.embeddings.iter().map(compare).collect())
    }
}

fn embed_text(model: &Model, text: &str) -> io::Result<Embedding> {
    model.embed_words(&list_significant_words(&text[..text.floor_char_boundary(MAX_EMBEDDED_BYTES)]))
}
