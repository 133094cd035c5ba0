//! The stored parents and ConfigMaps, their watches, and the garbage collector.

use super::judge::Judge;
use futures::channel::mpsc;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) const PARENTS: &str = "parents";
pub(super) const CONFIG_MAPS: &str = "configmaps";

/// A kind's plural, and a name.
pub(super) type Key = (&'static str, String);

pub(super) struct Cluster {
    pub(super) objects: BTreeMap<Key, Value>,
    pub(super) judge: Judge,
    pub(super) version: u64,
    /// How many the operator has sent, apart from watches.
    pub(super) requests: usize,
    /// Every watch event so far, with its kind and version.
    events: Vec<(&'static str, u64, Value)>,
    watchers: Vec<(&'static str, mpsc::UnboundedSender<Value>)>,
}

pub(super) fn finalizers(object: &Value) -> Vec<Value> {
    object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default()
}

/// The uid of its owner, or null.
pub(super) fn owner(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]["uid"]
}

pub(super) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

impl Cluster {
    pub(super) fn new(judge: Judge) -> Self {
        Self {
            objects: BTreeMap::new(),
            judge,
            version: 1,
            requests: 0,
            events: Vec::new(),
            watchers: Vec::new(),
        }
    }

    pub(super) fn get(&self, kind: &'static str, name: &str) -> Option<Value> {
        self.objects.get(&(kind, name.into())).cloned()
    }

    pub(super) fn all(&self, kind: &str) -> Vec<Value> {
        self.objects.iter().filter(|((its, _), _)| *its == kind).map(|(_, object)| object.clone()).collect()
    }

    /// Stores a new version, and gives it. One that is being deleted goes with its last finalizer.
    pub(super) fn put(&mut self, kind: &'static str, mut object: Value) -> Value {
        let key = (kind, object["metadata"]["name"].as_str().unwrap().to_owned());
        if self.objects.get(&key) == Some(&object) {
            return object;
        }
        self.version += 1;
        let meta = &mut object["metadata"];
        meta["resourceVersion"] = self.version.to_string().into();
        meta["namespace"] = "shop".into();
        if meta["uid"].is_null() {
            meta["uid"] = format!("uid-{}", self.version).into();
        }
        let type_ = if is_deleting(&object) && finalizers(&object).is_empty() {
            self.objects.remove(&key);
            "DELETED"
        } else {
            self.objects.insert(key, object.clone());
            "MODIFIED"
        };
        self.judge.log(format_args!("{type_} {object}"));
        let event = json!({"type": type_, "object": object});
        self.watchers.retain(|(its, watcher)| *its != kind || watcher.unbounded_send(event.clone()).is_ok());
        self.events.push((kind, self.version, event));
        object
    }

    pub(super) fn edit(&mut self, kind: &'static str, name: &str, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.get(kind, name) {
            change(&mut object);
            self.put(kind, object);
        }
    }

    /// `finalizer` is `orphan` or `foregroundDeletion`, or `None` for a deletion in the background.
    pub(super) fn delete(&mut self, kind: &'static str, mut object: Value, finalizer: Option<&str>) -> Value {
        let all = Value::from_iter(finalizers(&object).into_iter().chain(finalizer.map(Value::from)));
        let meta = &mut object["metadata"];
        meta["finalizers"] = all;
        meta["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        meta["deletionGracePeriodSeconds"] = 0.into();
        meta["generation"] = (meta["generation"].as_i64().unwrap_or(0) + 1).into();
        self.put(kind, object)
    }

    /// The events after `version`, and all that follow.
    pub(super) fn watch(&mut self, kind: &'static str, version: u64) -> mpsc::UnboundedReceiver<Value> {
        let (watcher, events) = mpsc::unbounded();
        for (.., event) in self.events.iter().filter(|(its, at, _)| *its == kind && *at > version) {
            watcher.unbounded_send(event.clone()).unwrap();
        }
        self.watchers.push((kind, watcher));
        events
    }

    /// Ends the watches on ConfigMaps. With `expired`, they have to list again.
    pub(super) fn break_watches(&mut self, expired: bool) {
        for (_, watcher) in self.watchers.extract_if(.., |(kind, _)| *kind == CONFIG_MAPS) {
            if expired {
                watcher
                    .unbounded_send(json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}}))
                    .ok();
            }
        }
    }

    /// One step of the garbage collector. Like the real one, it is slow, and works from what it saw a moment ago.
    pub(super) fn collect_garbage(&mut self) {
        let children = self.all(CONFIG_MAPS);
        for mut parent in self.all(PARENTS) {
            let uid = &parent["metadata"]["uid"];
            let mut all = finalizers(&parent);
            let Some(policy) = all.extract_if(.., |it| it == "orphan" || it == "foregroundDeletion").next()
            else {
                continue;
            };
            let dependents = Vec::from_iter(children.iter().filter(|child| owner(child) == uid).cloned());
            match (policy == "orphan", dependents.is_empty()) {
                (_, true) => {}
                (true, false) if self.judge.begin_orphaning(uid) => {
                    for mut child in dependents {
                        child["metadata"].as_object_mut().unwrap().remove("ownerReferences");
                        self.put(CONFIG_MAPS, child);
                    }
                    return;
                }
                (true, false) => {}
                (false, false) => return self.collect(dependents[0].clone()),
            }
            parent["metadata"]["finalizers"] = all.into();
            self.put(PARENTS, parent);
            return;
        }
        let uids = Vec::from_iter(self.all(PARENTS).iter().map(|parent| parent["metadata"]["uid"].clone()));
        let is_garbage = |child: &Value| {
            child["metadata"]["ownerReferences"][0]["kind"] == "Parent" && !uids.contains(owner(child))
        };
        if let Some(garbage) = children.into_iter().find(is_garbage) {
            self.collect(garbage);
        }
    }

    fn collect(&mut self, child: Value) {
        self.judge.collected(&child);
        self.delete(CONFIG_MAPS, child, None);
    }
}
