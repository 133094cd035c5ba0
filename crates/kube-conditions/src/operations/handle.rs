use super::{cancellation::Cancellation, object::ObjectOperations};
use crate::{
    children::{ChildOptions, Children, ParentState, Updates},
    model::{names::reason, record::Record},
    policy::Failure,
    redact::Redactor,
    store::{
        WriteErrorKind, lock,
        merge::{self, Fields},
        retry::RetryBudget,
        status::{ReportedStatus, Write, own_fields},
    },
};
use kube::{Client, Resource};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::sync::watch;

const CHECKPOINT_LIMIT: usize = 16 * 1024;

/// What the work of a long operation is given. `S` is the kind's status. Clones are cheap.
pub struct OperationHandle<S>(pub(super) Arc<RunningOperation<S>>);

/// One attempt, as its work and its supervisor share it. The work may keep it after the attempt has ended.
pub(super) struct RunningOperation<S> {
    pub(super) object: Arc<ObjectOperations<S>>,
    /// As it was stored at the start.
    pub(super) record: Record,
    redactor: Mutex<Redactor>,
    pub(super) progress: watch::Sender<String>,
    pub(super) cancellation: Arc<Cancellation>,
    /// A call of `checkpoint` or `store` has failed. If the work then returns an error, it may be passing that
    /// one on, so it counts as interrupted rather than failed.
    pub(super) has_failed_write: AtomicBool,
    pub(super) has_ended: AtomicBool,
}

impl<S> RunningOperation<S> {
    pub(super) fn new(object: Arc<ObjectOperations<S>>, record: Record, redactor: Redactor) -> Self {
        Self {
            object,
            record,
            redactor: redactor.into(),
            progress: watch::Sender::default(),
            cancellation: Arc::default(),
            has_failed_write: false.into(),
            has_ended: false.into(),
        }
    }

    /// With the secrets that are registered by now.
    pub(super) fn redactor(&self) -> Redactor {
        lock(&self.redactor).clone()
    }
}

impl<S: ReportedStatus> OperationHandle<S> {
    /// The idempotency key, a UUID: give it to the cloud.
    ///
    /// It stays the same after a restart, a timeout and a panic. It changes only after an error
    /// that the work returned, a done pass, or for other work: a new key, or without one a new generation.
    pub fn id(&self) -> &str {
        &self.0.record.id
    }

    /// Counts from 1, for this name and key. Without a key: for this generation, and since the last done pass.
    pub fn attempt(&self) -> u32 {
        self.0.record.attempt
    }

    /// What an earlier attempt with this id or this key stored with [`checkpoint`](Self::checkpoint).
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
        self.0.cancellation.check()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled) is true.
    pub async fn cancelled(&self) {
        self.0.cancellation.wait().await;
    }

    /// Stores where an attempt after an interruption should resume, and returns once that is stored.
    ///
    /// It is at most 16 KiB, and is not redacted: all who can read the object can read it.
    ///
    /// It waits for as long as the API server is away or the operator's rights are. It fails if
    /// the server refuses the content, the object is gone, or another process has taken the
    /// operation over. Return that error: the operation then counts as interrupted, not as failed.
    pub async fn checkpoint(&self, checkpoint: impl Into<String>) -> Result<(), Failure> {
        let checkpoint = checkpoint.into();
        let stored = match checkpoint.len() {
            ..=CHECKPOINT_LIMIT => self.persist(Some(checkpoint), None).await,
            size => {
                let message = format!("a checkpoint holds at most {CHECKPOINT_LIMIT} bytes, not {size}");
                Err(Failure::terminal("CheckpointTooLarge", message))
            }
        };
        self.note_failure(stored)
    }

    /// Changes your own status fields, for a result such as the cloud's id, and returns once that is stored.
    ///
    /// It waits and fails as [`checkpoint`](Self::checkpoint) does. Status is no backup: a restore may lose it.
    pub async fn store(&self, change: impl FnOnce(&mut S)) -> Result<(), Failure> {
        let stored = async {
            let mut status = self.0.object.status.lock().await.stored().clone();
            let before = own_fields(&status)?;
            change(&mut status);
            self.persist(None, Some(merge::diff(&before, &own_fields(&status)?))).await
        };
        self.note_failure(stored.await)
    }

    /// Applies a child, as [`Pass::apply`](crate::Pass::apply) does: a Secret with what the work has been issued, say.
    ///
    /// Passes should [read](crate::Pass::get) it by name. That tells them whether the work is needed, and keeps
    /// [`prune`](crate::Pass::prune) away from it.
    pub async fn apply<C>(&self, child: &C) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        self.apply_with(child, ChildOptions::new()).await
    }

    /// As [`apply`](Self::apply), with options.
    pub async fn apply_with<C>(&self, child: &C, options: ChildOptions) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        let RunningOperation { object, record, redactor, has_ended, .. } = &*self.0;
        let is_deleting = {
            let status = object.status.lock().await;
            status.is_deleting() || status.is_gone()
        };
        if has_ended.load(Ordering::SeqCst) {
            return Err("the operation has ended, so its handle applies nothing".into());
        }
        // `is_paused` stays false, since a pause doesn't stop an operation that is already running.
        let parent = ParentState { generation: record.generation, is_deleting, ..ParentState::default() };
        let children = Children::new(object.children.clone(), parent);
        let applied = children.apply(child, &(), &options, Updates::Always).await;
        children.summary().secrets.iter().for_each(|(_, set)| lock(redactor).add_set(set.clone()));
        applied
    }

    /// The operator's client, for requests of your own.
    pub fn client(&self) -> Client {
        self.0.object.target.backend.api.client()
    }

    fn note_failure(&self, stored: Result<(), Failure>) -> Result<(), Failure> {
        stored.inspect_err(|_| self.0.has_failed_write.store(true, Ordering::SeqCst))
    }

    async fn persist(&self, checkpoint: Option<String>, fields: Option<Fields>) -> Result<(), Failure> {
        let (object, redactor) = (&self.0.object, self.0.redactor());
        let write = Write { fields: fields.as_ref(), ..Write::background(&redactor) };
        let mut retry = RetryBudget::unlimited(&*object.target.backend.clock);
        loop {
            let mut state = object.status.lock().await;
            if self.0.has_ended.load(Ordering::SeqCst) {
                return Err("the operation has ended, so its handle stores nothing".into());
            }
            let replaced =
                checkpoint.is_some().then(|| state.pending().replace_checkpoint(checkpoint.clone()));
            let error = match state.store_pending(write).await {
                Ok(_) if state.pending().owns_record() => return Ok(()),
                Ok(_) => return Err("another process has taken the operation over".into()),
                Err(error) => error,
            };
            match error.kind() {
                WriteErrorKind::Gone => return Err(error.into()),
                WriteErrorKind::Refused => {
                    // Take the refused checkpoint back, or the write of the operation's result would be refused too.
                    if let Some(earlier) = replaced {
                        state.pending().replace_checkpoint(earlier);
                    }
                    return Err(Failure::retryable(reason::STATUS_REFUSED, error.to_string()));
                }
                _ => tracing::warn!(
                    error = redactor.message(&error.to_string()),
                    "the operation waits to store its state"
                ),
            }
            drop(state);
            retry.wait(error.setback()).await;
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
