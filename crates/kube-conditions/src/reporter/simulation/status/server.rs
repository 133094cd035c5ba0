//! An API server in memory, for the objects whose status is under test.

use super::{author::Thing, judge::Judge};
use crate::{
    reporter::simulation::chance::{Chance, refusal},
    store::{
        api::{Api, Lines, Reply, Request},
        lock,
        merge::{self, Fields},
    },
};
use futures::channel::mpsc;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// All that is outside the operator's processes. Everything in a run shares it.
#[derive(Clone)]
pub(super) struct Outside {
    pub(super) chance: Chance,
    server: Arc<Mutex<Server>>,
}

/// The stored objects and their watchers.
pub(super) struct Server {
    pub(super) forbidden_until: Instant,
    pub(super) objects: BTreeMap<String, Value>,
    pub(super) judge: Judge,
    /// It counts in hundreds. A restore adds one, so that no number is used twice.
    version: u64,
    watchers: Vec<mpsc::UnboundedSender<Event<Thing>>>,
}

impl Outside {
    pub(super) fn new(chance: Chance, judge: Judge) -> Self {
        let (objects, watchers) = Default::default();
        let server = Server { forbidden_until: Instant::now(), objects, judge, version: 0, watchers };
        Self { chance, server: Arc::new(Mutex::new(server)) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Server> {
        lock(&self.server)
    }
}

impl Server {
    pub(super) fn put(&mut self, name: &str, mut object: Value) {
        self.version += 100;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let meta = &object["metadata"];
        let is_gone = !meta["deletionTimestamp"].is_null() && meta["finalizers"][0].is_null();
        self.judge.log(format_args!("{object}"));
        let typed = serde_json::from_value(object.clone()).unwrap();
        let event = if is_gone { Event::Delete(typed) } else { Event::Apply(typed) };
        self.watchers.retain(|watcher| watcher.unbounded_send(event.clone()).is_ok());
        match is_gone {
            true => self.objects.remove(name),
            false => self.objects.insert(name.into(), object),
        };
    }

    /// As a user or another controller does.
    pub(super) fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.objects.get(name).cloned() {
            change(&mut object);
            self.put(name, object);
        }
    }

    pub(super) fn watch(&mut self) -> mpsc::UnboundedReceiver<Event<Thing>> {
        let (watcher, events) = mpsc::unbounded();
        self.send_list(&watcher);
        self.watchers.push(watcher);
        events
    }

    fn send_list(&self, watcher: &mpsc::UnboundedSender<Event<Thing>>) {
        let listed =
            self.objects.values().map(|it| Event::InitApply(serde_json::from_value(it.clone()).unwrap()));
        for event in [Event::Init].into_iter().chain(listed).chain([Event::InitDone]) {
            watcher.unbounded_send(event).ok();
        }
    }

    /// Removes an object whatever its finalizers, and stores another of its name.
    pub(super) fn replace(&mut self, name: &str, successor: Value) {
        self.edit(name, |object| {
            object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
            object["metadata"]["finalizers"] = json!([]);
        });
        self.put(name, successor);
    }

    /// Takes etcd back to a backup: the versions go backwards too.
    pub(super) fn restore(&mut self, backup: BTreeMap<String, Value>) {
        let versions = backup
            .values()
            .map(|it| it["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
        self.version = versions.max().unwrap_or_default() / 100 * 100 + self.version % 100 + 1;
        self.judge.restored(&self.objects, &backup);
        self.objects = backup;
        self.watchers.iter().for_each(|watcher| self.send_list(watcher));
    }

    fn handle(&mut self, process: usize, request: &Request) -> kube::Result<String> {
        let path = request.uri().path();
        let Some((_, rest)) = path.split_once("/things/") else { return Ok("{}".into()) };
        let name = rest.trim_end_matches("/status");
        if Instant::now() < self.forbidden_until {
            return Err(refusal(403, name));
        }
        let old = self.objects.get(name).ok_or_else(|| refusal(404, name))?.clone();
        if request.method() == http::Method::GET {
            return Ok(old.to_string());
        }
        let patch: Fields = serde_json::from_slice(request.body()).unwrap();
        if patch["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
            return Err(refusal(409, name));
        }
        let mut new = old.clone();
        merge::apply(new.as_object_mut().unwrap(), &patch);
        if new != old {
            self.judge.log(format_args!("process {process} writes"));
            self.put(name, new.clone());
            new["metadata"]["resourceVersion"] = self.version.to_string().into();
            self.judge.written(process, name, &old, &new);
        }
        Ok(new.to_string())
    }
}

pub(super) fn new_object(name: &str, key: i64) -> Value {
    json!({
        "apiVersion": "model.example.com/v1", "kind": "Thing", "spec": {"key": key},
        "metadata": {"name": name, "uid": format!("{name}-{key}"), "generation": 1},
        "status": {"observedGeneration": -1, "conditions": [{"type": "Foreign", "status": true}]},
    })
}

/// One process's way to the server.
pub(super) struct Connection {
    pub(super) outside: Outside,
    pub(super) process: usize,
    pub(super) killed: CancellationToken,
}

impl Api for Connection {
    fn client(&self) -> kube::Client {
        unreachable!("the model's reconciler sends no request of its own")
    }

    fn request(&self, request: Request) -> Reply<'_> {
        let handle = move || self.outside.lock().handle(self.process, &request);
        Box::pin(self.outside.chance.exchange(&self.killed, handle))
    }

    fn watch(&self, _: Request) -> Reply<'_, Lines> {
        unreachable!("these objects have no children")
    }
}
