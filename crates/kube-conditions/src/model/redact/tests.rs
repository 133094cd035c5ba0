use super::{Redactor, holds_credential};
use crate::model::message;
use base64::{Engine, engine::general_purpose::STANDARD};

fn knowing(secret: &str) -> Redactor {
    let mut redactor = Redactor::new().without_patterns();
    redactor.add(secret);
    redactor
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::to_string(text).unwrap();
    quoted[1..quoted.len() - 1].to_owned()
}

fn percent_encoded(text: &str) -> String {
    text.bytes()
        .map(|b| if b.is_ascii_alphanumeric() { char::from(b).into() } else { format!("%{b:02X}") })
        .collect()
}

#[test]
fn a_secret_is_hidden_in_each_encoding() {
    let secret = "p\"a\\s&s <é😀>/'x";
    let go = r#"p\"a\\s\u0026s \u003cé😀\u003e/'x"#;
    for form in [
        secret.to_owned(),
        json_escaped(secret),
        json_escaped(&json_escaped(secret)),
        go.to_owned(),
        json_escaped(go),
        r#"p\"a\\s&s <\u00e9\ud83d\ude00>\/'x"#.to_owned(),
        secret.escape_default().to_string(),
        percent_encoded(secret),
        percent_encoded(secret).to_lowercase().replace("%20", "+"),
        percent_encoded(&json_escaped(secret)),
        "p&quot;a\\s&amp;s &lt;é😀&gt;/&#39;x".to_owned(),
    ] {
        assert_eq!(
            knowing(secret).message(&format!("before {form} after")),
            "before [redacted] after",
            "{form}"
        );
    }
}

#[test]
fn a_secret_is_hidden_inside_longer_base64() {
    for user in ["", "a:", "ab:", "abc:"] {
        let message = knowing("correct-horse-battery")
            .message(&STANDARD.encode(format!("{user}correct-horse-battery!")));
        assert!(message.contains("[redacted]") && message.len() < 24, "{message}");
    }
}

#[test]
fn a_secret_is_hidden_without_its_newline_and_across_a_colour_code() {
    assert_eq!(knowing("hunter2\n").message("got hunter2."), "got [redacted].");
    assert_eq!(knowing("hunter2").message("got hun\u{1b}[1mter2\u{1b}[0m."), "got [redacted].");
}

#[test]
fn what_looks_like_a_credential_is_hidden_and_the_rest_stays() {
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
fn prose_about_credentials_stays() {
    for text in [
        r#"secrets "db-password" not found"#,
        r#"failed to get secret: "db" not found"#,
        "failed to get secret: default/database-credentials-1234",
        r#"unable to fetch secret="db-login""#,
        "spec.password: Required value",
        "invalid password: too short",
        "the bearer token has expired, token: expired",
        "passwordSecret: db",
        "clone ssh://git@example.com/repo",
        "password authentication failed for user app",
    ] {
        assert_eq!(Redactor::new().message(text), text);
        assert!(!holds_credential(text), "{text}");
    }
}

#[test]
fn a_long_message_keeps_its_first_and_last_lines() {
    let message = Redactor::new()
        .message(&format!("apply failed\n{}\nError: quota exceeded", "é noise\n".repeat(7000)));
    assert!(message.len() <= 4096 && message.contains(message::CUT_MARK));
    assert!(message.starts_with("apply failed") && message.ends_with("Error: quota exceeded"));
}

#[test]
fn any_text_gives_a_valid_message_without_the_secret() {
    const PIECES: [&str; 34] = [
        "a",
        "red",
        "acted]",
        "[",
        "cut",
        "…",
        " ",
        "\n",
        "\0",
        "\u{1b}[1m",
        "\r",
        "\u{202e}",
        "\"",
        "'",
        "\\",
        "\\u00",
        "&",
        "%",
        "%2",
        "5",
        "+",
        "é",
        "😀",
        "*",
        "#",
        "password",
        "token",
        "=",
        ":",
        "://",
        "@",
        "Bearer ",
        "--",
        "&amp;",
    ];
    let mut rng = fastrand::Rng::with_seed(1623);
    let mut text =
        |most| (0..rng.usize(1..most)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>();
    for round in 0..20_000 {
        let secret = text(6);
        let forms = [
            secret.clone(),
            json_escaped(&secret),
            json_escaped(&json_escaped(&secret)),
            percent_encoded(&secret),
            STANDARD.encode(&secret),
        ];
        let (limit, form) = (round % 150, &forms[round % forms.len()]);
        let mut redactor = Redactor::new().limit(limit);
        redactor.add(&secret);
        let message = redactor.message(&[text(20), form.clone(), text(20)].concat());
        assert!(message.len() <= limit && message::clean(&message) == message, "{message:?}");
        assert!(!message.contains(&secret), "{secret:?} is in {message:?}");
        assert!(secret.len() < 8 || !message.contains(form), "{secret:?} is in {message:?} as {form:?}");
    }
}
