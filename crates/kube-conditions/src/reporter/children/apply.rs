//! Applying children, and sparing the request where it would change nothing.

use super::{
    ChildOptions,
    address::{Address, INVALID_CHILD, hash},
    applied::Applied,
    manifest,
    read::parse,
    send::Expected,
};
use crate::{
    model::HasCommonStatus,
    policy::{Failure, FailureClass},
    reporter::{
        Pass, ReportedKind,
        watches::{KindWatch, Known},
    },
};
use futures::{StreamExt, stream};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::sync::Arc;

/// For one call. Many passes run at once, and each request needs a connection.
const MAX_CONCURRENT_APPLIES: usize = 8;

/// One child that is ready to be sent. It lives for one apply.
pub(super) struct Child<'a> {
    pub(super) address: Address,
    pub(super) manifest: Value,
    pub(super) options: &'a ChildOptions,
}

impl<K: ReportedKind> Pass<K> {
    /// Applies a child, lets its health count in this pass, and returns it as the server has it.
    ///
    /// It is a forced server-side apply under the operator's name, with a controller owner
    /// reference, in the parent's namespace unless the child names one. It needs `patch` and
    /// `create`, and should have `get`.
    ///
    /// | The child | The pass |
    /// |---|---|
    /// | is refused as invalid | gets a terminal error; while the live one is being deleted, it waits instead |
    /// | is controlled by another parent | gets a terminal error, and leaves the child as it is |
    /// | is refused otherwise | gets a retryable error; after a 5xx or a lost reply, only on the third try |
    /// | is `Healthy` or `Unknown` | is not affected |
    /// | is `Progressing`, `Degraded`, `Suspended` or `Terminating` | goes on, and counts as waiting |
    /// | is `Failed` | goes on, and counts as a terminal error |
    ///
    /// An error skips the rest of your closure, so set your conditions in [`finally`](Self::finally).
    /// The values of a Secret are redacted from then on.
    pub async fn apply<C>(&mut self, child: &C) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        self.apply_one(child, &ChildOptions::new()).await
    }

    /// As [`apply`](Self::apply), with options.
    pub async fn apply_with<C>(&mut self, child: &C, options: ChildOptions) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        self.apply_one(child, &options).await
    }

    /// As [`apply`](Self::apply) for each child, eight at a time. Each is tried, and the gravest error is returned.
    ///
    /// It takes `&self`, so calls for several kinds can run side by side in a `try_join!`.
    pub async fn apply_all<C>(&self, children: &[C]) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        self.apply_all_with(children, ChildOptions::new()).await
    }

    /// As [`apply_all`](Self::apply_all), with options.
    pub async fn apply_all_with<C>(&self, children: &[C], options: ChildOptions) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        // If this future is dropped half-way, the children that it never came to must not look unwanted.
        let addresses = children.iter().filter_map(|child| Address::of(child, &(), &self.object.target).ok());
        self.summary().wanted.extend(addresses.map(|address| address.place));
        let applies: Vec<_> = children.iter().map(|child| self.apply_one(child, &options)).collect();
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
        &mut self,
        child: &DynamicObject,
        kind: &ApiResource,
        options: ChildOptions,
    ) -> Result<DynamicObject, Failure> {
        let applied = async {
            let child = self.prepare(child, kind, &options)?;
            let (applied, reply) = match self.watch_child(&child).await {
                Some(watch) => self.apply_watched(&child, &watch).await?,
                None => self.apply_on_server(&child, self.expected(&child.address, None), |_, _| {}).await?,
            };
            self.count_health(&child, &reply).await;
            Ok(applied)
        };
        self.note_failure(applied.await)
    }

    async fn apply_one<C>(&self, child: &C, options: &ChildOptions) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let applied = async {
            let child = self.prepare(child, &(), options)?;
            let (applied, text) = if let Some(watch) = self.watch_child(&child).await {
                self.apply_watched(&child, &watch).await?
            } else if let Some(known) = self.unchanged(&child)? {
                known
            } else {
                let expected = self.expected(
                    &child.address,
                    self.stored::<C>(&child.address, options).as_ref().map(|it| it.as_deref().map(C::meta)),
                );
                let keep_reply = |applied: &mut _, reply: &_| self.keep_reply::<C>(&child, applied, reply);
                Box::pin(self.apply_on_server(&child, expected, keep_reply)).await?
            };
            self.count_health(&child, &text).await;
            Ok(applied)
        };
        self.note_failure(applied.await)
    }

    fn prepare<'a, C>(
        &self,
        child: &C,
        kind: &C::DynamicType,
        options: &'a ChildOptions,
    ) -> Result<Child<'a>, Failure>
    where
        C: Resource<Scope: 'static> + Serialize,
    {
        let address = Address::of(child, kind, &self.object.target)?;
        self.summary().wanted.insert(address.place);
        if self.start.deleting && !options.without_owner {
            let message = format!(
                "{address} is not applied: a child of an object that is being deleted would hold that up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let manifest = manifest::build(child, &address, &self.object.target, options)?;
        if address.is_secret() {
            self.summary().secrets.extend(manifest::secrets(&manifest));
        }
        Ok(Child { address, manifest, options })
    }

    async fn watch_child(&self, child: &Child<'_>) -> Option<Arc<KindWatch>> {
        if child.options.remote.is_none() { self.subscribe(&child.address).await } else { None }
    }

    /// Sends nothing if the watch has shown no change since this same manifest was applied.
    async fn apply_watched<C: Resource + DeserializeOwned>(
        &self,
        child: &Child<'_>,
        watch: &KindWatch,
    ) -> Result<(C, Arc<str>), Failure> {
        let (address, manifest) = (&child.address, hash(&child.manifest));
        if let Some(Known { json: Some(json), applied: Some((parent, last)), .. }) =
            self.object.context.named.known(address.place)
        {
            if last == manifest {
                return Ok((parse(address, &json)?, json));
            }
            // No owner reference settles this, and each apply would wake the other parent to undo it.
            if child.options.without_owner && !Arc::ptr_eq(&parent, &self.object.target) {
                return Err(Failure::retryable(
                    "ChildContested",
                    format!("{address} is applied differently by the {parent}"),
                ));
            }
        }
        let mut controlled = watch.controlled_by(&self.object.target.uid).into_iter();
        let listed = controlled
            .find(|it| it.name == address.name && it.namespace == address.namespace)
            .map(|it| it.uid);
        let expected = match (listed, self.object.children.last(address.place)) {
            _ if self.is_shared(address) => Expected::Unknown,
            (Some(uid), _) => Expected::Ours(uid),
            (None, Some(_)) => Expected::Unknown,
            (None, None) => Expected::Nothing,
        };
        let request = self.begin_request(address);
        let (applied, json): (C, _) = Box::pin(self.apply_on_server(child, expected, |_, _| {})).await?;
        request.applied(&json, applied.meta(), (self.object.target.clone(), manifest));
        Ok((applied, json))
    }

    /// The child and its JSON, if the author's store has the version that this same manifest last returned.
    fn unchanged<C>(&self, child: &Child<'_>) -> Result<Option<(C, Arc<str>)>, Failure>
    where
        C: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let Some(stored) = self.stored::<C>(&child.address, child.options) else { return Ok(None) };
        let last = self.object.children.last(child.address.place);
        let Some(last) = last.filter(|last| last.manifest == hash(&child.manifest)) else { return Ok(None) };
        Ok(match (last.reply_ahead_of(stored.as_deref().map(C::meta)), stored) {
            (_, Some(stored)) if last.is(stored.meta()) => {
                let text = serde_json::to_string(&*stored)?.into();
                Some((Arc::unwrap_or_clone(stored), text))
            }
            (Some(reply), _) => Some((parse(&child.address, &reply)?, reply)),
            (None, _) => None,
        })
    }

    async fn apply_on_server<C: Resource + DeserializeOwned>(
        &self,
        child: &Child<'_>,
        expected: Expected,
        keep_reply: impl FnOnce(&mut Applied, &Arc<str>),
    ) -> Result<(C, Arc<str>), Failure> {
        let (children, address) = (&self.object.children, &child.address);
        if child.options.remote.is_some() {
            let reply = self.send_apply(child, Expected::Anything).await?;
            return Ok((parse(address, &reply)?, reply));
        }
        let _in_flight = children.begin_apply(&address.name);
        // A request whose reply is lost may change the child, and the store may not show that yet.
        children.forget(address.place);
        let reply = self.send_apply(child, expected).await?;
        let typed: C = parse(address, &reply)?;
        let mut applied = Applied::new(address.place, hash(&child.manifest), typed.meta());
        keep_reply(&mut applied, &reply);
        children.remember(applied);
        self.summary().applied.push((address.kind_id(), address.object_name()));
        Ok((typed, reply))
    }

    /// The belief that is likeliest to cost one request only. `stored` is what the author's store has, if there is one.
    fn expected(&self, address: &Address, stored: Option<Option<&ObjectMeta>>) -> Expected {
        let is_first_pass = self.stored.common().observed_generation().is_none();
        match (self.object.children.last(address.place), stored) {
            _ if self.is_shared(address) => Expected::Unknown,
            (_, Some(Some(meta))) if manifest::is_controlled_by(meta, &self.object.target) => {
                Expected::Ours(meta.uid.clone().unwrap_or_default())
            }
            (_, Some(Some(_))) => Expected::Unknown,
            (Some(last), _) => Expected::Ours(last.uid),
            (None, Some(None)) => Expected::Nothing,
            (None, None) if is_first_pass => Expected::Nothing,
            (None, None) => Expected::Unknown,
        }
    }

    /// Whether another parent has named it too. A uid then proves too little, since it stays when the owner changes.
    fn is_shared(&self, address: &Address) -> bool {
        self.object.context.named.parents(address.place).len() > 1
    }

    fn keep_reply<C: Resource<DynamicType = ()> + Clone + 'static>(
        &self,
        child: &Child<'_>,
        applied: &mut Applied,
        reply: &Arc<str>,
    ) {
        if !child.options.without_owner && self.reporter.0.child_stores.has_filter::<C>() {
            let stored = self.stored::<C>(&child.address, child.options).flatten();
            applied.keep_reply(reply, stored.as_deref().map(C::meta));
        }
    }

    pub(in crate::reporter) fn mark_failed(&self) {
        self.summary().has_failed = true;
    }

    /// An author may go on after an error. A kind that isn't installed is the one good reason to.
    pub(super) fn note_failure<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.inspect_err(|failure| {
            self.summary().has_failed |= failure.api_status().is_none_or(|status| status.code != 404)
        })
    }
}
