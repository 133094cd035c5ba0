//! Objects that are unwell and no longer matter: what an earlier attempt or revision left behind.

use kube_conditions::health::Health;

use super::{
    Index, Object,
    object::{Details, HASH_LABEL},
};

/// Whether the object, or one that owns it, is a leftover.
pub(super) fn is_within_leftover(index: &Index<'_>, position: usize) -> bool {
    std::iter::once(position).chain(index.ancestors(position)).any(|at| is_leftover(index, at))
}

pub(super) fn is_leftover(index: &Index<'_>, position: usize) -> bool {
    let object = index.object(position);
    let parent = index.parent(position).map(|parent| index.object(parent));
    let owner_kind = object.owners.first().map(|owner| owner.kind());
    let is_pod = object.id.is("", "Pod");
    // These make a new Pod without waiting for the old one to go.
    let is_replaced_at_once = matches!(owner_kind, Some("ReplicaSet" | "ReplicationController"));
    if object.is_deleting {
        let is_awaited = parent.is_some_and(|parent| parent.is_deleting);
        let is_replaced = is_replaced_at_once || parent.is_some_and(Object::is_healthy);
        return is_pod && is_replaced && object.finalizers.is_empty() && !is_awaited;
    }
    let (Some(parent), Some(parent_position)) = (parent, index.parent(position)) else {
        return object.unwell_pod().is_some_and(|pod| pod.is_evicted)
            || (is_replaced_at_once && object.has_ended());
    };
    let successor = || index.successor(position);
    if !object.has_ended() {
        return if object.id.kind() == "ReplicaSet" && parent.id.is("apps", "Deployment") {
            is_of_earlier_revision(index, position)
        } else {
            !object.id.is_built_in() && parent.is_healthy() && successor().is_some_and(Object::is_healthy)
        };
    }
    match object.id.kind() {
        _ if parent.is_healthy() || parent.health() == Health::Suspended => true,
        // Every attempt of a Job that has failed is evidence. While it runs, only a new attempt counts.
        "Pod" if parent.id.is("batch", "Job") => {
            !parent.has_ended() && successor().is_some_and(|next| next.health() != Health::Failed)
        }
        // One eviction is mended by the next Pod. One after another, they are what keeps the workload down.
        "Pod" if index.is_recent_eviction(object) => {
            index.recent_evictions(parent_position) < 2 && successor().is_some()
        }
        "Pod" if is_replaced_at_once => true,
        // A later run supersedes this one, unless it succeeded and the parent still reports a failure.
        _ => successor().is_some_and(|next| !(next.is_healthy() && has_failed(parent))),
    }
}

fn has_failed(object: &Object) -> bool {
    matches!(object.health(), Health::Degraded | Health::Failed)
}

/// Whether the object was made from an earlier template of the workload that owns it.
pub(super) fn is_of_earlier_revision(index: &Index<'_>, position: usize) -> bool {
    let Some(parent) = index.parent(position) else { return false };
    let (child, owner) = (index.object(position), index.object(parent));
    match (&child.details, owner.id.kind(), owner.workload()) {
        (Details::Workload(_), "Deployment", Some(_)) => {
            child.revision_number().is_some_and(|own| Some(own) < index.latest_revision(parent))
        }
        (Details::Pod(pod), "StatefulSet" | "DaemonSet", Some(workload)) if !workload.revision.is_empty() => {
            let hash = pod.labels.get(HASH_LABEL);
            match index.current_hash(parent).zip(hash) {
                Some((current, own)) => own != current,
                None => {
                    let revision = pod.labels.get("pod-template-generation").or(hash);
                    revision.is_some_and(|own| *own != *workload.revision)
                }
            }
        }
        _ => false,
    }
}
