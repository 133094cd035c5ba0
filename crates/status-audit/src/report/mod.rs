//! The report, and the forms in which it is written.

mod junit;
mod text;

use std::{collections::BTreeMap, fmt};

use kubectl_conditions::shared::clean;
use serde::Serialize;

use crate::{Check, Grade, Outcome, redact::Secrets};

/// The longest line of a timeline, in columns.
const MAX_MOMENT: usize = 200;
const MAX_MESSAGE: usize = 1000;

/// The outcome of each check. `Display` gives it as plain text, with the evidence for each failure.
///
/// It has no value of a Secret, and no control character.
#[derive(Clone, Debug)]
pub struct Report {
    subject: String,
    outcomes: BTreeMap<Check, Outcome>,
}

impl Report {
    pub(crate) fn new(subject: String, mut outcomes: BTreeMap<Check, Outcome>, secrets: &Secrets) -> Self {
        // Redaction comes first, since a part of a secret would no longer be found.
        let make_safe = |text: &mut String, width| {
            *text = console::truncate_str(&clean(&secrets.redact(text)), width, "…").into_owned();
        };
        for outcome in outcomes.values_mut() {
            make_safe(&mut outcome.message, MAX_MESSAGE);
            outcome.mention_patience();
            outcome.timeline.iter_mut().for_each(|moment| make_safe(&mut moment.text, MAX_MOMENT));
        }
        Self { subject: clean(&subject).into_owned(), outcomes }
    }

    /// The outcome of each check that was asked for.
    pub fn outcomes(&self) -> &BTreeMap<Check, Outcome> {
        &self.outcomes
    }

    /// Whether any check failed.
    pub fn has_failure(&self) -> bool {
        self.count(Grade::Fail) > 0
    }

    /// As `Display`, and in colour if standard output is a terminal.
    pub fn for_terminal(&self) -> String {
        text::report(self, console::colors_enabled())
    }

    /// A line of JSON for each check, with `check`, `result`, `seconds` and `message`.
    pub fn jsonl(&self) -> String {
        #[derive(Serialize)]
        struct Row<'a> {
            check: String,
            result: String,
            seconds: Option<f64>,
            message: &'a str,
        }
        let line = |(check, outcome): (&Check, &Outcome)| {
            let seconds = outcome.took.map(|time| time.as_millis() as f64 / 1000.0);
            let (check, result) = (check.to_string(), outcome.grade.to_string());
            serde_json::to_string(&Row { check, result, seconds, message: &outcome.message })
                .unwrap_or_default()
                + "\n"
        };
        self.outcomes.iter().map(line).collect()
    }

    /// JUnit XML, with a test case for each check.
    pub fn junit(&self) -> String {
        junit::report(self)
    }

    fn count(&self, grade: Grade) -> usize {
        self.outcomes.values().filter(|outcome| outcome.grade == grade).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::report(self, false))
    }
}
