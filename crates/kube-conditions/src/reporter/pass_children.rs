//! The calls of a pass on children and dependencies. They give Rust types to what `children` does.

use super::{
    kind::{Declared, ReportedKind},
    pass::Pass,
};
use crate::{
    cache::ObjectName,
    children::{Address, ChildOptions, Collection, Updates, parse},
    health::{Health, ObjectView, Verdict},
    model::{ConditionStatus, ConditionType, Observation},
    policy::{Failure, FailureClass},
};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
};
use serde::{Serialize, de::DeserializeOwned};

/// For one call. Many passes run at once, and each request needs a connection.
const MAX_CONCURRENT_APPLIES: usize = 8;

impl<K: ReportedKind> Pass<K> {
    /// Applies a child, lets its health count in this pass, and returns it as the server has it.
    ///
    /// It is a forced server-side apply under the operator's name, with a controller owner
    /// reference, in the parent's namespace unless the child names one. It needs `create`, `patch` and `get`.
    ///
    /// | The child | The pass |
    /// |---|---|
    /// | is `Healthy` or `Unknown` | is not affected |
    /// | is `Progressing`, `Degraded`, `Suspended` or `Terminating` | goes on, and counts as waiting: `ChildNotReady` |
    /// | is `Failed` | goes on, and counts as the terminal error `ChildFailed` |
    /// | is changed back by somebody each time | goes on, and counts as the retryable error `ChildContested` |
    /// | exists, and isn't this parent's | gets the terminal error `ChildNotOwned`. The object stays as it is |
    /// | is invalid | gets the terminal error `ChildRefused`. While the live one is being deleted, it waits instead |
    /// | is denied by RBAC, a policy or a webhook | gets the retryable error `ChildForbidden` |
    /// | can't be sent, on the third try | gets the retryable error `ChildUnavailable` |
    ///
    /// The values of a Secret are redacted from then on.
    pub async fn apply<C>(&self, child: &C) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        self.children.apply(child, &(), &ChildOptions::new(), Updates::Always).await
    }

    /// As [`apply`](Self::apply), with options.
    pub async fn apply_with<C>(&self, child: &C, options: ChildOptions) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        self.children.apply(child, &(), &options, Updates::Always).await
    }

    /// As [`apply`](Self::apply) for each child, eight at a time. Each is tried, and the gravest error is returned.
    pub async fn apply_all<C>(&self, children: &[C]) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        self.apply_all_with(children, ChildOptions::new()).await
    }

    /// As [`apply_all`](Self::apply_all), with options.
    pub async fn apply_all_with<C>(&self, children: &[C], options: ChildOptions) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        // Spare them all from `prune` first, in case this future is dropped before it has applied each.
        let addresses = Vec::from_iter(
            children.iter().filter_map(|child| Address::of(child, &(), self.children.parent()).ok()),
        );
        addresses.iter().for_each(|address| self.children.spare(address));
        // Wait for the kind's first list here. If each apply waited for it, they would resume in random order.
        if let Some(first) = addresses.first() {
            self.children.subscribe(first, &options).await;
        }
        let applies = Vec::from_iter(
            children.iter().map(|child| self.children.apply(child, &(), &options, Updates::Always)),
        );
        let mut results: Vec<_> = stream::iter(applies).buffered(MAX_CONCURRENT_APPLIES).collect().await;
        // The sort is stable, so the children stay in order, and the same error comes first each time.
        results.sort_by_key(|result| match result.as_ref().map_err(Failure::class) {
            Err(FailureClass::Terminal) => 0,
            Err(FailureClass::Retryable) => 1,
            Err(FailureClass::Waiting) | Ok(_) => 2,
        });
        results.into_iter().collect()
    }

    /// As [`apply_with`](Self::apply_with), for a kind that is known only at run time. A namespaced
    /// child has to name its namespace.
    pub async fn apply_dynamic(
        &self,
        child: &DynamicObject,
        kind: &ApiResource,
        options: ChildOptions,
    ) -> Result<DynamicObject, Failure> {
        self.children.apply(child, kind, &options, Updates::Always).await
    }

    /// Makes a child if there is none, never updates it, and returns the live one. It is for a generated password or key.
    ///
    /// An object of that name that a user has made is returned as it is, and stays theirs. One that
    /// something else controls, or that names another parent, is the terminal error `ChildNotOwned`.
    pub async fn create_once<C>(&self, child: &C) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        self.children.apply(child, &(), &ChildOptions::new(), Updates::Never).await
    }

    /// Reads an object as it lives: a child, to set conditions from it, or a dependency that is optional.
    ///
    /// A child that this pass has applied, or that refused its apply, costs no request. Anything
    /// else needs `get`, and is a dependency from then on, as with [`require`](Self::require).
    /// [`prune`](Self::prune) spares it. After `ChildNotOwned` it is `None`, since that object is no child.
    pub async fn get<C>(&self, name: impl Into<ObjectName>) -> Result<Option<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.get_as(name.into(), &()).await
    }

    /// As [`get`](Self::get), for a kind that is known only at run time. `namespace` is `None` for a cluster-scoped kind.
    pub async fn get_dynamic(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<DynamicObject>, Failure> {
        self.get_as(ObjectName { namespace: namespace.map(str::to_owned), name: name.to_owned() }, kind).await
    }

    async fn get_as<C: Resource<Scope: 'static> + DeserializeOwned>(
        &self,
        name: ObjectName,
        kind: &C::DynamicType,
    ) -> Result<Option<C>, Failure> {
        let read = async {
            let address = self.address_to_read::<C>(name, kind)?;
            self.children.get_unless_refused(&address).await?.map(|json| parse(&address, &json)).transpose()
        };
        self.children.note_failure(read.await)
    }

    /// The objects in the parent's namespace whose labels match, in the order of their names. Needs `list` and `watch`.
    ///
    /// They are dependencies: a match that comes, changes or goes sets off a pass, and a Secret's values are
    /// redacted. An empty selector matches all. A cluster-scoped parent gets those of all namespaces.
    pub async fn list<C>(&self, selector: &LabelSelector) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.list_in(self.children.parent().namespace.as_deref(), selector).await
    }

    /// As [`list`](Self::list), in this namespace, or with `None` in all.
    pub async fn list_in<C>(
        &self,
        namespace: Option<&str>,
        selector: &LabelSelector,
    ) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.list_as(&(), namespace, selector).await
    }

    /// As [`list_in`](Self::list_in), for a kind that is known only at run time.
    pub async fn list_dynamic(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
        selector: &LabelSelector,
    ) -> Result<Vec<DynamicObject>, Failure> {
        self.list_as(kind, namespace, selector).await
    }

    async fn list_as<C: Resource<Scope: 'static> + DeserializeOwned>(
        &self,
        kind: &C::DynamicType,
        namespace: Option<&str>,
        selector: &LabelSelector,
    ) -> Result<Vec<C>, Failure> {
        let list = async {
            let selected = self.children.selected(Collection::of::<C>(kind, namespace)?, selector).await?;
            selected.iter().map(|(address, json)| parse(address, json)).collect()
        };
        self.children.note_failure(list.await)
    }

    /// Reads an object that the parent depends on and doesn't own. Needs `get`.
    ///
    /// While it is missing, `?` ends the pass as waiting, with the reason `DependencyMissing`. A
    /// Secret's values are redacted from then on. A pass comes as soon as the object does: under a
    /// `Controller` that takes no wake-ups, give that [`dependents`](crate::StatusReporter::dependents).
    pub async fn require<C>(&self, name: impl Into<ObjectName>) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        let read = async {
            let address = self.address_to_read::<C>(name.into(), &())?;
            parse(&address, &self.children.require(&address).await?)
        };
        self.children.note_failure(read.await)
    }

    /// As [`require`](Self::require), and the pass also waits, with `DependencyNotReady`, until the object is `Healthy`.
    ///
    /// That is never terminal, since it is the dependency that must be mended.
    pub async fn require_healthy<C>(&self, name: impl Into<ObjectName>) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        let read = async {
            let address = self.address_to_read::<C>(name.into(), &())?;
            let json = self.children.require(&address).await?;
            self.children.ensure_healthy(&address, &json)?;
            parse(&address, &json)
        };
        self.children.note_failure(read.await)
    }

    /// The address of an object that the pass reads by name, which `prune` spares from now on.
    fn address_to_read<C: Resource<Scope: 'static>>(
        &self,
        name: ObjectName,
        kind: &C::DynamicType,
    ) -> Result<Address, Failure> {
        Address::named::<C>(name, kind, self.children.parent())
            .inspect(|address| self.children.spare(address))
    }

    /// The objects of a kind that the parent controls, by name, whoever made them. Needs `list` and `get`.
    ///
    /// It is for children that outlive the pass that applied them, such as a Job for each generation.
    pub async fn children<C>(&self) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        let collection = Collection::around::<C>(&(), self.children.parent());
        let listed = self.children.controlled(&collection).await;
        self.children.note_failure(
            listed.and_then(|all| all.iter().map(|(address, json)| parse(address, json)).collect()),
        )
    }

    /// Deletes a child, and in the background all that it owns. Only its name and namespace are read. Needs `get` and `delete`.
    ///
    /// One that is gone already is no error. One that isn't this parent's stays, and is the terminal error
    /// `ChildNotOwned`. For an optional child, and in a clean-up, use [`ensure_absent`](Self::ensure_absent).
    pub async fn delete<C: Resource<DynamicType = (), Scope: 'static>>(
        &self,
        child: &C,
    ) -> Result<(), Failure> {
        let address = Address::of(child, &(), self.children.parent())?;
        self.children.delete(&address).await
    }

    /// Makes sure that the parent has no child of this name. Needs `get` and `delete`.
    ///
    /// One that is the parent's is deleted, and the pass counts as waiting until it is gone. Somebody
    /// else's object of that name is left alone, and is no error.
    pub async fn ensure_absent<C>(&self, name: impl Into<ObjectName>) -> Result<(), Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static>,
    {
        self.ensure_absent_with::<C>(name, ChildOptions::new()).await
    }

    /// As [`ensure_absent`](Self::ensure_absent), for a child that was applied with these options.
    pub async fn ensure_absent_with<C>(
        &self,
        name: impl Into<ObjectName>,
        options: ChildOptions,
    ) -> Result<(), Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static>,
    {
        let address = Address::named::<C>(name.into(), &(), self.children.parent())?;
        self.children.ensure_absent(&address, &options).await
    }

    /// Deletes the children of this kind that the parent controls, this operator applied, and this pass has neither
    /// applied nor read by name. Call it after the last of those calls. Needs `list`, `get` and `delete`.
    ///
    /// It stores nothing, so it also finds what was removed from the spec while the operator was down.
    /// It deletes nothing if an apply or a dependency of this pass has failed, even if you went on.
    pub async fn prune<C: Resource<DynamicType = (), Scope: 'static>>(&self) -> Result<(), Failure> {
        self.children.prune(&Collection::around::<C>(&(), self.children.parent())).await
    }

    /// As [`prune`](Self::prune), for a kind that is known only at run time.
    pub async fn prune_dynamic(&self, kind: &ApiResource) -> Result<(), Failure> {
        self.children.prune(&Collection::around::<DynamicObject>(kind, self.children.parent())).await
    }

    /// Lets the health of an object that you read yourself count in this pass, as [`apply`](Self::apply) does.
    pub fn observe(&self, child: &(impl Resource + Serialize)) -> Verdict {
        self.children.observe(&ObjectView::of(child))
    }

    /// Sets a declared condition from one child: good if it is `Healthy`, else bad with its complaint.
    ///
    /// The reason is the child's [`Health`].
    pub fn mirror(&self, type_: Declared<K>, child: &(impl Resource + Serialize)) {
        let (verdict, complaint) = self.children.judge(&ObjectView::of(child));
        let is_good = (verdict.health() != Health::Unknown).then_some(complaint.is_none());
        self.set_with(
            observation(type_, is_good, verdict.health().as_str()),
            complaint.into_iter().collect(),
        );
    }

    /// Sets a declared condition from many children: good with the reason `AllReady` if none is
    /// unwell or unfinished, else bad with `NotAllReady` and a message like "2 of 5 not ready: …".
    pub fn summarize<'a, C: Resource + Serialize + 'a>(
        &self,
        type_: Declared<K>,
        children: impl IntoIterator<Item = &'a C>,
    ) {
        let all =
            Vec::from_iter(children.into_iter().map(|child| self.children.judge(&ObjectView::of(child)).1));
        let (count, complaints) = (all.len(), Vec::from_iter(all.into_iter().flatten()));
        let summary = match complaints.len() {
            0 => observation(type_, Some(true), "AllReady").message(format!("{count} of {count} ready")),
            unready => observation(type_, Some(false), "NotAllReady")
                .message(format!("{unready} of {count} not ready: ")),
        };
        self.set_with(summary, complaints);
    }
}

/// An observation whose status is the good or the bad one for the type's polarity. `None` gives `Unknown`.
fn observation<T: ConditionType>(type_: T, is_good: Option<bool>, reason: &str) -> Observation<T> {
    let declared = T::TYPES.iter().find(|declared| declared.name() == type_.as_ref());
    let good_is_true =
        declared.is_none_or(|declared| declared.polarity().good_status() == ConditionStatus::True);
    type_.is(is_good.map(|is_good| is_good == good_is_true), reason)
}
