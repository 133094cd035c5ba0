use std::{fmt, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::items;

/// One version of an object, as a watch delivered it.
#[derive(Clone)]
pub struct ObjectVersion {
    json: Arc<Value>,
    seen_at: Timestamp,
    deleted: bool,
}

impl ObjectVersion {
    pub(crate) fn new(json: Value, seen_at: Timestamp) -> Self {
        Self { json: Arc::new(json), seen_at, deleted: false }
    }

    pub(crate) fn deleted_at(&self, seen_at: Timestamp) -> Self {
        Self { json: self.json.clone(), seen_at, deleted: true }
    }

    /// The whole object.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The object as a type of the caller's.
    pub fn parse<K: DeserializeOwned>(&self) -> serde_json::Result<K> {
        K::deserialize(self.json())
    }

    /// When the recorder saw it.
    pub fn seen_at(&self) -> Timestamp {
        self.seen_at
    }

    /// Whether the object is gone, and this is how it last looked.
    pub fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.metadata("name").unwrap_or_default()
    }

    /// `metadata.namespace`.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace")
    }

    /// `metadata.uid`, which tells an object from an earlier one of the same name.
    pub fn uid(&self) -> &str {
        self.metadata("uid").unwrap_or_default()
    }

    /// `metadata.generation`.
    pub fn generation(&self) -> Option<i64> {
        self.json["metadata"]["generation"].as_i64()
    }

    /// `status`, or null.
    pub fn status(&self) -> &Value {
        &self.json["status"]
    }

    /// The entry of `status.conditions` of this type, or null.
    pub fn condition(&self, type_: &str) -> &Value {
        self.conditions().find(|entry| entry["type"] == type_).unwrap_or(&Value::Null)
    }

    /// Whether the condition has this status: `"True"`, `"False"`, `"Unknown"`, or `"absent"` for none.
    pub fn is(&self, type_: &str, status: &str) -> bool {
        self.status_of(type_) == status
    }

    /// Whether the condition was set for the present spec, as `kubectl wait` judges it: neither its own
    /// `observedGeneration` nor, where it has none, that of the status is behind `metadata.generation`.
    pub fn is_current(&self, type_: &str) -> bool {
        let observed = [self.condition(type_), self.status()].map(|part| part["observedGeneration"].as_i64());
        observed[0].or(observed[1]).zip(self.generation()).is_none_or(|(observed, now)| observed >= now)
    }

    pub(crate) fn status_of(&self, type_: &str) -> &str {
        self.condition(type_)["status"].as_str().unwrap_or(super::ABSENT)
    }

    pub(crate) fn revision(&self) -> u64 {
        revision_of(&self.json)
    }

    fn conditions(&self) -> impl Iterator<Item = &Value> {
        items(&self.status()["conditions"])
    }

    fn metadata(&self, field: &str) -> Option<&str> {
        self.json["metadata"][field].as_str()
    }
}

/// The `resourceVersion` of an object or a list, which is a revision of etcd.
pub(crate) fn revision_of(json: &Value) -> u64 {
    json["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The time, the generation and the conditions, on one line.
impl fmt::Display for ObjectVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rv={}", self.seen_at.strftime("%H:%M:%S%.3f"), self.revision())?;
        if let Some(generation) = self.generation() {
            write!(f, " generation={generation}")?;
        }
        if let Some(observed) = self.status().get("observedGeneration") {
            write!(f, " observed={observed}")?;
        }
        if self.deleted {
            f.write_str(" deleted")?;
        } else if self.metadata("deletionTimestamp").is_some() {
            f.write_str(" terminating")?;
        }
        for entry in self.conditions() {
            let text = |field: &str| entry[field].as_str().unwrap_or_default();
            write!(f, " | {}={} {}", text("type"), text("status"), text("reason"))?;
            if !text("message").is_empty() {
                write!(f, " {:?}", shortened(text("message")))?;
            }
        }
        let fields = self.status().as_object().into_iter().flatten();
        for (name, value) in
            fields.filter(|(name, _)| !["conditions", "observedGeneration"].contains(&&***name))
        {
            write!(f, " | {name}: {}", shortened(&value.to_string()))?;
        }
        Ok(())
    }
}

impl fmt::Debug for ObjectVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {self}", self.name())
    }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(80).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
