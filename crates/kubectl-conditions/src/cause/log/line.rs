//! Tells the lines of a log apart, by the habits of languages and loggers.
//!
//! Some collectors drop the indentation, so no rule rests on that alone.

use k8s_openapi::jiff::Timestamp;

use super::json;
use crate::cause::words::has_any;

/// From the least telling to the most. Stack frames and other parts of a trace are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// Its level says that all is well.
    Info,
    /// It has no level, and no word of failure.
    Plain,
    Warning,
    Error,
    /// The head of a trace: an exception or a panic.
    Exception,
    /// What caused the exception above it.
    Cause,
    /// An exception that the one above it caused.
    Consequence,
    /// A framework's own account of a failed start.
    Report,
}

impl Class {
    pub(super) fn is_ordinary(self) -> bool {
        self < Self::Error
    }
}

pub(super) struct Line {
    pub(super) class: Class,
    pub(super) text: String,
}

/// What the next line is expected to be, given the lines so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expect {
    #[default]
    Anything,
    /// The frames of a Python traceback, and then an exception of this class.
    Traceback(Class),
    /// A traceback that follows from the one before it.
    ChainedTraceback,
    PanicMessage,
    /// Causes, one a line, below a bare `Caused by:`.
    Causes,
    /// The frames of a backtrace, or the causes of a suppressed exception.
    Aside,
    ReportTitle,
    Report,
    /// The cure that a report suggests.
    Advice,
}

#[derive(Default)]
struct Reader {
    lines: Vec<Line>,
    expect: Expect,
}

pub(super) fn read(log: &str) -> Vec<Line> {
    let mut reader = Reader::default();
    for raw in console::strip_ansi_codes(log).split(['\n', '\r']).map(without_kubelets_time) {
        match raw.starts_with('{').then(|| json::read(raw)).flatten() {
            Some(record) => reader.record(&record),
            None => reader.line(raw),
        }
    }
    reader.lines
}

impl Reader {
    fn push(&mut self, class: Class, text: &str) {
        let is_binary = text.contains(['\0', char::REPLACEMENT_CHARACTER]);
        if !is_binary && text.contains(char::is_alphabetic) {
            self.lines.push(Line { class, text: without_time(text.trim()).to_owned() });
        }
    }

    fn record(&mut self, record: &json::Record) {
        let class = level(&record.level).unwrap_or_else(|| by_words(&record.headline));
        self.expect = Expect::Anything;
        if class == Class::Error {
            let (start, has_causes) = (self.lines.len(), record.trace.to_lowercase().contains("caused by"));
            self.push(if has_causes { Class::Exception } else { class }, &record.headline);
            record.trace.lines().for_each(|line| self.line(line));
            // What else is in a trace is its frames.
            let trace = self.lines.split_off((start + 1).min(self.lines.len()));
            self.lines.extend(trace.into_iter().filter(|line| line.class > Class::Error));
            if self.lines.len() > start + 1 {
                self.push(class, &record.headline);
            }
        } else {
            self.push(class, &record.headline);
        }
    }

    fn line(&mut self, raw: &str) {
        let (text, is_indented) = (raw.trim(), raw.starts_with([' ', '\t']));
        let level = text.split_whitespace().take(6).find_map(level);
        match self.expect {
            _ if text.is_empty() => return,
            _ if text.ends_with("Traceback (most recent call last):") => {
                let is_chained = self.expect == Expect::ChainedTraceback;
                self.expect =
                    Expect::Traceback(if is_chained { Class::Consequence } else { Class::Exception });
                return;
            }
            Expect::Traceback(class) if !is_indented && is_python_exception(text) => {
                self.expect = Expect::Anything;
                return self.push(class, text);
            }
            Expect::Traceback(_) if is_indented || level.is_none() => return,
            Expect::PanicMessage => {
                self.expect = Expect::Anything;
                return self.push(Class::Exception, text);
            }
            Expect::Causes if is_indented || numbered(text).is_some() => {
                return self.push(Class::Cause, numbered(text).unwrap_or(text));
            }
            Expect::Aside if is_indented || numbered(text).is_some() || is_frame(text) => return,
            Expect::ReportTitle if text == "Description:" => return self.expect = Expect::Report,
            Expect::Report if text == "Action:" => return self.expect = Expect::Advice,
            Expect::Report if level.is_none() => return self.push(Class::Report, text),
            Expect::ReportTitle | Expect::Advice if level.is_none() => return,
            _ => self.expect = Expect::Anything,
        }
        let cause =
            ["Caused by:", "caused by:", "[cause]:", "--->"].iter().find_map(|mark| text.strip_prefix(mark));
        match (cause, level) {
            (Some(""), _) => self.expect = Expect::Causes,
            (Some(cause), _) => self.push(Class::Cause, cause.trim_end_matches(" {")),
            _ if text == "APPLICATION FAILED TO START" => self.expect = Expect::ReportTitle,
            _ if text.starts_with("During handling of the above")
                || text.starts_with("The above exception was") =>
            {
                self.expect = Expect::ChainedTraceback;
            }
            _ if text.starts_with("Suppressed:") || text.eq_ignore_ascii_case("stack backtrace:") => {
                self.expect = Expect::Aside;
            }
            _ if text.contains(" panicked at ") && text.ends_with(':') => self.expect = Expect::PanicMessage,
            _ if is_frame(text) => {}
            (_, Some(class @ (Class::Info | Class::Warning))) => self.push(class, text),
            _ if is_exception(text) => self.push(Class::Exception, text),
            (_, Some(class)) => self.push(class, text),
            // The fields of an error, or a quote of the source.
            _ if is_indented => {}
            _ => self.push(by_words(text), text),
        }
    }
}

/// The class that a word gives its line, if it is a log level: `ERROR`, `[warn]`, `level=info`, or klog's `E0102`.
fn level(word: &str) -> Option<Class> {
    let (word, is_marked) = match word.strip_prefix("level=") {
        Some(level) => (level, true),
        None => (word, word.starts_with('[')),
    };
    let word = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    let is_klog = word.len() == 5 && word.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    let name = match word {
        _ if is_klog => word.get(..1)?,
        _ if word.len() > 1 && word.len() < 10 && (is_marked || !word.contains(char::is_lowercase)) => word,
        _ => return None,
    };
    match name.to_ascii_uppercase().as_str() {
        "I" | "INFO" | "INFORMATION" | "DEBUG" | "TRACE" | "NOTICE" | "NOTE" | "LOG" => Some(Class::Info),
        "W" | "WARN" | "WARNING" => Some(Class::Warning),
        "E" | "F" | "ERR" | "ERROR" | "FATAL" | "CRIT" | "CRITICAL" | "SEVERE" | "EMERG" | "PANIC" => {
            Some(Class::Error)
        }
        _ => None,
    }
}

fn by_words(text: &str) -> Class {
    // A remark in brackets points at the documentation.
    if tells_of_failure(text) && !text.starts_with('(') { Class::Error } else { Class::Plain }
}

pub(super) fn tells_of_failure(text: &str) -> bool {
    has_any(text, &["error", "fatal", "fail", "cannot", "can't", "could not", "unable to"])
        || names_a_cause(text)
}

/// Whether it says what was wrong, and not only that something failed.
pub(super) fn names_a_cause(text: &str) -> bool {
    const CAUSES: [&str; 10] = [
        "denied",
        "refused",
        "not found",
        "no such",
        "invalid",
        "missing",
        "already in use",
        "too many",
        "no space",
        "read-only",
    ];
    has_any(text, &CAUSES)
}

fn is_frame(text: &str) -> bool {
    const STARTS: [&str; 12] = [
        "at ",
        "... ",
        "File \"",
        "from /",
        "goroutine ",
        "created by ",
        "note: ",
        "Node.js v",
        "Wrapped by:",
        "--- End of",
        "exit status ",
        "[signal ",
    ];
    // Go's are a call on one line, and its file on the next.
    let is_call = text.ends_with(')')
        && text.split('(').next().is_some_and(|name| name.contains('.') && !name.contains(' '));
    let is_place = text.starts_with('/') && (!text.contains(' ') || text.contains(" +0x"));
    is_call || is_place || STARTS.iter().any(|start| text.starts_with(start))
}

/// Whether the line heads a trace, as `java.io.IOException: closed`, `Error [ERR_X]: no` and `panic: no` do.
fn is_exception(text: &str) -> bool {
    const STARTS: [&str; 4] = ["panic: ", "fatal error: ", "Exception in thread ", "Unhandled exception"];
    let name = text.split([':', ' ']).next().unwrap_or_default();
    let is_type = ["Exception", "Error"].iter().any(|end| name.ends_with(end))
        && matches!(&text.as_bytes()[name.len()..], [] | [b':', ..] | [b' ', b'[', ..]);
    is_type
        || text.contains(" panicked at ")
        || text.ends_with("Error)")
        || STARTS.iter().any(|it| text.starts_with(it))
}

/// Whether it is `NAME` or `NAME: TEXT`, for any name of a class.
fn is_python_exception(text: &str) -> bool {
    let name = text.split(':').next().unwrap_or_default();
    let is_path = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '_'));
    is_path && (name.starts_with(char::is_uppercase) || (name.contains('.') && name.len() < text.len()))
}

/// The rest of a line that begins with `0: `.
fn numbered(text: &str) -> Option<&str> {
    text.split_once(": ").filter(|(number, _)| number.parse::<u16>().is_ok()).map(|(_, rest)| rest)
}

/// `text` from after a time of day near its start, which differs from run to run and tells nothing.
fn without_time(text: &str) -> &str {
    const NEAR: usize = 40;
    let is_time = |bytes: &[u8]| matches!(bytes, [b':', a, b, b':', c, d] if [a, b, c, d].iter().all(|it| it.is_ascii_digit()));
    let time = text.as_bytes().windows(6).take(NEAR).position(is_time);
    // Words before it are a part of the message.
    let time = time.filter(|at| text[..*at].split(|c: char| !c.is_alphabetic()).all(|word| word.len() <= 4));
    let rest = time.and_then(|at| text[at..].split_once(' '));
    rest.map_or(text, |(_, rest)| rest.trim_start_matches([' ', '#', '-', '|']))
}

/// `kubectl logs --timestamps` puts one before every line, also those of a trace.
fn without_kubelets_time(line: &str) -> &str {
    line.split_once(' ').filter(|(time, _)| time.parse::<Timestamp>().is_ok()).map_or(line, |(_, rest)| rest)
}
