//! The reporter, and what an author's reconciler does with it.

mod builder;
mod children;
mod error;
mod objects;
mod outcome;
mod pass;
mod reporter;
mod run;
mod streams;

pub use builder::StatusReporterBuilder;
pub use children::ChildOptions;
pub use error::{ReconcileError, error_policy};
pub use outcome::Outcome;
pub use pass::Pass;
pub use reporter::{ReportedKind, StatusReporter};
