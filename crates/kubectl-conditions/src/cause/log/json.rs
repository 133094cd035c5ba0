//! A line of a JSON log, as the text that a plain log would have.

use serde_json::{Map, Value};

const LEVELS: [&str; 6] = ["level", "severity", "levelname", "log.level", "lvl", "@l"];
const MESSAGES: [&str; 5] = ["message", "msg", "event", "@m", "log"];
const ERRORS: [&str; 6] = ["error", "err", "exception", "thrown", "error.message", "cause"];
const TRACES: [&str; 7] =
    ["stack_trace", "stackTrace", "stack", "exc_info", "traceback", "error.stack_trace", "@x"];

pub(super) struct Record {
    /// In capitals. It may be empty.
    pub(super) level: String,
    /// The message, with the first line of the error.
    pub(super) headline: String,
    /// Further lines: a trace, and the causes.
    pub(super) trace: String,
}

pub(super) fn read(line: &str) -> Option<Record> {
    let record: Value = serde_json::from_str::<Map<String, Value>>(line).ok()?.into();
    // Rust's `tracing` has the message one level down.
    let holders = [&record, &record["fields"]];
    let first = |keys: &[&str]| {
        let values = holders.iter().flat_map(|holder| keys.iter().map(|key| &holder[key]));
        values.into_iter().find(|value| value.is_string() || value.is_object() || value.is_number())
    };
    let level = match first(&LEVELS) {
        Some(Value::String(level)) => level.to_uppercase(),
        // The numbers of Node's loggers.
        Some(level) => if level.as_u64() >= Some(50) { "ERROR" } else { "INFO" }.to_owned(),
        None => if first(&ERRORS).is_some() { "ERROR" } else { "" }.to_owned(),
    };
    let mut text = first(&MESSAGES).and_then(Value::as_str).unwrap_or_default().trim().to_owned();
    let errors = std::iter::successors(first(&ERRORS), |error| error.get("cause"));
    for (depth, error) in errors.enumerate() {
        let words = error.as_str().or(error["message"].as_str()).unwrap_or_default().trim();
        match depth {
            _ if text.contains(words) => {}
            0 if text.is_empty() => text += words,
            0 if !words.contains('\n') => text += &format!(": {words}"),
            0 => text += &format!("\n{words}"),
            _ => text += &format!("\nCaused by: {words}"),
        }
    }
    let nested = first(&ERRORS).and_then(|error| TRACES.iter().find_map(|key| error[key].as_str()));
    let stack = first(&TRACES).and_then(Value::as_str).or(nested).unwrap_or_default();
    let (headline, rest) = text.split_once('\n').unwrap_or((&text, ""));
    Some(Record { level, headline: headline.to_owned(), trace: format!("{stack}\n{rest}") })
}
