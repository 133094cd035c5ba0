//! What is known of the objects of one kind, and which parents a change wakes. No I/O.

use super::name::ObjectName;
use kube::{
    api::ObjectMeta,
    core::{Selector, SelectorExt},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Newer than any version that we know.
const UNKNOWN_VERSION: u64 = u64::MAX;

/// A parent that wants to hear of changes. Two subscribers are the same only if they are one allocation.
pub(super) type Subscriber = Arc<ObjectName>;

/// Names a subscription by label: its namespace unless it covers all, and a serial number.
pub(super) type SelectionKey = (Option<String>, u64);

/// What the cache says of one object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Cached {
    #[default]
    Unknown,
    Absent,
    Present {
        json: Arc<str>,
        version: u64,
    },
}

/// An object as a list or an event shows it.
pub(super) struct Sighting {
    pub(super) name: ObjectName,
    /// `None` on a server whose versions are no numbers.
    pub(super) version: Option<u64>,
    /// `None` unless it exists, and an object of the parents' kind controls it.
    pub(super) controlled: Option<Controlled>,
}

/// What the watch last showed of an object that a parent controls.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Controlled {
    pub(super) parent: ObjectName,
    pub(super) parent_uid: Arc<str>,
    pub(crate) version: String,
    /// This operator applied it, and it is not being deleted.
    pub(crate) is_applied_and_live: bool,
}

/// The objects of one kind that passes have named or that parents control. It keeps nothing of any other.
///
/// A pass subscribes before it sends its request, so no change after that request goes unheard.
#[derive(Default)]
pub(super) struct KindState {
    named: BTreeMap<ObjectName, Named>,
    controlled: ControlledIndex,
    /// The parents that prune or list the kind, by the address of the subscriber.
    kind_subscribers: BTreeMap<usize, Subscriber>,
    /// The parents that want to hear of each object with certain labels.
    selections: BTreeMap<SelectionKey, (Selector, Subscriber)>,
    selections_made: u64,
    listing: Listing,
}

/// One object that some parent has named, whether or not it exists.
#[derive(Default)]
struct Named {
    subscribers: Vec<Subscriber>,
    cached: Cached,
    /// Our requests about it that are on their way, and the newest version that the watch has shown meanwhile.
    requests: u32,
    seen_meanwhile: Option<u64>,
}

#[derive(Default)]
struct ControlledIndex {
    by_name: BTreeMap<Arc<ObjectName>, Controlled>,
    by_parent_uid: BTreeSet<(Arc<str>, Option<Arc<ObjectName>>)>,
}

/// A list that is still coming in.
#[derive(Default)]
struct Listing {
    /// Of the named objects.
    versions: BTreeMap<ObjectName, Option<u64>>,
    controlled: ControlledIndex,
}

impl Cached {
    /// That of an absent object is 0, so that any event outdates it.
    fn version(&self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Absent => Some(0),
            Self::Present { version, .. } => Some(*version),
        }
    }
}

impl KindState {
    /// `None`: to the kind as a whole.
    pub(super) fn subscribe(&mut self, name: Option<&ObjectName>, parent: &Subscriber) {
        let Some(name) = name else {
            self.kind_subscribers.insert(Arc::as_ptr(parent).addr(), parent.clone());
            return;
        };
        let subscribers = &mut self.named.entry(name.clone()).or_default().subscribers;
        subscribers.reserve_exact(usize::from(subscribers.is_empty()));
        subscribers.push(parent.clone());
    }

    pub(super) fn unsubscribe(&mut self, name: Option<&ObjectName>, parent: &Subscriber) {
        let Some(name) = name else {
            self.kind_subscribers.remove(&Arc::as_ptr(parent).addr());
            return;
        };
        let Some(named) = self.named.get_mut(name) else { return };
        if let Some(at) = named.subscribers.iter().position(|known| Arc::ptr_eq(known, parent)) {
            named.subscribers.swap_remove(at);
        }
        if named.subscribers.is_empty() {
            self.named.remove(name);
        }
    }

    pub(super) fn select(
        &mut self,
        namespace: Option<String>,
        selector: Selector,
        parent: &Subscriber,
    ) -> SelectionKey {
        self.selections_made += 1;
        let key = (namespace, self.selections_made);
        self.selections.insert(key.clone(), (selector, parent.clone()));
        key
    }

    pub(super) fn unselect(&mut self, key: &SelectionKey) {
        self.selections.remove(key);
    }

    /// The parents that select this object, and haven't named it yet. The others hear of it by its name.
    pub(super) fn newly_selecting(&self, object: &ObjectMeta) -> Vec<Subscriber> {
        if self.selections.is_empty() {
            return Vec::new();
        }
        let (has_named, no_labels) = (self.subscribers_of(&ObjectName::of(object)), BTreeMap::new());
        let within =
            |namespace: Option<String>| self.selections.range((namespace.clone(), 0)..=(namespace, u64::MAX));
        let selections =
            within(None).chain(object.namespace.clone().into_iter().flat_map(|it| within(Some(it))));
        selections
            .map(|(_, selection)| selection)
            .filter(|(selector, parent)| {
                selector.matches(object.labels.as_ref().unwrap_or(&no_labels)) && !has_named.contains(parent)
            })
            .map(|(_, parent)| parent.clone())
            .collect()
    }

    pub(super) fn subscribers_of(&self, name: &ObjectName) -> Vec<Subscriber> {
        self.named.get(name).map(|named| named.subscribers.clone()).unwrap_or_default()
    }

    pub(super) fn all_subscribers(&self) -> Vec<Subscriber> {
        let of_objects = self.named.values().flat_map(|named| &named.subscribers);
        let selecting = self.selections.values().map(|(_, parent)| parent);
        distinct(of_objects.chain(self.kind_subscribers.values()).chain(selecting).cloned())
    }

    pub(super) fn get(&self, name: &ObjectName) -> Cached {
        self.named.get(name).map(|named| named.cached.clone()).unwrap_or_default()
    }

    pub(super) fn forget_contents(&mut self) {
        self.named.values_mut().for_each(|named| named.cached = Cached::Unknown);
    }

    pub(super) fn controlled(&self, name: &ObjectName, parent_uid: &str) -> Option<Controlled> {
        self.controlled.by_name.get(name).filter(|it| &*it.parent_uid == parent_uid).cloned()
    }

    pub(super) fn all_controlled(&self, parent_uid: &str) -> Vec<(ObjectName, Controlled)> {
        let ControlledIndex { by_name, by_parent_uid } = &self.controlled;
        let from_first = by_parent_uid.range((Arc::from(parent_uid), None)..);
        let names =
            from_first.take_while(|(uid, _)| &**uid == parent_uid).filter_map(|(_, name)| name.as_deref());
        names.filter_map(|name| Some((name.clone(), by_name.get(name)?.clone()))).collect()
    }

    pub(super) fn begin_request(&mut self, name: &ObjectName) {
        if let Some(named) = self.named.get_mut(name) {
            named.cached = Cached::Unknown;
            named.requests += 1;
        }
    }

    /// Keeps the reply, unless the watch has shown something newer meanwhile. Gives the parents to wake.
    pub(super) fn end_request(&mut self, name: &ObjectName, reply: Cached) -> Vec<Subscriber> {
        let Some(named) = self.named.get_mut(name) else { return Vec::new() };
        let is_outdated = named.seen_meanwhile > reply.version();
        named.cached = if is_outdated { Cached::Unknown } else { reply };
        named.requests = named.requests.saturating_sub(1);
        if named.requests == 0 {
            named.seen_meanwhile = None;
        }
        if is_outdated { named.subscribers.clone() } else { Vec::new() }
    }

    /// Takes in an event. Gives the parents to wake.
    pub(super) fn on_event(&mut self, Sighting { name, version, controlled }: Sighting) -> Vec<Subscriber> {
        let named = self.named.get_mut(&name);
        // A parent that hasn't named its child may have to prune it, or may list it.
        let is_named_by =
            |parent| named.as_ref().is_some_and(|it| it.subscribers.iter().any(|it| **it == parent));
        let parent =
            controlled.as_ref().map(|it| it.parent.clone()).filter(|parent| !is_named_by(parent.clone()));
        let mut woken =
            named.map(|named| named.on_change(version.unwrap_or(UNKNOWN_VERSION))).unwrap_or_default();
        woken.extend(parent.map(Arc::new));
        self.controlled.set(name, controlled);
        woken
    }

    pub(super) fn begin_list(&mut self) {
        self.listing = Listing::default();
    }

    pub(super) fn on_listed(&mut self, Sighting { name, version, controlled }: Sighting) {
        if self.named.contains_key(&name) {
            self.listing.versions.insert(name.clone(), version);
        }
        self.listing.controlled.set(name, controlled);
    }

    /// All that the list doesn't confirm counts as changed. Gives the parents to wake.
    pub(super) fn end_list(&mut self) -> Vec<Subscriber> {
        let Listing { versions, controlled } = std::mem::take(&mut self.listing);
        let mut woken = Vec::new();
        for (name, named) in &mut self.named {
            let listed = versions.get(name).copied().unwrap_or(Cached::Absent.version());
            if listed.is_none() || listed != named.cached.version() {
                woken.append(&mut named.on_change(UNKNOWN_VERSION));
            }
        }
        let is_new = |(name, now): &(&Arc<ObjectName>, &Controlled)| {
            !self.named.contains_key(&***name) && self.controlled.by_name.get(*name) != Some(now)
        };
        woken.extend(controlled.by_name.iter().filter(is_new).map(|(_, it)| Arc::new(it.parent.clone())));
        self.controlled = controlled;
        distinct(woken)
    }
}

fn distinct(subscribers: impl IntoIterator<Item = Subscriber>) -> Vec<Subscriber> {
    BTreeSet::from_iter(subscribers).into_iter().collect()
}

impl Named {
    fn on_change(&mut self, version: u64) -> Vec<Subscriber> {
        // The event of our own apply often comes before its reply, so the end of the request decides.
        if self.requests > 0 {
            self.seen_meanwhile = self.seen_meanwhile.max(Some(version));
        }
        if self.cached.version() < Some(version) {
            self.cached = Cached::Unknown;
        }
        // Where several parents have named it, what one of them knows is still news to the others.
        let is_news = (self.requests == 0 && self.cached == Cached::Unknown) || self.subscribers.len() > 1;
        if is_news { self.subscribers.clone() } else { Vec::new() }
    }
}

impl ControlledIndex {
    fn set(&mut self, name: ObjectName, controlled: Option<Controlled>) {
        if let Some((name, former)) = self.by_name.remove_entry(&name) {
            self.by_parent_uid.remove(&(former.parent_uid, Some(name)));
        }
        if let Some(controlled) = controlled {
            let name = Arc::new(name);
            self.by_parent_uid.insert((controlled.parent_uid.clone(), Some(name.clone())));
            self.by_name.insert(name, controlled);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subscribed() -> (KindState, ObjectName) {
        let (mut state, name) = (KindState::default(), ObjectName::from("child"));
        state.subscribe(Some(&name), &Arc::new("parent".into()));
        (state, name)
    }

    fn at(version: u64) -> Sighting {
        Sighting { name: "child".into(), version: Some(version), controlled: None }
    }

    fn reply(version: u64) -> Cached {
        Cached::Present { json: "{}".into(), version }
    }

    #[test]
    fn the_event_of_our_own_write_wakes_nobody_whichever_comes_first() {
        let (mut state, name) = subscribed();
        state.begin_request(&name);
        assert_eq!((state.on_event(at(5)), state.end_request(&name, reply(5))), (vec![], vec![]));
        state.begin_request(&name);
        assert_eq!((state.end_request(&name, reply(6)), state.on_event(at(6))), (vec![], vec![]));
        assert_eq!(state.get(&name), reply(6));
    }

    #[test]
    fn a_reply_that_the_watch_has_overtaken_is_not_kept() {
        let (mut state, name) = subscribed();
        state.begin_request(&name);
        state.on_event(at(6));
        assert_eq!((state.end_request(&name, reply(5)).len(), state.get(&name)), (1, Cached::Unknown));
    }

    #[test]
    fn a_new_list_wakes_a_parent_only_if_its_child_differs() {
        for (listed, woken) in [(Some(5), 0), (Some(7), 1), (Some(3), 1), (None, 1)] {
            let (mut state, name) = subscribed();
            state.begin_request(&name);
            state.end_request(&name, reply(5));
            state.begin_list();
            listed.into_iter().for_each(|version| state.on_listed(at(version)));
            assert_eq!(state.end_list().len(), woken, "{listed:?}");
        }
    }
}
