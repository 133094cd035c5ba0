//! How the record of a long operation moves from one state to the next, and which of two is the newer.

use super::{FailureSummary, Now, operation::OperationResult, start::PassStart, timing::Timing};
use crate::model::{
    Reason, names,
    record::{FailureKind, Halt, Record, State, UnresolvedFailure},
    similarity,
};

impl Record {
    /// Whether it was started for the pass's generation, and by the same method: `apply` or `clean_up`.
    pub(super) fn is_for(&self, pass: &PassStart) -> bool {
        self.generation == pass.generation && self.cleanup == pass.deleting
    }

    pub(crate) fn has_succeeded(&self, name: &str, pass: &PassStart) -> bool {
        self.is_for(pass) && self.succeeded.iter().any(|succeeded| succeeded == name)
    }

    pub(super) fn is_same_attempt(&self, other: &Self) -> bool {
        self.id == other.id && self.attempt == other.attempt
    }

    pub(super) fn is_same_attempt_and_state(&self, other: &Self) -> bool {
        self.is_same_attempt(other) && self.state == other.state
    }

    /// Whether nobody has recorded a definite result for this attempt, or given up on it.
    pub(super) fn is_open(&self) -> bool {
        self.state == State::Running || self.resumable
    }

    /// Whether `other` came after this one. That tells an old status that somebody wrote back, which we overwrite,
    /// from the progress of another process, which we accept.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        let stage = |record: &Self| match record {
            Self { closed: false, state: State::Running, .. } => 0,
            Self { closed: false, resumable: true, .. } => 1,
            Self { closed: false, resumable: false, .. } => 2,
            Self { closed: true, .. } => 3,
        };
        if self.id == other.id {
            (self.attempt, stage(self)) < (other.attempt, stage(other))
        } else {
            (self.generation, self.started_at) < (other.generation, other.started_at)
        }
    }

    /// Brings times that somebody else stored within the longest wait that we would have chosen.
    pub(super) fn clamp_times(&mut self, timing: &Timing, now: Now) {
        let is_terminal = self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Terminal);
        let latest = now.plus(timing.longest_wait(is_terminal));
        let earlier = self.earlier.iter_mut().map(|attempt| &mut attempt.retry_at);
        for due in earlier.chain([&mut self.retry_at]).flatten() {
            *due = latest.min(*due);
        }
        self.started_at.take_if(|started| *started > latest);
    }

    pub(super) fn end(&mut self, result: &OperationResult, timing: &Timing, now: Now) {
        match result {
            OperationResult::Succeeded => {
                self.finish(State::Succeeded);
                self.succeeded_key = None;
                // Clouds are eventually consistent: a pass that doesn't see the result yet has to wait.
                self.retry_at = Some(now.plus(timing.backoff(self.attempt, now)));
                self.failure.take_if(|failure| failure.name == self.name);
                self.interrupted.take_if(|name| *name == self.name);
                if !self.succeeded.contains(&self.name) {
                    self.succeeded.push(self.name.clone());
                }
            }
            OperationResult::Failed(failure) => {
                self.finish(State::Failed);
                if self.unsafe_to_repeat && !failure.had_no_effect {
                    self.fail(failure, FailureKind::AwaitsRetry);
                } else {
                    self.fail_and_retry(failure, timing, now);
                }
            }
            OperationResult::Interrupted(failure) => {
                self.suspend();
                if self.unsafe_to_repeat {
                    self.fail(failure, FailureKind::Unknown);
                } else {
                    self.fail_and_retry(failure, timing, now);
                }
            }
            OperationResult::Cancelled => self.cut_short("was cancelled"),
            OperationResult::NotBegun => (self.state, self.resumable) = (State::Failed, true),
        }
    }

    /// For a record that says `Running` although no task of this process runs it, as after a restart.
    pub(super) fn interrupt(&mut self) {
        self.cut_short("was interrupted");
    }

    fn cut_short(&mut self, how: &str) {
        self.suspend();
        if self.unsafe_to_repeat {
            let failure = FailureSummary {
                reason: Some(names::reason::OUTCOME_UNKNOWN.into()),
                message: format!("{} {how}", self.name),
                ..FailureSummary::default()
            };
            self.fail(&failure, FailureKind::Unknown);
        }
    }

    /// Ends the attempt with a definite result.
    fn finish(&mut self, state: State) {
        self.state = state;
        (self.resumable, self.halted) = (false, None);
        // After an error, work with a key keeps its checkpoint, so that it doesn't repeat the steps that have run.
        if state == State::Succeeded || self.key.is_none() {
            self.checkpoint = None;
        }
    }

    /// Ends the attempt without a definite result, so that the next one has the same id and checkpoint.
    fn suspend(&mut self) {
        self.state = State::Failed;
        self.resumable = true;
        self.interrupted = Some(self.name.clone());
    }

    fn fail_and_retry(&mut self, failure: &FailureSummary, timing: &Timing, now: Now) {
        self.fail(
            failure,
            if failure.is_terminal() { FailureKind::Terminal } else { FailureKind::Retryable },
        );
        self.retry_at = Some(now.plus(timing.after(failure, self.attempt, now)));
    }

    fn fail(&mut self, failure: &FailureSummary, kind: FailureKind) {
        self.halted = match kind {
            FailureKind::AwaitsRetry => Some(Halt::Failed),
            FailureKind::Unknown => Some(Halt::Interrupted),
            FailureKind::Retryable | FailureKind::Terminal => None,
        };
        let reason = failure.reason.as_ref().map(Reason::to_string);
        let same = self.failure.take().filter(|last| {
            (&last.name, last.generation, &last.reason) == (&self.name, self.generation, &reason)
                && similarity::eq_ignoring_ids(&last.message, &failure.message)
        });
        let message = same.map_or_else(|| failure.message.clone(), |last| last.message);
        self.failure = Some(UnresolvedFailure {
            name: self.name.clone(),
            generation: self.generation,
            kind,
            reason,
            message,
        });
    }

    /// Somebody asked for an attempt now. The failure still shows, but no longer stalls or delays.
    pub(super) fn allow_retry(&mut self) {
        self.retry_at = None;
        self.earlier.iter_mut().for_each(|attempt| attempt.retry_at = None);
        if let Some(failure) = &mut self.failure {
            failure.kind = FailureKind::Retryable;
            // Release only the work whose failure status shows. The person knows of no other.
            if self.name == failure.name {
                self.halted = None;
            }
            self.earlier
                .iter_mut()
                .filter(|it| it.name == failure.name)
                .for_each(|attempt| attempt.halted = None);
        }
    }

    /// A pass is done, so nothing is left to resume, to retry or to complain of. But work with a key may be asked for again.
    pub(super) fn close(&mut self) {
        self.closed = true;
        self.resumable = false;
        self.retry_at = None;
        if self.key.is_none() {
            self.checkpoint = None;
        }
        self.failure = None;
        self.interrupted = None;
        self.earlier.retain(|attempt| attempt.key.is_some() || attempt.unsafe_to_repeat);
    }
}
