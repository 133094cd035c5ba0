//! A status as the reporter holds it, and a request to store it.

use super::merge::{self, Fields};
use crate::{
    model::{CommonStatus, HasCommonStatus},
    policy::{Requester, Slot, pace::Trigger},
    redact::Redactor,
};
use serde::{Serialize, de::DeserializeOwned};

/// What the reporter needs of a status: `#[derive(HasCommonStatus, Serialize, Deserialize, Clone, Default)]`.
pub trait ReportedStatus:
    HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static
{
}

impl<S: HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static>
    ReportedStatus for S
{
}

/// The status without the library's part.
pub(crate) fn own_fields<S: ReportedStatus>(status: &S) -> serde_json::Result<Fields> {
    let mut status = status.clone();
    *status.common_mut() = CommonStatus::default();
    merge::fields_of(&status)
}

/// One request to bring the stored status up to date. It says who asks, not what to write.
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub(crate) requester: Requester,
    pub(crate) slot: Slot,
    /// The finalizer that must still be on the object for an operation to start. Somebody may remove it mid-pass.
    pub(crate) finalizer: Option<&'a str>,
    /// What set the pass off. A write without a pass has none, and is never paced.
    pub(crate) trigger: Option<Trigger>,
    /// The write has to set off a pass, so the echo filter must let it through.
    pub(crate) wakes: bool,
    /// An operation's own change to the author's fields.
    pub(crate) fields: Option<&'a Fields>,
    pub(crate) redactor: &'a Redactor,
}

impl<'a> Write<'a> {
    /// A write that nothing has to follow, such as progress or a checkpoint.
    pub(crate) fn background(redactor: &'a Redactor) -> Self {
        Self {
            requester: Requester::Background,
            slot: Slot::Unclaimed,
            finalizer: None,
            trigger: None,
            wakes: false,
            fields: None,
            redactor,
        }
    }

    /// News that the next pass must act on, such as an operation's result.
    pub(crate) fn waking(redactor: &'a Redactor) -> Self {
        Self { wakes: true, ..Self::background(redactor) }
    }
}
