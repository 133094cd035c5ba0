//! The status writer's state for one object, and the way of an edit to the store.

use super::{
    Written,
    edit::{Edit, Merged},
};
use crate::{
    policy::pace::{Change, EventBudget, Interference, Pacing, Trigger},
    store::{
        StatusStore, WriteError, WriteErrorKind,
        commit::{Attempt, Proposal},
        merge::Fields,
        retry::RetryBudget,
        target::Target,
        version::Version,
        versions::Versions,
    },
};
use kube::api::ObjectMeta;
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// The writer doesn't see where a reconcile begins or ends, and one may make several calls. So calls
/// with one version, within this time, are taken for one reconcile.
const ONE_RECONCILE: Duration = Duration::from_secs(2);
/// How long the timer tries to store a deferred edit. After that, the next call or `flush` does.
const TIMER_PATIENCE: Duration = Duration::from_secs(600);

/// One object that the writer has been called with. The writer's map and the object's timer share it.
pub(super) struct WrittenObject {
    pub(super) target: Arc<Target>,
    pub(super) event_budget: Mutex<EventBudget>,
    /// Held for a whole call, so calls on one object take turns.
    state: tokio::sync::Mutex<WriterState>,
}

/// What the writer remembers of an object between calls.
struct WriterState {
    store: StatusStore<Fields>,
    /// The reconcile that the last call belonged to.
    reconcile: Option<Reconcile>,
    /// It stays here until a write that includes it has succeeded.
    deferred: Option<Edit>,
    timer_runs: bool,
    /// The generation of the last edit that the server has.
    settled_generation: Option<Option<i64>>,
}

/// A run of calls with the same version, and what set it off.
struct Reconcile {
    version: String,
    trigger: Trigger,
    began: Instant,
}

/// What set a write off. Without one, a write is not paced.
#[derive(Clone, Copy)]
struct Call {
    trigger: Trigger,
    is_first_of_reconcile: bool,
}

impl WrittenObject {
    pub(super) fn new(target: Target) -> Self {
        let target = Arc::new(target);
        let state = WriterState {
            store: StatusStore::new(target.clone()),
            reconcile: None,
            deferred: None,
            timer_runs: false,
            settled_generation: None,
        };
        Self { target, event_budget: Mutex::default(), state: state.into() }
    }

    /// One call. `copy` is the status of the caller's object, and `extend` adds the call's change to what is deferred.
    pub(super) async fn write(
        self: Arc<Self>,
        meta: &ObjectMeta,
        copy: Fields,
        extend: impl FnOnce(&Edit, &Version<Fields>) -> serde_json::Result<Edit>,
    ) -> Result<Written, WriteError> {
        let state = &mut *self.state.lock().await;
        let call = state.begin_call(meta, copy);
        let written = async {
            // The author's closure runs only once, so it must not run on a version that is in doubt.
            state.store.make_current().await?;
            let deferred = state.deferred_edit(&self.target)?;
            let edit = extend(&deferred, state.store.versions.newest())
                .map_err(|error| self.target.malformed(&error))?;
            state.commit(&self.target, edit, Some(call)).await
        };
        let (written, due) = unless_gone(written.await)?;
        if let Some(delay) = due.filter(|_| !state.timer_runs) {
            state.timer_runs = true;
            tokio::spawn(self.clone().run_timer(delay));
        }
        Ok(written)
    }

    /// Stores the deferred edit now, whatever its pace.
    pub(super) async fn flush(&self) -> Result<(), WriteError> {
        self.state.lock().await.store_deferred(&self.target, None).await.map(drop)
    }

    async fn run_timer(self: Arc<Self>, delay: Duration) {
        sleep(delay).await;
        let give_up = Instant::now() + TIMER_PATIENCE;
        let mut retry = RetryBudget::unlimited(&*self.target.backend.clock);
        loop {
            let mut state = self.state.lock().await;
            let call = Call { trigger: Trigger::Timer, is_first_of_reconcile: false };
            let stored = state.store_deferred(&self.target, Some(call)).await;
            if let Err(error) = &stored {
                tracing::warn!("{error}");
            }
            if state.deferred.is_none() || Instant::now() > give_up {
                state.timer_runs = false;
                return;
            }
            drop(state);
            match stored {
                Ok(delay) => sleep(delay.unwrap_or_default()).await,
                Err(error) => drop(retry.wait(error.setback()).await),
            }
        }
    }
}

/// What became of an edit and, if it is deferred, how long it waits.
type Outcome = (Written, Option<Duration>);

fn unless_gone(outcome: Result<Outcome, WriteError>) -> Result<Outcome, WriteError> {
    match outcome {
        Err(error) if error.kind() == WriteErrorKind::Gone => Ok((Written::Gone, None)),
        outcome => outcome,
    }
}

impl WriterState {
    fn begin_call(&mut self, meta: &ObjectMeta, copy: Fields) -> Call {
        let is_echo = self.store.versions.begin_with(meta, || copy);
        let version = meta.resource_version.clone().unwrap_or_default();
        let ongoing = self
            .reconcile
            .as_ref()
            .filter(|last| last.version == version && last.began.elapsed() < ONE_RECONCILE);
        if let Some(reconcile) = ongoing {
            return Call { trigger: reconcile.trigger, is_first_of_reconcile: false };
        }
        let trigger = if is_echo { Trigger::Echo } else { Trigger::Outside };
        self.reconcile = Some(Reconcile { version, trigger, began: Instant::now() });
        Call { trigger, is_first_of_reconcile: true }
    }

    /// What is deferred, if anything, less the fields that another writer has changed since.
    fn deferred_edit(&mut self, target: &Target) -> Result<Edit, WriteError> {
        let Some(edit) = &mut self.deferred else { return Ok(Edit::default()) };
        let stored = &self.store.versions.newest().status;
        let dropped = edit.drop_contended(stored).map_err(|error| target.malformed(&error))?;
        if !dropped.is_empty() {
            tracing::warn!("{}", contended(target, &dropped));
        }
        Ok(edit.clone())
    }

    /// Gives the delay if it is deferred once more.
    async fn store_deferred(
        &mut self,
        target: &Target,
        call: Option<Call>,
    ) -> Result<Option<Duration>, WriteError> {
        if self.deferred.is_none() {
            return Ok(None);
        }
        let stored = async {
            let edit = self.deferred_edit(target)?;
            self.commit(target, edit, call).await
        };
        let stored = unless_gone(stored.await);
        // What the server will never take must not go along with later calls.
        let is_hopeless =
            |error: &WriteError| matches!(error.kind(), WriteErrorKind::Refused | WriteErrorKind::Malformed);
        if stored.as_ref().map_or_else(is_hopeless, |(written, _)| *written != Written::Deferred) {
            self.deferred = None;
        }
        Ok(stored?.1)
    }

    async fn commit(
        &mut self,
        target: &Target,
        edit: Edit,
        call: Option<Call>,
    ) -> Result<Outcome, WriteError> {
        let spec_changed = self.settled_generation != Some(edit.generation());
        let mut stopped = Ok(Written::Superseded);
        let plan = |versions: &Versions<Fields>, _| {
            let merged =
                edit.merge(versions.newest(), spec_changed).map_err(|error| target.malformed(&error))?;
            stopped = match merged {
                Merged::Patch(patch, change) => {
                    let pacing = call.and_then(|call| call.pacing(&edit, change, versions));
                    return Ok(Proposal::Status { patch, change, pacing });
                }
                Merged::Superseded => Ok(Written::Superseded),
                Merged::Contended(paths) => Err(contended(target, &paths)),
            };
            Ok(Proposal::Stop)
        };
        let written = match self.store.commit(plan).await? {
            Attempt::Deferred(hold) => {
                self.deferred = Some(edit);
                return Ok((Written::Deferred, Some(hold.delay(target.now()))));
            }
            Attempt::Stopped | Attempt::WouldStore(_) => return Ok((stopped?, None)),
            Attempt::Unchanged => Written::Unchanged,
            Attempt::Stored => Written::Stored,
        };
        self.deferred = None;
        self.settled_generation = Some(edit.generation());
        Ok((written, None))
    }
}

impl Call {
    fn pacing(self, edit: &Edit, change: Change, versions: &Versions<Fields>) -> Option<Pacing> {
        // One call that changes nothing doesn't show that the reconcile's other calls are quiet.
        if change == Change::Nothing && !(self.is_first_of_reconcile && self.trigger == Trigger::Outside) {
            return None;
        }
        // Others' changes elsewhere are the rule on somebody else's object, so only a fight is paced.
        let now = versions.newest();
        let is_fight = versions.before_others().is_some_and(|before| {
            before.metadata.generation == now.metadata.generation
                && edit.was_overwritten(&before.status, &now.status)
        });
        Some(Pacing { trigger: self.trigger, interference: is_fight.then_some(Interference::Overwrote) })
    }
}

fn contended(target: &Target, paths: &[String]) -> WriteError {
    let message = format!(
        "failed to write the status of {target}: another writer has changed {} since the edit was made. \
         Reconcile again",
        paths.join(", "),
    );
    WriteError::new(WriteErrorKind::Contended, message)
}
