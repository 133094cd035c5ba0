//! Verdicts on any Kubernetes object, whoever wrote its controller.
//!
//! There are two readings, both pure:
//!
//! - [`Health`], in a [`Verdict`] that names the rule that decided, a reason and a message. Built-in kinds
//!   have their own rules, objects of this library are read exactly, and all others by the habits of the
//!   ecosystem. Verdicts may get better between releases.
//! - [`Kstatus`], exactly the verdict of Go's kstatus, to predict what Helm and Flux will do.
//!
//! [`of`] is the short way. [`ObjectView`] reads JSON text without building a tree, and gives both readings.
//!
//! ```
//! use kube_conditions::health::{self, Health};
//!
//! let deployment = serde_json::json!({
//!     "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 2},
//!     "spec": {"replicas": 3},
//!     "status": {"observedGeneration": 2, "replicas": 4, "updatedReplicas": 1, "availableReplicas": 3},
//! });
//! let verdict = health::of(&deployment);
//! assert_eq!(verdict.health(), Health::Progressing);
//! assert_eq!(verdict.message(), "1 of 3 replicas updated, 3 available");
//! ```

mod condition;
mod crash;
mod crd_version;
pub(crate) mod json;
mod kind_info;
mod kstatus;
mod object;
mod predicates;
mod rules;
mod verdict;

pub use condition::ConditionView;
pub use crash::{Aftermath, Crash};
pub(crate) use crd_version::{CrdVersion, is_standard_field};
pub use json::ParseError;
pub use kind_info::KindInfo;
pub use kstatus::Kstatus;
pub use object::ObjectView;
pub use predicates::{has_health, is_condition_true, is_healthy, is_settled};
pub use verdict::{Health, Verdict};

/// The health of a typed object, a `DynamicObject` or a `serde_json::Value`.
///
/// The rules are chosen by `apiVersion` and `kind`. A `DynamicObject` from a list may lack them: see
/// [`ObjectView::or_type`].
pub fn of(object: &(impl serde::Serialize + ?Sized)) -> Verdict {
    ObjectView::of(object).health()
}
