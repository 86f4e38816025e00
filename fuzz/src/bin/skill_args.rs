#![no_main]

#[path = "../../../tests/properties/invariants/skill_args.rs"]
mod invariants;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| invariants::check(bytes));
