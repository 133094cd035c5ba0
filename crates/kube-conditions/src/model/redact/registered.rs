//! Finding a known secret in text, however it was encoded on its way there.
//!
//! Encoders differ in which characters they escape, so this matches character by character and
//! takes any spelling of each, rather than searching for a list of encoded forms.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use std::ops::Range;

pub(super) fn find(text: &str, secret: &[u8], found: &mut Vec<Range<usize>>) {
    let plain = String::from_utf8_lossy(secret);
    found.extend(occurrences(text, &plain));
    // Each round of escaping doubles backslashes, so their number says nothing.
    let chars: Vec<char> = plain.chars().filter(|c| *c != '\\').collect();
    if text.contains('\\') {
        find_spelled(text.as_bytes(), &chars, Spelling::Backslashes, found);
    }
    if text.contains(['%', '+', '&']) {
        find_spelled(text.as_bytes(), &chars, Spelling::Web, found);
    }
    if chars.is_empty() {
        found.extend(occurrences(text, &plain.replace('\\', "%5C")));
    }
    find_base64(text, secret, found);
}

pub(super) fn occurrences<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    text.match_indices(needle).map(|(at, needle)| at..at + needle.len())
}

/// Inside a longer value, such as `user:password`, a secret has one of three encodings, by its offset.
fn find_base64(text: &str, secret: &[u8], found: &mut Vec<Range<usize>>) {
    if text.len() < secret.len() {
        return;
    }
    let mut forms = vec![STANDARD_NO_PAD.encode(secret)];
    for offset in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], secret].concat());
        let own = (offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6;
        forms.extend(encoded.get(own).filter(|form| form.len() >= 6).map(str::to_owned));
    }
    for form in forms {
        found.extend(occurrences(text, &form));
        if form.contains(['+', '/']) {
            for (plus, slash) in [("-", "_"), ("%2B", "%2F"), ("+", "\\/")] {
                found.extend(occurrences(text, &form.replace('+', plus).replace('/', slash)));
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// JSON, and the string literals of Rust, Go and Python.
    Backslashes,
    /// Those, and also percent-encoding and XML's entities.
    Web,
}

fn find_spelled(text: &[u8], secret: &[char], spelling: Spelling, found: &mut Vec<Range<usize>>) {
    let Some(first) = secret.first() else { return };
    let first = first.encode_utf8(&mut [0; 4]).as_bytes()[0];
    let mut at = 0;
    while let Some(skipped) = text[at..].iter().position(|b| *b == first || b"\\%&+".contains(b)) {
        at += skipped;
        match secret.iter().try_fold(at, |at, c| match_char(text, at, *c, spelling)) {
            Some(end) => {
                found.push(at..end);
                at = end;
            }
            None => at = skip_backslashes(text, at, spelling).max(at + 1),
        }
    }
}

fn skip_backslashes(text: &[u8], mut at: usize, spelling: Spelling) -> usize {
    loop {
        match &text[at..] {
            [b'\\', ..] => at += 1,
            [b'%', b'5', b'c' | b'C', ..] if spelling == Spelling::Web => at += 3,
            _ => return at,
        }
    }
}

/// Where `c` ends, if it is spelled at `from`.
fn match_char(text: &[u8], from: usize, c: char, spelling: Spelling) -> Option<usize> {
    let at = skip_backslashes(text, from, spelling);
    let rest = &text[at..];
    let web = || (spelling == Spelling::Web).then(|| percent(rest, c).or_else(|| entity(rest, c))).flatten();
    let literal = || rest.starts_with(c.encode_utf8(&mut [0; 4]).as_bytes()).then_some(c.len_utf8());
    let escape = || (at > from).then(|| escape(rest, c)).flatten();
    web().or_else(literal).or_else(escape).map(|length| at + length)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// The text before `end`, if that comes soon enough for an escape.
fn until(text: &[u8], end: u8) -> Option<&[u8]> {
    text.iter().take(10).position(|b| *b == end).map(|length| &text[..length])
}

/// `text` follows a backslash.
fn escape(text: &[u8], c: char) -> Option<usize> {
    let hex = |digits: Range<usize>| number(text.get(digits)?, 16);
    let (code, length) = match text {
        [b'u', b'{', rest @ ..] => {
            until(rest, b'}').and_then(|digits| Some((number(digits, 16)?, digits.len() + 3)))?
        }
        [b'u', ..] => match hex(1..5)? {
            high @ 0xd800..0xdc00 => {
                let low = skip_backslashes(text, 5, Spelling::Backslashes);
                (0x10000 + ((high & 0x3ff) << 10) + (hex(low + 1..low + 5)? & 0x3ff), low + 5)
            }
            code => (code, 5),
        },
        [b'U', ..] => (hex(1..9)?, 9),
        [b'x', ..] => (hex(1..3)?, 3),
        [b'0', ..] => (0, 1),
        [letter, ..] => (7 + b"abtnvfr".iter().position(|known| known == letter)? as u32, 1),
        [] => return None,
    };
    (code == c as u32).then_some(length)
}

fn percent(text: &[u8], c: char) -> Option<usize> {
    if c == ' ' && text.starts_with(b"+") {
        return Some(1);
    }
    c.encode_utf8(&mut [0; 4]).bytes().try_fold(0, |at, byte| match text.get(at..at + 3)? {
        [b'%', digits @ ..] if number(digits, 16) == Some(byte.into()) => Some(at + 3),
        _ => None,
    })
}

fn entity(text: &[u8], c: char) -> Option<usize> {
    let name = until(text.strip_prefix(b"&")?, b';')?;
    let code = match name {
        b"amp" => '&' as u32,
        b"lt" => '<' as u32,
        b"gt" => '>' as u32,
        b"quot" => '"' as u32,
        b"apos" => '\'' as u32,
        [b'#', b'x', digits @ ..] => number(digits, 16)?,
        [b'#', digits @ ..] => number(digits, 10)?,
        _ => return None,
    };
    (code == c as u32).then_some(name.len() + 2)
}
