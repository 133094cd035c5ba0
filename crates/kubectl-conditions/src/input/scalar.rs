//! The JSON value of a YAML scalar.

use std::fmt::Write as _;

use serde_json::Number;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub(super) fn write(text: &str, style: ScalarStyle, tag: Option<&Tag>, json: &mut String) {
    let is_text = match tag.and_then(Tag::core_suffix) {
        Some(suffix) => !matches!(suffix, "null" | "bool" | "int" | "float"),
        None => style != ScalarStyle::Plain,
    };
    match text {
        _ if is_text => write_string(text, json),
        "" | "~" | "null" | "Null" | "NULL" => json.push_str("null"),
        // kubectl reads YAML 1.1, which has all these.
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => json.push_str("true"),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => json.push_str("false"),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '+') => {
            write_string(text, json)
        }
        _ if text.parse::<Number>().is_ok() => json.push_str(text),
        _ => match integer(text) {
            Some(integer) => _ = write!(json, "{integer}"),
            None => write_string(text, json),
        },
    }
}

pub(super) fn write_string(text: &str, json: &mut String) {
    _ = write!(json, "{}", serde_json::Value::from(text));
}

/// The spellings that JSON lacks: `+1`, `1_000`, `0x1f`, `0o17` and `017`.
fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "");
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", hex)) => (16, hex),
        Some(("0o", octal)) => (8, octal),
        _ if digits.starts_with('0') => (8, digits.as_str()),
        _ => (10, digits.as_str()),
    };
    let magnitude = i64::try_from(u64::from_str_radix(digits, radix).ok()?).ok()?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
