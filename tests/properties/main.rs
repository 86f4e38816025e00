//! Property tests of the parsers. What must hold for any input is in `invariants/`, which `fuzz/` runs too.

mod channel;
mod frames;
mod policy;
mod seeded;
mod sequence;
mod skill_args;

mod invariants {
    pub mod channel;
    pub mod frames;
    pub mod policy;
    pub mod sequence;
    pub mod skill_args;
}
