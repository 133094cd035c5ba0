//! The calls of the status writer.

use super::{
    KeyedEntry, KeyedList, Written,
    conditions::ConditionEdit,
    edit::Edit,
    fields::Closure,
    list::{ListEdit, WantedEntry},
    registry::Registry,
};
use crate::{
    model::{ConditionEntry, ConditionFields, Observation, is_valid_type},
    policy::Notice,
    redact::Redactor,
    store::{Backend, WriteError, WriteErrorKind, lock, merge, target::Target, version::Version},
};
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject},
    core::object::HasStatus,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{fmt, sync::Arc, time::Duration};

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
pub struct StatusWriter {
    /// All clones share it.
    registry: Arc<Registry>,
    /// `None`: the default one.
    redactor: Option<Arc<Redactor>>,
}

impl StatusWriter {
    /// `name` is the operator's, for managed fields and events.
    pub fn new(client: Client, name: impl Into<String>) -> Self {
        Self { registry: Arc::new(Registry::new(Backend::new(client, name.into()))), redactor: None }
    }

    /// A clone that hides `redactor`'s secrets in the conditions and events that it writes.
    ///
    /// Make one in each reconcile that reads a Secret. In the closures of [`edit`](Self::edit) and [`update`](Self::update),
    /// pass each text through [`Redactor::message`] yourself unless it goes to `status.conditions`.
    #[must_use]
    pub fn with_redactor(&self, redactor: Redactor) -> Self {
        Self { registry: self.registry.clone(), redactor: Some(Arc::new(redactor)) }
    }

    /// Stores what `change` does to the status. `change` sees your own latest write, even if
    /// `object` is older. It may set `observedGeneration`, conditions and any other field.
    ///
    /// If another writer has changed one of those other fields meanwhile, nothing is stored, and
    /// the error is of the kind [`Contended`](WriteErrorKind::Contended). [`edit`](Self::edit) runs its closure again instead.
    pub async fn update<K>(
        &self,
        object: &K,
        change: impl FnOnce(&mut K::Status),
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + HasStatus<Status: Serialize + DeserializeOwned + Default>,
    {
        let (meta, tracked) = (object.meta(), self.registry.track(object, &())?);
        let copy = merge::fields_of(&object.status()).map_err(|error| tracked.target.malformed(&error))?;
        let mut change = Some(change);
        let mut made = Edit::default();
        let extend = |deferred: &Edit, stored: &Version<_>| {
            if let Some(change) = change.take() {
                made = deferred.then_update(
                    &stored.status,
                    meta.generation,
                    Closure::RunsOnce,
                    self.redactor.as_deref(),
                    change,
                )?;
            }
            Ok(made.clone())
        };
        tracked.write(meta, copy, extend).await
    }

    /// Stores what `change` does to the status of any object, and runs it again on the fresh status after a conflict.
    ///
    /// `S` is the status type, a struct with an `Option` for each field that you write, or a `serde_json::Value`. What it
    /// doesn't know stays whole, unless you remove a field that holds it. `change` may run several times, also on a status that has its effect already.
    ///
    /// ```no_run
    /// use k8s_openapi::api::core::v1::{LoadBalancerStatus, Service, ServiceStatus};
    ///
    /// # async fn example(writer: kube_conditions::StatusWriter, service: Service, balancer: LoadBalancerStatus) -> Result<(), kube_conditions::WriteError> {
    /// writer.edit(&service, |status: &mut ServiceStatus| status.load_balancer = Some(balancer.clone())).await?;
    /// # Ok(()) }
    /// ```
    pub async fn edit<K, S>(&self, object: &K, change: impl FnMut(&mut S)) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + Serialize,
        S: Serialize + DeserializeOwned + Default,
    {
        self.edit_as(object, &(), change).await
    }

    /// As [`edit`](Self::edit), for a kind that is known only at run time, such as a `DynamicObject`.
    pub async fn edit_dynamic<K, S>(
        &self,
        object: &K,
        kind: &ApiResource,
        change: impl FnMut(&mut S),
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ApiResource> + Serialize,
        S: Serialize + DeserializeOwned + Default,
    {
        self.edit_as(object, kind, change).await
    }

    async fn edit_as<K: Resource + Serialize, S: Serialize + DeserializeOwned + Default>(
        &self,
        object: &K,
        kind: &K::DynamicType,
        mut change: impl FnMut(&mut S),
    ) -> Result<Written, WriteError> {
        let (meta, tracked) = (object.meta(), self.registry.track(object, kind)?);
        let copy = status_of(object, &tracked.target)?;
        let extend = |deferred: &Edit, stored: &Version<_>| {
            let redactor = self.redactor.as_deref();
            deferred.then_update(&stored.status, meta.generation, Closure::RunsAgain, redactor, &mut change)
        };
        tracked.write(meta, copy, extend).await
    }

    /// Makes `entries` all of your entries in a list such as a route's `status.parents`. Yours that are not among them go.
    ///
    /// Other controllers' entries stay whole and in order. Call it also when you have none, to withdraw the
    /// last one. `object`'s type must have the status in it, but needn't be able to read all of that.
    ///
    /// If the list has no room for a new entry, the rest is stored, and the error is of the kind
    /// [`ListFull`](WriteErrorKind::ListFull).
    ///
    /// ```no_run
    /// use kube_conditions::{KeyedEntry, KeyedList, Observation};
    ///
    /// # async fn example<K>(writer: kube_conditions::StatusWriter, route: K, our_parents: Vec<serde_json::Value>) -> Result<(), kube_conditions::WriteError>
    /// # where K: kube::Resource<DynamicType = ()> + serde::Serialize {
    /// let accepted = Observation::new("Accepted", true, "Accepted");
    /// let entries = our_parents.iter().map(|parent| KeyedEntry::new(parent).set(accepted.clone()));
    /// writer.set_entries(&route, KeyedList::parents("example.com/gateway"), entries).await?;
    /// # Ok(()) }
    /// ```
    pub fn set_entries<'a, K, I>(
        &'a self,
        object: &'a K,
        list: KeyedList,
        entries: I,
    ) -> impl Future<Output = Result<Written, WriteError>> + use<'a, K, I>
    where
        K: Resource<DynamicType = ()> + Serialize,
        I: IntoIterator<Item = KeyedEntry>,
    {
        // Collected now, so that the future holds none of the iterator's closures, which rustc can't always prove `Send`.
        self.set_entries_as(object, &(), list, Vec::from_iter(entries))
    }

    /// As [`set_entries`](Self::set_entries), for a kind that is known only at run time, such as a `DynamicObject`.
    pub fn set_entries_dynamic<'a, K, I>(
        &'a self,
        object: &'a K,
        kind: &'a ApiResource,
        list: KeyedList,
        entries: I,
    ) -> impl Future<Output = Result<Written, WriteError>> + use<'a, K, I>
    where
        K: Resource<DynamicType = ApiResource> + Serialize,
        I: IntoIterator<Item = KeyedEntry>,
    {
        self.set_entries_as(object, kind, list, Vec::from_iter(entries))
    }

    async fn set_entries_as<K: Resource + Serialize>(
        &self,
        object: &K,
        kind: &K::DynamicType,
        list: KeyedList,
        entries: Vec<KeyedEntry>,
    ) -> Result<Written, WriteError> {
        let (meta, tracked) = (object.meta(), self.registry.track(object, kind)?);
        let wanted = entries.into_iter().map(|entry| self.wanted(entry, meta.generation, &tracked.target));
        let list = ListEdit::new(list, wanted.collect::<Result<_, _>>()?, meta.namespace.clone());
        let copy = status_of(object, &tracked.target)?;
        tracked.write(meta, copy, |deferred, _| Ok(deferred.then_list(list.clone(), meta.generation))).await
    }

    fn wanted(
        &self,
        entry: KeyedEntry,
        generation: Option<i64>,
        target: &Target,
    ) -> Result<WantedEntry, WriteError> {
        let KeyedEntry { key, fields, conditions, unset, error } = entry;
        if let Some(error) = error {
            return Err(WriteError::new(
                WriteErrorKind::Malformed,
                format!("an entry for {target} is no JSON: {error}"),
            ));
        }
        let set = conditions
            .iter()
            .map(|observation| self.condition(observation, generation, target))
            .collect::<Result<_, _>>()?;
        let conditions = ConditionEdit::nested(set, unset.into_iter().map(Value::from).collect());
        Ok(WantedEntry { key, fields, conditions })
    }

    /// Sets one condition on any object, Pods and Nodes included, and touches nothing else.
    pub async fn set_condition<K>(
        &self,
        object: &K,
        observation: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        self.set(object, &(), observation, object.meta().generation).await
    }

    /// As [`set_condition`](Self::set_condition), with no `observedGeneration`, for what no edit of the spec can undo.
    ///
    /// A Job that runs once sets an `external` gate with this. Otherwise the reporter would wait for it after each edit.
    pub async fn set_condition_for_all_generations<K>(
        &self,
        object: &K,
        observation: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        self.set(object, &(), observation, None).await
    }

    /// As [`set_condition`](Self::set_condition), for a kind that is known only at run time.
    pub async fn set_condition_dynamic(
        &self,
        object: &DynamicObject,
        kind: &ApiResource,
        observation: Observation<impl AsRef<str>>,
    ) -> Result<Written, WriteError> {
        self.set(object, kind, observation, object.metadata.generation).await
    }

    async fn set<K: Resource + Serialize>(
        &self,
        object: &K,
        kind: &K::DynamicType,
        observation: Observation<impl AsRef<str>>,
        generation: Option<i64>,
    ) -> Result<Written, WriteError> {
        let (meta, tracked) = (object.meta(), self.registry.track(object, kind)?);
        let condition = self.condition(&observation, generation, &tracked.target)?;
        let copy = status_of(object, &tracked.target)?;
        tracked
            .write(meta, copy, |deferred, _| Ok(deferred.then_set(condition.clone(), meta.generation)))
            .await
    }

    /// `observation` as a valid and redacted condition, with the present time as its `lastTransitionTime`.
    fn condition(
        &self,
        observation: &Observation<impl AsRef<str>>,
        generation: Option<i64>,
        target: &Target,
    ) -> Result<Value, WriteError> {
        let type_ = observation.type_();
        if !is_valid_type(type_) {
            let message = format!(
                "{type_:?} is no condition type: one looks like `Available` or `example.com/Available`"
            );
            return Err(WriteError::new(WriteErrorKind::Refused, message));
        }
        let message = &self.redactor().message(&observation.message);
        let fields = ConditionFields {
            type_,
            status: observation.status,
            reason: observation.reason.as_str(),
            message,
            generation,
        };
        serde_json::to_value(ConditionEntry::new(fields, None, target.now().at))
            .map_err(|error| target.malformed(&error))
    }

    fn redactor(&self) -> Arc<Redactor> {
        self.redactor.clone().unwrap_or_default()
    }

    /// Publishes an event in the background. It never waits and never fails: past an object's share
    /// of events, or if the server refuses it, it is dropped. Needs `create` on `events.k8s.io` events.
    pub fn publish<K: Resource<DynamicType = ()>>(&self, object: &K, notice: Notice) {
        if let Ok(tracked) = self.registry.track(object, &())
            && lock(&tracked.event_budget).take(object.meta().generation, tracked.target.now())
        {
            tracked.target.publish(notice.redacted(&self.redactor()));
        }
    }

    /// Stores what is [deferred](Written::Deferred), and waits a little for events. Call it before exiting.
    pub async fn flush(&self) -> Result<(), WriteError> {
        let mut result = Ok(());
        for object in self.registry.all() {
            result = result.and(object.flush().await);
        }
        self.registry.backend.events.flush(Duration::from_secs(5)).await;
        result
    }
}

/// The status of the caller's copy.
fn status_of(object: &impl Serialize, target: &Target) -> Result<merge::Fields, WriteError> {
    let status = serde_json::to_value(object).and_then(|object| merge::fields_of(&object["status"]));
    status.map_err(|error| target.malformed(&error))
}

impl fmt::Debug for StatusWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusWriter").field("name", &self.registry.backend.manager).finish_non_exhaustive()
    }
}
