//! The author's fields that follow from the conditions, such as a `phase`. No I/O.

use crate::{
    model::CommonStatus,
    store::{
        merge::Fields,
        status::{ReportedStatus, own_fields},
    },
};
use std::panic::{AssertUnwindSafe, catch_unwind};

type Erased = dyn Fn(&Fields, &CommonStatus) -> serde_json::Result<Fields> + Send + Sync;

/// The closure of `computed_fields`, on JSON so that the reporter's context needn't know the kind.
pub(super) struct ComputeFields(Box<Erased>);

impl ComputeFields {
    pub(super) fn new<S: ReportedStatus>(compute: impl Fn(&mut S) + Send + Sync + 'static) -> Self {
        Self(Box::new(move |fields, common| {
            let mut status = S::deserialize(fields)?;
            *status.common_mut() = common.retype();
            compute(&mut status);
            own_fields(&status)
        }))
    }

    /// The author's `fields` as they go with `common`.
    ///
    /// A fault in the closure must not keep the conditions from being stored, so then the fields stay as they are.
    pub(super) fn apply(&self, fields: Fields, common: &CommonStatus) -> Fields {
        match catch_unwind(AssertUnwindSafe(|| self.0(&fields, common))) {
            Ok(Ok(computed)) => return computed,
            Ok(Err(error)) => {
                tracing::error!(%error, "`computed_fields` is skipped: the status doesn't fit its type")
            }
            Err(_) => {
                tracing::error!("the closure of `computed_fields` panicked, so its fields stay as they are")
            }
        }
        fields
    }
}
