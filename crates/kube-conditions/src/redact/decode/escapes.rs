//! Reading one escape that starts with a backslash or a percent sign.

use super::rewrite::{
    Escape,
    Meaning::{Byte, Char, Nothing},
    number, until,
};

/// Languages agree on escapes, but for `\012` and `\_`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// A newline in octal, and an underscore.
    C,
    /// NUL before `12`, as in Rust too, and a no-break space.
    Yaml,
}

/// `text` starts with a backslash.
pub(super) fn backslash(text: &[u8], dialect: Dialect) -> Option<Escape> {
    let letter = *text.get(1)?;
    let numeric = match letter {
        b'u' | b'x' if text.get(2) == Some(&b'{') => braced(text),
        b'u' => utf16(text),
        b'U' => hex(text, 2, 8).and_then(char::from_u32).map(|c| (Char(c), 10)),
        // In Python's and YAML's strings this is a character of Latin-1, which normalizing makes the same.
        b'x' => hex(text, 2, 2).map(|byte| (Byte(byte as u8), 4)),
        b'0'..=b'3' if dialect == Dialect::C => {
            text.get(1..4).and_then(|digits| number(digits, 8)).map(|byte| (Byte(byte as u8), 4))
        }
        _ => None,
    };
    let meaning = match letter {
        _ if numeric.is_some() => return numeric,
        // A line that goes on in the next, after its indentation.
        b'\n' => return Some((Nothing, 2 + text[2..].iter().take_while(|b| **b == b' ').count())),
        b'0' => Byte(0),
        b'a' => Byte(0x07),
        b'b' => Byte(0x08),
        b't' => Byte(b'\t'),
        b'n' => Byte(b'\n'),
        b'v' => Byte(0x0b),
        b'f' => Byte(0x0c),
        b'r' => Byte(b'\r'),
        b'Z' => Byte(0x1a),
        b'e' | b'E' => Byte(0x1b),
        b'N' => Char('\u{85}'),
        b'L' => Char('\u{2028}'),
        b'P' => Char('\u{2029}'),
        b'_' if dialect == Dialect::Yaml => Char('\u{a0}'),
        itself => Byte(itself),
    };
    Some((meaning, 2))
}

/// `text` starts with a percent sign.
pub(super) fn percent(text: &[u8]) -> Option<Escape> {
    match text.get(1)? {
        // JavaScript's `escape`.
        b'u' => utf16(text),
        _ => Some((Byte(hex(text, 1, 2)? as u8), 3)),
    }
}

/// `text` starts with a percent sign or a plus.
pub(super) fn form(text: &[u8]) -> Option<Escape> {
    if text.starts_with(b"+") { Some((Byte(b' '), 1)) } else { percent(text) }
}

fn hex(text: &[u8], start: usize, digits: usize) -> Option<u32> {
    number(text.get(start..start + digits)?, 16)
}

/// `\u{e9}`.
fn braced(text: &[u8]) -> Option<Escape> {
    let digits = until(&text[3..], b'}')?;
    Some((Char(char::from_u32(number(digits, 16)?)?), digits.len() + 4))
}

/// `\u00e9`, or a pair such as `\ud83d\ude00`.
fn utf16(text: &[u8]) -> Option<Escape> {
    match hex(text, 2, 4)? {
        high @ 0xd800..0xdc00 if text.get(6..8) == text.get(..2) => {
            let pair = [high as u16, hex(text, 8, 4)? as u16];
            Some((Char(char::decode_utf16(pair).next()?.ok()?), 12))
        }
        // Python's stand-in for a byte that is no UTF-8.
        byte @ 0xdc80..0xdd00 => Some((Byte(byte as u8), 6)),
        code => Some((Char(char::from_u32(code)?), 6)),
    }
}
