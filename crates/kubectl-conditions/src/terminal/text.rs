//! Other people's text, made safe to show.

use std::{borrow::Cow, fmt::Write as _};

use k8s_openapi::jiff::Timestamp;
use kube_conditions::Redactor;

/// Whether a terminal would act on `c`, or reorder the text around it, rather than show it.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with control characters spelled out.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut cleaned = String::with_capacity(text.len());
    for c in text.trim().replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => cleaned.push(' '),
            c if is_unsafe(c) => _ = write!(cleaned, "{}", c.escape_default()),
            c => cleaned.push(c),
        }
    }
    Cow::Owned(cleaned)
}

/// `text` without what looks like a credential. Call it before any cut: a piece of a secret isn't recognized.
pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    const MASK: &str = "[redacted]";
    let redacted = Redactor::new().limit(usize::MAX).message(text);
    // The redactor drops control characters too, which `clean` would spell out.
    if redacted.contains(MASK) { Cow::Owned(redacted) } else { Cow::Borrowed(text) }
}

/// `text` as one word of a command that the user may paste into a shell.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    // In fish a backslash is an escape even between single quotes, so it goes outside them, as a quote does.
    let escape = |c: char| if matches!(c, '\'' | '\\') { format!(r"'\{c}'") } else { c.to_string() };
    format!("'{}'", clean(text).chars().map(escape).collect::<String>())
}

/// The time since `then`, about as short as in kubectl's AGE column.
pub(crate) fn age(then: Timestamp, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    match now.as_second() - then.as_second() {
        ..-5 => "future".to_owned(),
        seconds if seconds < 2 * MINUTE => format!("{}s", seconds.max(0)),
        seconds if seconds < 2 * HOUR => format!("{}m", seconds / MINUTE),
        seconds if seconds < 2 * DAY => format!("{}h", seconds / HOUR),
        seconds if seconds < 730 * DAY => format!("{}d", seconds / DAY),
        seconds => format!("{}y", seconds / (365 * DAY)),
    }
}

/// `1 object`, `2 objects`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// ` (Reason: message)` to follow a statement, or nothing.
pub(crate) fn parenthetical(reason: &str, message: &str) -> String {
    if reason.is_empty() && message.is_empty() {
        String::new()
    } else {
        format!(" ({})", because(reason, message))
    }
}

/// `Reason: message`, or whichever of the two there is.
pub(crate) fn because(reason: &str, message: &str) -> String {
    let separator = if reason.is_empty() || message.is_empty() { "" } else { ": " };
    format!("{}{separator}{}", clean(reason), clean(message))
}
