mod patterns;
mod registered;
#[cfg(test)]
mod tests;

use super::message;
use std::{borrow::Cow, fmt, ops::Range};

const MASK: &str = "[redacted]";

/// Turns any text into a message that is safe to store, print and log.
///
/// It hides the secrets that it was told of: raw, escaped for JSON any number of times,
/// percent-encoded, escaped for XML, or in base64. By default it also hides credentials and
/// signatures in URLs, bearer tokens, private keys, and values under keys such as `password`.
///
/// ```
/// use kube_conditions::Redactor;
///
/// let mut redactor = Redactor::new();
/// redactor.add("s3\"cr&t");
/// let message = redactor.message(r#"refused {"pw":"s3\"cr\u0026t"} at https://db/x?sig=abc123"#);
/// assert_eq!(message, r#"refused {"pw":"[redacted]"} at https://db/x?sig=[redacted]"#);
/// ```
#[derive(Clone)]
pub struct Redactor {
    secrets: Vec<Vec<u8>>,
    patterns: bool,
    limit: usize,
}

impl Redactor {
    /// Knows no secret yet, and cuts at 4 KiB.
    pub fn new() -> Self {
        Self { secrets: Vec::new(), patterns: true, limit: message::DEFAULT_LIMIT }
    }

    /// Cuts messages at `bytes`, or at 32768 if that is less.
    #[must_use]
    pub fn limit(mut self, bytes: usize) -> Self {
        self.limit = bytes.min(message::MAX_LIMIT);
        self
    }

    /// Hides only the secrets that it was told of, and nothing that merely looks like one.
    #[must_use]
    pub fn without_patterns(mut self) -> Self {
        self.patterns = false;
        self
    }

    pub(crate) fn byte_limit(&self) -> usize {
        self.limit
    }

    /// Hides `secret` from now on.
    pub fn add(&mut self, secret: impl AsRef<[u8]>) {
        let secret = secret.as_ref();
        // Secrets often end in a newline that their users strip, and tools quote single lines of a key.
        let lines = secret.split(|b| *b == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.len() >= 16);
        for form in [secret, secret.trim_ascii()].into_iter().chain(lines.take(256)) {
            if !form.is_empty() && !self.secrets.iter().any(|known| known == form) {
                self.secrets.push(form.to_vec());
            }
        }
    }

    /// `text` without secrets and control characters (newline and tab stay), and cut in the middle
    /// if it is too long.
    pub fn message(&self, text: &str) -> String {
        self.shorten(&self.whole(text), self.limit)
    }

    /// As [`message`](Self::message), but not cut: for the log.
    pub(crate) fn whole(&self, text: &str) -> String {
        let hidden = self.hide(text);
        match message::clean(&hidden) {
            Cow::Borrowed(same) => self.last_look(same),
            // A colour code may have stood in the middle of a secret.
            Cow::Owned(cleaned) => self.last_look(&self.hide(&cleaned)),
        }
    }

    /// Cuts what [`whole`](Self::whole) gave.
    pub(crate) fn shorten(&self, whole: &str, limit: usize) -> String {
        let limit = limit.min(self.limit);
        match message::cut(whole, limit) {
            Cow::Borrowed(same) => same.to_owned(),
            Cow::Owned(cut) => message::clip(&self.last_look(&cut), limit).to_owned(),
        }
    }

    fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = Vec::new();
        if !text.is_empty() {
            self.secrets.iter().for_each(|secret| registered::find(text, secret, &mut found));
        }
        if self.patterns {
            patterns::find(text, &mut found);
        }
        mask(text, found, MASK)
    }

    /// Our own marks can spell a secret, alone or with their neighbours. A character that is in
    /// no secret can't.
    fn last_look(&self, text: &str) -> String {
        let secrets = || self.secrets.iter().filter_map(|secret| str::from_utf8(secret).ok());
        let found: Vec<_> = secrets().flat_map(|secret| registered::occurrences(text, secret)).collect();
        if found.is_empty() {
            return text.to_owned();
        }
        let mut candidates = ['*', '#'].into_iter().chain('█'..);
        let unused = candidates.find(|c| !secrets().any(|secret| secret.contains(*c)));
        mask(text, found, &String::from_iter(unused)).into_owned()
    }
}

fn mask<'a>(text: &'a str, mut found: Vec<Range<usize>>, mask: &str) -> Cow<'a, str> {
    if found.is_empty() {
        return text.into();
    }
    found.sort_by_key(|range| range.start);
    let (mut out, mut done) = (String::with_capacity(text.len()), None);
    for range in found {
        let start = text.floor_char_boundary(range.start);
        if done.is_none_or(|done| start > done) {
            out.push_str(&text[done.unwrap_or(0)..start]);
            out.push_str(mask);
        }
        done = done.max(Some(text.ceil_char_boundary(range.end)));
    }
    out.push_str(&text[done.unwrap_or(0)..]);
    out.into()
}

/// Whether `text` shows something that the default patterns would hide.
pub(crate) fn holds_credential(text: &str) -> bool {
    let mut found = Vec::new();
    patterns::find(text, &mut found);
    found.into_iter().filter_map(|range| text.get(range)).any(|value| !is_placeholder(value))
}

fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    value.chars().all(|c| "*x#.█".contains(c))
        || ["redacted", "sensitive", "hidden", "masked", "***", "…"].iter().any(|mark| value.contains(mark))
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").field("limit", &self.limit).finish_non_exhaustive()
    }
}
