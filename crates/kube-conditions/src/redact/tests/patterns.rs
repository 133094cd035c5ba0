//! What looks like a credential, and what only talks about one.

use super::super::{
    Redactor, holds_credential,
    patterns::{PATTERNS, next_word},
};

/// Errors as programs give them, one on each line.
const ORDINARY: &str = include_str!("ordinary.txt");

#[test]
fn each_pattern_finds_its_example() {
    for pattern in PATTERNS {
        let (text, credential) = pattern.example;
        let mut words = std::iter::successors(next_word(text, 0), |word| next_word(text, word.end));
        assert_eq!(words.find_map(|word| (pattern.find)(&word)).map(|found| &text[found]), Some(credential));
    }
}

#[test]
fn only_what_looks_like_a_credential_is_hidden() {
    for (text, want) in [
        ("dial postgres://app:p@ss@db:5432/x failed", "dial postgres://app:[redacted]@db:5432/x failed"),
        ("GET https://h/p?sv=1&sig=a%2Fb&x=1: refused", "GET https://h/p?sv=1&sig=[redacted]&x=1: refused"),
        ("(https://h/p?X-Amz-Signature=abc123)", "(https://h/p?X-Amz-Signature=[redacted])"),
        ("https://h/p?access_token=abc", "https://h/p?access_token=[redacted]"),
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic [redacted]"),
        ("sent Bearer abc.DEF-123 and lost", "sent Bearer [redacted] and lost"),
        (r#"{"masterPassword":"a\"b\\","n":1}"#, r#"{"masterPassword":"[redacted]","n":1}"#),
        (r#"{\"secret_key\": \"a\\\"b\", \"n\":1}"#, r#"{\"secret_key\": \"[redacted]\", \"n\":1}"#),
        ("host=db password=a&b,c port=1", "host=db password=[redacted] port=1"),
        ("password: hunter2\nuser: app", "password: [redacted]\nuser: app"),
        ("{User:app Password:hunter}", "{User:app Password:[redacted]}"),
        (r#"Login { password: Some("x y") }"#, r#"Login { password: Some("[redacted]") }"#),
        ("mysql --password='a b' --password hunter2", "mysql --password='[redacted]' --password [redacted]"),
        ("jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln expired", "jwt [redacted] expired"),
        (
            "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY----- is bad",
            "-----BEGIN RSA PRIVATE KEY-----[redacted]-----END RSA PRIVATE KEY----- is bad",
        ),
    ] {
        assert_eq!(Redactor::new().message(text), want);
        assert!(holds_credential(text) && !holds_credential(want), "{text}");
    }
}

#[test]
fn a_credential_in_an_error_is_told_from_a_cause() {
    for (text, credential) in [
        ("password: swordfish", "swordfish"),
        ("password: CorrectHorse\nuser: app", "CorrectHorse"),
        ("wrong password: swordfish", "swordfish"),
        ("failed to log in with password: swordfish", "swordfish"),
        ("failed to set password: hunter2", "hunter2"),
        ("failed to set password: hunter2: too weak", "hunter2"),
        ("failed to set password: s3cr3t-pa55 is too weak", "s3cr3t-pa55"),
        ("failed to set password: xKqPzLmWvRtY", "xKqPzLmWvRtY"),
        ("error: bad config {user: app, password: swordfish}", "swordfish"),
        ("failed to connect: password=timeout1", "timeout1"),
        ("secretKey: /K7MDENG/bPxRfiCYzEXAMPLEKEY", "/K7MDENG/bPxRfiCYzEXAMPLEKEY"),
        (r#"secret="Zq8v-Lm2x" not found"#, "Zq8v-Lm2x"),
        ("secret=hunter2", "hunter2"),
        ("secret=s3cr3t-pa55", "s3cr3t-pa55"),
        (r#"{"secret":"swordfish"}"#, "swordfish"),
        ("JWT_SECRET=change-me", "change-me"),
        ("GET /hook?secret=abc", "abc"),
        ("token: 9f86d081884c7d659a2feaa0c55ad015", "9f86d081884c7d659a2feaa0c55ad015"),
        ("mysql --password swordfish orders", "swordfish"),
        ("password = swordfish", "swordfish"),
    ] {
        assert_eq!(Redactor::new().message(text), text.replace(credential, "[redacted]"));
    }
}

#[test]
fn ordinary_errors_come_through_unchanged() {
    let mut knowing = Redactor::new();
    for secret in
        ["hunter2", "correct horse is not found", "p@ss&word;denied", r#"{"user": "app", "port": 5432}"#]
    {
        knowing.add(secret);
    }
    for text in ORDINARY.lines() {
        assert_eq!(Redactor::new().message(text), text);
        assert_eq!(knowing.message(text), text);
        assert!(!holds_credential(text), "{text}");
    }
}
