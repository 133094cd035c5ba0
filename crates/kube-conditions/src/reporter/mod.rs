//! The reporter, and what an author's reconciler does with it.

mod builder;
mod computed;
mod context;
mod error;
mod flush;
mod kind;
mod lifecycle;
mod object;
mod observed;
mod outcome;
mod output;
mod pass;
mod pass_children;
mod patch;
mod reconciler;
mod registry;
#[cfg(test)]
mod simulation;
mod state;
mod status_reporter;
mod streams;
pub(crate) mod test_support;

pub use builder::StatusReporterBuilder;
pub use error::{ReconcileError, error_policy};
pub use kind::ReportedKind;
pub use outcome::Outcome;
pub use pass::Pass;
pub use reconciler::Reconciler;
pub use status_reporter::StatusReporter;
#[cfg(feature = "operator")]
pub(crate) use {
    kind::is_cluster_scoped,
    lifecycle::{CachedObject, Requeue},
    reconciler::FromClosures,
};
