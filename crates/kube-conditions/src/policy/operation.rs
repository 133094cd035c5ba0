//! Whether an operation that a pass asks for may start, and with which id.

use super::{FailureSummary, Now, keys::OperationName, start::PassStart};
use crate::model::record::{EarlierAttempt, FailureKind, Halt, Record, State};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;
use uuid::Uuid;

/// Keeps the record small where an author makes up a new name for each pass.
const MAX_EARLIER: usize = 32;
/// The same for work with a key, whose success has to outlast edits. Unsafe work beyond that stalls.
const MAX_EARLIER_WITH_KEY: usize = 512;

/// A pass's request for an operation, without the work itself. It is part of the pass's report.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OperationRequest {
    pub(crate) operation: OperationName,
    /// The id that the attempt gets, unless it inherits one.
    pub(crate) new_id: Uuid,
}

/// How an operation's work ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OperationResult {
    Succeeded,
    /// It returned an error of its own.
    Failed(FailureSummary),
    /// It may or may not have taken effect: it panicked, timed out, or passed on an error of the library's.
    Interrupted(FailureSummary),
    /// It stopped because the spec changed, or the object is being deleted.
    Cancelled,
    /// Its record was stored, but the process began to shut down before the work did anything.
    NotBegun,
}

/// The answer to an [`OperationRequest`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartDecision {
    Start,
    NotBefore(Timestamp),
    /// It is unsafe to repeat, and has succeeded with this key.
    AlreadySucceeded,
    /// It is unsafe to repeat, and waits for a person.
    Halted(Halt),
    /// Status shows that nobody knows what became of some operation, so none starts.
    OutcomeUnknown,
}

impl OperationResult {
    /// Whether it is known if the work took effect.
    pub(super) fn is_definite(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

impl OperationRequest {
    /// The answer while no operation runs. `has_started`: the object's annotation names this operation.
    pub(super) fn decide(
        &self,
        record: Option<&Record>,
        has_started: bool,
        pass: &PassStart,
        now: Now,
    ) -> StartDecision {
        let OperationName { name, key, unsafe_to_repeat } = &self.operation;
        if record.and_then(|record| record.failure.as_ref()).is_some_and(|it| it.kind == FailureKind::Unknown)
        {
            return StartDecision::OutcomeUnknown;
        }
        let Some(last) =
            record.and_then(|record| record.attempts(pass).into_iter().find(|last| last.name == *name))
        else {
            let has_run_without_key = record.is_some_and(|record| record.succeeded.contains(name));
            return if *unsafe_to_repeat && has_run_without_key {
                StartDecision::Halted(Halt::KeyUnknown)
            } else if *unsafe_to_repeat && has_started {
                StartDecision::Halted(Halt::RecordLost)
            } else {
                StartDecision::Start
            };
        };
        let is_same_work = last.key == *key;
        let halted = if *unsafe_to_repeat { last.halted } else { None };
        match halted {
            _ if *unsafe_to_repeat && last.is_success_of(&self.operation) => StartDecision::AlreadySucceeded,
            Some(Halt::Failed) if !is_same_work => StartDecision::Start,
            Some(halt) => StartDecision::Halted(halt),
            None => last
                .retry_at
                .filter(|due| is_same_work && *due > now.at)
                .map_or(StartDecision::Start, StartDecision::NotBefore),
        }
    }

    /// The record of a new attempt, which follows `last`.
    pub(super) fn start(&self, last: Option<&Record>, uid: &str, pass: &PassStart, now: Now) -> Record {
        let OperationName { name, key, unsafe_to_repeat } = self.operation.clone();
        let mut earlier = last.map(|last| last.attempts(pass)).unwrap_or_default();
        let own = earlier.extract_if(.., |attempt| attempt.name == name).last().unwrap_or_default();
        let succeeded_key =
            if own.succeeded && own.unsafe_to_repeat { &own.key } else { &own.succeeded_key }.clone();
        let own = if own.key == key { own } else { EarlierAttempt::default() };
        let surplus = earlier.iter().filter(|it| it.key.is_none()).count().saturating_sub(MAX_EARLIER);
        earlier.extract_if(.., |it| it.key.is_none() && !it.unsafe_to_repeat).take(surplus).for_each(drop);
        earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER_WITH_KEY));
        let mut succeeded =
            last.filter(|last| last.is_for(pass)).map(|last| last.succeeded.clone()).unwrap_or_default();
        succeeded.retain(|other| key.is_none() || *other != name);
        let mut failure = last.and_then(|last| last.failure.clone());
        if let Some(failure) =
            failure.as_mut().filter(|it| it.name == name && it.kind == FailureKind::AwaitsRetry)
        {
            // That failure was under another key. It still shows until this attempt succeeds, but no longer stalls.
            failure.kind = FailureKind::Retryable;
        }
        // Start times order the records, so they must rise even where two processes' clocks differ.
        let after_last =
            last.and_then(|last| last.started_at).map(|at| Now { at, ..now }.plus(Duration::from_millis(1)));
        Record {
            uid: uid.to_owned(),
            name,
            id: own.id.unwrap_or_else(|| self.new_id.to_string()),
            generation: pass.generation,
            attempt: own.attempt.saturating_add(1),
            state: State::Running,
            started_at: after_last.max(Some(now.plus(Duration::ZERO))),
            checkpoint: own.checkpoint,
            unsafe_to_repeat,
            key,
            succeeded_key,
            cleanup: pass.deleting,
            interrupted: last.and_then(|last| last.interrupted.clone()),
            failure,
            succeeded,
            earlier,
            ..Record::default()
        }
    }
}
