//! The reporter, and what an author's reconciler does with it.

mod builder;
mod children;
mod commit;
mod computed;
mod context;
mod error;
mod lifecycle;
mod object;
mod observed;
mod operations;
mod outcome;
mod output;
mod pass;
mod patch;
mod reconciler;
mod registry;
#[cfg(test)]
mod simulation;
mod status_reporter;
mod streams;
pub(crate) mod test_support;
pub(crate) mod watches;

pub use builder::StatusReporterBuilder;
pub use children::{ChildOptions, ObjectName};
pub use error::{ReconcileError, error_policy};
pub use object::ReportedStatus;
pub use operations::{OperationHandle, OperationSpec};
pub use outcome::Outcome;
pub use pass::Pass;
pub use reconciler::Reconciler;
pub use status_reporter::{ReportedKind, StatusReporter};
#[cfg(feature = "operator")]
pub(crate) use {lifecycle::CachedObject, status_reporter::Requeue};
