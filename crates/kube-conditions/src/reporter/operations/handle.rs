use super::TrackedObject;
use crate::{
    model::{Redactor, record::Record},
    policy::Failure,
    store::{
        WriteErrorKind,
        ledger::{ReportedStatus, own_fields},
        lock,
        merge::{self, Fields},
        now,
    },
};
use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::sync::watch;

const CHECKPOINT_LIMIT: usize = 16 * 1024;

/// What the work of a long operation is given. `S` is the kind's status. Clones are cheap.
pub struct OperationHandle<S>(pub(super) Arc<SharedWithWork<S>>);

/// What the work and its supervisor share.
pub(super) struct SharedWithWork<S> {
    pub(super) tracked: Arc<TrackedObject<S>>,
    pub(super) record: Record,
    pub(super) redactor: Mutex<Redactor>,
    pub(super) progress: watch::Sender<String>,
    pub(super) stop: watch::Sender<Option<Stop>>,
    /// The work has asked whether it is cancelled.
    pub(super) listens: AtomicBool,
    /// The work was told that it is cancelled, so its error is no failure of its own.
    pub(super) told: AtomicBool,
    pub(super) over: AtomicBool,
}

/// Why the work is asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Changed,
    TimedOut,
    Shutdown,
}

impl<S: ReportedStatus> OperationHandle<S> {
    /// The idempotency key, a UUID: give it to the cloud.
    ///
    /// It stays the same after a restart, a timeout and a panic. It changes only after an error
    /// that the work returned, a done pass, or a new generation.
    pub fn id(&self) -> &str {
        &self.0.record.id
    }

    /// Counts from 1, for this name and generation and since the last done pass.
    pub fn attempt(&self) -> u32 {
        self.0.record.attempt
    }

    /// What an earlier attempt with this id stored with [`checkpoint`](Self::checkpoint).
    pub fn last_checkpoint(&self) -> Option<&str> {
        self.0.record.checkpoint.as_deref()
    }

    /// Hides `secret` in this operation's progress and error, beside those that the pass registered.
    pub fn redact(&self, secret: impl AsRef<[u8]>) {
        lock(&self.0.redactor).add(secret);
    }

    /// Shows `text` in `AsyncOperation`. Call it as often as you like: writes are paced, and the last text wins.
    pub fn progress(&self, text: impl Into<String>) {
        self.0.progress.send_replace(text.into());
    }

    /// Whether the work should stop: on a timeout, at shutdown, or by
    /// [`cancel_on_change`](crate::OperationSpec::cancel_on_change).
    ///
    /// After this was true, an error from the work means that it stopped, not that it failed.
    pub fn is_cancelled(&self) -> bool {
        self.0.listens.store(true, Ordering::SeqCst);
        let cancelled = self.0.stop.borrow().is_some();
        self.0.told.fetch_or(cancelled, Ordering::SeqCst);
        cancelled
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled) is true.
    pub async fn cancelled(&self) {
        let mut stop = self.0.stop.subscribe();
        while !self.is_cancelled() && stop.changed().await.is_ok() {}
    }

    /// Stores where an attempt after an interruption should resume, and returns once that is stored.
    ///
    /// It is at most 16 KiB, and is not redacted: all who can read the object can read it.
    pub async fn checkpoint(&self, checkpoint: impl Into<String>) -> Result<(), Failure> {
        let checkpoint = checkpoint.into();
        if checkpoint.len() > CHECKPOINT_LIMIT {
            let message =
                format!("a checkpoint holds at most {CHECKPOINT_LIMIT} bytes, not {}", checkpoint.len());
            return Err(Failure::terminal("CheckpointTooLarge", message));
        }
        self.persist(Some(checkpoint), None).await
    }

    /// Changes your own status fields, for a result such as the cloud's id, and returns once that is stored.
    ///
    /// It waits for as long as the API server is away. Status is no backup: a restore may lose it.
    pub async fn store(&self, change: impl FnOnce(&mut S)) -> Result<(), Failure> {
        let mut status = self.0.tracked.state.lock().await.stored_status().clone();
        let before = own_fields(&status)?;
        change(&mut status);
        self.persist(None, Some(merge::diff(&before, &own_fields(&status)?))).await
    }

    async fn persist(&self, checkpoint: Option<String>, fields: Option<Fields>) -> Result<(), Failure> {
        let redactor = lock(&self.0.redactor).clone();
        loop {
            let mut state = self.0.tracked.state.lock().await;
            if self.0.over.load(Ordering::SeqCst) {
                return Err("the operation has ended, so its handle stores nothing".into());
            }
            if let Some(checkpoint) = &checkpoint {
                state.pending.set_checkpoint(checkpoint.clone());
            }
            match state.commit_in_background(false, fields.as_ref(), &redactor).await {
                Err(error) if error.is_transient() => drop(state),
                Err(error) if error.kind() == WriteErrorKind::Refused => {
                    return Err(Failure::retryable("StatusRefused", error.to_string()));
                }
                result => return Ok(result?),
            }
            tokio::time::sleep(now().jitter(Duration::from_secs(1))).await;
        }
    }
}

impl<S> Clone for OperationHandle<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for OperationHandle<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { name, id, .. } = &self.0.record;
        f.debug_struct("OperationHandle").field("name", name).field("id", id).finish_non_exhaustive()
    }
}
