//! Which objects the wait is about, as they come and go. It does no I/O.
//!
//! Each change costs time for the objects that it is about, and not for all that are waited for.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    rc::Rc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    FailOn,
    finding::Finding,
    grace::{Grace, ObservedAt},
    judge::{Judge, Outcome, Standing, finished},
};
use crate::{
    cause::{Fields, Id},
    cluster::{Change, Query},
    item::Item,
};

/// After an object leaves the selection, the wait goes on for this long in case a replacement is created.
const SUCCESSION: Duration = Duration::from_secs(3);

/// The feed, the namespace and the name.
pub(super) type Key = (usize, String, String);

pub(super) struct Entry {
    pub(super) fields: Fields,
    pub(super) standing: Standing,
    pub(super) finding: Finding,
    /// The object, unless it doesn't exist, or is done and needs no look below it.
    item: Option<Rc<Item>>,
    generation: Option<i64>,
    /// Whether it ran to its end, so that its removal changes nothing.
    is_finished: bool,
    /// Whether it says that it is done, and counts so only while a look below it finds no fault.
    needs_verifying: bool,
    /// The time that is left to the object itself, and to the causes behind it.
    own_grace: Grace,
    causes_grace: Grace,
}

impl Entry {
    fn absent(id: Id, outcome: Outcome, text: &str) -> Self {
        Self {
            fields: Fields::missing(id),
            standing: Standing::new(outcome, text),
            finding: Finding::default(),
            item: None,
            generation: None,
            is_finished: false,
            needs_verifying: false,
            own_grace: Grace::default(),
            causes_grace: Grace::default(),
        }
    }

    /// Safe to show.
    pub(super) fn sentence(&self) -> String {
        let Standing { text, advice, .. } = &self.standing;
        let is_unverified =
            self.needs_verifying && self.standing.outcome == Outcome::Blocked && !self.finding.has_fault;
        let finding =
            if is_unverified { ", but what is below it has not been read yet" } else { &self.finding.text };
        format!("{} {text}{finding}{advice}", self.fields.id().label())
    }

    /// Whether the object itself has been Degraded for too long.
    fn is_overdue(&mut self, seen: ObservedAt) -> bool {
        let degraded = self.standing.degradation.map(|persistence| (self.fields.id(), persistence));
        self.own_grace.update(degraded.into_iter(), seen).is_some()
    }

    fn fail(&mut self, judge: &Judge<'_>) {
        self.standing.outcome = Outcome::Failed;
        self.standing.advice =
            self.item.as_ref().map(|item| judge.advice_on_failure(item)).unwrap_or_default();
    }

    /// Whether it is this object at this generation, so that what was found for one holds for the other.
    fn is_at(&self, id: &Id, generation: Option<i64>) -> bool {
        self.fields.id().uid() == id.uid() && self.generation == generation
    }
}

pub(super) struct Tracker<'a> {
    judge: Judge<'a>,
    /// The kind and name of the manifests that are Helm's hooks.
    hooks: HashSet<(String, String)>,
    entries: BTreeMap<Key, Entry>,
    blocked: BTreeSet<Key>,
    failed: BTreeSet<Key>,
    /// The entries that need verifying, and below which the last look found no fault.
    verified: BTreeSet<Key>,
    /// The blocked entries whose sentence has changed since `take_changed`.
    changed: BTreeSet<Key>,
    answered: HashSet<usize>,
    /// For each feed, when each object left that may still be replaced.
    departures: HashMap<usize, Vec<Instant>>,
    /// When an object last became done, or got a new generation while it was.
    pub(super) last_arrival: Option<Instant>,
    pub(super) has_ever_matched: bool,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(judge: Judge<'a>, hooks: HashSet<(String, String)>) -> Self {
        Self {
            judge,
            hooks,
            entries: BTreeMap::new(),
            blocked: BTreeSet::new(),
            failed: BTreeSet::new(),
            verified: BTreeSet::new(),
            changed: BTreeSet::new(),
            answered: HashSet::new(),
            departures: HashMap::new(),
            last_arrival: None,
            has_ever_matched: false,
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(super) fn blocked(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.blocked.iter().map(|key| &self.entries[key])
    }

    pub(super) fn failed(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.failed.iter().map(|key| &self.entries[key])
    }

    /// The objects to find causes for: those that have failed, or else those that block or may come to.
    pub(super) fn unexplained(&self) -> impl Iterator<Item = (Key, Rc<Item>)> {
        let keys: Vec<_> = if self.failed.is_empty() {
            self.blocked.union(&self.verified).collect()
        } else {
            self.failed.iter().collect()
        };
        let is_awaited = |item: &&Rc<Item>| !self.judge.args.is_for_delete() || item.object.is_deleting();
        keys.into_iter().filter_map(move |key| {
            Some((key.clone(), self.entries[key].item.as_ref().filter(is_awaited)?.clone()))
        })
    }

    /// The sentences of the blocked objects that have changed since the last call.
    pub(super) fn take_changed(&mut self) -> Vec<String> {
        std::mem::take(&mut self.changed).iter().map(|key| self.entries[key].sentence()).collect()
    }

    /// Whether an object that left may still get a successor.
    pub(super) fn has_vacancy(&self, now: Instant) -> bool {
        self.departures.values().filter_map(|times| times.last()).any(|left| *left + SUCCESSION > now)
    }

    /// When the first grace ends, which takes a look to act on.
    pub(super) fn first_end_of_grace(&self) -> Option<Instant> {
        self.blocked()
            .flat_map(|entry| [&entry.own_grace, &entry.causes_grace])
            .filter_map(Grace::first_end)
            .min()
    }

    /// Adds an object of a file, which never changes.
    pub(super) fn add_fixed(&mut self, item: Item, now: Instant) -> Key {
        let (key, entry) =
            ((self.entries.len(), String::new(), String::new()), self.entry(&Rc::new(item), true));
        self.has_ever_matched = true;
        self.insert(key.clone(), entry, now);
        key
    }

    /// Attaches what was found for an object at a generation, unless the entry has moved on meanwhile.
    pub(super) fn explain(
        &mut self,
        key: &Key,
        id: &Id,
        generation: Option<i64>,
        mut finding: Finding,
        now: Instant,
    ) {
        let seen = self.observed_at(now);
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.is_at(id, generation)) else {
            return;
        };
        let Some(item) = &entry.item else { return };
        match entry.standing.outcome {
            Outcome::Blocked if entry.needs_verifying && !finding.has_fault => {
                entry.standing.outcome = Outcome::Done;
                self.blocked.remove(key);
                self.changed.remove(key);
                self.verified.insert(key.clone());
                self.last_arrival = Some(now);
            }
            Outcome::Done if entry.needs_verifying && finding.has_fault => {
                entry.standing.outcome = Outcome::Blocked;
                self.verified.remove(key);
                self.blocked.insert(key.clone());
            }
            _ => {}
        }
        if entry.needs_verifying && !finding.has_fault {
            finding.text.clear();
        }
        let (args, is_blocked) = (self.judge.args, entry.standing.outcome == Outcome::Blocked);
        let can_fail = args.fail_on == FailOn::Degraded && !args.is_for_delete() && !item.awaits_retry();
        let failures = if can_fail { &finding.failures[..] } else { &[] };
        let overdue = entry.causes_grace.update(failures.iter().map(|it| (&it.id, it.persistence)), seen);
        let overdue = failures.iter().find(|failure| Some(&failure.id) == overdue);
        if is_blocked && (overdue.is_some() || entry.is_overdue(seen)) {
            if let Some(failure) = overdue {
                finding.text = failure.text.to_string();
            }
            entry.fail(&self.judge);
            self.blocked.remove(key);
            self.changed.remove(key);
            self.failed.insert(key.clone());
        } else if is_blocked && finding.text != entry.finding.text {
            self.changed.insert(key.clone());
        }
        entry.finding = finding;
    }

    pub(super) fn update(&mut self, feed: usize, query: &Query, changes: &[Change], now: Instant) {
        let is_first = self.answered.insert(feed);
        if is_first {
            let namespace = query.namespace.clone().unwrap_or_default();
            for name in &query.names {
                let id = Id::new(&query.resource.api_version(), &query.resource.kind, &namespace, name, "");
                let entry = self.absent(id, "does not exist yet");
                self.insert((feed, namespace.clone(), name.clone()), entry, now);
            }
        }
        for change in changes {
            let (Change::Applied(item) | Change::Gone(item)) = change;
            let [_, _, namespace, name] = item.identity();
            let (key, is_gone) = ((feed, namespace, name), matches!(change, Change::Gone(_)));
            self.has_ever_matched = true;
            if self.judge.args.is_for_delete() {
                self.await_deletion(key, item, is_gone, is_first, now);
            } else if query.names.is_empty() {
                self.update_member(key, item, is_gone, now);
            } else {
                self.update_named(key, item, is_gone, now);
            }
        }
    }

    pub(super) fn forget(&mut self, feed: usize, item: &Item) {
        let [_, _, namespace, name] = item.identity();
        self.remove(&(feed, namespace, name));
    }

    /// The entry of an object that doesn't exist.
    fn absent(&self, id: Id, if_awaited: &str) -> Entry {
        if self.judge.args.is_for_delete() {
            Entry::absent(id, Outcome::Done, "is gone")
        } else if self.hooks.contains(&(id.kind().to_owned(), id.name().to_owned())) {
            // Helm makes a hook only for its event, such as a test, and may delete it afterwards.
            Entry::absent(id, Outcome::Done, "is a hook of Helm's, and does not exist")
        } else {
            Entry::absent(id, Outcome::Blocked, if_awaited)
        }
    }

    /// Only what was there at first is waited for. One made again under the same name is another object.
    fn await_deletion(&mut self, key: Key, item: &Rc<Item>, is_gone: bool, is_first: bool, now: Instant) {
        if is_first || self.blocked.contains(&key) {
            let entry = if is_gone { self.absent(Id::of(&item.object), "") } else { self.entry(item, false) };
            self.insert(key, entry, now);
        }
    }

    fn update_named(&mut self, key: Key, item: &Rc<Item>, is_gone: bool, now: Instant) {
        let is_leaving = is_gone || item.object.is_deleting();
        if is_leaving && self.entries.get(&key).is_some_and(|entry| entry.is_finished) {
            return;
        }
        let mut entry = self.entry(item, true);
        if is_gone && !entry.is_finished {
            entry = self.absent(Id::of(&item.object), "was deleted, and has not been made again");
        }
        self.insert(key, entry, now);
    }

    fn update_member(&mut self, key: Key, item: &Rc<Item>, is_gone: bool, now: Instant) {
        let entry = self.entry(item, false);
        // A StatefulSet makes a Pod's successor only when that Pod is gone.
        let holds_its_place = || {
            let owners = item.field::<Vec<Value>>(&["metadata", "ownerReferences"]);
            !is_gone && owners.iter().any(|owner| owner["kind"] == "StatefulSet")
        };
        let stays = entry.is_finished || !(is_gone || item.object.is_deleting()) || holds_its_place();
        let (feed, was_there) = (key.0, self.entries.contains_key(&key));
        if stays {
            self.insert(key, entry, now);
        } else {
            self.remove(&key);
        }
        if was_there && !stays {
            self.departures.entry(feed).or_default().push(now);
        } else if stays && !was_there {
            self.departures.get_mut(&feed).and_then(Vec::pop);
        }
    }

    /// A Pod counts as finished only if it was named: in a selection, its controller may replace it.
    fn entry(&self, item: &Rc<Item>, is_named: bool) -> Entry {
        let can_finish = !self.judge.args.is_for_delete() && (is_named || !item.is("", "Pod"));
        let ended = can_finish.then(|| finished(item)).flatten().map(Rc::new);
        let item = ended.as_ref().unwrap_or(item);
        let mut standing = self.judge.standing(item);
        let needs_verifying =
            standing.outcome == Outcome::Done && ended.is_none() && self.judge.needs_verifying(item);
        if needs_verifying {
            standing.outcome = Outcome::Blocked;
        }
        Entry {
            fields: Fields::of(item, Timestamp::now()),
            finding: Finding::default(),
            item: (standing.outcome != Outcome::Done).then(|| item.clone()),
            generation: item.object.generation(),
            needs_verifying,
            is_finished: ended.is_some() && standing.outcome != Outcome::Blocked,
            own_grace: Grace::default(),
            causes_grace: Grace::default(),
            standing,
        }
    }

    fn insert(&mut self, key: Key, mut entry: Entry, now: Instant) {
        let had_changed = self.changed.contains(&key);
        let old = self.remove(&key);
        let same = old.as_ref().filter(|old| old.is_at(entry.fields.id(), entry.generation));
        match (same, &old) {
            (Some(same), _) if same.standing.outcome != Outcome::Done => {
                (entry.own_grace, entry.causes_grace) = (same.own_grace.clone(), same.causes_grace.clone());
            }
            (_, Some(old)) if old.fields.id() == entry.fields.id() => entry.own_grace = Grace::restarted(),
            _ => {}
        }
        if entry.needs_verifying
            && same.is_some_and(|old| old.needs_verifying && old.standing.outcome == Outcome::Done)
        {
            entry.standing.outcome = Outcome::Done;
            self.verified.insert(key.clone());
        }
        if entry.is_overdue(self.observed_at(now)) {
            entry.fail(&self.judge);
        }
        match entry.standing.outcome {
            Outcome::Done if same.is_some_and(|old| old.standing.outcome == Outcome::Done) => {}
            Outcome::Done => self.last_arrival = Some(now),
            Outcome::Failed => _ = self.failed.insert(key.clone()),
            Outcome::Blocked => {
                // The cause stands until the next look.
                let same = same.filter(|old| old.needs_verifying == entry.needs_verifying);
                entry.finding = same.map(|old| old.finding.clone()).unwrap_or_default();
                let is_unverified = entry.needs_verifying && !entry.finding.has_fault;
                if !is_unverified && (had_changed || old.is_none_or(|old| old.sentence() != entry.sentence()))
                {
                    self.changed.insert(key.clone());
                }
                self.blocked.insert(key.clone());
            }
        }
        self.entries.insert(key, entry);
    }

    fn observed_at(&self, at: Instant) -> ObservedAt {
        ObservedAt { at, clock: Timestamp::now(), is_final: self.judge.args.objects.local }
    }

    fn remove(&mut self, key: &Key) -> Option<Entry> {
        for keys in [&mut self.blocked, &mut self.failed, &mut self.verified, &mut self.changed] {
            keys.remove(key);
        }
        self.entries.remove(key)
    }
}
