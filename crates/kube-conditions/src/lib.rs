//! Status and conditions that tell the truth, for Kubernetes operators written with kube-rs.
#![cfg_attr(docsrs, feature(doc_cfg))]
// The lower layers hold what only the reporter calls.
#![cfg_attr(not(feature = "runtime"), allow(dead_code, unused_imports))]

pub mod health;
pub mod lint;
#[cfg(feature = "runtime")]
mod metrics;
mod model;
#[cfg(feature = "client")]
mod policy;
#[cfg(feature = "runtime")]
mod reconcile;
#[cfg(feature = "runtime")]
mod runner;
#[cfg(feature = "client")]
mod write;

#[cfg(feature = "derive")]
pub use kube_conditions_derive::{ConditionType, FailureReason, HasCommonStatus};
pub use model::{
    CommonStatus, ConditionEntry, ConditionList, ConditionStatus, ConditionType, Conditions, Declaration,
    DeclarationError, DeclaredType, FailureReason, HasCommonStatus, NoConditions, Observation, Polarity,
    Reason, Redactor, crd, names, plain,
};
#[cfg(feature = "client")]
pub use {
    policy::Notice,
    write::{StatusWriter, WriteError, WriteErrorKind, Written},
};
#[cfg(feature = "runtime")]
pub use {
    policy::{Failure, WithReason},
    reconcile::{
        ChildOptions, Outcome, Pass, ReconcileError, ReportedKind, StatusReporter, StatusReporterBuilder,
        error_policy,
    },
    runner::{OperationHandle, OperationSpec},
    write::ledger::ReportedStatus,
};
