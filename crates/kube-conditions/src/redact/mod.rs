//! Hiding secrets in text. It knows nothing of Kubernetes.
//!
//! | Module | Job |
//! |---|---|
//! | `secrets`, `shell` | what to search for: each registered secret, and what may be left of it |
//! | `decode`, `layers` | where to search: the text, with its encodings undone one by one |
//! | `needles` | the search |
//! | `patterns` | what looks like a credential, though nobody registered it |
//! | `message` | cleaning and cutting what is left |

mod decode;
#[cfg(feature = "runtime")]
mod history;
mod layers;
pub(crate) mod message;
mod needles;
mod patterns;
mod ranges;
mod secrets;
mod shell;
#[cfg(test)]
mod tests;

#[cfg(feature = "runtime")]
pub(crate) use history::{SecretHistory, SecretSets};
use ranges::Ranges;
pub(crate) use secrets::SecretSet;
use std::{borrow::Cow, fmt, sync::Arc};

const MASK: &str = "[redacted]";

/// Turns any text into a message that is safe to store, print and log.
///
/// It hides the secrets that it was told of, also under up to three encodings on top of each other:
/// string literals, percent-encoding, XML, base64 and hex. So it does with the pieces that a shell
/// cuts them into. By default it also hides credentials and signatures in URLs, bearer tokens,
/// private keys, and values under keys such as `password`.
///
/// Its time is linear in the text and in the secrets.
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
    /// Shared, since each pass starts with a copy of the reporter's redactor.
    secrets: Vec<Arc<SecretSet>>,
    /// Phrases that stay, although a secret is a part of them.
    names: Option<Arc<[String]>>,
    patterns: bool,
    limit: usize,
}

impl Redactor {
    /// Knows no secret yet, and cuts at 4 KiB.
    pub fn new() -> Self {
        Self { secrets: Vec::new(), names: None, patterns: true, limit: message::DEFAULT_LIMIT }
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

    #[cfg(feature = "runtime")]
    pub(crate) fn byte_limit(&self) -> usize {
        self.limit
    }

    /// Hides `secret` from now on.
    pub fn add(&mut self, secret: impl AsRef<[u8]>) {
        let secret = secret.as_ref();
        if secret.is_empty() || self.secrets.iter().any(|set| set.values.contains(secret)) {
            return;
        }
        match self.secrets.last_mut().and_then(Arc::get_mut) {
            Some(unshared) => unshared.add(secret),
            None => self.secrets.push(Arc::new(SecretSet::new([secret.to_vec()].into()))),
        }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn add_set(&mut self, set: Arc<SecretSet>) {
        if !self.secrets.iter().any(|known| Arc::ptr_eq(known, &set)) {
            self.secrets.push(set);
        }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// Leaves these phrases whole, even if a secret is part of one. It is for names that are public anyway:
    /// "StatefulSet [redacted]" would be no use, and would give the secret away.
    #[cfg(feature = "runtime")]
    pub(crate) fn never_hide(&mut self, names: Vec<String>) {
        self.names = Some(names.into());
    }

    fn without_names(&self, text: &str, mut found: Ranges) -> Ranges {
        if !found.is_empty()
            && let Some(names) = &self.names
        {
            let spans = names.iter().flat_map(|name| text.match_indices(name.as_str()));
            let mut spans = Vec::from_iter(spans.map(|(start, name)| start..start + name.len()));
            spans.sort_by_key(|span| (span.start, span.end));
            found.retain(|secret| {
                let before = spans[..spans.partition_point(|span| span.start <= secret.start)].last();
                before.is_none_or(|span| span.end < secret.end)
            });
        }
        found
    }

    /// `text` without secrets and control characters (newline and tab stay), and cut in the middle
    /// if it is too long.
    pub fn message(&self, text: &str) -> String {
        self.shorten(&self.whole(text), self.limit)
    }

    /// As [`message`](Self::message), for a text that may have been cut before. It drops the text next to
    /// the cut, where part of a secret may be left that no search would find.
    #[cfg(feature = "client")]
    pub(crate) fn message_after_cut(&self, text: &str) -> String {
        let Some((head, tail)) = text.split_once(message::CUT_MARK) else { return self.message(text) };
        let longest = self.secrets.iter().flat_map(|set| &set.values).map(Vec::len).max().unwrap_or(0);
        // Whole parts of a long secret are found anyway, and no common encoding takes over six bytes for one.
        let reach = longest.min(needles::MAX_NEEDLE) * 6;
        let (head, tail) = (self.whole(head), self.whole(tail));
        let head = message::clip(&head, head.len().saturating_sub(reach));
        self.message(&[head, message::CUT_MARK, &tail[tail.ceil_char_boundary(reach)..]].concat())
    }

    /// As [`message`](Self::message), but not cut: for the log.
    pub(crate) fn whole(&self, text: &str) -> String {
        let hidden = self.hide(text);
        match message::clean(&hidden) {
            Cow::Borrowed(same) if matches!(hidden, Cow::Borrowed(_)) => same.to_owned(),
            Cow::Borrowed(masked) => self.mask_again(masked),
            // A colour code may have stood in the middle of a secret.
            Cow::Owned(cleaned) => self.mask_again(&self.hide(&cleaned)),
        }
    }

    /// Cuts what [`whole`](Self::whole) gave.
    pub(crate) fn shorten(&self, whole: &str, limit: usize) -> String {
        let limit = limit.min(self.limit);
        match message::cut(whole, limit) {
            Cow::Borrowed(same) => same.to_owned(),
            Cow::Owned(cut) => message::clip(&self.mask_again(&cut), limit).to_owned(),
        }
    }

    fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.without_names(text, secrets::find(&self.secrets, text));
        if self.patterns {
            patterns::find(text, &mut found);
        }
        mask(text, found, MASK)
    }

    /// Hides a secret that masking or cutting has produced: `[redacted]` and the cut mark can spell one, alone or
    /// with the text around them. This time the mask is a character that is in no secret.
    fn mask_again(&self, text: &str) -> String {
        let found = self.without_names(text, secrets::find_plain(&self.secrets, text));
        if found.is_empty() {
            return text.to_owned();
        }
        mask(text, found, &String::from_iter(secrets::unused_char(&self.secrets))).into_owned()
    }
}

fn mask<'a>(text: &'a str, mut found: Ranges, mask: &str) -> Cow<'a, str> {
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
