//! What is left of a secret that stood unquoted in a command.
//!
//! A shell eats quotes and backslashes, and cuts at `&` or a space. No decoder can undo that, so the pieces
//! are searched for. Some are ordinary words, and hiding those in every message would garble it.

use super::{decode::Decoder, ranges::Ranges};
use std::ops::Range;

/// A longer secret is a file, whose words are not secrets of their own.
const MAX_PASSWORD: usize = 256;
/// A shorter piece gives little away.
const MIN_PIECE: usize = 4;
const MIN_DISTINCTIVE_PIECE: usize = 8;
const QUOTING: [u8; 3] = *b"\\\"'";
/// A text with one of these tells of a command.
const SIGNS: [&str; 7] = ["sh: ", "exit status", "exit code", "exited ", "command", "provisioner", "stderr"];

/// All that a shell may make of `secret`, if that differs from it.
pub(super) fn pieces(secret: &[u8]) -> Vec<Vec<u8>> {
    pieces_that(secret, |piece| piece.len() >= MIN_PIECE)
}

fn pieces_that(secret: &[u8], keep: impl Fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
    let is_special =
        |byte: &u8| !byte.is_ascii_alphanumeric() && (is_operator(byte) || QUOTING.contains(byte));
    if secret.len() > MAX_PASSWORD || !secret.iter().any(is_special) {
        return Vec::new();
    }
    // Which kinds of quoting are eaten depends on the quotes around the secret.
    let mut remains = vec![secret.to_vec()];
    for eaten in QUOTING.iter().filter(|eaten| secret.contains(eaten)) {
        for index in 0..remains.len() {
            remains.push(remains[index].iter().copied().filter(|byte| byte != eaten).collect());
        }
    }
    // `echo` takes a backslash and the letter after it for an escape.
    let commands = secret.split(is_operator).chain([secret]);
    let echoed: Vec<_> = commands.filter_map(|it| Decoder::Backslashes.view(it, MIN_PIECE)).collect();
    let words = remains.iter().flat_map(|rest| rest.split(is_operator));
    let between_quotes = remains[..1].iter().chain(&echoed).flat_map(|it| it.split(is_special));
    let uncut = remains[1..].iter().chain(&echoed).map(Vec::as_slice);
    words.chain(between_quotes).chain(uncut).filter(|piece| keep(piece)).map(Vec::from).collect()
}

fn is_operator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'&' | b';' | b'|' | b'<' | b'>' | b'(' | b')' | b'`' | b'$')
}

/// The pieces that no message has by chance: neither a word, nor a key or a host from a document.
pub(super) fn distinctive_pieces(secret: &[u8]) -> Vec<Vec<u8>> {
    if secret.contains(&b'\n') || secret.starts_with(b"{\"") {
        return Vec::new();
    }
    let is_word =
        |piece: &[u8]| piece[1..].iter().all(|byte| byte.is_ascii_lowercase() || b",.:".contains(byte));
    pieces_that(secret, |piece| piece.len() >= MIN_DISTINCTIVE_PIECE && !is_word(piece))
}

/// Whether `text` may hold what a shell printed.
pub(super) fn may_be_output(text: &str) -> bool {
    SIGNS.iter().any(|sign| text.contains(sign))
}

/// Keeps the finds that are no part of a longer word, as `correct` is of `incorrect`.
pub(super) fn retain_whole_words(text: &[u8], found: &mut Ranges) {
    found.retain(|Range { start, end }| {
        let starts_word = match &text[..*start] {
            // The value of a flag, as in `-pWORD`.
            [.., b' ', b'-', _] | [] => true,
            // A shell writes the newline by itself, so the complaints of two background jobs may run together.
            before if before.ends_with(b"not found") => true,
            [.., before] => !before.is_ascii_alphanumeric(),
        };
        starts_word && !text.get(*end).is_some_and(u8::is_ascii_alphanumeric)
    });
}
