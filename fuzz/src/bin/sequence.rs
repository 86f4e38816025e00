#![no_main]

#[path = "../../../tests/properties/invariants/sequence.rs"]
mod invariants;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| invariants::check(bytes));
