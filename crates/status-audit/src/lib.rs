//! Finds out whether an operator's status tells the truth.
//!
//! An [`Audit`] runs any operator on a throwaway control plane, makes trouble for copies of a sample object, and
//! compares what their status says with what is so. The program `status-audit` does the same from a shell.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! let audit = status_audit::Audit {
//!     crds: vec!["config/crd".into()],
//!     sample: "samples/site.yaml".into(),
//!     command: vec!["target/debug/my-operator".into()],
//!     ..Default::default()
//! };
//! let report = audit.run().await?;
//! assert!(!report.has_failure(), "{report}");
//! # Ok(()) }
//! ```

mod audit;
mod checks;
mod cluster;
mod edit;
mod json;
mod manifests;
mod operator;
mod outcome;
mod record;
mod redact;
mod report;
mod schedule;
mod stage;
mod stand_ins;
mod trial;

pub use audit::Audit;
pub use checks::Check;
pub use edit::Edit;
pub use outcome::{Grade, Outcome};
pub use report::Report;
