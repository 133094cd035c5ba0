//! A pass's use of the watches: saying what it wants to hear of, and sparing requests whose answer is known.

use super::{address::Address, manifest::version_number, read::Metadata};
use crate::{
    reporter::{
        Pass, ReportedKind,
        context::ReporterContext,
        watches::{KindWatch, Known},
    },
    store::{lock, target::Target},
};
use kube::api::{ApiResource, ObjectMeta};
use std::{sync::Arc, time::Duration};

/// How often a pass comes for a kind that can't be watched.
const POLL: Duration = Duration::from_secs(10);

/// A request about a watched object. However it ends, what the watch has shown meanwhile is acted on.
pub(super) struct WatchedRequest<'a> {
    context: &'a ReporterContext,
    place: u64,
    answer: Option<Known>,
}

impl WatchedRequest<'_> {
    pub(super) fn applied(mut self, json: &Arc<str>, meta: &ObjectMeta, by: (Arc<Target>, u64)) {
        self.answer = version_number(meta).map(|version| Known {
            json: Some(json.clone()),
            version,
            applied: Some(by),
        });
    }

    pub(super) fn read(mut self, json: Option<&Arc<str>>) {
        let version = json
            .map_or(Some(0), |json| version_number(&serde_json::from_str::<Metadata>(json).ok()?.metadata));
        self.answer = version.map(|version| Known { json: json.cloned(), version, applied: None });
    }
}

impl Drop for WatchedRequest<'_> {
    fn drop(&mut self) {
        self.context.wake_all(self.context.named.end_request(self.place, self.answer.take()));
    }
}

impl<K: ReportedKind> Pass<K> {
    /// The watch on a kind, if the reporter has watches of its own and this one is up. If it is down, the pass polls.
    pub(super) async fn watch(&self, kind: &ApiResource, namespace: Option<&str>) -> Option<Arc<KindWatch>> {
        let context = &self.object.context;
        let watch = context.watches.as_ref()?.covering(context, kind, namespace);
        if watch.is_up().await {
            return Some(watch);
        }
        self.summary().poll_within(POLL);
        None
    }

    /// Has the parent woken when this object changes. Gives the watch that will see to it, if that is one of ours.
    pub(super) async fn subscribe(&self, address: &Address) -> Option<Arc<KindWatch>> {
        let (context, namespace) = (&self.object.context, address.namespace.as_deref());
        let is_new = !lock(&self.object.named).contains(&address.place);
        if is_new {
            let watch = context
                .watches
                .as_ref()
                .map(|watches| watches.covering(context, &address.resource, namespace).id);
            lock(&self.object.named).push(address.place);
            context.named.add(address.place, watch, &self.object.target);
        }
        self.watch(&address.resource, namespace).await
    }

    pub(super) fn begin_request(&self, address: &Address) -> WatchedRequest<'_> {
        self.object.context.named.begin_request(address.place);
        WatchedRequest { context: &self.object.context, place: address.place, answer: None }
    }

    /// Forgets the objects that earlier passes named, and this one did not.
    pub(in crate::reporter) fn forget_unnamed(&self, reached_its_end: bool) {
        let (object, mut summary) = (&self.object, self.summary());
        let is_named = |place: u64| summary.wanted.contains(&place) || summary.seen.contains_key(&place);
        let mut drops_a_child = false;
        for place in lock(&object.named).extract_if(.., |place| {
            let was_applied = !is_named(*place) && object.children.last(*place).is_some();
            drops_a_child |= was_applied && reached_its_end;
            // A pass that left early may just not have come to its children.
            !is_named(*place) && (reached_its_end || !was_applied)
        }) {
            object.context.named.remove(place, &object.target);
        }
        if reached_its_end {
            object.children.retain(is_named);
        }
        // The watch may not have shown that child yet when this pass pruned, and has taken it for an echo since.
        if drops_a_child {
            summary.poll_within(Duration::from_secs(1));
        }
    }
}
