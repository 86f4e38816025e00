//! Regular expressions that are compiled once, on first use.

macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($source).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(super) use pattern;
