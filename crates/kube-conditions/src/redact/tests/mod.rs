mod encoders;
mod patterns;
mod stacked;

use super::Redactor;
use crate::redact::message;
use base64::{Engine, engine::general_purpose::STANDARD};

fn knowing(secret: impl AsRef<[u8]>) -> Redactor {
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
fn a_secret_is_hidden_without_its_newline() {
    assert_eq!(knowing("hunter2\n").message("got hunter2."), "got [redacted].");
}

#[test]
fn a_secret_is_hidden_across_a_colour_code() {
    assert_eq!(knowing("hunter2").message("got hun\u{1b}[1mter2\u{1b}[0m."), "got [redacted].");
}

#[test]
fn a_short_secret_is_hidden_when_encoded() {
    for (secret, text, want) in [
        ("it's", "near 'it''s': its limits", "near '[redacted]': its limits"),
        ("it's", r"+ login 'it'\''s'", "+ login '[redacted]'"),
        ("aß", r"b'a\xc3\x9f'", "b'[redacted]'"),
        ("a&b", r#"{"xml":"a\u0026amp;b"}"#, r#"{"xml":"[redacted]"}"#),
        ("pw", "sent cHc=", "sent [redacted]="),
    ] {
        assert_eq!(knowing(secret).message(text), want);
    }
}

#[test]
fn a_secret_is_hidden_in_json_that_was_quoted_many_times() {
    let text = (0..10).fold(percent_encoded("a b") + "\n\"c\"d", |text, _| json_escaped(&text));
    assert_eq!(knowing("a b\n\"c\"d").whole(&text), "[redacted]");
}

#[test]
fn bytes_that_were_taken_for_text_are_hidden() {
    let redactor = knowing(b"key\xf0\x9f-7Qx");
    assert_eq!(redactor.message("key\u{fffd}-7Qx, key\\ufffd\\ufffd-7Qx"), "[redacted], [redacted]");
    assert_eq!(redactor.message(r"'key\udcf0\udc9f-7Qx'"), "'[redacted]'");
}

#[test]
fn a_stray_backslash_before_an_escaped_secret_shows_no_more_than_its_start() {
    assert_eq!(knowing("n0\n\"way-in").message(r#"CORP\n0\n\"way-in"#), r"CORP\n0[redacted]");
}

#[test]
fn what_a_shell_leaves_of_a_secret_is_hidden() {
    let redactor = knowing(r#"Kilo"Lima\nMike&Oscar"#);
    for (text, want) in [
        ("KiloLimanMike", "[redacted]"),
        ("Kilo\"Lima\nMike&Oscar", "[redacted]"),
        ("Kilo\"Lima\nMike", "[redacted]"),
        ("sh: 1: Oscar: not found", "sh: 1: [redacted]: not found"),
        ("sh: 1: sh: 1: x: not foundOscar: not found", "sh: 1: sh: 1: x: not found[redacted]: not found"),
        (r#"{"stderr":"+ mysql -pKilo\nOscar"}"#, r#"{"stderr":"+ mysql -p[redacted]\n[redacted]"}"#),
        ("exit status 1: 3 Kilobytes", "exit status 1: 3 Kilobytes"),
        ("the region Lima is full", "the region Lima is full"),
    ] {
        assert_eq!(redactor.message(text), want);
    }
}

#[test]
fn each_line_of_a_large_value_is_hidden_however_alike_they_are() {
    let lines: Vec<_> = (0..1000).map(|number| format!("{}{number:04}", "a".repeat(60))).collect();
    let redactor = knowing(lines.join("\n"));
    let text = format!("{}({}), ({})", "b\\%".repeat(2000), lines[0], percent_encoded(&lines[999]));
    assert!(redactor.whole(&text).ends_with("%([redacted]), ([redacted])"));
}

#[test]
fn secrets_that_overlap_are_hidden_whole_by_either_search() {
    let mut redactor = knowing("abcdef");
    redactor.add("defghi");
    // A long text is worth an automaton.
    for padding in [0, 100_000] {
        let padding = ".".repeat(padding);
        assert_eq!(redactor.whole(&format!("{padding}abcdefghi!")), format!("{padding}[redacted]!"));
    }
}

#[test]
fn a_copy_learns_secrets_of_its_own_also_after_a_message() {
    let first = knowing("hunter2");
    assert_eq!(first.message("hunter2 swordfish"), "[redacted] swordfish");
    let mut second = first.clone();
    second.add("swordfish");
    assert_eq!(second.message("hunter2 swordfish"), "[redacted] [redacted]");
    second.add("letmein");
    assert_eq!(second.message("letmein"), "[redacted]");
    assert_eq!(first.message("swordfish"), "swordfish");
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
