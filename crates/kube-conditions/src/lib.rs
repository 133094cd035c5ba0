//! Status and conditions that tell the truth, for Kubernetes operators written with kube-rs.
//!
//! You say what the operator observes and does. The library computes `Ready`, `Synced`,
//! `Reconciling` and `Stalled`, so that people, `kubectl wait`, Helm and Flux all read them rightly.
//!
//! ```no_run
//! use kube::CustomResource;
//! use kube_conditions::{CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, Reconciler};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! use std::sync::Arc;
//!
//! #[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
//! #[kube(group = "example.com", version = "v1", kind = "Bucket", namespaced, status = "BucketStatus")]
//! struct BucketSpec {
//!     region: String,
//! }
//!
//! #[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
//! enum BucketCondition {
//!     /// The bucket takes uploads.
//!     #[condition(gates_ready)]
//!     Available,
//! }
//!
//! #[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
//! struct BucketStatus {
//!     #[serde(flatten)]
//!     common: CommonStatus<BucketCondition>,
//!     url: Option<String>,
//! }
//!
//! # async fn look_up(_: &Bucket) -> std::io::Result<Option<String>> { Ok(None) }
//! # async fn create(_: &Bucket, _: &str) -> std::io::Result<()> { Ok(()) }
//! struct Buckets;
//!
//! impl Reconciler for Buckets {
//!     type Kind = Bucket;
//!
//!     async fn apply(&self, bucket: Arc<Bucket>, pass: &mut Pass<Bucket>) -> Result<Outcome, Failure> {
//!         if look_up(&bucket).await?.is_some() {
//!             return Ok(Outcome::Done);
//!         }
//!         Ok(pass.operation("Create", async move |op| Ok(create(&bucket, op.id()).await?)))
//!     }
//!
//!     async fn set_conditions(&self, bucket: Arc<Bucket>, pass: &mut Pass<Bucket>) -> Result<(), Failure> {
//!         let url = look_up(&bucket).await?;
//!         pass.set(BucketCondition::Available.when(url.is_some(), "Created", "NotCreated"));
//!         pass.status_mut().url = url;
//!         Ok(())
//!     }
//! }
//!
//! // Install `kube_conditions::crd::<Bucket>()`, and then:
//! # #[cfg(feature = "operator")]
//! # async fn run() -> Result<(), kube_conditions::OperatorError> {
//! kube_conditions::Operator::new("bucket-operator").reconciler(Buckets).run().await
//! # }
//! ```
//!
//! | Feature | Start at | For |
//! |---|---|---|
//! | none | [`Observation`], [`ConditionList`], [`plain`], [`crd`], [`Redactor`], [`health`], [`lint`] | conditions in memory and in the schema, and verdicts on any object. No tokio, no HTTP client |
//! | `derive` (default) | [`macro@ConditionType`], [`macro@HasCommonStatus`], [`macro@FailureReason`] | declaring conditions and reasons once |
//! | `client` (default) | [`StatusWriter`], [`KeyedList`] | one safe status write, on any object or in a list that others share, and events |
//! | `runtime` (default) | [`StatusReporter`], [`Pass`], [`Failure`], [`OperationSpec`] | all of status for a reconciler, children, and long operations |
//! | `operator` (default) | [`Operator`], [`Reconciler`] | a whole operator in one call: watches, the Lease, probes, metrics and shutdown |
//! | `metrics` (default) | [`StatusReporterBuilder::metrics`] | Prometheus metrics |
//!
//! Your crate chooses the Kubernetes version of `k8s-openapi` and the TLS stack of `kube`. The
//! manual is under `docs/` in the repository.
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "runtime")]
mod cache;
#[cfg(feature = "runtime")]
mod children;
pub mod health;
pub mod lint;
#[cfg(feature = "client")]
mod metrics;
mod model;
#[cfg(feature = "runtime")]
mod operations;
#[cfg(feature = "operator")]
mod operator;
#[cfg(feature = "client")]
mod policy;
mod redact;
#[cfg(feature = "runtime")]
mod reporter;
#[cfg(feature = "client")]
mod store;
#[cfg(feature = "client")]
mod writer;

#[cfg(feature = "derive")]
pub use kube_conditions_derive::{ConditionType, FailureReason, HasCommonStatus};
pub use model::{
    CommonStatus, ConditionEntry, ConditionList, ConditionStatus, ConditionType, Conditions, Declaration,
    DeclarationError, DeclaredType, FailureReason, HasCommonStatus, NoConditions, Observation, Polarity,
    Reason, crd, crd_from, crd_without_initial_status, names, plain,
};
#[cfg(feature = "operator")]
pub use operator::{Operator, OperatorError};
/// The version of the crate whose registry the metrics go into.
#[cfg(feature = "metrics")]
pub use prometheus_client;
pub use redact::Redactor;
#[cfg(feature = "runtime")]
pub use {
    cache::ObjectName,
    children::ChildOptions,
    operations::{OperationHandle, OperationSpec},
    policy::{Failure, FailureClass, WithReason},
    reporter::{
        Outcome, Pass, ReconcileError, Reconciler, ReportedKind, StatusReporter, StatusReporterBuilder,
        error_policy,
    },
    store::status::ReportedStatus,
};
#[cfg(feature = "client")]
pub use {
    policy::Notice,
    store::{WriteError, WriteErrorKind},
    writer::{KeyedEntry, KeyedList, StatusWriter, Written},
};

/// For the derives and the testkit. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::model::Classifier;
    #[cfg(feature = "runtime")]
    pub use crate::{
        operations::Work,
        reporter::test_support::{TestEnvironment, pass, reporter},
    };
    pub use inventory;
}
