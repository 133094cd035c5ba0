//! The objects that a pass applies, reads, watches over and deletes.

mod address;
mod applied;
mod apply;
mod health;
mod health_rules;
mod manifest;
mod options;
mod pods;
mod read;
mod refusal;
mod remove;
mod send;
mod stores;
mod summary;
mod watched;

pub use address::ObjectName;
pub(super) use address::{hash, kind_id, place};
pub(super) use applied::AppliedChildren;
use apply::Child;
pub(super) use health_rules::HealthRules;
pub(super) use manifest::{controller, is_applied_by, is_of_kind, version_number};
pub use options::ChildOptions;
pub(super) use stores::ChildStores;
pub(super) use summary::{ChildSummary, Complaint, list};
