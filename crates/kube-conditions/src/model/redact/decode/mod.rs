//! The decoders, each of which undoes one layer of one family of encodings.
//!
//! They are lenient: they get a whole message, of which only some part is encoded, and none can fail.

mod digits;
mod entities;
mod escapes;
mod normalize;

use escapes::Dialect;
use memchr::{memchr, memchr_iter, memchr2};
use std::ops::Range;

/// Takes a decoder's output, piece by piece, with the place that each piece had in the input.
pub(super) trait Sink {
    /// `bytes` stand unchanged in the input, at `start`.
    fn keep(&mut self, start: usize, bytes: &[u8]);
    /// `bytes` are what the input's `source` means.
    fn put(&mut self, source: Range<usize>, bytes: &[u8]);
}

#[derive(Clone, Copy)]
pub(super) enum Decoder {
    /// `\"`, `\u00e9`, `\xc3`, `\303`: JSON, and the literals of C, Go, Python and shells.
    Backslashes,
    /// The same, but for two escapes that mean something else in Rust and YAML.
    YamlBackslashes,
    /// `%2F`.
    Percent,
    /// The same, with `+` for a space. Normalizing sees to that, unless it indents a line of another encoding.
    Form,
    /// `&amp;`, `&#39;`.
    Entities,
    /// With either alphabet.
    Base64,
    /// `68756e`.
    Hex,
    /// `[104, 117, 110]`, which is how Go and Rust print bytes.
    DecimalList,
    /// `68:75:6e`, `{0x68, 0x75, 0x6e}`.
    HexList,
    /// Evens out quotes, spaces and the like. It loses information, so it comes last and secrets get it too.
    Normalize,
}

impl Decoder {
    /// Those whose output may be decoded further.
    pub(super) const LAYERS: [Self; 9] = [
        Self::Backslashes,
        Self::YamlBackslashes,
        Self::Percent,
        Self::Form,
        Self::Entities,
        Self::Base64,
        Self::Hex,
        Self::DecimalList,
        Self::HexList,
    ];

    /// Whether its output is only what runs of digits stand for, without the text around them.
    pub(super) fn reads_digits(self) -> bool {
        matches!(self, Self::Base64 | Self::Hex | Self::DecimalList | Self::HexList)
    }

    /// The decoded text. `None`: there is nothing to undo, or it gives less than `shortest` bytes.
    pub(super) fn view(self, text: &[u8], shortest: usize) -> Option<Vec<u8>> {
        let mut view = Vec::new();
        self.decode(text, shortest, &mut view);
        (view.len() >= shortest.max(1)).then_some(view)
    }

    /// Gives `sink` nothing if there is nothing to undo. Digits for less than `shortest` bytes are passed over.
    pub(super) fn decode(self, text: &[u8], shortest: usize, sink: &mut impl Sink) {
        let after = |mark| move |rest: &[u8]| memchr(mark, rest);
        let has = |escape: &[u8]| memchr_iter(escape[0], text).any(|at| text[at..].starts_with(escape));
        match self {
            Self::Backslashes => rewrite(text, after(b'\\'), |at| escapes::backslash(at, Dialect::C), sink),
            Self::YamlBackslashes if has(br"\0") || has(br"\_") => {
                rewrite(text, after(b'\\'), |at| escapes::backslash(at, Dialect::Yaml), sink);
            }
            Self::Percent => rewrite(text, after(b'%'), escapes::percent, sink),
            Self::Form if has(b"%0A+") || has(b"%0a+") => {
                rewrite(text, |rest| memchr2(b'%', b'+', rest), escapes::form, sink);
            }
            // They would find no more than `Backslashes` and `Percent` do.
            Self::YamlBackslashes | Self::Form => {}
            Self::Entities => rewrite(text, after(b'&'), entities::entity, sink),
            Self::Base64 => digits::runs::<6>(text, &digits::BASE64, shortest, sink),
            Self::Hex => digits::runs::<4>(text, &digits::HEX, shortest, sink),
            Self::DecimalList => digits::lists(text, 10, shortest, sink),
            Self::HexList => digits::lists(text, 16, shortest, sink),
            Self::Normalize => rewrite(text, normalize::next_uneven, normalize::even_out, sink),
        }
    }
}

impl Sink for Vec<u8> {
    fn keep(&mut self, _: usize, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put(&mut self, _: Range<usize>, bytes: &[u8]) {
        match bytes {
            [byte] => self.push(*byte),
            _ => self.extend_from_slice(bytes),
        }
    }
}

/// What an escape stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Nothing,
    Byte(u8),
    Char(char),
}

/// An escape's meaning, and its length in the input.
type Escape = (Meaning, usize);

/// Replaces each escape, and keeps what is between them. `next` finds where one may start, and `read` reads it.
fn rewrite(
    text: &[u8],
    next: impl Fn(&[u8]) -> Option<usize>,
    read: impl Fn(&[u8]) -> Option<Escape>,
    sink: &mut impl Sink,
) {
    let (mut done, mut from) = (0, 0);
    while let Some(at) = next(&text[from..]).map(|offset| from + offset) {
        let Some((meaning, length)) = read(&text[at..]) else {
            from = at + 1;
            continue;
        };
        sink.keep(done, &text[done..at]);
        done = at + length;
        from = done;
        match meaning {
            Meaning::Nothing => {}
            Meaning::Byte(byte) => sink.put(at..done, &[byte]),
            Meaning::Char(c) => sink.put(at..done, c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    if done > 0 {
        sink.keep(done, &text[done..]);
    }
}

/// `None` unless `digits` is one or more digits and nothing else.
fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let append =
        |value: u32, digit: &u8| value.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}

/// The text before `end`, if that comes soon enough for an escape.
fn until(text: &[u8], end: u8) -> Option<&[u8]> {
    text.iter().take(12).position(|b| *b == end).map(|length| &text[..length])
}
