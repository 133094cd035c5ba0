//! One watch on one kind of children or dependencies.

use super::{metadata::SlimObject, probe::Source};
use crate::{
    reporter::{
        children::{self, kind_id, place},
        context::ReporterContext,
    },
    store::{lock, target::Target},
};
use futures::StreamExt;
use kube::{
    api::{ApiResource, ObjectMeta},
    runtime::watcher::{self, Event, watcher},
};
use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};
use tokio::{sync::watch, time::timeout};

/// How long a pass waits for the first list. After that it goes on, and polls until the list is there.
const WAIT_FOR_LIST: Duration = Duration::from_secs(5);
/// `kubectl apply` copies a whole Secret or ConfigMap into its metadata, and a page is held whole.
const SMALL_PAGE: u32 = 20;

/// What passes need of one watch. The passes and the watch's task share it.
pub(in crate::reporter) struct KindWatch {
    pub(in crate::reporter) id: u64,
    kind_id: u64,
    /// `None` until the first list has come or failed.
    is_up: watch::Sender<Option<bool>>,
    /// What objects of the reporter's kind control, by the owner's uid.
    controlled: Mutex<ByOwner>,
}

type ByOwner = HashMap<String, Vec<Controlled>>;

/// An object that a parent controls, as a cache last had it.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::reporter) struct Controlled {
    pub(in crate::reporter) namespace: Option<String>,
    pub(in crate::reporter) name: String,
    pub(in crate::reporter) uid: String,
    /// This operator applied it, as far as the cache knows, and it is not being deleted.
    pub(in crate::reporter) may_be_pruned: bool,
}

/// A list that is still coming in.
#[derive(Default)]
struct Listing {
    /// Of the objects that somebody has named, by place.
    versions: HashMap<u64, u64>,
    controlled: ByOwner,
}

impl Controlled {
    pub(in crate::reporter) fn of(meta: &ObjectMeta, manager: &str) -> Self {
        // The author's store may have dropped the managed fields.
        let is_ours = meta.managed_fields.is_none() || children::is_applied_by(meta, manager);
        Self {
            namespace: meta.namespace.clone(),
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            may_be_pruned: is_ours && meta.deletion_timestamp.is_none(),
        }
    }
}

impl KindWatch {
    pub(super) fn new(id: u64, kind: &ApiResource) -> Self {
        Self {
            id,
            kind_id: kind_id(&kind.group, &kind.plural),
            is_up: watch::Sender::new(None),
            controlled: Mutex::default(),
        }
    }

    /// Whether a change from now on will be heard.
    pub(in crate::reporter) async fn is_up(&self) -> bool {
        if let Some(is_up) = *self.is_up.borrow() {
            return is_up;
        }
        let mut state = self.is_up.subscribe();
        Box::pin(timeout(WAIT_FOR_LIST, state.wait_for(Option::is_some))).await.ok();
        // No later call waits again.
        self.is_up.send_modify(|is_up| *is_up = is_up.or(Some(false)));
        *self.is_up.borrow() == Some(true)
    }

    pub(in crate::reporter) fn controlled_by(&self, owner: &str) -> Vec<Controlled> {
        lock(&self.controlled).get(owner).cloned().unwrap_or_default()
    }

    pub(in crate::reporter) fn disown(&self, owner: &str, uid: &str) {
        remove(&mut lock(&self.controlled), owner, uid);
    }

    pub(super) async fn run(self: Arc<Self>, source: Source, context: Weak<ReporterContext>) {
        let mut config = watcher::Config::default();
        if source.kind.group.is_empty() && ["secrets", "configmaps"].contains(&source.kind.plural.as_str()) {
            config = config.page_size(SMALL_PAGE);
        }
        source.until_watchable(false, || self.go_down(&context)).await;
        loop {
            let mut events = pin!(watcher(source.api::<SlimObject>(&source.kind), config.clone()));
            let mut listing = Listing::default();
            while let Some(event) = events.next().await {
                source.note(&event, || self.go_down(&context)).await;
                let Some(context) = context.upgrade() else { return };
                match event {
                    Ok(Event::Init) => listing = Listing::default(),
                    Ok(Event::InitApply(object)) => self.list(&context, &mut listing, &object.0),
                    Ok(Event::InitDone) => self.end_list(&context, std::mem::take(&mut listing)),
                    Ok(Event::Apply(object)) => self.hear(&context, &object.0, true),
                    Ok(Event::Delete(object)) => self.hear(&context, &object.0, false),
                    // Only a new list tells us that the watch is up again.
                    Err(_) => break,
                }
            }
        }
    }

    /// From now on passes poll, and each needs a pass to learn so.
    fn go_down(&self, context: &Weak<ReporterContext>) {
        if self.is_up.send_replace(Some(false)) == Some(true)
            && let Some(context) = context.upgrade()
        {
            context.wake_all(context.named.reconcile_with_list(self.id, None));
        }
    }

    fn list(&self, context: &ReporterContext, listing: &mut Listing, meta: &ObjectMeta) {
        let place = self.place_of(meta);
        if context.named.is_named(place) {
            listing.versions.insert(place, children::version_number(meta).unwrap_or(u64::MAX));
        }
        if let Some(owner) =
            children::controller(meta).filter(|owner| children::is_of_kind(owner, &context.resource))
        {
            insert(&mut listing.controlled, &owner.uid, Controlled::of(meta, &context.backend.manager));
        }
    }

    fn end_list(&self, context: &ReporterContext, listing: Listing) {
        *lock(&self.controlled) = listing.controlled;
        // The passes that wait for a first list have read nothing yet.
        if self.is_up.send_replace(Some(true)).is_some() {
            context.wake_all(context.named.reconcile_with_list(self.id, Some(&listing.versions)));
        }
    }

    fn hear(&self, context: &ReporterContext, meta: &ObjectMeta, exists: bool) {
        let owner = children::controller(meta).filter(|owner| children::is_of_kind(owner, &context.resource));
        match owner {
            Some(owner) if exists => insert(
                &mut lock(&self.controlled),
                &owner.uid,
                Controlled::of(meta, &context.backend.manager),
            ),
            Some(owner) => self.disown(&owner.uid, meta.uid.as_deref().unwrap_or_default()),
            None => {}
        }
        // An event doesn't name the owner that an object has lost.
        let is_former = |parent: &&Arc<Target>| owner.is_none_or(|owner| owner.uid != parent.uid);
        for former in context.named.parents(self.place_of(meta)).iter().filter(is_former) {
            self.disown(&former.uid, meta.uid.as_deref().unwrap_or_default());
        }
        match (context.named.hear(self.place_of(meta), children::version_number(meta)), owner) {
            (Some(parents), _) => context.wake_all(parents),
            // It may have to be pruned.
            (None, Some(owner)) => {
                let namespace = meta.namespace.as_deref().filter(|_| context.is_namespaced);
                context.wakeups.wake_by_name(namespace, &owner.name);
            }
            (None, None) => {}
        }
    }

    fn place_of(&self, meta: &ObjectMeta) -> u64 {
        place(self.kind_id, meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default())
    }
}

fn insert(by_owner: &mut ByOwner, owner: &str, child: Controlled) {
    let children = by_owner.entry(owner.to_owned()).or_insert_with(|| Vec::with_capacity(1));
    children.retain(|known| (&known.name, &known.namespace) != (&child.name, &child.namespace));
    children.push(child);
}

fn remove(by_owner: &mut ByOwner, owner: &str, uid: &str) {
    let Some(children) = by_owner.get_mut(owner) else { return };
    children.retain(|child| child.uid != uid);
    if children.is_empty() {
        by_owner.remove(owner);
    }
}
