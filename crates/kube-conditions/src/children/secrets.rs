//! Which values of a Secret are secret. No I/O.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// Shorter values are flags and counts, and hiding them would garble every message.
const SHORTEST_SECRET: usize = 4;
/// The keys under which connection Secrets say where to connect, and as whom.
const NAME_KEYS: [&str; 13] = [
    "database", "db", "dbname", "engine", "host", "hostname", "port", "provider", "region", "sslmode",
    "type", "user", "username",
];

pub(super) fn values(secret: &Value) -> impl Iterator<Item = Vec<u8>> {
    secret["data"].as_object().into_iter().flatten().filter_map(|(key, value)| {
        let encoded = value.as_str()?;
        let value = STANDARD.decode(encoded).unwrap_or_else(|_| encoded.into());
        let is_name = NAME_KEYS.contains(&key.as_str()) && is_plain(value.trim_ascii());
        (value.trim_ascii().len() >= SHORTEST_SECRET && !is_name).then_some(value)
    })
}

/// A short word such as `orders`, `5432` or `orders-rw.shop`, as opposed to a token or a URL.
fn is_plain(value: &[u8]) -> bool {
    let is_word = |part: &[u8]| {
        let (letters, digits) =
            part.split_at(part.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_consonant = |byte: &u8| !b"aeiouy".contains(&byte.to_ascii_lowercase());
        digits.iter().all(u8::is_ascii_digit)
            && digits.len() <= if letters.is_empty() { 5 } else { 2 }
            && letters.len() <= 14
            && letters.iter().skip(1).all(u8::is_ascii_lowercase)
            && !letters.windows(6).any(|run| run.iter().all(is_consonant))
    };
    value.len() <= 48 && value.split(|byte| b"-_.".contains(byte)).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn is_secret(key: &str, value: &str) -> bool {
        values(&json!({"data": {key: STANDARD.encode(value)}})).count() == 1
    }

    #[test]
    fn only_a_plain_word_under_a_listed_key_is_no_secret() {
        for (key, value) in [
            ("database", "orders"),
            ("username", "app_user\n"),
            ("port", "5432"),
            ("host", "orders-rw.shop.svc"),
        ] {
            assert!(!is_secret(key, value), "{key}: {value}");
        }
        for (key, value) in [
            ("password", "orders"),
            ("DATABASE_URL", "orders"),
            ("host", "postgres://app:hunter2@orders"),
            ("username", "AKIAIOSFODNN7EXAMPLE"),
            ("username", "x7k2m9q4"),
            ("username", "v-token-app-8f3kd92jf"),
            ("user", "3f2b8c1e-9a4d-4e6f-b7a1-2c5d8e9f0a3b"),
        ] {
            assert!(is_secret(key, value), "{key}: {value}");
        }
    }
}
