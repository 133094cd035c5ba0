//! What a check concludes.

use std::{fmt, time::Duration};

use crate::record::{Moment, Trace};

/// The result of a check, from the least to the most that was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// It doesn't apply to this sample.
    Skipped,
    /// It applies, and couldn't be brought to where it might have failed.
    Inconclusive,
    /// Status told the truth.
    Pass,
    /// Status was true, and could be more helpful.
    Warn,
    /// Status was untrue, or the operator did harm.
    Fail,
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Skipped => "skipped",
            Self::Inconclusive => "inconclusive",
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
        })
    }
}

/// A check's result, with its evidence.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The result.
    pub grade: Grade,
    /// What was seen, in one line.
    pub message: String,
    /// How long it took until status was true, where it had to change.
    pub took: Option<Duration>,
    pub(crate) timeline: Vec<Moment>,
    /// How long the audit waited, if more patience might have given a better result.
    waited: Option<Duration>,
}

impl Outcome {
    pub(crate) fn skipped(message: impl Into<String>) -> Self {
        Self::new(Grade::Skipped, message)
    }

    pub(crate) fn inconclusive(message: impl Into<String>) -> Self {
        Self::new(Grade::Inconclusive, message)
    }

    pub(crate) fn pass(message: impl Into<String>) -> Self {
        Self::new(Grade::Pass, message)
    }

    pub(crate) fn warn(message: impl Into<String>) -> Self {
        Self::new(Grade::Warn, message)
    }

    pub(crate) fn fail(message: impl Into<String>, timeline: Vec<Moment>) -> Self {
        Self { timeline, ..Self::new(Grade::Fail, message) }
    }

    /// A failure that a longer wait might have turned into a pass.
    pub(crate) fn overdue(message: impl Into<String>, waited: Duration, timeline: Vec<Moment>) -> Self {
        Self { waited: Some(waited), ..Self::fail(message, timeline) }
    }

    /// A pass, or a warning if the operator took longer than the patience.
    pub(crate) fn followed(message: impl Into<String>, took: Duration, trace: &Trace) -> Self {
        let outcome = if trace.is_overdue { Self::late(message, took) } else { Self::pass(message) };
        outcome.took(took)
    }

    pub(crate) fn late(message: impl Into<String>, waited: Duration) -> Self {
        Self { waited: Some(waited), ..Self::warn(message) }
    }

    /// Ends the message with how long the audit waited.
    pub(crate) fn mention_patience(&mut self) {
        if let Some(waited) = self.waited.take() {
            let advice = match self.grade {
                Grade::Fail => "if the operator is only slow, raise --patience",
                _ => "that is late, but no lie: raise --patience",
            };
            self.message += &format!(" (waited {}s; {advice})", waited.as_secs());
        }
    }

    pub(crate) fn took(self, time: Duration) -> Self {
        Self { took: Some(time), ..self }
    }

    /// Sums up a check that had a trial for each kind of child: all of the highest grade, with the first timeline.
    pub(crate) fn of_trials(trials: Vec<anyhow::Result<Self>>) -> Self {
        let mut outcomes: Vec<_> = trials.into_iter().map(Self::from).collect();
        let highest = outcomes.iter().map(|it| it.grade).max();
        outcomes.retain(|it| Some(it.grade) == highest);
        let joined = outcomes.into_iter().reduce(|all, next| Self {
            message: if all.message == next.message {
                all.message
            } else {
                format!("{}; {}", all.message, next.message)
            },
            took: all.took.max(next.took),
            ..all
        });
        joined.unwrap_or_else(|| Self::skipped("it owns no object"))
    }

    fn new(grade: Grade, message: impl Into<String>) -> Self {
        Self { grade, message: message.into(), took: None, timeline: Vec::new(), waited: None }
    }
}

/// An error of the audit's own makes the check inconclusive.
impl From<anyhow::Result<Self>> for Outcome {
    fn from(result: anyhow::Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::inconclusive(format!("{error:#}")))
    }
}
