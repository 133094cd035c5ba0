//! Whose an object is. This is the one place that says so. No I/O.
//!
//! An owner reference is not enough: `--cascade=orphan` strips it, a restore leaves it with a dead uid, and
//! some children can't have one. So each child also names its parent in an annotation, which backups keep:
//!
//! ```text
//! kube-conditions/parent: Site.example.com/web,Service/web
//! kube-conditions/parent: Site.example.com/shop/web,ClusterRole/shop-web,without-owner
//! ```
//!
//! The parent's namespace is left out where it is the child's, so that a restore into another namespace
//! works. The child's own kind and name are in it, so that it means nothing on a copy.

use super::address::Address;
use crate::{
    cache::{controller, is_applied_by, is_of_kind, is_on_object},
    model::names::PARENT_ANNOTATION,
    store::target::Target,
};
use kube::api::ObjectMeta;
use std::collections::BTreeSet;

const WITHOUT_OWNER: &str = ",without-owner";

/// How a live object stands to one parent.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ownership {
    /// The parent is its controller.
    Controlled,
    /// It names the parent, and is meant to have no owner.
    WithoutOwner,
    /// It names the parent, and has lost its owner reference, or has that of an earlier object of the parent's name.
    Orphaned,
    /// It has no annotation and no controller, and this operator applied it before it marked its children.
    Unmarked,
    Foreign(Holder),
}

/// Who has an object that is not the parent's.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Holder {
    /// Its kind and name.
    Controller(String),
    /// An earlier object of the parent's name, so the garbage collector is about to delete it.
    Predecessor,
    /// As the annotation names it.
    Parent { name: String, without_owner: bool },
    /// This operator applied it, and nothing says for which parent.
    AnyParent,
    /// Its field managers, which may be none.
    Managers(BTreeSet<String>),
}

/// The value of the annotation.
pub(super) fn annotation(parent: &Target, child: &Address, without_owner: bool) -> String {
    let flag = if without_owner { WITHOUT_OWNER } else { "" };
    format!("{}{}{flag}", parent_part(parent, child), child_part(child))
}

fn parent_part(parent: &Target, child: &Address) -> String {
    let Target { resource, namespace, name, .. } = parent;
    match namespace {
        Some(its_own) if *namespace != child.name.namespace => {
            format!("{}.{}/{its_own}/{name}", resource.kind, resource.group)
        }
        Some(_) | None => format!("{}.{}/{name}", resource.kind, resource.group),
    }
}

fn child_part(child: &Address) -> String {
    format!(",{}/{}", child.kind.kind, child.name.name)
}

pub(super) fn annotation_of(live: &ObjectMeta) -> Option<&str> {
    live.annotations.as_ref()?.get(PARENT_ANNOTATION).map(String::as_str)
}

/// The parent that the object's annotation names, and whether it is meant to have no owner. `None` on a copy.
fn named_parent<'a>(live: &'a ObjectMeta, child: &Address) -> Option<(&'a str, bool)> {
    let (value, own_part) = (annotation_of(live)?, child_part(child));
    let flagged = value.strip_suffix(WITHOUT_OWNER).and_then(|rest| rest.strip_suffix(&own_part));
    flagged.map(|parent| (parent, true)).or(value.strip_suffix(&own_part).map(|parent| (parent, false)))
}

impl Ownership {
    /// In another cluster, an object of the parent's name is no predecessor, but another parent.
    pub(super) fn of(live: &ObjectMeta, child: &Address, parent: &Target, is_remote: bool) -> Self {
        let named = named_parent(live, child);
        let names_parent = named.is_some_and(|(name, _)| name == parent_part(parent, child));
        if let Some(owner) = controller(live) {
            let is_namesake = owner.name == parent.name
                && is_of_kind(owner, &parent.resource)
                && child.can_be_owned_by(parent)
                && !is_remote;
            return match owner.uid == parent.uid {
                true => Self::Controlled,
                false if is_namesake && names_parent => Self::Orphaned,
                false if is_namesake => Self::Foreign(Holder::Predecessor),
                false => Self::Foreign(Holder::Controller(format!("{} {}", owner.kind, owner.name))),
            };
        }
        match named {
            Some((_, true)) if names_parent => Self::WithoutOwner,
            Some((_, false)) if names_parent => Self::Orphaned,
            Some((name, without_owner)) => Self::Foreign(Holder::Parent { name: name.into(), without_owner }),
            None if annotation_of(live).is_none() && is_applied_by(live, &parent.backend.manager) => {
                Self::Unmarked
            }
            None => Self::Foreign(Holder::Managers(managers(live))),
        }
    }
}

pub(super) fn managers(live: &ObjectMeta) -> BTreeSet<String> {
    let entries = live.managed_fields.iter().flatten().filter(|entry| is_on_object(entry));
    entries.filter_map(|entry| entry.manager.clone()).collect()
}

/// Whether this operator made the object for this parent. A person may also point an object's controller at the parent.
pub(super) fn is_made_for(live: &ObjectMeta, child: &Address, parent: &Target) -> bool {
    match annotation_of(live) {
        Some(_) => named_parent(live, child).is_some_and(|(name, _)| name == parent_part(parent, child)),
        None => is_applied_by(live, &parent.backend.manager),
    }
}

impl Holder {
    /// Who has the object, and how to hand it over. `annotation` is what would make it the parent's.
    pub(super) fn explain(&self, child: &str, annotation: &str) -> String {
        let annotate = format!("set its annotation {PARENT_ANNOTATION} to {annotation}");
        let (whose, hand_over) = match self {
            Self::Controller(owner) => (
                format!("is controlled by the {owner}"),
                format!("remove that owner reference and {annotate}"),
            ),
            Self::Predecessor => ("is controlled by an earlier object of this name".into(), annotate),
            Self::Parent { name, .. } => (format!("belongs to {name}"), annotate),
            Self::AnyParent => ("has no owner, and may be another parent's".into(), annotate),
            Self::Managers(managers) if managers.is_empty() => ("was made by somebody else".into(), annotate),
            Self::Managers(managers) => {
                (format!("is managed by {}", Vec::from_iter(managers.iter().cloned()).join(", ")), annotate)
            }
        };
        format!(
            "{child} {whose}, so it is left as it is. Use another name, or delete it. To hand it over, {hand_over}"
        )
    }
}
