use super::{
    WriteError, WriteErrorKind,
    echoes::Echoes,
    edit::{Edit, Merged},
    events::{Events, NOTE_LIMIT},
    lock,
    merge::{self, Fields},
    now,
    retry::RetryBudget,
    target::{Connection, Target},
    version::{Version, predates},
};
use crate::{
    model::{ConditionEntry, ConditionFields, Observation, Redactor, is_valid_type},
    policy::{
        Notice,
        pace::{Change, EventBudget, Pacer, Trigger},
    },
};
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::object::HasStatus,
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::Instant;

/// Longer than any pacing delay, and than a cache stays behind.
const MEMORY: Duration = Duration::from_secs(600);

/// Writes status safely, for an operator that doesn't use the reporter, or on somebody else's object.
///
/// # Guarantees
///
/// - Nothing changed means nothing is sent. A failure's message that differs only in request ids
///   and times is no change.
/// - Other writers' conditions and fields survive whole, even those that your types don't know.
/// - A conflict is merged again. The write never lands on a new object of the same name, and
///   never replaces a newer generation's result.
/// - `lastTransitionTime` moves only when a condition's stored status does.
/// - A change that follows from nothing but your own last write is paced, and stored in the end.
///
/// It needs `get` on the resource and `patch` on its `/status`. Clones share their state: keep one.
///
/// ```no_run
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_conditions::{Observation, StatusWriter};
///
/// # async fn example(client: kube::Client, pod: Pod) -> Result<(), kube_conditions::WriteError> {
/// let writer = StatusWriter::new(client, "my-operator");
/// writer.set_condition(&pod, Observation::new("example.com/registered", true, "Registered")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct StatusWriter(Arc<Shared>);

struct Shared {
    client: Client,
    manager: String,
    events: Events,
    objects: Mutex<Objects>,
}

struct Objects {
    by_uid: HashMap<String, (Instant, Arc<Object>)>,
    swept: Instant,
}

struct Object {
    target: Arc<Target>,
    event_budget: Mutex<EventBudget>,
    memory: tokio::sync::Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The newest version that we read or wrote, whole.
    latest: Option<Version<Fields>>,
    /// A write failed, and may have been applied.
    needs_refetch: bool,
    echoes: Echoes,
    held: Option<Edit>,
    timer_set: bool,
    pacer: Pacer,
}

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

impl StatusWriter {
    /// `name` is the operator's, for managed fields and events.
    pub fn new(client: Client, name: impl Into<String>) -> Self {
        let objects = Mutex::new(Objects { by_uid: HashMap::new(), swept: Instant::now() });
        Self(Arc::new(Shared { client, manager: name.into(), events: Events::default(), objects }))
    }

    /// Stores what `change` does to the status. `change` sees your own latest write, even if
    /// `object` is older. It may set `observedGeneration`, conditions and any other field.
    pub async fn update<K>(
        &self,
        object: &K,
        change: impl FnOnce(&mut K::Status),
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + HasStatus<Status: Serialize + DeserializeOwned + Default>,
    {
        let entry = self.object(object.meta(), ApiResource::erase::<K>(&()))?;
        let (cached, generation) = (merge::fields_of(&object.status()), object.meta().generation);
        let edit = |stored: &Fields, held: Option<Edit>| {
            let typed = |fields: &Fields| match fields.is_empty() {
                true => Ok(K::Status::default()),
                false => serde_json::from_value(fields.clone().into()),
            };
            let mut with_held = stored.clone();
            if let Some(Merged::Patch(patch, _)) = held.map(|held| held.merge(stored, generation)) {
                merge::apply(&mut with_held, &patch);
            }
            let mut status = typed(&with_held)?;
            change(&mut status);
            // A first status goes whole, since the schema may require fields that are still at their defaults.
            let before = if stored.is_empty() { Fields::new() } else { merge::fields_of(&typed(stored)?)? };
            Ok(Edit::between(before, merge::fields_of(&status)?, generation))
        };
        entry.write(object.meta(), cached, edit).await
    }

    /// Sets one condition on any object, Pods and Nodes included, and touches nothing else.
    pub async fn set_condition<K>(
        &self,
        object: &K,
        seen: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        self.set(object, &(), seen).await
    }

    /// As [`set_condition`](Self::set_condition), for a kind that is known only at run time.
    pub async fn set_condition_dynamic(
        &self,
        object: &DynamicObject,
        kind: &ApiResource,
        seen: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError> {
        self.set(object, kind, seen).await
    }

    async fn set<K: Resource + Serialize>(
        &self,
        object: &K,
        kind: &K::DynamicType,
        seen: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError> {
        let (type_, generation) = (seen.type_.as_ref(), object.meta().generation);
        if !is_valid_type(type_) {
            let message = format!(
                "{type_:?} is no condition type: one looks like `Available` or `example.com/Available`"
            );
            return Err(WriteError::new(WriteErrorKind::Refused, message));
        }
        let message = &Redactor::new().message(&seen.message);
        let line =
            ConditionFields { type_, status: seen.status, reason: seen.reason.as_str(), message, generation };
        let entry = serde_json::to_value(ConditionEntry::new(line, None, now().at));
        let cached = serde_json::to_value(object).and_then(|object| merge::fields_of(&object["status"]));
        let edit = |_: &Fields, held: Option<Edit>| Ok(held.unwrap_or_default().and_set(entry?, generation));
        self.object(object.meta(), ApiResource::erase::<K>(kind))?.write(object.meta(), cached, edit).await
    }

    /// Publishes an event in the background. It never waits and never fails: past an object's share
    /// of events, or if the server refuses it, it is dropped. Needs `create` on `events.k8s.io` events.
    pub fn publish<K: Resource<DynamicType = ()>>(&self, object: &K, notice: Notice) {
        if let Ok(entry) = self.object(object.meta(), ApiResource::erase::<K>(&()))
            && lock(&entry.event_budget).take(object.meta().generation, now())
        {
            let note = Redactor::new().limit(NOTE_LIMIT).message(&notice.note);
            self.0.events.publish(&entry.target, Notice { note, ..notice });
        }
    }

    /// Stores what is [deferred](Written::Deferred), and waits a little for events. Call it before exiting.
    pub async fn flush(&self) -> Result<(), WriteError> {
        let objects: Vec<_> =
            lock(&self.0.objects).by_uid.values().map(|(_, object)| object.clone()).collect();
        let mut result = Ok(());
        for object in objects {
            result = result.and(object.store_held().await);
        }
        self.0.events.flush(Duration::from_secs(5)).await;
        result
    }

    fn object(&self, meta: &ObjectMeta, resource: ApiResource) -> Result<Arc<Object>, WriteError> {
        let (mut objects, now) = (lock(&self.0.objects), Instant::now());
        if now - objects.swept > MEMORY / 10 {
            objects.by_uid.retain(|_, (used, object)| now - *used < MEMORY || Arc::strong_count(object) > 1);
            objects.swept = now;
        }
        if let Some((used, object)) = meta.uid.as_ref().and_then(|uid| objects.by_uid.get_mut(uid)) {
            *used = now;
            return Ok(object.clone());
        }
        let connection =
            Connection { client: self.0.client.clone(), manager: self.0.manager.clone(), resource };
        let target = Arc::new(Target::new(Arc::new(connection), meta)?);
        let object = Arc::new(Object { target, event_budget: Mutex::default(), memory: Default::default() });
        objects.by_uid.insert(object.target.uid.clone(), (now, object.clone()));
        Ok(object)
    }
}

impl Object {
    async fn write(
        self: Arc<Self>,
        meta: &ObjectMeta,
        cached: serde_json::Result<Fields>,
        edit: impl FnOnce(&Fields, Option<Edit>) -> serde_json::Result<Edit>,
    ) -> Result<Written, WriteError> {
        let memory = &mut *self.memory.lock().await;
        let version = meta.resource_version.as_deref().unwrap_or_default();
        let ours = |latest: &str| latest == version || predates(version, latest);
        memory.latest.take_if(|latest| !ours(&latest.metadata.resource_version));
        let (trigger, first_call) = memory.echoes.trigger(version, Instant::now());

        let cached = cached.map_err(|error| self.target.malformed(&error))?;
        let (stored, newest) =
            memory.latest.as_ref().map_or((&cached, meta.generation), |v| (&v.status, v.metadata.generation));
        let edit = edit(stored, memory.held.take()).map_err(|error| self.target.malformed(&error))?;
        let Merged::Patch(patch, change) = edit.merge(stored, newest) else { return Ok(Written::Superseded) };
        let now = now();
        // One call that changes nothing doesn't show that the reconcile's other calls are quiet.
        let paced = change != Change::Nothing || (first_call && trigger == Trigger::Outside);
        match paced.then(|| memory.pacer.hold(change, trigger, now)).flatten() {
            None if change == Change::Nothing && !memory.needs_refetch => Ok(Written::Unchanged),
            None => self.store(memory, &edit).await,
            Some(until) => {
                super::warn_of_loop(&self.target, &patch);
                memory.held = Some(edit);
                if !std::mem::replace(&mut memory.timer_set, true) {
                    tokio::spawn(self.clone().store_held_after(now.until(until)));
                }
                Ok(Written::Deferred)
            }
        }
    }

    async fn store_held_after(self: Arc<Self>, delay: Duration) {
        tokio::time::sleep(delay).await;
        while let Err(error) = self.store_held().await {
            tracing::warn!("{error}");
            tokio::time::sleep(now().jitter(Duration::from_secs(5))).await;
        }
    }

    async fn store_held(&self) -> Result<(), WriteError> {
        let memory = &mut *self.memory.lock().await;
        if let Some(edit) = memory.held.take() {
            memory.pacer.hold(Change::Detail, Trigger::Timer, now());
            if let Err(error) = self.store(memory, &edit).await {
                memory.held = error.is_transient().then_some(edit);
                return Err(error);
            }
        }
        memory.timer_set = false;
        Ok(())
    }

    async fn store(&self, memory: &mut Memory, edit: &Edit) -> Result<Written, WriteError> {
        let mut retry = RetryBudget::default();
        loop {
            match self.try_store(memory, edit).await {
                Err(error) if error.kind() == WriteErrorKind::Gone => return Ok(Written::Gone),
                Err(error) => retry.again(error).await?,
                written => return written,
            }
        }
    }

    async fn try_store(&self, memory: &mut Memory, edit: &Edit) -> Result<Written, WriteError> {
        // The caller's typed copy is no base for a list: it lacks the fields that its type doesn't know.
        let stored = match memory.latest.take() {
            Some(latest) => latest,
            None => self.target.read().await?,
        };
        memory.needs_refetch = false;
        let (written, latest) = match edit.merge(&stored.status, stored.metadata.generation) {
            Merged::Superseded => (Written::Superseded, stored),
            Merged::Patch(_, Change::Nothing) => (Written::Unchanged, stored),
            Merged::Patch(patch, _) => {
                memory.needs_refetch = true;
                let latest: Version<_> =
                    self.target.patch_status(&stored.metadata.resource_version, &patch, false).await?;
                memory.needs_refetch = false;
                memory.echoes.wrote(latest.metadata.resource_version.clone());
                (Written::Stored, latest)
            }
        };
        memory.latest = Some(latest);
        Ok(written)
    }
}

impl fmt::Debug for StatusWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusWriter").field("name", &self.0.manager).finish_non_exhaustive()
    }
}
