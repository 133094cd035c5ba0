//! What a value looks like: a credential, or a word, a name, a path or a cause.

use super::words::{self, CAUSE_ENDINGS, CAUSE_STARTS};

const MAX_WORD: usize = 15;

pub(super) fn is_token_byte(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b"-._~+/=".contains(&b)
}

pub(super) fn has_digit(value: &str) -> bool {
    value.bytes().any(|b| b.is_ascii_digit())
}

pub(super) fn looks_random(value: &str) -> bool {
    value.len() >= 24 || (value.len() >= 16 && has_digit(value))
}

/// A token, unlike the name of a Secret, which has no capitals, and unlike `ResourceNotFoundException`.
pub(super) fn is_opaque(value: &str) -> bool {
    let is_name = value.contains(['-', '/', '.']) && !value.contains(|c: char| c.is_ascii_uppercase());
    looks_random(value) && value.bytes().all(is_token_byte) && !is_name && !is_cause(value)
}

/// `short`, `Required`, `can't`.
pub(super) fn is_word(value: &str) -> bool {
    value.len() <= MAX_WORD
        && value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.bytes().skip(1).all(|b| b.is_ascii_lowercase() || b == b'\'')
}

/// `NoSuchKey`, `ECONNRESET`, `permission_denied`: words, without the digits or the jumbled case of a token.
pub(super) fn is_identifier(value: &str) -> bool {
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    let is_jumbled = value.contains(|c: char| c.is_ascii_lowercase()) && capitals > 1 + value.len() / 4;
    value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.bytes().all(|b| b.is_ascii_alphabetic() || b"_-.'#".contains(&b))
        && !is_jumbled
}

/// `timeout`, `AccessDenied`, `x509`.
pub(super) fn is_cause(value: &str) -> bool {
    let has_ending = || CAUSE_ENDINGS.split(' ').any(|ending| words::ends_with(value, ending));
    words::has(CAUSE_STARTS, value) || (is_identifier(value) && has_ending())
}

/// `403`, `[503]`.
pub(super) fn is_status_code(value: &str) -> bool {
    matches!(value.trim_matches(['[', ']', '(']).as_bytes(), [b'3'..=b'5', b'0'..=b'9', b'0'..=b'9'])
}

/// What Kubernetes allows as a name, perhaps after a namespace. Also a host, with its port.
pub(super) fn is_name(value: &str) -> bool {
    let is_random = |part: &str| part.len() >= 12 && has_digit(part);
    !value.is_empty()
        && value.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-./:".contains(&b))
        && !value.split(['-', '.', '/', ':']).any(is_random)
}

/// `db-login`, `default/tls-2`: a name of several parts, none of which mixes letters and digits as `s3cr3t` does.
pub(super) fn is_compound_name(value: &str) -> bool {
    let is_plain =
        |part: &str| part.len() <= 3 || !has_digit(part) || part.bytes().all(|b| b.is_ascii_digit());
    is_name(value) && value.contains(['-', '.', '/']) && value.split(['-', '.', '/', ':']).all(is_plain)
}

/// Where a credential is kept: `/etc/tls/tls.key`, `./key.pem`, `arn:aws:…`.
pub(super) fn is_location(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|root| value.starts_with(root))
        && value.bytes().all(|b| b.is_ascii_alphanumeric() || b"/._-~".contains(&b));
    // Base64 may start with a slash too, but has capitals and no dot.
    let is_file = || {
        value.contains('.') || (value[1..].contains('/') && !value.contains(|c: char| c.is_ascii_uppercase()))
    };
    (is_path && is_file()) || value.starts_with("arn:") || value.starts_with("file://")
}
