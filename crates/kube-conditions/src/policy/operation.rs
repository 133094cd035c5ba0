//! How the record of a long operation moves from one state to the next.

use super::{
    FailureSummary,
    report::PassStart,
    timing::{Now, Timing},
};
use crate::model::{
    Reason, names,
    record::{EarlierAttempt, FailureKind, Record, State, UnresolvedFailure},
    similarity,
};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

/// Keeps the record small where an author makes up a new name for each pass.
const MAX_EARLIER: usize = 32;

/// A pass asks for an operation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OperationRequest {
    pub(crate) name: String,
    pub(crate) unsafe_to_repeat: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OperationResult {
    Succeeded,
    Failed(FailureSummary),
    /// It panicked or timed out, so it may or may not have taken effect.
    Interrupted(FailureSummary),
    /// It stopped because the spec changed, or the object is being deleted.
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartDecision {
    Start,
    NotBefore(Timestamp),
    /// It is unsafe to repeat, and has succeeded for this generation.
    AlreadySucceeded,
    /// Nobody knows what became of one that is unsafe to repeat.
    Blocked,
}

impl OperationRequest {
    /// The answer while no operation runs.
    pub(crate) fn answer(&self, record: Option<&Record>, pass_start: &PassStart, now: Now) -> StartDecision {
        let Some(record) = record else { return StartDecision::Start };
        if record.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Unknown) {
            StartDecision::Blocked
        } else if self.unsafe_to_repeat && record.has_succeeded(&self.name, pass_start) {
            StartDecision::AlreadySucceeded
        } else {
            let earlier_attempt = record
                .attempts_by_name(pass_start)
                .into_iter()
                .find(|earlier_attempt| earlier_attempt.name == self.name);
            earlier_attempt
                .and_then(|earlier_attempt| earlier_attempt.retry_at)
                .filter(|at| *at > now.at)
                .map_or(StartDecision::Start, StartDecision::NotBefore)
        }
    }

    /// The record of a new attempt.
    pub(crate) fn start(&self, last: Option<&Record>, uid: &str, pass_start: &PassStart, now: Now) -> Record {
        let mut earlier = last.map(|last| last.attempts_by_name(pass_start)).unwrap_or_default();
        let own = earlier
            .iter()
            .position(|earlier_attempt| earlier_attempt.name == self.name)
            .map(|at| earlier.remove(at));
        earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER));
        let (attempts, id, checkpoint) =
            own.map_or((0, None, None), |own| (own.attempt, own.id, own.checkpoint));
        Record {
            uid: uid.to_owned(),
            name: self.name.clone(),
            id: id.unwrap_or_else(|| now.uuid()),
            generation: pass_start.generation,
            attempt: attempts.saturating_add(1),
            state: State::Running,
            started_at: Some(now.plus(Duration::ZERO)),
            checkpoint,
            unsafe_to_repeat: self.unsafe_to_repeat,
            cleanup: pass_start.deleting,
            interrupted: last.and_then(|last| last.interrupted.clone()),
            failure: last.and_then(|last| last.failure.clone()),
            succeeded: last
                .filter(|last| last.is_for(pass_start))
                .map(|last| last.succeeded.clone())
                .unwrap_or_default(),
            earlier,
            ..Record::default()
        }
    }
}

impl Record {
    fn is_for(&self, pass_start: &PassStart) -> bool {
        self.generation == pass_start.generation && self.cleanup == pass_start.deleting
    }

    pub(crate) fn has_succeeded(&self, name: &str, pass_start: &PassStart) -> bool {
        self.is_for(pass_start) && self.succeeded.iter().any(|succeeded| succeeded == name)
    }

    /// Whether both stand for one attempt in one state.
    pub(crate) fn is_at(&self, other: &Self) -> bool {
        (&self.id, self.attempt, self.state) == (&other.id, other.attempt, other.state)
    }

    fn attempts_by_name(&self, pass_start: &PassStart) -> Vec<EarlierAttempt> {
        if self.closed || !self.is_for(pass_start) {
            return Vec::new();
        }
        let own = EarlierAttempt {
            name: self.name.clone(),
            attempt: self.attempt,
            id: (self.state != State::Failed || self.resumable).then(|| self.id.clone()),
            checkpoint: self.checkpoint.clone(),
            retry_at: self.retry_at,
        };
        self.earlier.iter().cloned().chain([own]).collect()
    }

    pub(crate) fn end(&mut self, ending: &OperationResult, timing: &Timing, now: Now) {
        match ending {
            OperationResult::Succeeded => {
                self.finish(State::Succeeded);
                // Clouds are eventually consistent: a pass that doesn't see the result yet has to wait.
                self.retry_at = Some(now.plus(timing.backoff(self.attempt, now)));
                self.failure.take_if(|failure| failure.name == self.name);
                self.interrupted.take_if(|name| *name == self.name);
                if !self.succeeded.contains(&self.name) {
                    self.succeeded.push(self.name.clone());
                }
            }
            OperationResult::Failed(fault) => {
                self.finish(State::Failed);
                self.fail(fault, if fault.terminal { FailureKind::Terminal } else { FailureKind::Retryable });
                self.retry_at = Some(now.plus(timing.after(fault, self.attempt, now)));
            }
            OperationResult::Interrupted(fault) if self.unsafe_to_repeat => {
                self.suspend();
                self.fail(fault, FailureKind::Unknown);
            }
            OperationResult::Interrupted(fault) => {
                self.suspend();
                self.fail(fault, FailureKind::Retryable);
                self.retry_at = Some(now.plus(timing.backoff(self.attempt, now)));
            }
            OperationResult::Cancelled => self.cut_short("was cancelled"),
        }
    }

    /// It says `Running`, and no task runs it.
    pub(crate) fn interrupt(&mut self) {
        self.cut_short("was interrupted");
    }

    fn cut_short(&mut self, how: &str) {
        self.suspend();
        if self.unsafe_to_repeat {
            let reason = Some(names::reason::OUTCOME_UNKNOWN.into());
            self.fail(
                &FailureSummary {
                    reason,
                    message: format!("{} {how}", self.name),
                    ..FailureSummary::default()
                },
                FailureKind::Unknown,
            );
        }
    }

    fn finish(&mut self, state: State) {
        (self.state, self.resumable, self.checkpoint) = (state, false, None);
    }

    fn suspend(&mut self) {
        (self.state, self.resumable, self.interrupted) = (State::Failed, true, Some(self.name.clone()));
    }

    fn fail(&mut self, fault: &FailureSummary, kind: FailureKind) {
        let reason = fault.reason.as_ref().map(Reason::to_string);
        let same = self.failure.take().filter(|last| {
            (&last.name, last.generation, &last.reason) == (&self.name, self.generation, &reason)
                && similarity::eq_ignoring_ids(&last.message, &fault.message)
        });
        let message = same.map_or_else(|| fault.message.clone(), |last| last.message);
        self.failure = Some(UnresolvedFailure {
            name: self.name.clone(),
            generation: self.generation,
            kind,
            reason,
            message,
        });
    }

    /// Somebody asked for an attempt now. The failure still shows, but no longer stalls or delays.
    pub(crate) fn release(&mut self) {
        self.retry_at = None;
        self.earlier.iter_mut().for_each(|earlier_attempt| earlier_attempt.retry_at = None);
        if let Some(failure) = &mut self.failure {
            failure.kind = FailureKind::Retryable;
        }
    }

    /// A pass is done, so nothing is left to resume, to retry or to complain of.
    pub(crate) fn close(&mut self) {
        (self.closed, self.resumable) = (true, false);
        (self.retry_at, self.checkpoint, self.failure, self.interrupted) = (None, None, None, None);
        self.earlier.clear();
    }
}
