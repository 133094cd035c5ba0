//! Lists in status whose entries have conditions of their own, such as a route's `parents`.

use crate::{model::Observation, store::merge::Fields};
use serde::Serialize;
use serde_json::Value;

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// A list in `status` whose entries have a key and conditions, and which of its entries are yours.
///
/// [`StatusWriter::set_entries`](super::StatusWriter::set_entries) writes one.
#[derive(Clone, Debug)]
pub struct KeyedList {
    /// The list's name in `status`.
    pub(super) name: String,
    pub(super) key_field: String,
    /// The field that names an entry's writer, and our name there. `None`: all entries are ours.
    pub(super) owner: Option<(String, String)>,
    pub(super) defaults: Defaults,
}

/// What the CRD fills in, so that a value compares equal with and without it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Defaults {
    Unknown,
    ParentReference,
    Listener,
}

impl KeyedList {
    /// A route's `status.parents` in the Gateway API. The key of an entry is its `parentRef`.
    pub fn parents(controller_name: impl Into<String>) -> Self {
        Self { defaults: Defaults::ParentReference, ..Self::new("parents", "parentRef") }
            .owned_by("controllerName", controller_name)
    }

    /// A policy's `status.ancestors` in the Gateway API. The key of an entry is its `ancestorRef`.
    pub fn ancestors(controller_name: impl Into<String>) -> Self {
        Self { defaults: Defaults::ParentReference, ..Self::new("ancestors", "ancestorRef") }
            .owned_by("controllerName", controller_name)
    }

    /// A Gateway's `status.listeners`, all of which are yours. The key of an entry is its `name`.
    pub fn listeners() -> Self {
        Self { defaults: Defaults::Listener, ..Self::new("listeners", "name") }
    }

    /// Any other list: `KeyedList::new("members", "name")` is `status.members`, keyed by `name`.
    ///
    /// Keys are compared as they are, so give a key with whatever the CRD would fill in.
    pub fn new(name: impl Into<String>, key_field: impl Into<String>) -> Self {
        Self { name: name.into(), key_field: key_field.into(), owner: None, defaults: Defaults::Unknown }
    }

    /// Only the entries whose `field` is `owner` are yours. Without this, all are.
    pub fn owned_by(self, field: impl Into<String>, owner: impl Into<String>) -> Self {
        Self { owner: Some((field.into(), owner.into())), ..self }
    }

    pub(super) fn is_ours(&self, entry: &Value) -> bool {
        entry.is_object() && self.owner.as_ref().is_none_or(|(field, owner)| entry[field] == **owner)
    }
}

impl Defaults {
    /// `key` as it is compared. With a `namespace`, a reference into that namespace equals one that names none.
    pub(super) fn of_key(self, key: &Value, namespace: Option<&str>) -> Value {
        let mut key = key.clone();
        if let (Self::ParentReference, Value::Object(reference)) = (self, &mut key) {
            let defaults =
                [("group", Some(GATEWAY_GROUP)), ("kind", Some("Gateway")), ("namespace", namespace)];
            for (field, default) in defaults.into_iter().filter_map(|(field, value)| Some((field, value?))) {
                reference.entry(field).or_insert(default.into());
            }
        }
        key
    }

    pub(super) fn fill_in(self, fields: &mut Fields) {
        if self == Self::Listener
            && let Some(Value::Array(kinds)) = fields.get_mut("supportedKinds")
        {
            for kind in kinds.iter_mut().filter_map(Value::as_object_mut) {
                kind.entry("group").or_insert(GATEWAY_GROUP.into());
            }
        }
    }
}

/// One of your entries in a [`KeyedList`]. The writer adds your name, the times and the generation.
///
/// ```
/// use kube_conditions::{KeyedEntry, Observation};
///
/// let listener = KeyedEntry::new("https")
///     .field("attachedRoutes", 3)
///     .set(Observation::new("Programmed", true, "Programmed"));
/// ```
#[derive(Clone, Debug)]
#[must_use = "an entry does nothing until it is given to `set_entries`"]
pub struct KeyedEntry {
    pub(super) key: Value,
    pub(super) fields: Fields,
    pub(super) conditions: Vec<Observation<String>>,
    pub(super) unset: Vec<String>,
    /// Why the key or a field is no JSON.
    pub(super) error: Option<String>,
}

impl KeyedEntry {
    /// The entry with this key: a name, or a reference from the spec, of whatever Rust type.
    pub fn new(key: impl Serialize) -> Self {
        let mut entry = Self {
            key: Value::Null,
            fields: Fields::new(),
            conditions: Vec::new(),
            unset: Vec::new(),
            error: None,
        };
        entry.key = entry.json(key);
        entry
    }

    /// Gives the entry this condition.
    ///
    /// A stored condition that you don't set again is removed, unless its type has a domain, as
    /// `example.com/Scanned` has. The Gateway API lets others add such conditions to your entry.
    pub fn set(mut self, observation: Observation<impl AsRef<str>>) -> Self {
        self.unset.retain(|type_| type_ != observation.type_());
        self.conditions.push(
            Observation::new(observation.type_().to_owned(), observation.status, observation.reason)
                .message(observation.message),
        );
        self
    }

    /// Removes a condition of yours whose type has a domain.
    pub fn unset(mut self, type_: impl AsRef<str>) -> Self {
        self.conditions.retain(|observation| observation.type_() != type_.as_ref());
        self.unset.push(type_.as_ref().to_owned());
        self
    }

    /// Sets another field of the entry, such as `attachedRoutes`. `None` removes it, and one that you don't name stays.
    pub fn field(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        let value = self.json(value);
        self.fields.insert(name.into(), value);
        self
    }

    fn json(&mut self, value: impl Serialize) -> Value {
        let mut json = serde_json::to_value(value).unwrap_or_else(|error| {
            self.error = Some(error.to_string());
            Value::Null
        });
        drop_nulls(&mut json);
        json
    }
}

/// The server drops them too, and what we send has to equal what it stores.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
