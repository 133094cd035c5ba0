//! The objects that a pass applies, reads, watches over and deletes.

mod address;
mod applied;
mod apply;
mod health;
mod health_rules;
mod manifest;
mod named;
mod options;
mod pods;
mod read;
mod refusal;
mod remove;
mod send;
mod stores;
mod summary;

pub use address::ObjectName;
pub(super) use address::kind_id;
pub(super) use applied::AppliedChildren;
use apply::Child;
pub(super) use health_rules::HealthRules;
pub(super) use named::NamedObjects;
pub use options::ChildOptions;
pub(super) use stores::ChildStores;
pub(super) use summary::{ChildSummary, Complaint, list};
