//! Evening out what differs between spellings of a text, where no decoder could tell which was meant.
//!
//! | These | Become | Because of |
//! |---|---|---|
//! | a run of quotes and backslashes | `'` | `''` in SQL and YAML, `""` in CSV, `'\''` and `'"'"'` in shells |
//! | a run of white space and `+` | a space | forms, indentation, wrapped lines, CRLF |
//! | other control characters | nothing | UTF-16, and programs that drop them |
//! | U+0080 to U+00FF | one byte | `\xe9` and `%E9`, which may be a byte or a character |

use super::rewrite::{
    Escape,
    Meaning::{Byte, Nothing},
};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Plain,
    Quote,
    Space,
    Control,
    /// The first byte of U+0080 to U+00FF.
    Latin1,
}

static CLASSES: [Class; 256] = {
    let mut classes = [Class::Plain; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'\'' | b'"' | b'\\' => Class::Quote,
            b' ' | b'\t' | b'\n' | b'\r' | b'+' => Class::Space,
            ..0x20 | 0x7f => Class::Control,
            0xc2 | 0xc3 => Class::Latin1,
            _ => Class::Plain,
        };
        byte += 1;
    }
    classes
};

fn class(byte: u8) -> Class {
    CLASSES[usize::from(byte)]
}

pub(super) fn next_uneven(text: &[u8]) -> Option<usize> {
    text.iter().position(|byte| class(*byte) != Class::Plain)
}

/// `None`: the start of `text` is in its normal form.
pub(super) fn even_out(text: &[u8]) -> Option<Escape> {
    let first = *text.first()?;
    let run = |of: Class, normal: u8| {
        let length = text.iter().take_while(|b| class(**b) == of || class(**b) == Class::Control).count();
        (length > 1 || first != normal).then_some((Byte(normal), length))
    };
    match class(first) {
        Class::Plain => None,
        Class::Quote => run(Class::Quote, b'\''),
        Class::Space => run(Class::Space, b' '),
        Class::Control => Some((Nothing, 1)),
        Class::Latin1 => {
            let second = text.get(1).filter(|second| (0x80..0xc0).contains(*second))?;
            Some((Byte(first << 6 | second & 0x3f), 2))
        }
    }
}
