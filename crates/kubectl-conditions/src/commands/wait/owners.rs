//! Which objects of a broad selection are left to the workload that controls them.
//!
//! `-l app=web` matches a Deployment, and also the crashing Pods that its new revision replaces. Only the
//! Deployment can say whether those matter, as only a Job can say whether a failed attempt does.

use std::collections::HashSet;

use serde_json::Value;

use crate::{cluster::Change, item::Item};

/// The uids of the workloads in the selection.
#[derive(Default)]
pub(super) struct Owners(HashSet<String>);

impl Owners {
    pub(super) fn are_of_group(group: &str) -> bool {
        matches!(group, "apps" | "batch")
    }

    pub(super) fn learn(&mut self, changes: &[Change]) {
        for change in changes {
            let (Change::Applied(item) | Change::Gone(item)) = change;
            if Self::are_of_group(item.object.group()) {
                self.0.extend(item.object.uid().map(str::to_owned));
            }
        }
    }

    pub(super) fn include_controller_of(&self, item: &Item) -> bool {
        let owners = item.field::<Vec<Value>>(&["metadata", "ownerReferences"]);
        owners.iter().any(|owner| {
            owner["controller"] == true && owner["uid"].as_str().is_some_and(|uid| self.0.contains(uid))
        })
    }
}
