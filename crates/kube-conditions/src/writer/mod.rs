//! The status writer: one edit at a time, on any object.

mod conditions;
mod edit;
mod fields;
mod object;

use crate::{
    model::{ConditionEntry, ConditionFields, Observation, Redactor, is_valid_type},
    policy::Notice,
    store::{Backend, WriteError, WriteErrorKind, events::NOTE_LIMIT, lock, merge, target::Target},
};
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject},
    core::object::HasStatus,
};
use object::WrittenObject;
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::Instant;

/// How long an object is remembered after the last call: longer than any pacing delay, and than a cache stays behind.
const MEMORY: Duration = Duration::from_secs(600);

/// Writes status safely, for an operator that doesn't use the reporter, or on somebody else's object.
///
/// # Guarantees
///
/// - Nothing changed means nothing is sent. A failure's message that differs only in request ids
///   and times is no change.
/// - Other writers' conditions and fields survive whole, even those that your types don't know.
/// - A conflict is merged again. The write never lands on a new object of the same name, and
///   never replaces a newer generation's result, or a field that has changed since the edit was made.
/// - `lastTransitionTime` moves only when a condition's stored status does.
/// - A change that follows from nothing but your own last write, or that keeps undoing another
///   writer's, is paced, and stored in the end.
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

/// What the clones of a writer share.
struct Shared {
    backend: Arc<Backend>,
    objects: Mutex<Objects>,
}

/// The objects that the writer was called with lately, by uid, each with the time of the last call.
struct Objects {
    by_uid: HashMap<String, (Instant, Arc<WrittenObject>)>,
    swept: Instant,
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
        Self(Arc::new(Shared { backend: Arc::new(Backend::new(client, name.into())), objects }))
    }

    /// Stores what `change` does to the status. `change` sees your own latest write, even if
    /// `object` is older. It may set `observedGeneration`, conditions and any other field.
    ///
    /// If another writer has changed one of those other fields meanwhile, nothing is stored, and
    /// the error is of the kind [`Contended`](WriteErrorKind::Contended).
    pub async fn update<K>(
        &self,
        object: &K,
        change: impl FnOnce(&mut K::Status),
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + HasStatus<Status: Serialize + DeserializeOwned + Default>,
    {
        let (meta, tracked) = (object.meta(), self.track(object, &())?);
        let copy = merge::fields_of(&object.status()).map_err(|error| tracked.target.malformed(&error))?;
        tracked.write(meta, copy, |edit, stored| edit.then_update(stored, meta.generation, change)).await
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
        let tracked = self.track(object, kind)?;
        let message = &Redactor::new().message(&seen.message);
        let fields =
            ConditionFields { type_, status: seen.status, reason: seen.reason.as_str(), message, generation };
        let entry = serde_json::to_value(ConditionEntry::new(fields, None, tracked.target.now().at));
        let copy = serde_json::to_value(object).and_then(|object| merge::fields_of(&object["status"]));
        let copy = copy.map_err(|error| tracked.target.malformed(&error))?;
        tracked.write(object.meta(), copy, |edit, _| Ok(edit.then_set(entry?, generation))).await
    }

    /// Publishes an event in the background. It never waits and never fails: past an object's share
    /// of events, or if the server refuses it, it is dropped. Needs `create` on `events.k8s.io` events.
    pub fn publish<K: Resource<DynamicType = ()>>(&self, object: &K, notice: Notice) {
        if let Ok(tracked) = self.track(object, &())
            && lock(&tracked.event_budget).take(object.meta().generation, tracked.target.now())
        {
            let note = Redactor::new().limit(NOTE_LIMIT).message(&notice.note);
            self.0.backend.events.publish(&tracked.target, Notice { note, ..notice });
        }
    }

    /// Stores what is [deferred](Written::Deferred), and waits a little for events. Call it before exiting.
    pub async fn flush(&self) -> Result<(), WriteError> {
        let objects: Vec<_> =
            lock(&self.0.objects).by_uid.values().map(|(_, object)| object.clone()).collect();
        let mut result = Ok(());
        for object in objects {
            result = result.and(object.flush().await);
        }
        self.0.backend.events.flush(Duration::from_secs(5)).await;
        result
    }

    fn track<K: Resource>(
        &self,
        object: &K,
        kind: &K::DynamicType,
    ) -> Result<Arc<WrittenObject>, WriteError> {
        let mut objects = lock(&self.0.objects);
        let now = Instant::now();
        if now - objects.swept > MEMORY / 10 {
            objects.by_uid.retain(|_, (used, object)| now - *used < MEMORY || Arc::strong_count(object) > 1);
            objects.swept = now;
        }
        if let Some((used, tracked)) = object.meta().uid.as_ref().and_then(|uid| objects.by_uid.get_mut(uid))
        {
            *used = now;
            return Ok(tracked.clone());
        }
        let target =
            Target::new(self.0.backend.clone(), ApiResource::erase::<K>(kind).into(), object.meta())?;
        let tracked = Arc::new(WrittenObject::new(target));
        objects.by_uid.insert(tracked.target.uid.clone(), (now, tracked.clone()));
        Ok(tracked)
    }
}

impl fmt::Debug for StatusWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusWriter").field("name", &self.0.backend.manager).finish_non_exhaustive()
    }
}
