//! `-o json` and `-o jsonl`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::text::is_unsafe;

/// Writes records as they come, a line each, with or without an array around them.
pub(crate) struct Records<W> {
    out: W,
    in_array: bool,
    is_empty: bool,
}

impl<W: Write> Records<W> {
    pub(crate) fn new(out: W, in_array: bool) -> Self {
        Self { out, in_array, is_empty: true }
    }

    pub(crate) fn push(&mut self, record: &impl Serialize) -> io::Result<()> {
        self.line(|out| Ok(record.serialize(&mut serde_json::Serializer::with_formatter(out, TerminalSafe))?))
    }

    /// Writes a record of strings, whose keys need no escapes. On a long list, serde's escaping byte by byte would take
    /// a seventh of all the time.
    pub(crate) fn push_texts(&mut self, fields: &[(&str, &str)]) -> io::Result<()> {
        self.line(|out| {
            for (index, (key, text)) in fields.iter().enumerate() {
                let opening: &[u8; 2] = if index == 0 { b"{\"" } else { b",\"" };
                [opening, key.as_bytes(), b"\":"].iter().try_for_each(|part| out.write_all(part))?;
                // Without an early exit the compiler can use vector instructions.
                let is_odd = |byte| !(b' '..=b'~').contains(&byte) | (byte == b'"') | (byte == b'\\');
                if text.bytes().fold(false, |any, byte| any | is_odd(byte)) {
                    text.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
                } else {
                    [b"\"", text.as_bytes(), b"\""].iter().try_for_each(|part| out.write_all(part))?;
                }
            }
            out.write_all(b"}")
        })
    }

    fn line(&mut self, write: impl FnOnce(&mut W) -> io::Result<()>) -> io::Result<()> {
        if self.in_array {
            self.out.write_all(if self.is_empty { b"[\n  " } else { b",\n  " })?;
        }
        self.is_empty = false;
        write(&mut self.out)?;
        if self.in_array { Ok(()) } else { self.out.write_all(b"\n") }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        if self.in_array {
            self.out.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        self.out.flush()
    }
}

/// `text` as a string that JSON and YAML read alike.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = Vec::new();
    _ = text.serialize(&mut serde_json::Serializer::with_formatter(&mut quoted, TerminalSafe));
    String::from_utf8_lossy(&quoted).into_owned()
}

/// Also escapes the control characters that JSON lets through: DEL, C1 and the bidirectional ones.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        // Without an early exit the compiler can use vector instructions.
        if fragment.bytes().fold(0, u8::max) < 0x7f {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| {
            if is_unsafe(c) { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") }
        })
    }
}
