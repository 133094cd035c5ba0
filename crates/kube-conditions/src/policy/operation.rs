//! Whether an operation that a pass asks for may start, and with which id.

use super::{FailureSummary, report::PassStart, timing::Now};
use crate::model::record::{EarlierAttempt, FailureKind, Record, State};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;
use uuid::Uuid;

/// Keeps the record small where an author makes up a new name for each pass.
const MAX_EARLIER: usize = 32;

/// A pass's wish for an operation, without the work itself. It is part of the pass's report.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OperationRequest {
    pub(crate) name: String,
    pub(crate) unsafe_to_repeat: bool,
    /// The id that the attempt gets, unless it inherits one.
    pub(crate) new_id: Uuid,
}

/// How an operation's work ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OperationResult {
    Succeeded,
    /// It returned an error of its own, so it is known not to have taken effect.
    Failed(FailureSummary),
    /// It may or may not have taken effect: it panicked, timed out, or passed on an error of the library's.
    Interrupted(FailureSummary),
    /// It stopped because the spec changed, or the object is being deleted.
    Cancelled,
}

/// The answer to an [`OperationRequest`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartDecision {
    Start,
    NotBefore(Timestamp),
    /// It is unsafe to repeat, and has succeeded for this generation.
    AlreadySucceeded,
    /// Nobody knows what became of one that is unsafe to repeat.
    OutcomeUnknown,
}

impl OperationResult {
    /// Whether it is known if the work took effect.
    pub(super) fn is_definite(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

impl OperationRequest {
    /// The answer while no operation runs.
    pub(super) fn decide(&self, record: Option<&Record>, pass: &PassStart, now: Now) -> StartDecision {
        let Some(record) = record else { return StartDecision::Start };
        if record.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Unknown) {
            return StartDecision::OutcomeUnknown;
        }
        if self.unsafe_to_repeat && record.has_succeeded(&self.name, pass) {
            return StartDecision::AlreadySucceeded;
        }
        let last = last_attempts(record, pass).into_iter().find(|last| last.name == self.name);
        match last.and_then(|last| last.retry_at) {
            Some(due) if due > now.at => StartDecision::NotBefore(due),
            Some(_) | None => StartDecision::Start,
        }
    }

    /// The record of a new attempt, which follows `last`.
    pub(super) fn start(&self, last: Option<&Record>, uid: &str, pass: &PassStart, now: Now) -> Record {
        let mut earlier = last.map(|last| last_attempts(last, pass)).unwrap_or_default();
        let own = earlier.iter().position(|attempt| attempt.name == self.name).map(|at| earlier.remove(at));
        earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER));
        let (attempts, id, checkpoint) =
            own.map_or((0, None, None), |own| (own.attempt, own.id, own.checkpoint));
        // Start times order the records, so they must rise even where two processes' clocks differ.
        let after_last =
            last.and_then(|last| last.started_at).map(|at| Now { at, ..now }.plus(Duration::from_millis(1)));
        Record {
            uid: uid.to_owned(),
            name: self.name.clone(),
            id: id.unwrap_or_else(|| self.new_id.to_string()),
            generation: pass.generation,
            attempt: attempts.saturating_add(1),
            state: State::Running,
            started_at: after_last.max(Some(now.plus(Duration::ZERO))),
            checkpoint,
            unsafe_to_repeat: self.unsafe_to_repeat,
            cleanup: pass.deleting,
            interrupted: last.and_then(|last| last.interrupted.clone()),
            failure: last.and_then(|last| last.failure.clone()),
            succeeded: last
                .filter(|last| last.is_for(pass))
                .map(|last| last.succeeded.clone())
                .unwrap_or_default(),
            earlier,
            ..Record::default()
        }
    }
}

/// The last attempt under each name, for this generation and since the last done pass.
fn last_attempts(record: &Record, pass: &PassStart) -> Vec<EarlierAttempt> {
    if record.closed || !record.is_for(pass) {
        return Vec::new();
    }
    let latest = EarlierAttempt {
        name: record.name.clone(),
        attempt: record.attempt,
        id: (record.state != State::Failed || record.resumable).then(|| record.id.clone()),
        checkpoint: record.checkpoint.clone(),
        retry_at: record.retry_at,
    };
    record.earlier.iter().cloned().chain([latest]).collect()
}
