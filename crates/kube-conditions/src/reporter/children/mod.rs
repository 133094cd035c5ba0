//! The objects that a pass applies, watches over and deletes.

mod apply;
mod cache;
mod health;
mod manifest;
mod refusal;

pub(super) use cache::{AppliedChildren, ChildStores};
pub(super) use health::{ChildSummary, Complaint, list};

/// How [`Pass::apply_with`](crate::Pass::apply_with) treats a child.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChildOptions {
    without_owner: bool,
    ignore_health: bool,
    take_over: Vec<String>,
}

impl ChildOptions {
    /// The child gets a controller owner reference, and its health counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// No owner reference, as for a child in another namespace. Nothing deletes it with its
    /// parent, and `Controller::owns` doesn't hear of it.
    pub fn without_owner(mut self) -> Self {
        self.without_owner = true;
        self
    }

    /// The child's health doesn't affect the pass, as for a kind whose objects never get a status.
    pub fn ignore_health(mut self) -> Self {
        self.ignore_health = true;
        self
    }

    /// Takes over the fields of this field manager, so that those left out of the apply are removed.
    ///
    /// For children that an earlier release made with create or patch. `kubectl get -o yaml
    /// --show-managed-fields` has the name, which is `unknown` for a kube client that gave none.
    pub fn take_over(mut self, manager: impl Into<String>) -> Self {
        self.take_over.push(manager.into());
        self
    }
}
