//! The status writer's state for one object, and the way of an edit to the store.

use super::{
    defaults::ServerDefaults,
    edit::{Edit, Merged},
    list::ListLimit,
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
const TIMER_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a list's limit is remembered. A new CRD may raise it.
const LIMIT_MEMORY: Duration = Duration::from_secs(300);

/// What became of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// It is stored.
    Stored,
    /// It was stored already, so nothing was sent.
    Unchanged,
    /// It looks like a write loop. A timer stores it, or a later change in its place.
    Deferred,
    /// A newer generation's result is stored, and stays.
    Superseded,
    /// The object is deleted, or another has taken its name.
    Gone,
}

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
    server_defaults: ServerDefaults,
    /// The limit that a write last ran into, and when.
    list_limit: Option<(ListLimit, Instant)>,
}

/// A run of calls with the same version, and what set it off.
struct Reconcile {
    version: String,
    trigger: Trigger,
    began: Instant,
}

/// The call or timer that a write is for, as pacing needs it. `flush` has none, so it is never paced.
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
            server_defaults: ServerDefaults::default(),
            list_limit: None,
        };
        Self { target, event_budget: Mutex::default(), state: state.into() }
    }

    /// One call. `copy` is the status of the caller's object.
    ///
    /// `extend` adds the call's change to what is deferred. It is asked for each version that a write is tried on.
    pub(super) async fn write(
        self: Arc<Self>,
        meta: &ObjectMeta,
        copy: Fields,
        extend: impl FnMut(&Edit, &Version<Fields>) -> serde_json::Result<Edit>,
    ) -> Result<Written, WriteError> {
        let state = &mut *self.state.lock().await;
        let call = state.begin_call(meta, copy);
        let (written, due) = unless_gone(state.commit(&self.target, extend, Some(call)).await)?;
        if !state.timer_runs
            && let Some(delay) = due
        {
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
        let give_up = Instant::now() + TIMER_TIMEOUT;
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

    /// Gives the delay if it is deferred once more.
    async fn store_deferred(
        &mut self,
        target: &Target,
        call: Option<Call>,
    ) -> Result<Option<Duration>, WriteError> {
        if self.deferred.is_none() {
            return Ok(None);
        }
        let stored = unless_gone(self.commit(target, |deferred, _| Ok(deferred.clone()), call).await);
        // Drop an edit that the server will never accept, or it would make later calls fail too.
        let is_hopeless =
            |error: &WriteError| matches!(error.kind(), WriteErrorKind::Refused | WriteErrorKind::Malformed);
        if stored.as_ref().map_or_else(is_hopeless, |(written, _)| *written != Written::Deferred) {
            self.deferred = None;
        }
        Ok(stored?.1)
    }

    /// Stores what `extend` gives, or as much of it as a full list has room for.
    async fn commit(
        &mut self,
        target: &Target,
        mut extend: impl FnMut(&Edit, &Version<Fields>) -> serde_json::Result<Edit>,
        call: Option<Call>,
    ) -> Result<Outcome, WriteError> {
        self.list_limit.take_if(|(_, learned)| learned.elapsed() > LIMIT_MEMORY);
        let mut tried = Tried::default();
        let mut attempt = self.plan_and_send(target, &mut extend, call, &mut tried).await;
        if let Some(limit) = attempt.as_ref().err().and_then(|error| exceeded_limit(error, &tried.edit)) {
            self.list_limit = Some((limit, Instant::now()));
            attempt = self.plan_and_send(target, &mut extend, call, &mut tried).await;
        }
        let stored = &self.store.versions.newest().status;
        let written = match attempt? {
            Attempt::Deferred(hold) => {
                self.deferred = Some(tried.edit);
                return Ok((Written::Deferred, Some(hold.delay(target.now()))));
            }
            Attempt::Stopped | Attempt::WouldStore(_) => return Ok((Written::Superseded, None)),
            Attempt::Unchanged => Written::Unchanged,
            Attempt::Stored => {
                self.server_defaults.learn(&tried.patch, stored);
                Written::Stored
            }
        };
        self.deferred = None;
        self.settled_generation = Some(tried.edit.generation());
        match self.list_limit.as_ref().and_then(|(limit, _)| tried.edit.overflow(stored, limit)) {
            Some(cause) => {
                let message = format!("failed to write the status of {target}: {cause}");
                Err(WriteError::new(WriteErrorKind::ListFull, message))
            }
            None => Ok((written, None)),
        }
    }

    /// Runs the store's loop, and leaves what its last attempt was made of in `tried`.
    async fn plan_and_send(
        &mut self,
        target: &Target,
        extend: &mut impl FnMut(&Edit, &Version<Fields>) -> serde_json::Result<Edit>,
        call: Option<Call>,
        tried: &mut Tried,
    ) -> Result<Attempt<Fields>, WriteError> {
        let Self { store, deferred, settled_generation, server_defaults, list_limit, .. } = self;
        let limit = list_limit.as_ref().map(|(limit, _)| limit);
        let mut contended_paths = None;
        let mut plan = |versions: &Versions<Fields>| {
            let newest = versions.newest();
            tried.edit = extend(&uncontended(deferred, &newest.status, target)?, newest)?;
            let spec_changed = *settled_generation != Some(tried.edit.generation());
            Ok(match tried.edit.merge(newest, limit, spec_changed)? {
                Merged::Patch(mut patch, change) => {
                    server_defaults.drop_from(&mut patch, &newest.status);
                    let change = if patch.is_empty() { Change::Nothing } else { change };
                    tried.patch.clone_from(&patch);
                    let pacing = call.and_then(|call| call.pacing(&tried.edit, change, versions));
                    Proposal::Status { patch: patch.into(), change, pacing }
                }
                Merged::Superseded => Proposal::Stop,
                Merged::Contended(paths) => {
                    contended_paths = Some(paths);
                    Proposal::Stop
                }
            })
        };
        let attempt =
            store.commit(|versions, _| plan(versions).map_err(|error| target.malformed(&error))).await?;
        contended_paths.map_or(Ok(attempt), |paths| Err(contended(target, &paths)))
    }
}

/// The last edit that a write was planned from, and its patch.
#[derive(Default)]
struct Tried {
    edit: Edit,
    patch: Fields,
}

/// What is deferred, if anything, less the fields that another writer has changed since.
fn uncontended(deferred: &mut Option<Edit>, stored: &Fields, target: &Target) -> serde_json::Result<Edit> {
    let Some(edit) = deferred else { return Ok(Edit::default()) };
    let (_, dropped) = edit.drop_contended(stored)?;
    if !dropped.is_empty() {
        tracing::warn!("{}", contended(target, &dropped));
    }
    Ok(edit.clone())
}

/// The limit of one of `edit`'s lists, if that is why the server refused it.
fn exceeded_limit(error: &WriteError, edit: &Edit) -> Option<ListLimit> {
    let mut limits = error.refused_fields().filter_map(|(path, message)| ListLimit::parse(path, message));
    limits.find(|limit| edit.has_list(&limit.list))
}

impl Call {
    fn pacing(self, edit: &Edit, change: Change, versions: &Versions<Fields>) -> Option<Pacing> {
        // Reporting no change resets the pacer, although another call of the same reconcile may be looping. So
        // only the first call of a reconcile that was triggered from outside reports it.
        if change == Change::Nothing && !(self.is_first_of_reconcile && self.trigger == Trigger::Outside) {
            return None;
        }
        // Other writers change somebody else's object all the time. So a write is paced only if they have undone
        // something that this edit sets.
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
