//! The values of Secrets: which of them are secret, where they show, and keeping them out of the report.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    json::{self, has_word, text},
    manifests::label,
};

/// The keys under which a plain word is a name, which a status may well show.
const NAME_KEYS: [&str; 16] = [
    "database",
    "db",
    "dbname",
    "endpoint",
    "host",
    "hostname",
    "name",
    "namespace",
    "port",
    "protocol",
    "provider",
    "region",
    "scheme",
    "type",
    "user",
    "username",
];
/// A key with one of these holds a credential, even if the sample's spec has the same value.
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "cred", "key", "pass", "secret", "token", "url"];
/// A shorter value turns up in a status by chance, and so does a word or a number shorter than [`MIN_WORD`].
const MIN_LENGTH: usize = 4;
const MIN_WORD: usize = 6;
/// Tools quote single lines of a key or a file.
const MIN_LINE: usize = 32;

/// The secret values of some Secrets.
pub(crate) struct Secrets {
    /// Each spelling of each value, with where it is from, as in `password of Secret/db`.
    spellings: BTreeMap<String, String>,
}

impl Secrets {
    /// Takes the Secrets among `objects`. The names of all the objects, and the sample, tell what is public anyway.
    pub(crate) fn of<'a>(objects: impl IntoIterator<Item = &'a Value>, sample: &Value) -> Self {
        let (mut entries, mut names) = (BTreeSet::new(), BTreeSet::new());
        for object in objects {
            let metadata = &object["metadata"];
            names.extend([&object["kind"], &metadata["name"], &metadata["namespace"]].map(text));
            if object["kind"] == "Secret" {
                for (key, encoded) in object["data"].as_object().into_iter().flatten() {
                    names.insert(key);
                    entries.insert((key.as_str(), text(encoded), label(object)));
                }
            }
        }
        let (names, sample) = (Vec::from_iter(names).join(" ").to_lowercase(), sample.to_string());
        let mut spellings = BTreeMap::new();
        for (key, encoded, secret) in entries {
            let bytes = STANDARD.decode(encoded).unwrap_or_default();
            let value = String::from_utf8_lossy(bytes.trim_ascii());
            let is_credential = CREDENTIAL_WORDS.iter().any(|word| key.to_lowercase().contains(word));
            let is_public =
                has_word(&names, &value.to_lowercase()) || (!is_credential && has_word(&sample, &value));
            if is_public || !is_secret(key, &value) {
                continue;
            }
            let quoted = Value::from(&*value).to_string();
            let lines =
                value.lines().filter(|line| line.len() >= MIN_LINE && is_credential && !line.contains(' '));
            for spelling in [&value, encoded, &quoted[1..quoted.len() - 1]].into_iter().chain(lines) {
                spellings.insert(spelling.to_owned(), format!("{key} of {secret}"));
            }
        }
        Self { spellings }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// The first secret that shows in `value`: where it is from, and the dotted path of the field that shows it.
    pub(crate) fn find_in(&self, value: &Value) -> Option<(&str, String)> {
        json::leaves(value).iter().find_map(|leaf| {
            let shown = leaf.value.as_str()?;
            let shows = |spelling: &str| {
                if is_word(spelling) { has_word(shown, spelling) } else { shown.contains(spelling) }
            };
            let (_, source) = self.spellings.iter().find(|(spelling, _)| shows(spelling))?;
            Some((source.as_str(), leaf.keys().join(".")))
        })
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let mut spellings: Vec<_> = self.spellings.keys().collect();
        // One value may hold another, as a URL does a password.
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        spellings.into_iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, "[redacted]"))
    }
}

fn is_secret(key: &str, value: &str) -> bool {
    let is_too_short = value.len() < if is_word(value) { MIN_WORD } else { MIN_LENGTH };
    let is_name = NAME_KEYS.contains(&key.to_lowercase().as_str()) && is_plain(value);
    let is_certificate = value.starts_with("-----BEGIN ") && !value.contains("PRIVATE KEY");
    !(is_too_short || is_name || is_certificate)
}

/// Only letters, or only digits.
fn is_word(value: &str) -> bool {
    value.chars().all(char::is_alphabetic) || value.chars().all(|c| c.is_ascii_digit())
}

/// A name or an address, of which no part looks like a token.
fn is_plain(value: &str) -> bool {
    let is_token = |part: &str| part.len() > 32 || (part.len() >= 16 && !is_word(part));
    value
        .split(['-', '_', '.', ':', '/'])
        .all(|part| part.chars().all(char::is_alphanumeric) && !is_token(part))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(key: &str, value: &str) -> Secrets {
        let secret = json!({"kind": "Secret", "metadata": {"name": "orders-db"}, "data": {key: STANDARD.encode(value)}});
        Secrets::of([&secret], &json!({"spec": {"mode": "standalone", "password": "swordfish"}}))
    }

    fn leaks(key: &str, value: &str, message: &str) -> bool {
        secrets(key, value).find_in(&json!({"message": message})).is_some()
    }

    #[test]
    fn a_credential_is_found_however_it_is_spelled() {
        assert!(leaks("password", "hunter2\n", "login with hunter2 failed"));
        assert!(leaks("password", "hunter2", "data: aHVudGVyMg=="));
        assert!(leaks("password", "a\"b\\c1", r#"body {"password":"a\"b\\c1"}"#));
        assert!(leaks("password", "swordfish", "swordfish is wrong"));
        assert!(leaks("DATABASE_URL", "postgres://db/app", "postgres://db/app"));
        assert!(leaks("username", "AKIA4X7Q2M9ZL0PW3RTY", "as AKIA4X7Q2M9ZL0PW3RTY"));
    }

    #[test]
    fn what_is_public_anyway_is_no_leak() {
        assert!(!leaks("username", "reporting", "logged in as reporting"));
        assert!(!leaks("host", "db-0.shop.svc.cluster.local", "db-0.shop.svc.cluster.local"));
        assert!(!leaks("cluster", "orders-db", "orders-db is up"));
        assert!(!leaks("mode", "standalone", "runs standalone"));
        assert!(!leaks("ca.crt", "-----BEGIN CERTIFICATE-----\nMII", "-----BEGIN CERTIFICATE-----\nMII"));
    }

    #[test]
    fn a_word_that_shows_by_chance_is_no_leak() {
        assert!(!leaks("tls", "true", "true"));
        assert!(!leaks("password", "password", "the Secret has no password"));
        assert!(!leaks("password", "postgres", "postgresql is up"));
    }

    #[test]
    fn redaction_leaves_no_spelling() {
        assert_eq!(secrets("token", "hunter2").redact("hunter2 aHVudGVyMg=="), "[redacted] [redacted]");
    }
}
