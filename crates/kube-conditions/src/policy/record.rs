//! How the record of a long operation moves from one state to the next, and which of two is the newer.

use super::{FailureSummary, Now, operation::OperationResult, start::PassStart, timing::Timing};
use crate::model::{
    Reason, names,
    record::{FailureKind, Halt, Record, State, UnresolvedFailure},
    similarity,
};

impl Record {
    pub(super) fn is_for(&self, pass: &PassStart) -> bool {
        self.generation == pass.generation && self.cleanup == pass.deleting
    }

    pub(crate) fn has_succeeded(&self, name: &str, pass: &PassStart) -> bool {
        self.is_for(pass) && self.succeeded.iter().any(|succeeded| succeeded == name)
    }

    pub(super) fn is_same_attempt(&self, other: &Self) -> bool {
        self.id == other.id && self.attempt == other.attempt
    }

    /// Whether both stand for one attempt in one state.
    pub(super) fn is_at(&self, other: &Self) -> bool {
        self.is_same_attempt(other) && self.state == other.state
    }

    /// Whether nobody has recorded a definite result for this attempt, or given up on it.
    pub(super) fn is_open(&self) -> bool {
        self.state == State::Running || self.resumable
    }

    /// Whether `other` came after this one. It tells a status that was written back from another process's progress.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        let stage = |record: &Self| match (record.closed, record.state, record.resumable) {
            (false, State::Running, _) => 0,
            (false, _, true) => 1,
            (false, _, false) => 2,
            (true, ..) => 3,
        };
        match self.id == other.id {
            true => (self.attempt, stage(self)) < (other.attempt, stage(other)),
            false => (self.generation, self.started_at) < (other.generation, other.started_at),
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
                match self.unsafe_to_repeat {
                    true => self.fail(failure, FailureKind::Unknown),
                    false => self.fail_and_retry(failure, timing, now),
                }
            }
            OperationResult::Cancelled => self.cut_short("was cancelled"),
            OperationResult::NotBegun => (self.state, self.resumable) = (State::Failed, true),
        }
    }

    /// It says `Running`, and no task of this process runs it.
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

    /// With a definite result.
    fn finish(&mut self, state: State) {
        self.state = state;
        (self.resumable, self.halted) = (false, None);
        // The steps before an error have run, and work with a key doesn't repeat them.
        self.checkpoint.take_if(|_| state == State::Succeeded || self.key.is_none());
    }

    /// Without one, so that the next attempt has the same id and the checkpoint.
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
            // Only the work that the person was told of.
            self.halted.take_if(|_| self.name == failure.name);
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
        self.checkpoint.take_if(|_| self.key.is_none());
        self.failure = None;
        self.interrupted = None;
        self.earlier.retain(|attempt| attempt.key.is_some() || attempt.unsafe_to_repeat);
    }
}
