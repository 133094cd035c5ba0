//! Finding what looks like a credential, in one scan.
//!
//! [`PATTERNS`] lists the shapes, and `words.rs` the keys and words that they go by. No pattern reads more
//! than a bounded stretch of what it doesn't hide, which keeps the scan linear.

mod keyed;
mod values;
mod words;

use super::ranges::Ranges;
use std::ops::Range;

/// One shape of credential.
pub(super) struct Pattern {
    /// A text of this shape, and the part of it that is hidden. A test holds the pattern to that.
    #[cfg_attr(not(test), expect(dead_code))]
    pub(super) example: (&'static str, &'static str),
    /// The credential that this word announces or begins.
    pub(super) find: fn(&Word<'_>) -> Option<Range<usize>>,
}

/// Each word of a text is offered to these in turn.
pub(super) const PATTERNS: [Pattern; 6] = [
    Pattern { example: ("postgres://app:hunter2@db/orders", "hunter2"), find: url_password },
    Pattern { example: ("Bearer abc.DEF-123", "abc.DEF-123"), find: bearer_token },
    Pattern { example: ("jwt eyJhbGci.eyJzdWIi.c2ln", "eyJhbGci.eyJzdWIi.c2ln"), find: json_web_token },
    Pattern { example: ("-----BEGIN EC PRIVATE KEY-----MHcC-----END", "MHcC"), find: private_key },
    Pattern { example: ("Authorization: Basic dXNlcjpwYXNz", "dXNlcjpwYXNz"), find: keyed::authorization },
    Pattern { example: ("host=db password=hunter2 port=5432", "hunter2"), find: keyed::value },
];

/// A run of letters, digits, `_` and `-` in a text.
pub(super) struct Word<'a> {
    text: &'a str,
    start: usize,
    pub(super) end: usize,
}

impl<'a> Word<'a> {
    fn name(&self) -> &'a str {
        &self.text[self.start..self.end]
    }

    fn before(&self) -> &'a str {
        &self.text[..self.start]
    }

    fn after(&self) -> &'a str {
        &self.text[self.end..]
    }
}

pub(super) fn next_word(text: &str, from: usize) -> Option<Word<'_>> {
    let is_word_byte = |b: u8| b.is_ascii_alphanumeric() || b == b'_' || b == b'-';
    let start = run_end(text, from, |b| !is_word_byte(b));
    (start < text.len()).then(|| Word { text, start, end: run_end(text, start, is_word_byte) })
}

pub(super) fn find(text: &str, found: &mut Ranges) {
    let mut at = 0;
    while let Some(word) = next_word(text, at) {
        let credential =
            PATTERNS.iter().find_map(|pattern| (pattern.find)(&word).filter(|it| !it.is_empty()));
        at = credential.as_ref().map_or(0, |credential| credential.end).max(word.end);
        found.extend(credential);
    }
}

fn run_end(text: &str, from: usize, takes: impl Fn(u8) -> bool) -> usize {
    from + text.as_bytes()[from..].iter().take_while(|b| takes(**b)).count()
}

/// The password after a URL's scheme, or a user name that is a token.
fn url_password(scheme: &Word<'_>) -> Option<Range<usize>> {
    let start = scheme.after().starts_with("://").then_some(scheme.end + 3)?;
    let end = run_end(scheme.text, start, |b| !b.is_ascii_whitespace() && !b"/\"".contains(&b));
    let (user, host) = scheme.text[start..end].rsplit_once('@')?;
    match user.find(':') {
        // An image with a tag and a digest.
        _ if host.starts_with("sha256:") => None,
        Some(colon) => Some(start + colon + 1..start + user.len()),
        None => values::looks_random(user).then_some(start..start + user.len()),
    }
}

fn bearer_token(word: &Word<'_>) -> Option<Range<usize>> {
    if !word.name().eq_ignore_ascii_case("bearer") {
        return None;
    }
    // The parameters of a challenge are no token.
    let is_challenge = [" realm=", " error=", " scope="].iter().any(|key| word.after().starts_with(key));
    if is_challenge { None } else { token_after(word.text, word.end, 6) }
}

/// The token of at least `shortest` bytes after the space at `at`, unless it is a word of a sentence.
fn token_after(text: &str, at: usize, shortest: usize) -> Option<Range<usize>> {
    let start = text[at..].starts_with(' ').then_some(at + 1)?;
    let token = start..run_end(text, start, values::is_token_byte);
    let is_prose = values::is_word(text[token.clone()].trim_end_matches('.'));
    (token.len() >= shortest && !is_prose).then_some(token)
}

fn json_web_token(header: &Word<'_>) -> Option<Range<usize>> {
    (header.name().starts_with("eyJ") && header.after().starts_with(".eyJ"))
        .then(|| header.start..run_end(header.text, header.end, values::is_token_byte))
}

/// What follows the opening line of a key in PEM. After the closing line no key follows, but prose may.
fn private_key(word: &Word<'_>) -> Option<Range<usize>> {
    let dashes = word.name().strip_prefix("KEY").filter(|rest| rest.starts_with("-----"))?;
    let label = word.before().strip_suffix("PRIVATE ")?;
    let opens = label.as_bytes().windows(5).rev().take(24).any(|window| window == b"BEGIN");
    let start = word.end - dashes.len() + 5;
    opens.then(|| start..word.text[start..].find("-----").map_or(word.text.len(), |length| start + length))
}
