//! Seeded generation, so that every run has the same cases. The fuzzer searches for new ones.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn create_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Valid input with a few bytes removed, inserted or replaced, which reaches deeper into a parser than random
/// bytes.
pub fn mutate_bytes(valid: impl Strategy<Value: Into<Vec<u8>>>) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec((any::<Index>(), 0..2usize, any::<Option<u8>>()), 0..3);
    (valid, edits).prop_map(|(valid, edits)| {
        let mut bytes = valid.into();
        for (position, removed_count, inserted_byte) in edits {
            let index = position.index(bytes.len() + 1);
            bytes.splice(index..(index + removed_count).min(bytes.len()), inserted_byte);
        }
        bytes
    })
}
