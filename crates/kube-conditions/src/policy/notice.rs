use crate::model::Reason;
use std::fmt;

/// Something that happened to an object, to publish as a Kubernetes event.
#[derive(Clone, PartialEq)]
#[must_use = "a notice does nothing until it is published"]
pub struct Notice {
    pub(crate) warning: bool,
    pub(crate) reason: Reason,
    pub(crate) note: String,
}

impl Notice {
    /// An event of the type `Normal`. The note is redacted and cut.
    pub fn normal(reason: impl Into<Reason>, note: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), note: note.into() }
    }

    /// An event of the type `Warning`. The note is redacted and cut.
    pub fn warning(reason: impl Into<Reason>, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }
}

// The note may not be redacted yet.
impl fmt::Debug for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notice")
            .field("warning", &self.warning)
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}
