//! The record of operations with a key. Unlike other work, theirs outlasts an edit of the spec or a restore.

use super::start::PassStart;
use crate::model::{
    names::reason,
    record::{EarlierAttempt, FailureKind, Halt, Record, State, UnresolvedFailure},
};

/// What identifies an operation's work: its name, and its key if it has one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OperationName {
    pub(crate) name: String,
    /// The SHA-256 of the author's key. Work that is unsafe to repeat always has one.
    pub(crate) key: Option<String>,
    pub(crate) unsafe_to_repeat: bool,
}

impl EarlierAttempt {
    /// Whether the work is done. Unsafe work stays done if an edit that made it fail is reverted.
    pub(super) fn is_success_of(&self, operation: &OperationName) -> bool {
        if self.succeeded {
            return self.key == operation.key;
        }
        let has_returned_an_error = self.id.is_none() && matches!(self.halted, None | Some(Halt::Failed));
        operation.unsafe_to_repeat && has_returned_an_error && self.succeeded_key == operation.key
    }
}

impl Record {
    /// The last attempt under each name, as far as it still counts for this pass.
    pub(super) fn attempts(&self, pass: &PassStart) -> Vec<EarlierAttempt> {
        let mut all = self.all_attempts();
        if !self.closed && self.is_for(pass) {
            return all;
        }
        all.retain(|attempt| attempt.key.is_some() || attempt.unsafe_to_repeat);
        for attempt in &mut all {
            attempt.retry_at = None;
            if attempt.succeeded {
                attempt.id = None;
            }
            if attempt.key.is_none() && !self.is_for(pass) {
                (attempt.key, attempt.halted) = (Some(String::new()), Some(Halt::KeyUnknown));
            }
        }
        all
    }

    fn all_attempts(&self) -> Vec<EarlierAttempt> {
        let latest = EarlierAttempt {
            name: self.name.clone(),
            attempt: self.attempt,
            id: (self.attempt > 0 && (self.state != State::Failed || self.resumable))
                .then(|| self.id.clone()),
            checkpoint: self.checkpoint.clone(),
            retry_at: self.retry_at,
            key: self.key.clone(),
            succeeded: self.state == State::Succeeded && (self.key.is_some() || self.unsafe_to_repeat),
            succeeded_key: self.succeeded_key.clone(),
            unsafe_to_repeat: self.unsafe_to_repeat,
            halted: self.halted,
        };
        self.earlier.iter().cloned().chain([latest]).collect()
    }

    /// The names of the work in it that is unsafe to repeat.
    pub(crate) fn unsafe_names(&self) -> impl Iterator<Item = &String> {
        let earlier =
            self.earlier.iter().filter(|attempt| attempt.unsafe_to_repeat).map(|attempt| &attempt.name);
        earlier.chain(self.unsafe_to_repeat.then_some(&self.name))
    }

    /// Whether `operation` has succeeded with its key. If it or its last attempt has no key: for this generation.
    pub(crate) fn has_done(&self, operation: &OperationName, pass: &PassStart) -> bool {
        if operation.key.is_some()
            && let Some(last) = self.attempts(pass).into_iter().find(|it| it.name == operation.name)
            && last.key.is_some()
        {
            return last.is_success_of(operation);
        }
        self.has_succeeded(&operation.name, pass)
    }

    /// Takes in the key that a pass has given for `operation`.
    ///
    /// An attempt for the same generation that has no key, because the author has added one since, adopts it.
    /// A success with this key is no longer halted, even if its record came from a backup.
    pub(super) fn confirm_key(&mut self, operation: &OperationName, pass: &PassStart) {
        let OperationName { name, key, unsafe_to_repeat } = operation;
        let (is_for_pass, has_succeeded) = (self.is_for(pass), self.has_succeeded(name, pass));
        if self.name == *name {
            if self.key.is_none() && is_for_pass {
                (self.key, self.unsafe_to_repeat) = (key.clone(), *unsafe_to_repeat);
                let has_failed = self.state == State::Failed && !self.resumable;
                if *unsafe_to_repeat
                    && has_failed
                    && let Some(failure) = self.failure.as_mut().filter(|it| it.name == *name)
                {
                    (failure.kind, self.halted) = (FailureKind::AwaitsRetry, Some(Halt::Failed));
                }
            }
            if self.state == State::Succeeded && self.key == *key {
                self.halted = None;
            }
            return;
        }
        if has_succeeded && self.earlier.iter().all(|attempt| attempt.name != *name) {
            self.earlier.push(EarlierAttempt { name: name.clone(), attempt: 1, ..EarlierAttempt::default() });
        }
        let Some(attempt) = self.earlier.iter_mut().find(|attempt| attempt.name == *name) else { return };
        if attempt.key.is_none() && is_for_pass {
            (attempt.key, attempt.unsafe_to_repeat, attempt.succeeded) =
                (key.clone(), *unsafe_to_repeat, has_succeeded);
        }
        if attempt.succeeded && attempt.key == *key {
            attempt.halted = None;
        }
    }

    /// Stands in where an operation has to stall and there is no record. Its `attempt` is 0, so any real one is newer.
    pub(super) fn placeholder(uid: &str, name: &str, generation: i64) -> Self {
        let (uid, name) = (uid.to_owned(), name.to_owned());
        Self {
            uid,
            name,
            generation,
            state: State::Failed,
            unsafe_to_repeat: true,
            closed: true,
            ..Self::default()
        }
    }

    /// Makes status show that `name` waits for a retry, and notes that where the retry will find it.
    pub(super) fn show_halt(&mut self, name: &str, halt: Halt, generation: i64) {
        if self.name != name && self.earlier.iter().all(|attempt| attempt.name != name) {
            self.earlier.push(EarlierAttempt {
                name: name.to_owned(),
                unsafe_to_repeat: true,
                ..EarlierAttempt::default()
            });
        }
        let (key, halted) = match self.earlier.iter_mut().find(|attempt| attempt.name == name) {
            Some(attempt) => (&mut attempt.key, &mut attempt.halted),
            None => (&mut self.key, &mut self.halted),
        };
        key.get_or_insert_default();
        *halted = Some(halt);
        let shown = self.failure.take().filter(|it| it.name == name && it.kind == FailureKind::AwaitsRetry);
        let (kind, what) = match halt {
            Halt::Failed => (FailureKind::AwaitsRetry, "has failed"),
            Halt::Interrupted => (FailureKind::Unknown, "was interrupted"),
            Halt::Restored => (FailureKind::Unknown, "may have run further than the restored status says"),
            Halt::RecordLost => {
                (FailureKind::Unknown, "has started before, and its record is lost, as after a restore")
            }
            Halt::KeyUnknown => {
                (FailureKind::Unknown, "ran for another generation, and its key was not recorded")
            }
        };
        self.failure = Some(match shown {
            // Keep the work's own error.
            Some(shown) if halt == Halt::Failed => UnresolvedFailure { generation, ..shown },
            _ => UnresolvedFailure {
                name: name.to_owned(),
                generation,
                kind,
                reason: (kind == FailureKind::Unknown).then(|| reason::OUTCOME_UNKNOWN.to_owned()),
                message: format!("{name} {what}"),
            },
        });
    }

    /// What still counts of a record that came from a backup, or that a restore of etcd has undone: its unsafe work.
    pub(super) fn restored(&self, uid: &str, generation: i64) -> Option<Self> {
        self.unsafe_names().next()?;
        let mut record =
            Self { uid: uid.to_owned(), generation, cleanup: false, succeeded: Vec::new(), ..self.clone() };
        (record.closed, record.failure, record.retry_at) = (true, None, None);
        if record.state == State::Running {
            (record.state, record.resumable) = (State::Failed, true);
        }
        (record.key, record.halted) = if record.unsafe_to_repeat {
            (Some(record.key.unwrap_or_default()), Some(Halt::Restored))
        } else {
            (None, None)
        };
        record.earlier.retain(|attempt| attempt.unsafe_to_repeat);
        for attempt in &mut record.earlier {
            attempt.key.get_or_insert_default();
            attempt.halted = Some(Halt::Restored);
        }
        Some(record)
    }

    /// For a backup whose status was restored after we had started work of our own: copies the unsafe attempts
    /// from its [`restored`](Self::restored) record, except under a name that we have run ourselves.
    pub(super) fn inherit(&mut self, restored: &Self) {
        for theirs in restored.all_attempts().into_iter().filter(|it| it.unsafe_to_repeat && it.attempt > 0) {
            if self.all_attempts().iter().all(|ours| ours.name != theirs.name || ours.attempt == 0) {
                self.failure.take_if(|failure| failure.name == theirs.name);
                self.earlier.retain(|ours| ours.name != theirs.name);
                self.earlier.push(theirs);
            }
        }
    }
}
