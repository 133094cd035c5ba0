//! Questions about what a controller has written in a message.

/// Whether `text` has `name` as a whole word, and not as a part of a longer name.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || c == '-';
    !name.is_empty()
        && text.match_indices(name).any(|(start, _)| {
            !text[..start].ends_with(continues) && !text[start + name.len()..].starts_with(continues)
        })
}

/// Whether `text` has any of the lower-case `phrases`, in any case.
pub(super) fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether `text` says that the object doesn't exist, as in `secret "keys" not found`.
pub(super) fn says_absent(text: &str, kind: &str, name: &str) -> bool {
    const PHRASES: [&str; 7] =
        ["not found", "notfound", "not exist", "doesn't exist", "no such", "missing", "unable to retrieve"];
    let (text, kind) = (text.to_lowercase(), kind.to_lowercase());
    // Containers and volumes often have the names of what they use, so the name counts only after the kind.
    let names_it = |sentence: &str| sentence.split_once(&kind).is_some_and(|(_, rest)| mentions(rest, name));
    text.split(SEPARATOR).any(|sentence| names_it(sentence) && has_any(sentence, &PHRASES))
}

const SEPARATOR: &str = "; ";

/// Adds `more` to `text`, unless that has it already.
pub(super) fn append(text: &mut String, more: &str) {
    // The kubelet's events repeat a container's status after this word.
    let more = more.trim().trim_start_matches("Error: ");
    if !text.contains(more) {
        *text = if text.is_empty() || more.contains(text.as_str()) {
            more.to_owned()
        } else {
            [text.trim_end().trim_end_matches('.'), SEPARATOR, more].concat()
        };
    }
}
