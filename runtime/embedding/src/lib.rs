//! Static embeddings: a text's vector is the normalised sum of the vectors of its tokens.
//!
//! `abilitykit model install` converts one or more Model2Vec models into one file, whose vectors are read on demand.

mod file;
mod model;
mod vocabulary;

pub use file::{FILE_NAME, ModelWriter, TableInfo, read_table_infos};
pub use model::{Embedding, Model};
pub use vocabulary::{Algorithm, is_unspaced};
