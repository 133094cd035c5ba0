//! Status and conditions that tell the truth, for Kubernetes operators written with kube-rs.
#![cfg_attr(docsrs, feature(doc_cfg))]
// The lower layers hold what only the reporter calls.
#![cfg_attr(not(feature = "runtime"), allow(dead_code, unused_imports))]

pub mod health;
pub mod lint;
mod model;

#[cfg(feature = "derive")]
pub use kube_conditions_derive::{ConditionType, FailureReason, HasCommonStatus};
pub use model::{
    CommonStatus, ConditionEntry, ConditionList, ConditionStatus, ConditionType, Conditions, Declaration,
    DeclarationError, DeclaredType, FailureReason, HasCommonStatus, NoConditions, Observation, Polarity,
    Reason, Redactor, crd, names, plain,
};
