//! Becoming the only manager of a child's fields. No I/O.
//!
//! An apply removes a field that the manifest has dropped only if no other manager has it too. After a
//! restore, a backup tool has them all.

use crate::cache::{is_apply_by, is_on_object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde_json::{Map, Value};

/// A tree of field names. An empty node, or one with the key `.`, is itself in the set.
type FieldSet = Map<String, Value>;

/// The managed fields in which `manager` alone has what it applies, and all that the `old` managers had.
///
/// `applied` is what a dry run of that apply returned. `None` if nobody else has any of those fields.
pub(super) fn claim(
    live: &[ManagedFieldsEntry],
    applied: &[ManagedFieldsEntry],
    manager: &str,
    old: &[String],
) -> Option<Vec<ManagedFieldsEntry>> {
    let mut ours = applied.iter().find(|entry| is_apply_by(entry, manager))?.clone();
    let in_manifest = field_set(&ours);
    let (mut all_ours, mut others, mut is_needed) = (in_manifest.clone(), Vec::new(), false);
    // The first apply to an object without managers gives its fields to `before-first-apply`.
    for entry in if live.is_empty() { applied } else { live } {
        let mut fields = field_set(entry);
        if is_apply_by(entry, manager) {
            add(&mut all_ours, fields);
        } else if !is_on_object(entry) {
            others.push(entry.clone());
        } else if entry.manager.as_ref().is_some_and(|name| old.contains(name)) {
            add(&mut all_ours, fields);
            is_needed = true;
        } else {
            subtract(&mut fields, &in_manifest);
            is_needed |= fields != field_set(entry);
            if !fields.is_empty() {
                others.push(ManagedFieldsEntry { fields_v1: Some(FieldsV1(fields.into())), ..entry.clone() });
            }
        }
    }
    ours.fields_v1 = Some(FieldsV1(all_ours.into()));
    others.insert(0, ours);
    is_needed.then_some(others)
}

pub(super) fn applied_by(object: &ObjectMeta, manager: &str) -> Option<FieldSet> {
    object.managed_fields.iter().flatten().find(|entry| is_apply_by(entry, manager)).map(field_set)
}

pub(super) fn field_set(entry: &ManagedFieldsEntry) -> FieldSet {
    entry.fields_v1.as_ref().and_then(|fields| fields.0.as_object()).cloned().unwrap_or_default()
}

/// A node with its own membership spelled out.
fn explicit(node: &Value) -> FieldSet {
    match node.as_object() {
        Some(children) if !children.is_empty() => children.clone(),
        Some(_) | None => FieldSet::from_iter([(".".into(), Value::Object(Map::new()))]),
    }
}

fn add(set: &mut FieldSet, more: FieldSet) {
    for (key, node) in more {
        let merged = match set.get(&key) {
            Some(known) if *known != node => {
                let mut children = explicit(known);
                add(&mut children, explicit(&node));
                children.into()
            }
            Some(_) | None => node,
        };
        set.insert(key, merged);
    }
}

fn subtract(set: &mut FieldSet, taken: &FieldSet) {
    set.retain(|key, node| match taken.get(key) {
        None => true,
        Some(same) if same == node => false,
        Some(other) => {
            let mut children = explicit(node);
            subtract(&mut children, &explicit(other));
            let is_left = !children.is_empty();
            if children != explicit(node) {
                *node = children.into();
            }
            is_left
        }
    });
}
