//! The children of one pass: what its calls share, and how they send a request.

use super::{
    address::{Address, Collection},
    decide::ParentDeletion,
    live::{LiveObject, version_of},
    memory::ChildMemory,
    options::ChildOptions,
    ownership::{self, Ownership},
    secrets,
    summary::ChildSummary,
};
use crate::{
    cache::{Availability, Cached, KindWatch},
    model::names::reason,
    policy::Failure,
    store::{WriteErrorKind, api, lock, target::Target},
};
use kube::core::{Selector, request};
use serde::de::IgnoredAny;
use std::{
    sync::{Arc, Mutex, MutexGuard, atomic::Ordering},
    time::Duration,
};

/// How often a pass comes for something that nothing watches.
pub(super) const POLL: Duration = Duration::from_secs(10);

/// The parent as it was when the pass began.
#[derive(Clone, Default)]
pub(crate) struct ParentState {
    pub(crate) generation: i64,
    pub(crate) is_deleting: bool,
    pub(crate) is_paused: bool,
    /// No pass has stored a status yet, so its children are unlikely to exist.
    pub(crate) is_new: bool,
    /// The reason and the message of `Synced`, if that is for this generation.
    pub(crate) synced: Option<(String, String)>,
}

/// One pass's way to children and dependencies. Its calls may run side by side.
pub(crate) struct Children {
    pub(super) memory: Arc<ChildMemory>,
    pub(super) state: ParentState,
    /// Never locked over an `await`.
    summary: Mutex<ChildSummary>,
}

/// What a pass needs to know of the parent before it acts on its own judgement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParentCheck {
    /// `--cascade=orphan` has not just taken the owner reference that we are about to put back.
    IsLive,
    /// What an outdated spec doesn't want may be what the present one does.
    IsUnchanged,
}

impl Children {
    pub(crate) fn new(memory: Arc<ChildMemory>, state: ParentState) -> Self {
        Self { memory, state, summary: Mutex::default() }
    }

    pub(crate) fn parent(&self) -> &Target {
        &self.memory.parent
    }

    pub(super) fn manager(&self) -> &str {
        &self.parent().backend.manager
    }

    pub(crate) fn summary(&self) -> MutexGuard<'_, ChildSummary> {
        lock(&self.summary)
    }

    pub(super) fn ownership(
        &self,
        address: &Address,
        live: &LiveObject,
        options: &ChildOptions,
    ) -> Ownership {
        Ownership::of(&live.meta, address, self.parent(), options.remote.is_some())
    }

    pub(super) fn parent_deletion(&self) -> ParentDeletion {
        match self.state.is_deleting {
            false => ParentDeletion::None,
            true if self.memory.is_orphaning.load(Ordering::SeqCst) => ParentDeletion::KeepsChildren,
            true => ParentDeletion::WithChildren,
        }
    }

    /// Keeps `prune` away from it.
    pub(crate) fn spare(&self, address: &Address) {
        self.summary().spared.insert(address.clone());
    }

    /// From now on the pass deletes nothing that it doesn't name.
    pub(crate) fn mark_failed(&self) {
        self.summary().has_failed = true;
    }

    /// An author may go on after an error. A kind that isn't installed is the one good reason to.
    pub(crate) fn note_failure<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.inspect_err(|failure| {
            self.summary().has_failed |= failure.api_status().is_none_or(|status| status.code != 404)
        })
    }

    /// Has the parent woken when this object changes. A pass does so before its request, so that it misses nothing.
    pub(crate) async fn subscribe(
        &self,
        address: &Address,
        options: &ChildOptions,
    ) -> Option<Arc<KindWatch>> {
        self.summary().subscribed.insert(address.clone());
        if options.remote.is_some() {
            return None;
        }
        let watch =
            self.memory.context.cache.covering(&address.kind, address.name.namespace.as_deref()).await;
        self.memory.with(address, |known| {
            if !known.subscription.as_ref().is_some_and(|it| it.is_to(&watch)) {
                known.subscription = Some(watch.subscribe(Some(&address.name), &self.memory.subscriber));
            }
        });
        self.poll_if_down(&watch);
        Some(watch)
    }

    pub(super) async fn subscribe_to_all(
        &self,
        collection: &Collection,
        selector: Option<&Selector>,
    ) -> Arc<KindWatch> {
        self.summary().collections.insert(collection.clone());
        let watch =
            self.memory.context.cache.covering(&collection.kind, collection.namespace.as_deref()).await;
        let known = &mut self.memory.lock().collections;
        if !known.get(collection).is_some_and(|it| it.is_to(&watch)) {
            let subscription = match selector {
                Some(selector) => {
                    watch.select(collection.namespace.clone(), selector.clone(), &self.memory.subscriber)
                }
                None => watch.subscribe(None, &self.memory.subscriber),
            };
            known.insert(collection.clone(), subscription);
        }
        self.poll_if_down(&watch);
        watch
    }

    fn poll_if_down(&self, watch: &KindWatch) {
        if matches!(watch.availability(), Availability::Down | Availability::Forbidden) {
            self.summary().poll_within(POLL);
        }
    }

    /// Ends the subscriptions of earlier passes that this one has not renewed.
    pub(crate) fn forget_unnamed(&self, reached_its_end: bool) {
        let mut memory = self.memory.lock();
        let summary = self.summary();
        // A pass that left early may just not have come to its children.
        memory.objects.retain(|address, known| {
            let is_child = known.applied.is_some() || known.replaced_for.is_some();
            summary.subscribed.contains(address) || (is_child && !reached_its_end)
        });
        memory
            .collections
            .retain(|collection, _| summary.collections.contains(collection) || !reached_its_end);
    }

    /// Notes what is at an address, for the rest of this pass. A Secret's values are redacted, whoever put them there.
    pub(super) fn see(&self, address: &Address, json: Option<Arc<str>>) {
        if address.is_secret()
            && let Some(Ok(secret)) = json.as_deref().map(serde_json::from_str)
        {
            self.hide_values(address, &secret);
        }
        self.summary().seen.insert(address.clone(), json);
    }

    pub(super) fn hide_values(&self, address: &Address, secret: &serde_json::Value) {
        let set = self.memory.context.secrets.intern(secrets::values(secret).collect());
        self.summary().secrets.extend(set.map(|set| (address.seen_from(self.parent()), set)));
    }

    /// The objects as the library's messages name them, such as `StatefulSet orders`.
    pub(crate) fn names(&self) -> Vec<String> {
        let (summary, parent) = (self.summary(), self.parent());
        let of_object = |address: &Address| {
            let annotations =
                [false, true].map(|without_owner| ownership::annotation(parent, address, without_owner));
            [address.to_string(), address.seen_from(parent)].into_iter().chain(annotations)
        };
        let objects = summary.subscribed.iter().flat_map(of_object);
        objects.chain(summary.other_names.iter().cloned()).chain([parent.to_string()]).collect()
    }

    pub(super) fn ensure_not_paused(&self) -> Result<(), Failure> {
        match self.state.is_paused {
            true => Err(Failure::waiting(reason::PAUSED, "no child is changed while its parent is paused")),
            false => Ok(()),
        }
    }

    /// Each request about a child is safe to repeat, and one lost reply must not make `Synced` False.
    pub(super) async fn send(
        &self,
        request: Result<api::Request, request::Error>,
        options: &ChildOptions,
    ) -> kube::Result<Arc<str>> {
        let backend = &self.parent().backend;
        let api = options.remote.as_ref().map_or(&*backend.api, |remote| remote.api());
        Ok(Box::pin(api.send_idempotent(request, &*backend.clock)).await?.into())
    }

    /// Runs a request whose reply is the object, or its absence, and gives the reply to the cache.
    pub(super) async fn cache_reply(
        &self,
        address: &Address,
        watch: Option<&KindWatch>,
        request: impl Future<Output = kube::Result<Option<Arc<str>>>>,
    ) -> kube::Result<Option<Arc<str>>> {
        let pending = watch.map(|watch| (watch.begin_request(&address.name), is_up(watch)));
        let reply = request.await?;
        if let Some((pending, true)) = pending {
            pending.end(match reply.clone().map(|json| (version_of(&json).parse(), json)) {
                Some((Ok(version), json)) => Cached::Present { json, version },
                Some((Err(_), _)) => Cached::Unknown,
                None => Cached::Absent,
            });
        }
        Ok(reply)
    }

    /// Reads the parent afresh, since the pass's copy comes from a watch that may lag.
    pub(super) async fn check_parent(&self, check: ParentCheck) -> Result<(), Failure> {
        match Box::pin(self.parent().read::<Option<IgnoredAny>>()).await.map(|parent| parent.metadata) {
            Ok(parent)
                if parent.deletion_timestamp.is_some() == self.state.is_deleting
                    && !parent.is_paused()
                    && (check == ParentCheck::IsLive || parent.generation == Some(self.state.generation)) =>
            {
                Ok(())
            }
            Err(error) if error.kind() != WriteErrorKind::Gone && !error.is_transient() => Err(error.into()),
            Ok(_) | Err(_) => {
                self.summary().needs_retry = true;
                let message = "no child is deleted or taken back until the spec is known to be current";
                Err(Failure::waiting(reason::PROGRESSING, message))
            }
        }
    }
}

pub(super) fn is_up(watch: &KindWatch) -> bool {
    watch.availability() == Availability::Up
}

/// What the cache says, as far as it can be relied on.
pub(super) fn cached(address: &Address, watch: Option<&KindWatch>) -> Cached {
    watch.filter(|watch| is_up(watch)).map(|watch| watch.get(&address.name)).unwrap_or_default()
}
