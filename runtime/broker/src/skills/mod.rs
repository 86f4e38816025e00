//! Finding, listing and ranking skills, and the files that they share with their callers.

mod queries;
mod ranking;
mod semantic_index;
mod service;
mod shared_files;
mod tokenizer;

pub use self::queries::find_skill;
pub use self::service::Skills;
