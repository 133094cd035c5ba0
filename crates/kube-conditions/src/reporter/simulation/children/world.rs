//! What users, backups and other writers do in a run.

use super::{
    author::{CHILDREN, FROZEN, PAGES, PASSWORD},
    cluster::{CONFIG_MAPS, Cluster, PARENTS, is_deleting, owner},
    fields,
    judge::Judge,
    process::{Connection, Process},
    requests::Webhook,
};
use crate::{reporter::simulation::chance::Chance, store::lock};
use fastrand::Rng;
use serde_json::{Value, json};
use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

const NAMES: [&str; 2] = ["a", "b"];
/// Many times the longest backoff.
const SETTLING: Duration = Duration::from_secs(150);

/// One run: the cluster, the operator, and the dice that decide what happens to them.
pub(super) struct World {
    rng: Rng,
    connection: Connection,
    wakeups: bool,
    process: Process,
    _collector: AbortOnDropHandle<()>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let webhook = [Webhook::Absent, Webhook::AddsKey, Webhook::ChangesValue][rng.usize(..3)];
        let wakeups = rng.u8(..4) > 0;
        let judge = Judge::new(format!("seed {seed}: {webhook:?}, wakeups: {wakeups}"));
        let (cluster, chance) = (Arc::new(Mutex::new(Cluster::new(judge))), Chance::new(rng.fork()));
        let connection = Connection { cluster, chance, webhook, killed: Default::default() };
        let Connection { cluster, chance, .. } = connection.clone();
        let collector = tokio::spawn(async move {
            loop {
                sleep(Duration::from_millis(50 + chance.number() % 500)).await;
                lock(&cluster).collect_garbage();
            }
        });
        let process = Process::start(&connection, wakeups);
        let mut world =
            Self { rng, connection, wakeups, process, _collector: AbortOnDropHandle::new(collector) };
        world.create_or_edit(NAMES[0]);
        world
    }

    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        lock(&self.connection.cluster)
    }

    pub(super) async fn do_anything(&mut self) {
        sleep(Duration::from_millis(1 << self.rng.u32(..13))).await;
        // The second parent is rarer, or few runs would end with a parent that is done.
        let parent = NAMES[usize::from(self.rng.u8(..5) == 0)];
        let child = CHILDREN[self.rng.usize(..CHILDREN.len())];
        let (dice, coin) = (self.rng.u8(..100), self.rng.bool());
        match dice {
            0..40 => self.create_or_edit(parent),
            40..52 => self.delete(parent),
            52..60 => self.make_stranger(child),
            60..70 => self.remove(child),
            70..78 => self.tamper(child),
            78..83 => self.restore(parent),
            83..89 => self.cluster().break_watches(coin),
            89..94 => self.process = Process::start(&self.connection, self.wakeups),
            _ => {}
        }
    }

    fn create_or_edit(&mut self, name: &str) {
        let wanted = Vec::from_iter(CHILDREN.into_iter().filter(|_| self.rng.bool()));
        let spec = json!({"children": wanted, "value": self.rng.u32(..3)});
        let mut cluster = self.cluster();
        let mut parent = cluster.get(PARENTS, name).unwrap_or_else(|| {
            json!({"apiVersion": "model.example.com/v1", "kind": "Parent", "metadata": {"name": name, "generation": 0}})
        });
        if !is_deleting(&parent) {
            parent["metadata"]["generation"] =
                (parent["metadata"]["generation"].as_i64().unwrap() + 1).into();
            parent["spec"] = spec;
            cluster.put(PARENTS, parent);
        }
    }

    fn delete(&mut self, name: &str) {
        let policy = [None, Some("foregroundDeletion"), Some("orphan"), Some("orphan")][self.rng.usize(..4)];
        let mut cluster = self.cluster();
        let Some(parent) = cluster.get(PARENTS, name).filter(|parent| !is_deleting(parent)) else { return };
        for child in cluster.all(CONFIG_MAPS) {
            if policy == Some("orphan") && *owner(&child) == parent["metadata"]["uid"] {
                cluster.judge.must_keep(&child, &parent);
            }
        }
        cluster.delete(PARENTS, parent, policy);
    }

    /// Somebody else makes an object of a child's name: by hand, through a controller, or as a copy of a child.
    fn make_stranger(&mut self, name: &str) {
        let kind = self.rng.u8(..3);
        let mut cluster = self.cluster();
        let mut stranger = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": "theirs"}});
        let original = cluster
            .all(CONFIG_MAPS)
            .into_iter()
            .find(|it| it["metadata"]["name"] != name && cluster.judge.parent_of(it).is_some());
        match (kind, original) {
            (0, _) => {
                let owner = json!({"apiVersion": "v1", "kind": "Other", "name": "a", "uid": "other", "controller": true});
                stranger["metadata"]["ownerReferences"] = json!([owner]);
            }
            (1, Some(original)) => {
                for key in ["annotations", "managedFields"] {
                    stranger["metadata"][key] = original["metadata"][key].clone();
                }
            }
            _ => fields::update(&Value::Null, &mut stranger, "helm"),
        }
        if cluster.get(CONFIG_MAPS, name).is_none() {
            cluster.put(CONFIG_MAPS, stranger);
        }
    }

    fn remove(&self, name: &str) {
        let mut cluster = self.cluster();
        if let Some(object) = cluster.get(CONFIG_MAPS, name) {
            cluster.delete(CONFIG_MAPS, object, None);
        }
    }

    fn tamper(&self, name: &str) {
        if ![FROZEN, PASSWORD].contains(&name) {
            self.cluster().edit(CONFIG_MAPS, name, |child| {
                let old = child.clone();
                child["data"]["value"] = "tampered".into();
                fields::update(&old, child, "rival");
            });
        }
    }

    /// A backup tool makes a parent and its children anew. They get new uids, and lose their field managers.
    fn restore(&mut self, name: &str) {
        let (keeps_old_owners, tool_is_manager) = (self.rng.bool(), self.rng.bool());
        let mut cluster = self.cluster();
        let Some(parent) = cluster.get(PARENTS, name).filter(|parent| !is_deleting(parent)) else { return };
        let mut children = cluster.all(CONFIG_MAPS);
        children.retain(|child| cluster.judge.parent_of(child) == Some(name));
        for (kind, old) in children.into_iter().map(|it| (CONFIG_MAPS, it)).chain([(PARENTS, parent)]) {
            let mut new = old.clone();
            new["metadata"].as_object_mut().unwrap().retain(|key, _| match key.as_str() {
                "uid" | "managedFields" | "finalizers" => false,
                "ownerReferences" => keeps_old_owners,
                _ => true,
            });
            let mut gone = old.clone();
            gone["metadata"]["finalizers"] = json!([]);
            cluster.delete(kind, gone, None);
            if tool_is_manager && kind == CONFIG_MAPS {
                fields::update(&Value::Null, &mut new, "restore");
            }
            // A field that the spec had dropped before the parent first took the child back would be the tool's.
            if kind == CONFIG_MAPS && ![PASSWORD, FROZEN].iter().any(|name| new["metadata"]["name"] == *name)
            {
                new["data"].as_object_mut().unwrap().remove("even");
            }
            let new = cluster.put(kind, new);
            cluster.judge.restored(&old, &new);
        }
    }

    /// Faults stop. A rival fights over a child for a while, and then all must come to rest. Says how each parent ends.
    pub(super) async fn settle(self) -> Vec<&'static str> {
        self.connection.chance.stop_faults();
        sleep(SETTLING / 3).await;
        self.cluster().judge.restart_count_of_applies();
        for _ in 0..250 {
            sleep(Duration::from_millis(100)).await;
            self.tamper(PAGES[0]);
        }
        self.cluster().judge.check_applies_are_paced(PAGES[0]);
        sleep(SETTLING).await;

        let (version, requests) = {
            let cluster = self.cluster();
            (cluster.version, cluster.requests)
        };
        sleep(SETTLING).await;
        let mut cluster = self.cluster();
        let is_at_rest = cluster.version == version;
        cluster.judge.check(is_at_rest, "writes come to an end");
        let is_silent = cluster.requests == requests;
        cluster.judge.check(is_silent || !self.wakeups, "with wake-ups, requests come to an end");
        let (children, overruled) =
            (cluster.all(CONFIG_MAPS), self.connection.webhook == Webhook::ChangesValue);
        let end = |name| match cluster.get(PARENTS, name) {
            Some(parent) => cluster.judge.end(&parent, &children, overruled),
            None => "gone",
        };
        let ends = NAMES.into_iter().map(end).collect();
        cluster.judge.assert_nothing_is_broken();
        ends
    }
}
