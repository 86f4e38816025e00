//! Suggestions for misspelled names.

const MAX_EDIT_DISTANCE: usize = 2;

/// The known name that `actual` is probably a typo of.
pub fn suggest_name<'a>(actual: &str, known: &[&'a str]) -> Option<&'a str> {
    let compute_edit_distance =
        |name: &str| strsim::damerau_levenshtein(&actual.to_lowercase(), &name.to_lowercase());
    let is_similar = |name: &&str| {
        actual.len().abs_diff(name.len()) <= MAX_EDIT_DISTANCE
            && compute_edit_distance(name) <= MAX_EDIT_DISTANCE
    };
    known
        .iter()
        .copied()
        .filter(is_similar)
        .min_by_key(|name| compute_edit_distance(name))
        .filter(|_| !known.contains(&actual))
}
