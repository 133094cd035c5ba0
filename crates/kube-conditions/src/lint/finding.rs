use std::fmt;

use serde::Serialize;

use crate::redact::{holds_credential, message};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The status is invalid, contradicts itself or does harm.
    Error,
    /// Some reader of the status is misled.
    Warning,
}

impl Severity {
    /// `error` or `warning`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One of the [`rules`](super::rules()).
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub(super) id: &'static str,
    pub(super) severity: Severity,
    pub(super) why: &'static str,
    pub(super) fix: &'static str,
}

impl Rule {
    /// The rule's name, such as `stale-ready`.
    pub fn id(&self) -> &'static str {
        self.id
    }

    /// The severity of its findings.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Why it matters.
    pub fn why(&self) -> &'static str {
        self.why
    }

    /// What the operator's author can do.
    pub fn fix(&self) -> &'static str {
        self.fix
    }

    /// A finding on the object as a whole.
    pub(super) fn found(&'static self, message: impl Into<String>) -> Finding {
        Finding { rule: self, subject: String::new(), message: message.into() }
    }

    /// A finding on one condition or field. The message begins with its name.
    pub(super) fn found_on(&'static self, subject: &str, predicate: impl fmt::Display) -> Finding {
        let subject = if subject.is_empty() { "a condition".to_owned() } else { excerpt(subject) };
        Finding { rule: self, message: format!("{subject} {predicate}"), subject }
    }
}

/// A breach of a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    rule: &'static Rule,
    pub(super) subject: String,
    message: String,
}

impl Finding {
    /// The rule, with why it matters and the fix.
    pub fn rule(&self) -> &'static Rule {
        self.rule
    }

    /// The rule's severity.
    pub fn severity(&self) -> Severity {
        self.rule.severity
    }

    /// What was found, in one line. It never repeats a condition's message.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity(), self.rule.id, self.message)
    }
}

/// Other people's text, made fit for a finding: short, on one line, and without credentials.
pub(super) fn excerpt(text: &str) -> String {
    const LIMIT: usize = 80;
    if holds_credential(text) {
        return "[redacted]".to_owned();
    }
    let mark = if text.len() > LIMIT { "…" } else { "" };
    message::clean(message::clip(text, LIMIT)).replace(['\n', '\t'], " ") + mark
}
