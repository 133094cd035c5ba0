//! One pass over JSON text that checks all of it, and records only what a [`Plan`] asks for.

use super::error::{MAX_DEPTH, ParseError, Problem};
use super::node::{Node, Span, Type};

/// How much of a value to record. What is not recorded is still checked, and keeps its text.
#[derive(Clone, Copy)]
pub(crate) enum Plan {
    /// This many levels of members or items.
    Levels(u16),
    /// The members of an object, each by the plan for its key.
    ByKey(fn(&[u8]) -> Plan),
}

/// What a scan recorded.
pub(super) struct Scanned {
    pub(super) nodes: Vec<Node>,
    pub(super) unescaped: String,
    pub(super) end: usize,
}

/// Scans the object at the start of `bytes`.
pub(super) fn object(bytes: &[u8], plan: Plan) -> Result<Scanned, ParseError> {
    let too_large = bytes.len() > Span::MAX_OFFSET;
    let bytes = &bytes[..bytes.len().min(Span::MAX_OFFSET)];
    let mut recorder = Recorder { bytes, nodes: Vec::with_capacity(48), unescaped: String::new() };
    let scanned = token(bytes, 0).and_then(|(at, first)| match first {
        b'{' => recorder.non_string(at, Span::default(), plan, 0),
        _ => Err(Stop(at, Problem::NotAnObject)),
    });
    match scanned {
        Ok(end) => Ok(Scanned { nodes: recorder.nodes, unescaped: recorder.unescaped, end }),
        Err(Stop(at, Problem::Incomplete)) if too_large => Err(ParseError::new(at, Problem::TooLarge)),
        Err(Stop(at, problem)) => Err(ParseError::new(at, problem)),
    }
}

/// Where and why the scan ended early.
struct Stop(usize, Problem);

/// Each step takes an offset and returns the offset after what it read.
type Step<T = usize> = Result<T, Stop>;

struct Recorder<'a> {
    bytes: &'a [u8],
    nodes: Vec<Node>,
    unescaped: String,
}

impl Recorder<'_> {
    /// Most values are strings, which need neither a call nor a plan.
    #[inline(always)]
    fn value(&mut self, at: usize, key: Span, plan: impl FnOnce(&Self) -> Plan, depth: usize) -> Step {
        match token(self.bytes, at)? {
            (start, b'"') => {
                let (end, text) = self.string(start)?;
                self.nodes.push(Node { key, text, size: 1, type_: Type::String });
                Ok(end)
            }
            (start, _) => self.non_string(start, key, plan(self), depth),
        }
    }

    fn non_string(&mut self, start: usize, key: Span, plan: Plan, depth: usize) -> Step {
        let type_ = match self.bytes[start] {
            b'{' => Type::Object,
            b'[' => Type::Array,
            b'n' => Type::Null,
            b't' | b'f' => Type::Bool,
            _ => Type::Number,
        };
        let index = self.nodes.len();
        self.nodes.push(Node { key, text: Span::default(), size: 1, type_ });
        let end = match (type_, plan) {
            (_, Plan::Levels(0)) => skip(self.bytes, start, depth)?,
            (Type::Object, _) => self.members(start, plan, depth)?,
            (Type::Array, Plan::Levels(levels)) => each(self.bytes, start, b']', depth, |at| {
                self.value(at, Span::default(), |_| Plan::Levels(levels - 1), depth + 1)
            })?,
            _ => skip(self.bytes, start, depth)?,
        };
        let size = (self.nodes.len() - index) as u32;
        self.nodes[index] = Node { key, text: Span::source(start, end), size, type_ };
        Ok(end)
    }

    fn members(&mut self, start: usize, plan: Plan, depth: usize) -> Step {
        each(self.bytes, start, b'}', depth, |at| {
            let (after_key, key) = self.string(expect(self.bytes, at, b'"', Problem::ExpectedKey)?)?;
            let colon = expect(self.bytes, after_key, b':', Problem::ExpectedColon)?;
            let plan = |this: &Self| match plan {
                Plan::Levels(levels) => Plan::Levels(levels - 1),
                Plan::ByKey(choose) => choose(key.of(this.bytes, this.unescaped.as_bytes())),
            };
            self.value(colon + 1, key, plan, depth + 1)
        })
    }

    #[inline(always)]
    fn string(&mut self, quote: usize) -> Step<(usize, Span)> {
        let stop = plain_run(self.bytes, quote + 1);
        if self.bytes.get(stop) == Some(&b'"') {
            return Ok((stop + 1, Span::source(quote + 1, stop)));
        }
        self.escaped_string(quote, stop)
    }

    #[cold]
    fn escaped_string(&mut self, quote: usize, stop: usize) -> Step<(usize, Span)> {
        let end = finish_string(self.bytes, stop)?;
        let start = self.unescaped.len();
        let raw = std::str::from_utf8(&self.bytes[quote + 1..end - 1])
            .map_err(|error| Stop(quote + 1 + error.valid_up_to(), Problem::NotUtf8))?;
        unescape(raw, &mut self.unescaped);
        Ok((end, Span::unescaped(start, self.unescaped.len())))
    }
}

/// Checks the value at `at` without recording it.
#[inline(always)]
fn skip(bytes: &[u8], at: usize, depth: usize) -> Step {
    match token(bytes, at)? {
        (at, b'"') => skip_string(bytes, at),
        (at, b'{') => skip_object(bytes, at, depth),
        (at, b'[') => skip_array(bytes, at, depth),
        (at, b't') => literal(bytes, at, b"true"),
        (at, b'f') => literal(bytes, at, b"false"),
        (at, b'n') => literal(bytes, at, b"null"),
        (at, _) => number(bytes, at),
    }
}

fn skip_object(bytes: &[u8], start: usize, depth: usize) -> Step {
    each(bytes, start, b'}', depth, |at| {
        let after_key = skip_string(bytes, expect(bytes, at, b'"', Problem::ExpectedKey)?)?;
        skip(bytes, expect(bytes, after_key, b':', Problem::ExpectedColon)? + 1, depth + 1)
    })
}

fn skip_array(bytes: &[u8], start: usize, depth: usize) -> Step {
    each(bytes, start, b']', depth, |at| skip(bytes, at, depth + 1))
}

/// Calls `element` for each element of the array or object that opens at `start`.
#[inline(always)]
fn each(bytes: &[u8], start: usize, close: u8, depth: usize, mut element: impl FnMut(usize) -> Step) -> Step {
    if depth >= MAX_DEPTH {
        return Err(Stop(start, Problem::TooDeep));
    }
    let (mut at, first) = token(bytes, start + 1)?;
    if first == close {
        return Ok(at + 1);
    }
    loop {
        match token(bytes, element(at)?)? {
            (comma, b',') => at = comma + 1,
            (end, byte) if byte == close => return Ok(end + 1),
            (other, _) => return Err(Stop(other, Problem::ExpectedComma)),
        }
    }
}

/// The first byte from `at` on that is not white space, and its offset.
#[inline(always)]
fn token(bytes: &[u8], mut at: usize) -> Step<(usize, u8)> {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte > b' ' => return Ok((at, byte)),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            Some(&byte) => return Ok((at, byte)),
            None => return Err(Stop(at, Problem::Incomplete)),
        }
    }
}

#[inline(always)]
fn expect(bytes: &[u8], at: usize, wanted: u8, problem: Problem) -> Step {
    if bytes.get(at) == Some(&wanted) {
        return Ok(at);
    }
    let (at, byte) = token(bytes, at)?;
    if byte == wanted { Ok(at) } else { Err(Stop(at, problem)) }
}

#[inline(always)]
fn skip_string(bytes: &[u8], quote: usize) -> Step {
    let stop = plain_run(bytes, quote + 1);
    if bytes.get(stop) == Some(&b'"') { Ok(stop + 1) } else { finish_string(bytes, stop) }
}

/// The offset of the next quote, backslash or control character, or the end of the input.
///
/// Most strings are too short to repay a call to `memchr`, so this tests eight bytes at a time in line.
#[inline(always)]
fn plain_run(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Flipping bit 1 turns a quote into a space, so that one comparison finds it and the controls.
        let quote_or_control = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
        let found = (quote_or_control | backslash) & !word & (ONES * 0x80);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

/// Reads the rest of a string from where a plain run stopped.
fn finish_string(bytes: &[u8], mut at: usize) -> Step {
    loop {
        at += match bytes.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.iter().take(4).all(u8::is_ascii_hexdigit) => 6,
            [] | [b'\\'] => return Err(Stop(bytes.len(), Problem::Incomplete)),
            [b'\\', ..] => return Err(Stop(at, Problem::BadEscape)),
            _ => return Err(Stop(at, Problem::ControlInString)),
        };
        at = plain_run(bytes, at);
    }
}

/// Appends the text of a checked string. Half a surrogate pair becomes U+FFFD, as in Go.
fn unescape(mut raw: &str, out: &mut String) {
    fn code_unit(text: &str) -> Option<u16> {
        u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
    }
    out.reserve(raw.len());
    while let Some(backslash) = memchr::memchr(b'\\', raw.as_bytes()) {
        out.push_str(&raw[..backslash]);
        raw = &raw[backslash..];
        let (character, length) = match raw.as_bytes()[1] {
            b'u' => {
                let units = [code_unit(raw), code_unit(&raw[6..])];
                let decoded = char::decode_utf16(units.into_iter().flatten()).next().and_then(Result::ok);
                let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
                (character, 6 * character.len_utf16())
            }
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            itself => (char::from(itself), 2),
        };
        out.push(character);
        raw = &raw[length..];
    }
    out.push_str(raw);
}

#[inline(always)]
fn literal(bytes: &[u8], at: usize, word: &[u8]) -> Step {
    match &bytes[at..] {
        rest if rest.starts_with(word) => Ok(at + word.len()),
        rest if word.starts_with(rest) => Err(Stop(bytes.len(), Problem::Incomplete)),
        _ => Err(Stop(at, Problem::ExpectedValue)),
    }
}

fn number(bytes: &[u8], start: usize) -> Step {
    let digits = |from: usize| match bytes[from..].iter().position(|byte| !byte.is_ascii_digit()) {
        None => Err(Stop(bytes.len(), Problem::Incomplete)),
        Some(0) => Err(Stop(from, Problem::ExpectedValue)),
        Some(count) => Ok(from + count),
    };
    let mut at = start + usize::from(bytes[start] == b'-');
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}
