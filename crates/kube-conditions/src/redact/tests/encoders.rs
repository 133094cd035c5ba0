//! Encoders as other programs have them. They share no code with the decoders, and each says where the
//! secret ended up.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};

/// What stands before the secret, what came from the secret alone, and what stands after it.
pub(super) type Parts = [Vec<u8>; 3];

#[derive(Clone, Copy)]
pub(super) enum Encoder {
    /// Spells text character by character, between two delimiters.
    Text(&'static str, fn(char) -> String, &'static str),
    /// The same for any bytes.
    Bytes(&'static str, fn(u8) -> String, &'static str),
    /// Go's `%q`, which takes any bytes and keeps those that are text.
    GoQuoted,
    Base64(fn(&[u8]) -> String),
    /// Base64 in lines of 64.
    Pem,
}

use Encoder::{Base64, Bytes, Text};

pub(super) const ENCODERS: [(&str, Encoder); 34] = [
    ("JSON", Text("\"", json, "\"")),
    ("Go's JSON", Text("\"", |c| if "<>&".contains(c) { utf16(c) } else { json(c) }, "\"")),
    ("Python's JSON", Text("\"", |c| if c.is_ascii() { json(c) } else { utf16(c) }, "\"")),
    ("PHP's JSON", Text("\"", |c| if c == '/' { r"\/".into() } else { json(c) }, "\"")),
    (".NET's JSON", Text("\"", dotnet_json, "\"")),
    ("Rust's Debug", Text("\"", |c| c.escape_debug().to_string(), "\"")),
    ("Rust's escape_default", Text("", |c| c.escape_default().to_string(), "")),
    ("Go's %q", Encoder::GoQuoted),
    ("Python's str", Text("'", |c| python(c, c.is_control() || c == '\u{a0}'), "'")),
    ("Python's ascii", Text("'", |c| python(c, c.is_control() || !c.is_ascii()), "'")),
    ("Python's bytes", Bytes("b'", |b| python(b.into(), !(b' '..=b'~').contains(&b)), "'")),
    ("C", Bytes("\"", octal, "\"")),
    ("SQL, and YAML in single quotes", Text("'", |c| replacing(c, '\'', "''"), "'")),
    ("CSV", Text("\"", |c| replacing(c, '"', "\"\""), "\"")),
    ("a shell's single quotes", Text("'", |c| replacing(c, '\'', r"'\''"), "'")),
    ("Python's shlex", Text("'", |c| replacing(c, '\'', r#"'"'"'"#), "'")),
    ("a shell's double quotes", Text("\"", |c| backslashed(c, "\"\\$`".contains(c)), "\"")),
    ("bash's %q", Text("", |c| backslashed(c, c.is_ascii_punctuation() || c == ' '), "")),
    ("YAML in double quotes", Text("\"", yaml, "\"")),
    ("YAML's block", Text("|\n  ", |c| replacing(c, '\n', "\n  "), "\n")),
    ("XML", Text("<v>", xml, "</v>")),
    ("HTML", Text("", html, "")),
    ("hexadecimal entities", Text("", |c| spelled_unless_plain(c, format!("&#x{:X};", u32::from(c))), "")),
    ("percent", Bytes("", |b| percent(b, "-._~"), "")),
    ("percent, in a path", Bytes("/", |b| percent(b, "-._~/+&=:@'"), "")),
    (
        "a form",
        Bytes("v=", |b| if b == b' ' { "+".into() } else { percent(b, "*").replace("%2F", "%2f") }, ""),
    ),
    ("base64", Base64(|bytes| STANDARD.encode(bytes))),
    ("base64 for URLs", Base64(|bytes| URL_SAFE_NO_PAD.encode(bytes))),
    ("PEM", Encoder::Pem),
    ("hex", Bytes("0x", |b| format!("{b:02x}"), "")),
    ("hex with colons", Bytes("", |b| format!("{b:02X}:"), "00")),
    ("Go's %#v", Bytes("[]byte{", |b| format!("{b:#x}, "), "0x0}")),
    ("Go's %v", Bytes("[", |b| format!("{b} "), "0]")),
    ("Rust's bytes", Bytes("[", |b| format!("{b}, "), "0]")),
];

impl Encoder {
    /// `None`: it takes only text, and these bytes are none.
    pub(super) fn encode(self, parts: &Parts) -> Option<Parts> {
        let (open, [before, mut secret, mut after], close) = match self {
            Text(open, spell, close) => {
                let [a, b, c] = parts.each_ref().map(|part| str::from_utf8(part).ok());
                (open, [a?, b?, c?].map(|part| part.chars().map(spell).collect::<String>()), close)
            }
            Bytes(open, spell, close) => {
                (open, parts.each_ref().map(|part| part.iter().copied().map(spell).collect()), close)
            }
            Self::GoQuoted => ("\"", parts.each_ref().map(|part| go_quoted(part)), "\""),
            Base64(encode) => ("", base64(parts, encode), ""),
            Self::Pem => ("", in_lines(base64(parts, |bytes| STANDARD.encode(bytes))), "\n"),
        };
        // What divides the secret's last number from the next says nothing about it.
        if let Bytes(_, spell, "00" | "0x0}" | "0]") = self {
            let divider = spell(0).trim_start_matches(['0', 'x']).len();
            after.insert_str(0, &secret.split_off(secret.len() - divider));
        }
        Some([open.to_owned() + &before, secret, after + close].map(String::into_bytes))
    }
}

/// The digits that also have bits of a neighbour count as the neighbour's.
fn base64(parts: &Parts, encode: fn(&[u8]) -> String) -> [String; 3] {
    let all = encode(&parts.concat());
    let start = (parts[0].len() * 8).div_ceil(6);
    let end = (parts[0].len() + parts[1].len()) * 8 / 6;
    [&all[..start], &all[start..end], &all[end..]].map(str::to_owned)
}

fn in_lines(parts: [String; 3]) -> [String; 3] {
    let mut lines = [const { String::new() }; 3];
    let digits = parts.iter().enumerate().flat_map(|(part, text)| text.chars().map(move |c| (part, c)));
    for (index, (part, digit)) in digits.enumerate() {
        if index > 0 && index % 64 == 0 {
            lines[if part == 1 && lines[1].is_empty() { 0 } else { part }].push('\n');
        }
        lines[part].push(digit);
    }
    lines
}

fn json(c: char) -> String {
    let quoted = serde_json::to_string(&c).unwrap();
    quoted[1..quoted.len() - 1].to_owned()
}

fn utf16(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn dotnet_json(c: char) -> String {
    match c.is_ascii() && !"+<>&'\"`".contains(c) {
        true => json(c),
        false => utf16(c).to_uppercase().replace("\\U", "\\u"),
    }
}

fn go_quoted(bytes: &[u8]) -> String {
    let spell = |c: char| match c {
        '\x07' => r"\a".into(),
        '\n' | '"' | '\\' | '\t' | '\r' => json(c),
        '\0'..' ' | '\x7f' => format!("\\x{:02x}", u32::from(c)),
        '\u{80}'..='\u{a0}' => utf16(c),
        _ => c.into(),
    };
    let chunks = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(spell).chain(chunk.invalid().iter().map(|b| format!("\\x{b:02x}")))
    });
    chunks.collect()
}

fn python(c: char, unprintable: bool) -> String {
    match (c, u32::from(c)) {
        ('\'' | '\\' | '\n' | '\r' | '\t', _) => c.escape_default().to_string(),
        _ if !unprintable => c.into(),
        (_, code @ ..0x100) => format!("\\x{code:02x}"),
        (_, code @ ..0x10000) => format!("\\u{code:04x}"),
        (_, code) => format!("\\U{code:08x}"),
    }
}

fn octal(byte: u8) -> String {
    match byte {
        b' '..=b'~' => backslashed(byte.into(), b"\"\\".contains(&byte)),
        _ => format!("\\{byte:03o}"),
    }
}

fn yaml(c: char) -> String {
    match c {
        '\0' => r"\0".into(),
        '\x1b' => r"\e".into(),
        '\u{a0}' => r"\_".into(),
        '\'' => c.into(),
        '"' => json(c),
        // Where a long line is folded.
        ' ' => "\\\n    \\ ".into(),
        _ => python(c, c.is_control() || !c.is_ascii()),
    }
}

fn xml(c: char) -> String {
    let names =
        [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;"), ('\n', "&#xA;")];
    names.iter().find(|(named, _)| *named == c).map_or(c.into(), |(_, name)| name.to_string())
}

fn html(c: char) -> String {
    let names =
        [('é', "eacute"), ('ß', "szlig"), ('€', "euro"), ('\u{a0}', "nbsp"), ('/', "sol"), ('@', "commat")];
    match names.iter().find(|(named, _)| *named == c) {
        Some((_, name)) => format!("&{name};"),
        None => spelled_unless_plain(c, format!("&#{:03};", u32::from(c))),
    }
}

fn percent(byte: u8, kept: &str) -> String {
    match byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
        true => char::from(byte).into(),
        false => format!("%{byte:02X}"),
    }
}

fn spelled_unless_plain(c: char, spelled: String) -> String {
    if c.is_ascii_alphanumeric() { c.into() } else { spelled }
}

fn replacing(c: char, special: char, spelled: &str) -> String {
    if c == special { spelled.into() } else { c.into() }
}

fn backslashed(c: char, is_special: bool) -> String {
    if is_special { format!("\\{c}") } else { c.into() }
}
