//! Making any text fit to store and to print.

use std::borrow::Cow;

pub(crate) const DEFAULT_LIMIT: usize = 4096;
/// KEP-1623's limit. Some kinds count it in bytes and others in characters, so bytes are safe.
pub(crate) const MAX_LIMIT: usize = 32768;
pub(crate) const CUT_MARK: &str = "… [cut] …";

fn is_unprintable(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || reorders || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Drops control characters but newline and tab, and a terminal's colour codes as a whole.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '\u{1b}' && chars.next_if_eq(&'[').is_some() {
            while chars.next_if(|c| c.is_ascii_digit() || matches!(c, ';' | '?')).is_some() {}
            chars.next_if(char::is_ascii_alphabetic);
        } else if !is_unprintable(c) {
            out.push(c);
        }
    }
    out.into()
}

/// At most `limit` bytes. The middle goes, since a tool's cause stands first or last.
pub(crate) fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let Some(room) = limit.checked_sub(CUT_MARK.len()) else { return clip(text, limit).into() };
    let tail = &text[text.ceil_char_boundary(text.len() - room / 2)..];
    [clip(text, room - room / 2), CUT_MARK, tail].concat().into()
}

/// The first `limit` bytes or fewer, with no mark.
pub(crate) fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
