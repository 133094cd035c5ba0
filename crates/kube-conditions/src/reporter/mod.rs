//! The reporter, and what an author's reconciler does with it.

mod builder;
mod children;
mod error;
mod lifecycle;
pub(crate) mod operations;
mod outcome;
mod pass;
mod registry;
mod status_reporter;
mod streams;

pub use builder::StatusReporterBuilder;
pub use children::ChildOptions;
pub use error::{ReconcileError, error_policy};
pub use outcome::Outcome;
pub use pass::Pass;
pub use status_reporter::{ReportedKind, StatusReporter};
