//! The derive macros of `kube-conditions`. Use them through that crate, which documents them.
//!
//! Each one parses, validates, then expands. After a mistake it still emits the impl where it
//! can, so that one mistake gives one error.

mod common_status;
mod condition_type;
mod failure_reason;
mod options;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Declares an operator's own condition types, one for each variant of an enum.
///
/// | On a variant, in `#[condition(…)]` | Means |
/// |---|---|
/// | `gates_ready` | `Ready` is True only while this one is good |
/// | `negative` | False is the good status, as for `BuildFailing` |
/// | `column` | `kubectl get` shows it |
/// | `rename = "example.com/Name"` | its name on the wire |
/// | `optional` | it is absent until a pass sets it, and `pass.unset` removes it |
/// | `external` | somebody else sets it, and the reporter only reads it |
/// | `prefix = "Pod-"` | it stands for types that are named at run time, such as `Pod-0` |
///
/// | On the enum | Means |
/// |---|---|
/// | `synced = "Reconcilable"` | another name for `Synced` |
/// | `retired = "OldType"` | a type that an earlier release wrote, to remove. May be repeated |
///
/// Doc comments go into the CRD. A variant `PodReady` also gives the enum the functions
/// `new_pod_ready(status, reason, message)` and `is_pod_ready(&conditions)`.
#[proc_macro_derive(ConditionType, attributes(condition))]
pub fn condition_type(input: TokenStream) -> TokenStream {
    condition_type::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Points the library to the one field of type `CommonStatus<…>`, which has `#[serde(flatten)]`.
///
/// Each other field is an `Option` or has `#[serde(default)]`, since the status of a new object is empty.
#[proc_macro_derive(HasCommonStatus)]
pub fn has_common_status(input: TokenStream) -> TokenStream {
    common_status::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Gives each variant of an error enum its own name as its reason.
///
/// | On a variant, in `#[reason(…)]` | Means |
/// |---|---|
/// | `terminal` | trying again can't help, so the object stalls |
/// | `waiting` | no failure: the pass only waits, as with `Failure::waiting` |
/// | `rename = "Name"` | another reason |
/// | `skip` | no reason of its own: its source's, or the default |
/// | `transparent` | its one field answers, which has this derive too. For `#[error(transparent)]`, which hides that field from the chain of sources |
#[proc_macro_derive(FailureReason, attributes(reason))]
pub fn failure_reason(input: TokenStream) -> TokenStream {
    failure_reason::derive(&parse_macro_input!(input as DeriveInput)).into()
}
