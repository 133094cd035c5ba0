//! The names that a condition type may have.

const MAX_TYPE_LEN: usize = 316;

/// Whether `name` is a qualified name, as KEP-1623 asks of a type.
pub(crate) fn is_valid_type(name: &str) -> bool {
    let is_word = |word: &str, edge: fn(char) -> bool, inner: &str| {
        word.starts_with(edge) && word.ends_with(edge) && word.chars().all(|c| edge(c) || inner.contains(c))
    };
    let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    let (prefix, local) = name.split_once('/').map_or((None, name), |(prefix, local)| (Some(prefix), local));
    name.len() <= MAX_TYPE_LEN
        && is_word(local, |c| c.is_ascii_alphanumeric(), "-_.")
        && prefix.is_none_or(|prefix| prefix.split('.').all(is_label))
}

/// A valid type that begins with `prefix`, and is the same for the same `suffix` in every release.
pub(super) fn type_with_suffix(prefix: &str, suffix: &str) -> String {
    let whole = format!("{prefix}{suffix}");
    if !suffix.is_empty() && !suffix.contains('/') && is_valid_type(&whole) {
        return whole;
    }
    // FNV-1a, since the standard library's hash may change.
    let hash =
        suffix.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let words = suffix.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut readable: String = words.flat_map(|word| [word, "-"]).collect();
    readable.truncate(MAX_TYPE_LEN.saturating_sub(prefix.len() + 8));
    format!("{prefix}{readable}{hash:08x}")
}
