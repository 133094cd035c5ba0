//! What all decoders share: where their output goes, and the loop over escapes.

use std::ops::Range;

/// Takes a decoder's output, piece by piece, with the place that each piece had in the input.
pub(in crate::redact) trait Sink {
    /// `bytes` stand unchanged in the input, at `start`.
    fn keep(&mut self, start: usize, bytes: &[u8]);
    /// `bytes` are what the input's `source` means.
    fn put(&mut self, source: Range<usize>, bytes: &[u8]);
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
pub(super) enum Meaning {
    Nothing,
    Byte(u8),
    Char(char),
}

/// An escape's meaning, and its length in the input.
pub(super) type Escape = (Meaning, usize);

/// Replaces each escape, and keeps what is between them. `next` finds where one may start, and `read` reads it.
pub(super) fn rewrite(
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
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let append =
        |value: u32, digit: &u8| value.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?);
    if digits.is_empty() { None } else { digits.iter().try_fold(0, append) }
}

/// The text before `end`, if that comes soon enough for an escape.
pub(super) fn until(text: &[u8], end: u8) -> Option<&[u8]> {
    text.iter().take(12).position(|b| *b == end).map(|length| &text[..length])
}
