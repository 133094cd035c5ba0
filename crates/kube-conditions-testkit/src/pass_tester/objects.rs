//! The objects of a [`PassTester`](super::PassTester), and the few requests that a pass sends about them.

use futures::channel::mpsc;
use http::{Method, Request};
use json_patch::merge;
use k8s_openapi::jiff::Timestamp;
use kube::core::{Status, response::StatusDetails};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Stores what it is sent, by URL path, and keeps a log of it. It validates nothing and defaults nothing.
#[derive(Default)]
pub(super) struct Objects {
    by_path: BTreeMap<String, Value>,
    /// The last that was applied at each path.
    manifests: BTreeMap<String, Value>,
    version: u64,
    pub(super) log: Log,
    /// Every watch event so far, with the object's path. The one of version `n` is at `n - 1`.
    events: Vec<(String, String)>,
    /// Each with the path of its collection.
    watches: Vec<(String, mpsc::UnboundedSender<String>)>,
}

/// What has been sent since the last pass ended.
#[derive(Debug, Default)]
pub(super) struct Log {
    pub(super) applied: Vec<Value>,
    pub(super) deleted: Vec<Value>,
    pub(super) events: Vec<Value>,
}

impl Objects {
    pub(super) fn get(&self, path: &str) -> Option<&Value> {
        self.by_path.get(path)
    }

    /// Stores `object`, with the metadata that a server would add or keep.
    pub(super) fn put(&mut self, path: &str, mut object: Value) -> Value {
        let old = self.by_path.remove(path).unwrap_or_default();
        self.version += 1;
        let generation =
            old["metadata"]["generation"].as_i64().map(|it| it + i64::from(old["spec"] != object["spec"]));
        let meta = &mut object["metadata"];
        meta["resourceVersion"] = self.version.to_string().into();
        meta["generation"] = generation.max(meta["generation"].as_i64()).unwrap_or(1).into();
        for key in ["uid", "ownerReferences", "managedFields", "deletionTimestamp"] {
            if meta[key].is_null() && !old["metadata"][key].is_null() {
                meta[key] = old["metadata"][key].clone();
            }
        }
        if meta["uid"].is_null() {
            meta["uid"] = format!("uid-{}", self.version).into();
        }
        let exists = meta["deletionTimestamp"].is_null() || !meta["finalizers"][0].is_null();
        if exists {
            self.by_path.insert(path.to_owned(), object.clone());
        }
        let event =
            json!({"type": if exists { "MODIFIED" } else { "DELETED" }, "object": object}).to_string();
        self.watches.retain(|(collection, watch)| {
            !is_in(path, collection) || watch.unbounded_send(event.clone()).is_ok()
        });
        self.events.push((path.to_owned(), event));
        object
    }

    pub(super) fn watch(&mut self, request: &Request<Vec<u8>>) -> mpsc::UnboundedReceiver<String> {
        let (collection, (watch, events)) = (request.uri().path(), mpsc::unbounded());
        let version = query(request, "resourceVersion").and_then(|version| version.parse().ok()).unwrap_or(0);
        for (_, event) in self.events.iter().skip(version).filter(|(path, _)| is_in(path, collection)) {
            watch.unbounded_send(event.clone()).ok();
        }
        self.watches.retain(|(_, watch)| !watch.is_closed());
        self.watches.push((collection.to_owned(), watch));
        events
    }

    pub(super) fn are_watches_drained(&self) -> bool {
        self.watches.iter().all(|(_, watch)| watch.is_closed() || watch.is_empty())
    }

    /// An object with finalizers stays until they are gone.
    pub(super) fn delete(&mut self, path: &str, now: Timestamp) -> Option<Value> {
        let mut object = self.get(path)?.clone();
        let meta = &mut object["metadata"];
        meta["deletionTimestamp"] = now.strftime("%FT%TZ").to_string().into();
        meta["deletionGracePeriodSeconds"] = 0.into();
        meta["generation"] = (meta["generation"].as_i64().unwrap_or(0) + 1).into();
        Some(self.put(path, object))
    }

    pub(super) fn answer(&mut self, request: &Request<Vec<u8>>, now: Timestamp) -> kube::Result<Value> {
        let path = request.uri().path().trim_end_matches("/status");
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let missing = || refusal(404, path, "not found");
        let is_apply =
            request.headers().get("content-type").is_some_and(|it| it == "application/apply-patch+yaml");
        match *request.method() {
            Method::GET if query(request, "watch").is_some() => {
                Err(refusal(405, path, "a PassTester's client can't watch"))
            }
            Method::GET if is_collection(path) => Ok(self.list(path)),
            Method::GET => self.get(path).cloned().ok_or_else(missing),
            Method::POST if path.ends_with("/events") => Ok(self.log.events.push_mut(body).clone()),
            Method::POST if query(request, "dryRun").is_some() => Ok(body),
            Method::POST => self.create(path, body),
            Method::DELETE => {
                let deleted = self.delete(path, now).ok_or_else(missing)?;
                Ok(self.log.deleted.push_mut(deleted).clone())
            }
            _ if self.get(path).is_some_and(|stored| !meets_preconditions(stored, &body)) => {
                Err(refusal(409, path, "it has changed"))
            }
            // With no managers of single fields, there is nothing that a dry run could show but the manifest.
            _ if query(request, "dryRun").is_some() => {
                let mut object = self.get(path).ok_or_else(missing)?.clone();
                merge(&mut object, &body);
                Ok(object)
            }
            _ if is_apply => Ok(self.apply(path, body)),
            Method::PUT if self.get(path).is_some() => Ok(self.put(path, body)),
            _ => {
                let mut object = self.get(path).ok_or_else(missing)?.clone();
                merge(&mut object, &body);
                Ok(self.put(path, object))
            }
        }
    }

    fn create(&mut self, collection: &str, mut object: Value) -> kube::Result<Value> {
        let meta = &mut object["metadata"];
        let generated = || format!("{}{}", meta["generateName"].as_str().unwrap_or_default(), self.version);
        let name = meta["name"].as_str().map_or_else(generated, str::to_owned);
        let path = format!("{collection}/{name}");
        if self.get(&path).is_some() {
            return Err(refusal(409, &path, "it exists already"));
        }
        meta["name"] = name.into();
        if let Some((namespace, _)) =
            collection.split_once("/namespaces/").and_then(|(_, rest)| rest.split_once('/'))
        {
            meta["namespace"] = namespace.into();
        }
        Ok(self.put(&path, object))
    }

    fn list(&self, collection: &str) -> Value {
        let items = self.by_path.iter().filter(|(path, _)| is_in(path, collection)).map(|(_, object)| object);
        json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": Vec::from_iter(items)})
    }

    /// The manifest replaces all but the status and the finalizers. Applying the same manifest again changes nothing,
    /// as long as the object still has its values.
    fn apply(&mut self, path: &str, mut manifest: Value) -> Value {
        if let Some(meta) = manifest["metadata"].as_object_mut() {
            meta.retain(|key, _| key != "uid" && key != "resourceVersion");
        }
        self.log.applied.push(manifest.clone());
        let stored = self.get(path).cloned().unwrap_or_default();
        let is_repeated =
            self.manifests.insert(path.to_owned(), manifest.clone()).as_ref() == Some(&manifest);
        let mut merged = stored.clone();
        merge(&mut merged, &manifest);
        if is_repeated && merged == stored {
            return stored;
        }
        let managers = json!([{"manager": super::MANAGER, "operation": "Apply"}]);
        let finalizers =
            stored["metadata"].get("finalizers").or(manifest["metadata"].get("finalizers")).cloned();
        merge(
            &mut manifest,
            &json!({"status": stored["status"], "metadata": {"managedFields": managers, "finalizers": finalizers}}),
        );
        self.put(path, manifest)
    }
}

/// After `/api/v1` or `/apis/GROUP/VERSION`, kinds and names alternate.
fn is_collection(path: &str) -> bool {
    path.split('/').count().is_multiple_of(2) == path.starts_with("/api/")
}

/// A collection without a namespace has the objects of all.
fn is_in(path: &str, collection: &str) -> bool {
    let parent = path.rsplit_once('/').map_or(path, |(parent, _)| parent);
    let in_all_namespaces = parent
        .split_once("/namespaces/")
        .and_then(|(prefix, rest)| Some(format!("{prefix}/{}", rest.split_once('/')?.1)));
    parent == collection || in_all_namespaces.is_some_and(|all| all == collection)
}

pub(super) fn query<'a>(request: &'a Request<Vec<u8>>, key: &str) -> Option<&'a str> {
    request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

fn meets_preconditions(stored: &Value, patch: &Value) -> bool {
    let holds = |key| patch["metadata"].get(key).is_none_or(|wanted| *wanted == stored["metadata"][key]);
    holds("uid") && holds("resourceVersion")
}

pub(super) fn refusal(code: u16, path: &str, message: &str) -> kube::Error {
    let name = path.trim_end_matches("/status").rsplit('/').next();
    let mut status = Status::failure(message, if code == 404 { "NotFound" } else { "" }).with_code(code);
    status.details = serde_json::from_value::<StatusDetails>(json!({"name": name})).ok();
    kube::Error::Api(status.boxed())
}
