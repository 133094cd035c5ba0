//! Finding what looks like a credential, in one scan.

use super::MASK;
use std::ops::Range;

/// A key that ends in one of these, case and separators aside, holds a secret.
const SECRET_KEYS: [&str; 15] = [
    "password",
    "passwd",
    "passphrase",
    "secretkey",
    "accesskey",
    "accountkey",
    "privatekey",
    "apikey",
    "clientsecret",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "apitoken",
    "securitytoken",
    "sessiontoken",
];
/// These are also words of prose, as in "failed to get secret: not found".
const AMBIGUOUS_KEYS: [&str; 5] = ["secret", "token", "signature", "credential", "credentials"];
/// Too short to be told by a key's ending.
const QUERY_KEYS: [&str; 2] = ["sig", "pwd"];
/// What follows "password:" in an error about a password.
const COMPLAINTS: [&str; 14] = [
    "required",
    "missing",
    "invalid",
    "expired",
    "empty",
    "forbidden",
    "unauthorized",
    "incorrect",
    "eof",
    "none",
    "null",
    "nil",
    "true",
    "false",
];

pub(super) fn find(text: &str, found: &mut Vec<Range<usize>>) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let end = run_end(bytes, at, |b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        if end == at {
            at += 1;
            continue;
        }
        match credential_after(text, at..end).filter(|value| !value.is_empty()) {
            Some(value) => {
                at = value.end.max(end);
                found.push(value);
            }
            None => at = end,
        }
    }
}

fn run_end(bytes: &[u8], from: usize, takes: impl Fn(u8) -> bool) -> usize {
    from + bytes[from..].iter().take_while(|b| takes(**b)).count()
}

fn is_token_byte(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b"-._~+/=".contains(&b)
}

fn looks_random(value: &[u8], shortest: usize) -> bool {
    value.len() >= shortest && (value.len() >= 24 || value.iter().any(u8::is_ascii_digit))
}

fn credential_after(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let (bytes, name, rest) = (text.as_bytes(), &text[word.clone()], &text[word.end..]);
    if rest.starts_with("://") {
        url_password(bytes, word.end + 3)
    } else if name.eq_ignore_ascii_case("bearer") && rest.starts_with(' ') {
        let token = word.end + 1..run_end(bytes, word.end + 1, is_token_byte);
        let prose =
            bytes[token.clone()].iter().all(|b| b.is_ascii_lowercase() || *b == b'.') && token.len() < 16;
        (token.len() >= 6 && !prose && !rest.starts_with(" realm=") && !rest.starts_with(" error="))
            .then_some(token)
    } else if name.starts_with("eyJ") && rest.starts_with(".eyJ") {
        Some(word.start..run_end(bytes, word.end, is_token_byte))
    } else if name == "KEY-----" && text[..word.start].ends_with("PRIVATE ") {
        // After the closing line no key follows, but prose may.
        let opens = bytes[..word.start].windows(5).rev().take(32).any(|window| window == b"BEGIN");
        opens.then(|| word.end..word.end + rest.find("-----").unwrap_or(rest.len()))
    } else {
        keyed_value(text, word)
    }
}

fn url_password(bytes: &[u8], authority: usize) -> Option<Range<usize>> {
    let end = run_end(bytes, authority, |b| !b.is_ascii_whitespace() && !b"/\"".contains(&b));
    let user = &bytes[authority..authority + bytes[authority..end].iter().rposition(|b| *b == b'@')?];
    match user.iter().position(|b| *b == b':') {
        Some(colon) => Some(authority + colon + 1..authority + user.len()),
        None => looks_random(user, 16).then_some(authority..authority + user.len()),
    }
}

fn key_ends_with(key: &str, ending: &str) -> bool {
    let mut letters = key.bytes().rev().filter(u8::is_ascii_alphanumeric);
    ending.bytes().rev().all(|want| letters.next().is_some_and(|b| b.eq_ignore_ascii_case(&want)))
}

/// The value in `key=value`, `key: value`, `"key":"value"` or `--key value`.
fn keyed_value(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let (bytes, key) = (text.as_bytes(), &text[word.clone()]);
    let after_quote = run_end(bytes, word.end, |b| b"\\\"'".contains(&b));
    let separator = run_end(bytes, after_quote, |b| b == b' ');
    let (assigned, after_separator) = match bytes.get(separator)? {
        b'=' => (true, run_end(bytes, separator, |b| b"=>".contains(&b))),
        b':' => (after_quote > word.end, separator + 1),
        _ if key.starts_with("--") && after_quote == word.end && separator > word.end => (false, separator),
        _ => return None,
    };
    let start = run_end(bytes, after_separator, |b| b == b' ');
    if key_ends_with(key, "authorization") {
        return authorization(text, start);
    }
    let certain = SECRET_KEYS.iter().any(|ending| key_ends_with(key, ending))
        || (assigned && QUERY_KEYS.iter().any(|known| key.eq_ignore_ascii_case(known)));
    if !certain && !AMBIGUOUS_KEYS.iter().any(|ending| key_ends_with(key, ending)) {
        return None;
    }
    let start = start + if text[start..].starts_with("Some(") { 5 } else { 0 };
    let is_secret = |value: &[u8]| certain || (assigned && !names_a_secret(key, value)) || is_opaque(value);
    if let Some(value) = quoted(bytes, start) {
        return is_secret(&bytes[value.clone()]).then_some(value);
    }
    if text[start..].starts_with(MASK) || text[start..].starts_with("{") {
        return None;
    }
    // The rest is looked at only where the start is promising, which keeps the scan linear.
    let in_query = word.start > 0 && b"?&".contains(&bytes[word.start - 1]);
    let value_end =
        |bytes| run_end(bytes, start, |b| !b.is_ascii_whitespace() && b != b'"' && !(in_query && b == b'&'));
    let opening = text.get(start..value_end(&bytes[..text.ceil_char_boundary(start + 64)]))?;
    let opening = opening.trim_end_matches(CLOSERS);
    let prose = start > after_separator && !assigned && is_prose(opening, &text[start + opening.len()..]);
    let harmless = prose || COMPLAINTS.iter().any(|word| opening.eq_ignore_ascii_case(word));
    (!harmless && is_secret(opening.as_bytes()))
        .then(|| start..start + text[start..value_end(bytes)].trim_end_matches(CLOSERS).len())
}

const CLOSERS: [char; 7] = [',', ';', ':', ')', '}', '\'', '\\'];

/// As in `secret="default/db-login"`.
fn names_a_secret(key: &str, value: &[u8]) -> bool {
    let is_separator = |b: &u8| b"-/".contains(b);
    key_ends_with(key, "secret")
        && value.iter().any(is_separator)
        && value.iter().all(|b| b.is_ascii_lowercase() || is_separator(b))
}

/// Unlike the name of a Secret, which has no capitals.
fn is_opaque(value: &[u8]) -> bool {
    let is_name = value.iter().any(|b| b"-/.".contains(b)) && !value.iter().any(u8::is_ascii_uppercase);
    looks_random(value, 16) && !is_name && value.iter().all(|b| is_token_byte(*b))
}

/// "too short" or "Required value", rather than a value.
fn is_prose(first: &str, rest: &str) -> bool {
    let is_word = |word: &str| {
        word.bytes().enumerate().all(|(at, b)| b.is_ascii_lowercase() || (at == 0 && b.is_ascii_uppercase()))
    };
    let goes_on = rest
        .strip_prefix(' ')
        .is_some_and(|next| next.starts_with(|c: char| c.is_ascii_lowercase() || c == '"'));
    first.len() <= 12 && is_word(first) && goes_on
}

/// The inside of the string that opens at `at`, whose quotes may themselves be escaped.
fn quoted(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let open = run_end(bytes, at, |b| b == b'\\');
    let quote = *bytes.get(open).filter(|b| b"\"'".contains(b))?;
    let (depth, mut backslashes) = (open - at, 0);
    for (end, byte) in bytes.iter().enumerate().skip(open + 1) {
        // At this depth, a backslash inside the string takes 2 × (depth + 1) of them.
        if *byte == quote && backslashes % (2 * (depth + 1)) == depth {
            return Some(open + 1..end - depth);
        } else if *byte == b'\n' {
            return Some(open + 1..end);
        }
        backslashes = if *byte == b'\\' { backslashes + 1 } else { 0 };
    }
    Some(open + 1..bytes.len())
}

/// The header's value after its scheme.
fn authorization(text: &str, at: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let scheme = run_end(bytes, at, |b| b"\\\"'[".contains(&b));
    let end = run_end(bytes, scheme, |b| b.is_ascii_alphabetic());
    let known =
        ["basic", "bearer", "token"].iter().any(|known| text[scheme..end].eq_ignore_ascii_case(known));
    let token =
        (known && bytes.get(end) == Some(&b' ')).then(|| end + 1..run_end(bytes, end + 1, is_token_byte))?;
    (token.len() >= 8).then_some(token)
}
