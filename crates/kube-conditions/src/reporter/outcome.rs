use crate::model::Reason;
use std::fmt;

/// How a pass ends when it doesn't fail.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "return the outcome from the pass"]
pub enum Outcome {
    /// Nothing is left to do for this generation.
    ///
    /// It still counts as waiting while a gate is bad, unknown or not evaluated for this
    /// generation, while a child rolls, and when the pass asked for or overlapped an operation.
    Done,
    /// Work is under way. Made by [`Outcome::waiting`], and by asking for an operation.
    #[non_exhaustive]
    Waiting {
        /// The reason of `Reconciling`.
        reason: Reason,
        /// What the object waits for.
        message: String,
    },
}

impl Outcome {
    /// The object waits for something, and `Reconciling` says what.
    ///
    /// The next pass comes on a trigger, or with the backoff unless you call
    /// [`Pass::recheck_after`](crate::Pass::recheck_after). [`Failure::waiting`](crate::Failure::waiting) is the same through `?`.
    pub fn waiting(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self::Waiting { reason: reason.into(), message: message.into() }
    }

    /// Whether this is [`Outcome::Done`].
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }
}

// The message is not redacted yet, so it stays out of logs.
impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("Done"),
            Self::Waiting { reason, .. } => write!(f, "Waiting({reason})"),
        }
    }
}
