//! Conditions and the rest of what is stored in `status`. No I/O: the clock is an argument.

mod common;
mod crd;
mod declaration;
mod entry;
mod lenient;
mod list;
pub mod names;
mod observation;
pub mod plain;
mod reason;
pub(crate) mod record;
mod schema;
mod shape;
#[cfg(feature = "client")]
pub(crate) mod similarity;
#[cfg(feature = "runtime")]
pub(crate) mod started;
mod type_name;

pub use common::{CommonStatus, HasCommonStatus};
pub use crd::{crd, crd_from, crd_without_initial_status};
pub use declaration::{ConditionType, Declaration, DeclarationError, DeclaredType, NoConditions, Polarity};
pub use entry::ConditionEntry;
pub(crate) use entry::ConditionFields;
pub use list::{ConditionList, Conditions};
pub use observation::{ConditionStatus, Observation};
pub use reason::{Classifier, FailureReason, Reason};
pub(crate) use type_name::is_valid_type;

pub(crate) mod sealed {
    /// Keeps others from implementing a trait, so that it can grow.
    pub trait Sealed {}
}
