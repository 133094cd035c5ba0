//! Decoding bytes that are written as digits: base64, hex, and lists of numbers.

use super::rewrite::{Sink, number};
use std::ops::Range;

/// Each byte's value as a digit, or [`NO_DIGIT`].
pub(super) type Alphabet = [u8; 256];

const NO_DIGIT: u8 = 0xff;
/// Stands between the outputs of two runs. No decoder reads it as part of anything.
const DIVIDER: [u8; 1] = [0xff];
/// No run counts that gives fewer bytes.
const MIN_BYTES: usize = 3;

pub(super) static BASE64: Alphabet = alphabet([
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
]);
pub(super) static HEX: Alphabet = alphabet([b"0123456789abcdef", b"0123456789ABCDEF"]);

const fn alphabet(spellings: [&[u8]; 2]) -> Alphabet {
    let mut values = [NO_DIGIT; 256];
    let mut value = 0;
    while value < spellings[0].len() {
        values[spellings[0][value] as usize] = value as u8;
        values[spellings[1][value] as usize] = value as u8;
        value += 1;
    }
    values
}

/// Decodes each run of digits that have `BITS` bits each. A run may be wrapped over lines.
pub(super) fn runs<const BITS: usize>(
    text: &[u8],
    alphabet: &Alphabet,
    shortest: usize,
    sink: &mut impl Sink,
) {
    let is_digit = |byte: &u8| alphabet[usize::from(*byte)] != NO_DIGIT;
    let min_length = shortest.max(MIN_BYTES).saturating_mul(8).div_ceil(BITS);
    // After so many digits, a byte starts where a digit does.
    let group = if BITS == 6 { 4 } else { 2 };
    let mut end = 0;
    while let Some(start) = text[end..].iter().position(is_digit).map(|offset| end + offset) {
        end = start;
        while text.get(end).is_some_and(is_digit) {
            end += text[end..].iter().take_while(|byte| is_digit(byte)).count();
            end += line_break(&text[end..]);
        }
        if end - start >= min_length {
            // Letters before the encoded part belong to the run too, so any digit may be the first of a group.
            (0..group).for_each(|skipped| run::<BITS>(text, start..end, skipped, alphabet, sink));
        }
    }
}

/// The length of the line break and indentation that `text` starts with.
fn line_break(text: &[u8]) -> usize {
    match text.first() {
        Some(b'\r' | b'\n') => text.iter().take_while(|byte| byte.is_ascii_whitespace()).count(),
        _ => 0,
    }
}

fn run<const BITS: usize>(
    text: &[u8],
    run: Range<usize>,
    skipped: usize,
    alphabet: &Alphabet,
    sink: &mut impl Sink,
) {
    let values = run.clone().map(|at| (at, alphabet[usize::from(text[at])]));
    let (mut bits, mut count, mut previous) = (0_u32, 0, run.start);
    for (at, value) in values.filter(|(_, value)| *value != NO_DIGIT).skip(skipped) {
        bits = bits << BITS | u32::from(value);
        count += BITS;
        if count >= 8 {
            count -= 8;
            // In both encodings a byte has its bits from two digits.
            sink.put(previous..at + 1, &[(bits >> count) as u8]);
        }
        previous = at;
    }
    sink.put(run.end..run.end, &DIVIDER);
}

/// Decodes each list of numbers below 256.
pub(super) fn lists(text: &[u8], radix: u32, shortest: usize, sink: &mut impl Sink) {
    let mut end = 0;
    while let Some(start) = text[end..].iter().position(u8::is_ascii_alphanumeric).map(|offset| end + offset)
    {
        end = word_end(text, start);
        let count = items(text, start, radix).inspect(|(source, _)| end = source.end).count();
        if count >= shortest.max(MIN_BYTES) {
            items(text, start, radix).for_each(|(source, byte)| sink.put(source, &[byte]));
            sink.put(end..end, &DIVIDER);
        }
    }
}

/// The place and the value of each number of the list that starts at `at`.
fn items(text: &[u8], mut at: usize, radix: u32) -> impl Iterator<Item = (Range<usize>, u8)> {
    std::iter::from_fn(move || {
        let source = at..word_end(text, at);
        let word = &text[source.clone()];
        let digits = match word {
            [b'0', b'x', digits @ ..] if radix == 16 => digits,
            _ => word,
        };
        let byte = u8::try_from(number(digits, radix)?).ok()?;
        let is_separator = |byte: &&u8| byte.is_ascii_whitespace() || b",:-+".contains(byte);
        at = source.end + text[source.end..].iter().take_while(is_separator).count();
        Some((source, byte))
    })
}

fn word_end(text: &[u8], start: usize) -> usize {
    start + text[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()
}
