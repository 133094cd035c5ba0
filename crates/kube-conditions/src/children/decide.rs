//! What to do about a child, given whose it is. No I/O.

use super::{
    live::LiveObject,
    options::ChildOptions,
    ownership::{self, Holder, Ownership},
};

/// Whether a child that exists follows its manifest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Updates {
    Always,
    /// `create_once`.
    Never,
}

/// The next step of an apply, where an object has the child's name.
#[derive(Debug, PartialEq)]
pub(super) enum ApplyStep {
    Update,
    /// Use it as it is.
    Keep,
    /// Make it the parent's, and decide again.
    TakeBack,
    /// Use it as it is if it has just the content that we would apply, or else refuse.
    ShareIfEqual(Holder),
    AwaitDeletion,
    Refuse(Holder),
}

pub(super) fn apply_step(
    live: &LiveObject,
    ownership: Ownership,
    options: &ChildOptions,
    updates: Updates,
) -> ApplyStep {
    let is_marked = ownership::annotation_of(&live.meta).is_some();
    match (ownership, updates) {
        (Ownership::Controlled, Updates::Always) => ApplyStep::Update,
        (Ownership::WithoutOwner, Updates::Always) if options.without_owner => ApplyStep::Update,
        _ if live.is_deleting() => ApplyStep::AwaitDeletion,
        (Ownership::Controlled, Updates::Never) if is_marked => ApplyStep::Keep,
        (Ownership::WithoutOwner, Updates::Never) if options.without_owner => ApplyStep::Keep,
        (Ownership::Controlled | Ownership::WithoutOwner | Ownership::Orphaned | Ownership::Unmarked, _) => {
            ApplyStep::TakeBack
        }
        (Ownership::Foreign(holder), _) if may_adopt(&holder, live, options) => ApplyStep::TakeBack,
        (Ownership::Foreign(Holder::Predecessor), _) => ApplyStep::AwaitDeletion,
        // Such as a password that the user has chosen.
        (Ownership::Foreign(Holder::Managers(_)), Updates::Never) => ApplyStep::Keep,
        (Ownership::Foreign(holder), Updates::Always) if options.without_owner && may_share(&holder) => {
            ApplyStep::ShareIfEqual(holder)
        }
        (Ownership::Foreign(holder), _) => ApplyStep::Refuse(holder),
    }
}

/// Never from a controller, or from a parent that would take it straight back.
fn may_adopt(holder: &Holder, live: &LiveObject, options: &ChildOptions) -> bool {
    let is_free = matches!(holder, Holder::Managers(_) | Holder::Parent { without_owner: false, .. });
    let managers = ownership::managers(&live.meta);
    is_free && (options.adopt || options.take_over.iter().any(|old| managers.contains(old)))
}

/// An object with nothing but a name has no field manager, so nothing says whether we applied it.
fn may_share(holder: &Holder) -> bool {
    match holder {
        Holder::Parent { .. } => true,
        Holder::Managers(managers) => managers.is_empty(),
        Holder::Controller(_) | Holder::Predecessor | Holder::AnyParent => false,
    }
}

/// What a pass wants to delete.
#[derive(Clone, Copy)]
pub(super) enum Removal {
    /// The object of a name. `without_owner`: the author says that it has no owner, or it can't have one.
    ByName { without_owner: bool },
    /// A child that the pass no longer wants.
    Prune,
}

/// How the parent is being deleted, if it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParentDeletion {
    None,
    WithChildren,
    /// `--cascade=orphan`.
    KeepsChildren,
}

#[derive(Debug, PartialEq)]
pub(super) enum DeleteStep {
    Delete,
    /// It is the parent's, or shared with it, and has to stay.
    Keep,
    Refuse(Holder),
}

/// `is_made_for_parent`: see [`ownership::is_made_for`].
pub(super) fn delete_step(
    ownership: Ownership,
    is_made_for_parent: bool,
    removal: Removal,
    parent: ParentDeletion,
) -> DeleteStep {
    let delete_if = |holds| if holds { DeleteStep::Delete } else { DeleteStep::Keep };
    match (ownership, removal) {
        (Ownership::Controlled, _) if parent == ParentDeletion::KeepsChildren => DeleteStep::Keep,
        (Ownership::Controlled, Removal::Prune) => delete_if(is_made_for_parent),
        (_, Removal::Prune) => DeleteStep::Keep,
        (Ownership::Controlled | Ownership::WithoutOwner, Removal::ByName { .. }) => DeleteStep::Delete,
        // In a clean-up, a child that has lost its owner is one that `--cascade=orphan` has set free.
        (Ownership::Orphaned, Removal::ByName { .. }) => delete_if(parent == ParentDeletion::None),
        (Ownership::Unmarked, Removal::ByName { without_owner: true }) => DeleteStep::Delete,
        (Ownership::Unmarked, Removal::ByName { without_owner: false }) => match parent {
            ParentDeletion::None => DeleteStep::Refuse(Holder::AnyParent),
            ParentDeletion::WithChildren => DeleteStep::Delete,
            ParentDeletion::KeepsChildren => DeleteStep::Keep,
        },
        (Ownership::Foreign(Holder::Parent { without_owner: true, .. } | Holder::Predecessor), _) => {
            DeleteStep::Keep
        }
        (Ownership::Foreign(holder), _) => DeleteStep::Refuse(holder),
    }
}
