//! Which objects the wait is about, as they come and go. No I/O: the clock is an argument.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::goal::{Goal, Judge, Standing, finished};
use crate::{
    cluster::{Change, Query},
    item::{Item, in_namespace, label},
    terminal::clean,
};

/// How long the place of an object that left a selection is kept for a successor.
const SUCCESSION: Duration = Duration::from_secs(3);

/// The feed, the namespace and the name.
type Key = (usize, String, String);

pub(super) struct Entry {
    pub(super) label: String,
    pub(super) standing: Standing,
    /// Whether it ran to its end, so that its removal changes nothing.
    is_finished: bool,
}

#[derive(Default)]
struct Feed {
    has_answered: bool,
    /// When each object left that may still be replaced.
    departures: Vec<Instant>,
}

pub(super) struct Tracker<'a> {
    judge: Judge<'a>,
    entries: BTreeMap<Key, Entry>,
    feeds: BTreeMap<usize, Feed>,
    pub(super) has_ever_matched: bool,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(judge: Judge<'a>) -> Self {
        Self { judge, entries: BTreeMap::new(), feeds: BTreeMap::new(), has_ever_matched: false }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(super) fn has_answered(&self, feed: usize) -> bool {
        self.feeds.get(&feed).is_some_and(|feed| feed.has_answered)
    }

    /// Whether an object that left may still get a successor.
    pub(super) fn has_vacancy(&self, now: Instant) -> bool {
        self.feeds.values().flat_map(|feed| &feed.departures).any(|left| *left + SUCCESSION > now)
    }

    /// Adds an object of a file, which never changes.
    pub(super) fn add_fixed(&mut self, item: &Item) {
        let entry = self.entry(item, true);
        self.has_ever_matched = true;
        self.entries.insert((self.entries.len(), String::new(), String::new()), entry);
    }

    pub(super) fn update(&mut self, feed: usize, query: &Query, changes: &[Change], now: Instant) {
        let is_first = !std::mem::replace(&mut self.feeds.entry(feed).or_default().has_answered, true);
        let for_delete = self.judge.args.goal == Goal::Delete;
        if is_first {
            for name in &query.names {
                let label = clean(&format!("{}/{name}", query.resource.kind)).into_owned()
                    + &in_namespace(query.namespace.as_deref());
                let standing = if for_delete {
                    Standing::Done("is gone".into())
                } else {
                    Standing::Blocked("does not exist yet".into())
                };
                let key = (feed, query.namespace.clone().unwrap_or_default(), name.clone());
                self.entries.insert(key, Entry { label, standing, is_finished: false });
            }
        }
        for change in changes {
            let (Change::Applied(item) | Change::Gone(item)) = change;
            let [_, _, namespace, name] = item.identity();
            let (key, is_gone) = ((feed, namespace, name), matches!(change, Change::Gone(_)));
            self.has_ever_matched = true;
            if for_delete {
                self.await_deletion(key, item, is_gone, is_first);
            } else if query.names.is_empty() {
                self.update_member(key, item, is_gone, now);
            } else {
                self.update_named(key, item, is_gone);
            }
        }
    }

    /// Only what was there at first is waited for. One made again under the same name is another object.
    fn await_deletion(&mut self, key: Key, item: &Item, is_gone: bool, is_first: bool) {
        let is_awaited =
            self.entries.get(&key).is_some_and(|entry| matches!(entry.standing, Standing::Blocked(_)));
        if is_first || is_awaited {
            let standing = if is_gone { Standing::Done("is gone".into()) } else { self.judge.standing(item) };
            self.entries.insert(key, Entry { label: label(&item.object), standing, is_finished: false });
        }
    }

    fn update_named(&mut self, key: Key, item: &Item, is_gone: bool) {
        let is_leaving = is_gone || item.object.is_deleting();
        if is_leaving && self.entries.get(&key).is_some_and(|entry| entry.is_finished) {
            return;
        }
        let mut entry = self.entry(item, true);
        if is_gone && !entry.is_finished {
            entry.standing = Standing::Blocked("was deleted, and has not been made again".into());
        }
        self.entries.insert(key, entry);
    }

    fn update_member(&mut self, key: Key, item: &Item, is_gone: bool, now: Instant) {
        let entry = self.entry(item, false);
        // A StatefulSet makes a Pod's successor only when that Pod is gone.
        let holds_its_place = || {
            !is_gone
                && item
                    .field::<Vec<Value>>(&["metadata", "ownerReferences"])
                    .iter()
                    .any(|owner| owner["kind"] == "StatefulSet")
        };
        let stays = entry.is_finished || !(is_gone || item.object.is_deleting()) || holds_its_place();
        let departures = &mut self.feeds.entry(key.0).or_default().departures;
        if stays {
            if self.entries.insert(key, entry).is_none() {
                departures.pop();
            }
        } else if self.entries.remove(&key).is_some() {
            departures.push(now);
        }
    }

    /// A Pod counts as finished only if it was named: in a selection, its controller may replace it.
    fn entry(&self, item: &Item, is_named: bool) -> Entry {
        let can_finish = self.judge.args.goal != Goal::Delete && (is_named || !item.is("", "Pod"));
        let ended = can_finish.then(|| finished(item)).flatten();
        let standing = self.judge.standing(ended.as_ref().unwrap_or(item));
        let is_finished = ended.is_some() && !matches!(standing, Standing::Blocked(_));
        Entry { label: label(&item.object), standing, is_finished }
    }
}
