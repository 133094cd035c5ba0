use crate::{policy::keys::OperationName, redact::message};
use sha2::{Digest, Sha256};
use std::{fmt::Display, time::Duration};

/// The name and the options of a long operation. A plain name converts, with no options.
///
/// ```
/// use kube_conditions::OperationSpec;
/// use std::time::Duration;
///
/// let migrate = OperationSpec::new("Migrate").timeout(Duration::from_secs(3600)).unsafe_to_repeat("v7");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct OperationSpec {
    pub(crate) operation: OperationName,
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Duration,
    pub(super) cancel_on_change: bool,
}

impl OperationSpec {
    /// An operation that is safe to repeat, has no timeout, and always runs to its end.
    ///
    /// `name` is one CamelCase word, such as `Apply`. It shows in status, and labels metrics.
    pub fn new(name: impl AsRef<str>) -> Self {
        let name = message::clip(&message::clean(name.as_ref()), 128).to_owned();
        Self {
            operation: OperationName { name, key: None, unsafe_to_repeat: false },
            timeout: None,
            grace: Duration::from_secs(30),
            cancel_on_change: false,
        }
    }

    /// After `limit` the operation is cancelled, and counts as failed. The next attempt has the same id.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// How long work that watches [`cancelled`](crate::OperationHandle::cancelled) may take to stop after its timeout,
    /// before its future is dropped: 30 s by default. Other work is dropped at once.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// A change of spec or a deletion asks the operation to stop, through [`cancelled`](crate::OperationHandle::cancelled).
    pub fn cancel_on_change(mut self) -> Self {
        self.cancel_on_change = true;
        self
    }

    /// Says which inputs make it other work, such as a target version. Only the key's SHA-256 is stored.
    ///
    /// While the key is the same, a success stands and a checkpoint is kept, whatever else is edited.
    /// Without a key, each generation is other work.
    pub fn key(mut self, key: impl Display) -> Self {
        self.operation.key = Some(format!("{:x}", Sha256::digest(key.to_string())));
        self
    }

    /// Running it twice with the same [`key`](Self::key) would do harm, even with the same id. Needs `patch` on
    /// your kind, since the start is also noted in an annotation, which a backup keeps.
    ///
    /// | The work | Then |
    /// |---|---|
    /// | succeeds | it is never repeated while the key stays, also after a restore |
    /// | returns an error | the object stalls with it, until a retry or a new key |
    /// | returns an error [`without_effect`](crate::Failure::without_effect) | it is tried again as usual |
    /// | is interrupted, times out, panics or is cancelled | the object stalls with `OutcomeUnknown`, until a retry |
    ///
    /// A retry is a new value of the annotation `kube-conditions/retry`, and goes on from the last checkpoint.
    pub fn unsafe_to_repeat(mut self, key: impl Display) -> Self {
        self.operation.unsafe_to_repeat = true;
        self.key(key)
    }
}

impl From<&str> for OperationSpec {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for OperationSpec {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}
