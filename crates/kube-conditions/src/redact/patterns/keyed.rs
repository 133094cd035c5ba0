//! The value after a key: `key=value`, `key: value`, `"key":"value"` or `--key value`.
//!
//! Errors are chained with colons too, so `password: X` may give a password or the reason why there is none.

use super::{
    super::MASK,
    Word, run_end, token_after,
    values::{self, has_digit},
    words::{self, Key},
};
use std::ops::Range;

/// A value is judged by so many of its first bytes, and a key by so many before it.
const HORIZON: usize = 96;
/// Punctuation that ends a value without quotes, and is no part of it.
const CLOSERS: [char; 7] = [',', ';', ':', ')', '}', '\'', '\\'];

/// How a value is joined to its key.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// `key=value`, `"key": value`.
    Assigned,
    /// `key:value`, as Go prints a struct.
    Field,
    /// `key: value`, which is YAML, a struct or a chain of errors.
    Colon,
    /// `--key value`.
    Flag,
}

/// The header's value after its scheme.
pub(super) fn authorization(key: &Word<'_>) -> Option<Range<usize>> {
    let (_, start) = words::ends_with(key.name(), "authorization").then(|| separator(key))??;
    let scheme = run_end(key.text, start, |b| b"\\\"'[".contains(&b));
    let end = run_end(key.text, scheme, |b| b.is_ascii_alphabetic());
    words::has("basic bearer token", &key.text[scheme..end]).then(|| token_after(key.text, end, 8))?
}

/// The value of one of [`words::KEYS`], if it seems to be a credential.
pub(super) fn value(word: &Word<'_>) -> Option<Range<usize>> {
    let (syntax, start) = separator(word)?;
    let (_, key) = *words::KEYS.iter().find(|(ending, key)| match key {
        Key::Short => syntax == Syntax::Assigned && word.name().eq_ignore_ascii_case(ending),
        _ => words::ends_with(word.name(), ending),
    })?;
    let start = start + if word.text[start..].starts_with("Some(") { 5 } else { 0 };
    if word.text[start..].starts_with(MASK) || word.text[start..].starts_with('{') {
        return None;
    }
    let in_query = word.before().ends_with(['?', '&']);
    let extent = |text| quoted(text, start).unwrap_or_else(|| bare(text, start, in_query));
    let opening = extent(&word.text[..word.text.ceil_char_boundary(start + HORIZON)]);
    let candidate = Candidate {
        word,
        key,
        syntax,
        in_query,
        is_quoted: opening.start > start,
        value: &word.text[opening.clone()],
        rest: &word.text[opening.end..word.text.ceil_char_boundary(opening.end + HORIZON)],
    };
    candidate.is_credential().then(|| extent(word.text))
}

/// A value under a key that may hold a credential.
struct Candidate<'a> {
    word: &'a Word<'a>,
    key: Key,
    syntax: Syntax,
    in_query: bool,
    is_quoted: bool,
    value: &'a str,
    /// The start of what follows the value.
    rest: &'a str,
}

impl Candidate<'_> {
    fn is_credential(&self) -> bool {
        let is_absent = words::has(words::NO_VALUES, self.value.trim_matches(['<', '>', '.']));
        if self.value.is_empty() || is_absent || values::is_location(self.value) || self.names_an_object() {
            return false;
        }
        match (self.key, self.syntax) {
            (Key::Certain | Key::Short, Syntax::Assigned | Syntax::Field) => true,
            (Key::Certain | Key::Short, Syntax::Colon) => !self.is_a_cause(),
            (Key::Certain | Key::Short, Syntax::Flag) => {
                self.is_quoted
                    || !(self.value.starts_with("--") || words::has(words::AFTER_A_FLAG, self.value))
            }
            // A parser's `unexpected token="}"` has no letter.
            (Key::Ambiguous | Key::Naming, Syntax::Assigned) => self.value.contains(char::is_alphanumeric),
            (Key::Ambiguous | Key::Naming, _) => values::is_opaque(self.value),
        }
    }

    /// As in `secret="db" not found`, or `secret=default/db-login`.
    fn names_an_object(&self) -> bool {
        if self.in_query || !values::is_name(self.value) {
            return false;
        }
        let said = self.rest.trim_start_matches(['\\', '"', '\'', ':', ' ']);
        let is_said_of_a_name = words::AFTER_A_NAME.iter().any(|phrase| said.starts_with(phrase));
        if self.key != Key::Naming {
            return is_said_of_a_name && (!has_digit(self.value) || values::is_compound_name(self.value));
        }
        // `JWT_SECRET` and `webhook_secret` are settings. Kubernetes writes `secret` or `pullSecret`.
        let is_setting = self.word.name().contains('_') || self.word.name().ends_with("SECRET");
        let is_short_word = self.value.len() < 8 && !has_digit(self.value);
        let has_namespace = self.rest.contains("namespace") || self.context().contains("namespace");
        is_said_of_a_name
            || (!is_setting && (values::is_compound_name(self.value) || is_short_word || has_namespace))
    }

    /// Whether what follows `password: ` tells what went wrong.
    fn is_a_cause(&self) -> bool {
        let value = self.value.trim_end_matches('.');
        if self.is_quoted {
            let is_sentence = value.contains(' ') && value.split(' ').take(2).all(values::is_word);
            return self.follows_an_action() && (is_sentence || values::is_cause(value));
        }
        let chain_goes_on = self.rest.starts_with(": ");
        let next = self.rest.strip_prefix(' ').and_then(|next| next.chars().next());
        let sentence_goes_on =
            next.is_some_and(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "\"/.".contains(c));
        let is_identifier = values::is_identifier(value);
        let is_address =
            values::is_compound_name(value) || value.starts_with("http://") || value.starts_with("https://");

        values::is_cause(value)
            || (values::is_word(value) && sentence_goes_on)
            || (values::is_status_code(value) && (next.is_some() || chain_goes_on))
            || ((is_identifier || is_address) && chain_goes_on)
            || ((is_identifier || is_address || values::is_status_code(value)) && self.follows_an_action())
    }

    /// As in `failed to fetch password:` or `reading the admin password:`.
    fn follows_an_action(&self) -> bool {
        let clause = self.context().rsplit(['\n', ':', ',', ';', '{', '(']).next().unwrap_or_default();
        let is_action =
            |word: &str| words::has(words::ACTIONS, word) || (word.len() > 5 && word.ends_with("ing"));
        let mut before = clause.split([' ', '"', '=']).filter(|word| !word.is_empty());
        !before.clone().next_back().is_some_and(|last| words::has(words::PREPOSITIONS, last))
            && before.any(is_action)
    }

    /// The end of what stands before the key.
    fn context(&self) -> &str {
        let before = self.word.before();
        &before[before.floor_char_boundary(before.len().saturating_sub(HORIZON))..]
    }
}

/// How a value follows `key`, and where it starts.
fn separator(key: &Word<'_>) -> Option<(Syntax, usize)> {
    let text = key.text;
    let after_quote = run_end(text, key.end, |b| b"\\\"'".contains(&b));
    let sign = run_end(text, after_quote, |b| b == b' ');
    let is_quoted = after_quote > key.end;
    let (syntax, end) = match text.as_bytes().get(sign)? {
        // An empty value, as in `password= host=db`.
        b'=' if sign == key.end && is_assignment(text[sign + 1..].strip_prefix(' ')) => return None,
        b'=' => (Syntax::Assigned, run_end(text, sign, |b| b"=>".contains(&b))),
        b':' if is_quoted => (Syntax::Assigned, sign + 1),
        b':' if text[sign + 1..].starts_with(' ') => (Syntax::Colon, sign + 1),
        b':' => (Syntax::Field, sign + 1),
        _ if key.name().starts_with("--") && !is_quoted && sign > key.end => (Syntax::Flag, sign),
        _ => return None,
    };
    Some((syntax, run_end(text, end, |b| b == b' ')))
}

/// Whether `text` starts as `host=db` does, and not as base64 that ends in `=`.
fn is_assignment(text: Option<&str>) -> bool {
    text.is_some_and(|text| {
        let end = run_end(text, 0, |b| b.is_ascii_lowercase() || b == b'_');
        end > 0 && matches!(text.as_bytes()[end..], [b'=', next, ..] if next != b'=' && next != b' ')
    })
}

/// The value without quotes that starts at `start`.
fn bare(text: &str, start: usize, in_query: bool) -> Range<usize> {
    let end = run_end(text, start, |b| !b.is_ascii_whitespace() && b != b'"' && !(in_query && b == b'&'));
    start..start + text[start..end].trim_end_matches(CLOSERS).len()
}

/// The inside of the string that opens at `at`, whose quotes may themselves be escaped.
fn quoted(text: &str, at: usize) -> Option<Range<usize>> {
    let open = run_end(text, at, |b| b == b'\\');
    let quote = *text.as_bytes().get(open).filter(|b| b"\"'".contains(b))?;
    let depth = open - at;
    let mut backslashes = 0;
    for (end, byte) in text.bytes().enumerate().skip(open + 1) {
        // At this depth, a backslash inside the string takes 2 × (depth + 1) of them.
        if byte == quote && backslashes % (2 * (depth + 1)) == depth {
            return Some(open + 1..end - depth);
        } else if byte == b'\n' {
            return Some(open + 1..end);
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    Some(open + 1..text.len())
}
