use crate::redact::message;
use std::time::Duration;

/// The name and the options of a long operation. A plain name converts, with no options.
///
/// ```
/// use kube_conditions::OperationSpec;
/// use std::time::Duration;
///
/// let migrate = OperationSpec::new("Migrate").timeout(Duration::from_secs(3600)).unsafe_to_repeat();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct OperationSpec {
    pub(crate) name: String,
    pub(crate) unsafe_to_repeat: bool,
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
            name,
            unsafe_to_repeat: false,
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

    /// Running it twice would do harm, even with the same id.
    ///
    /// If it is interrupted, times out, panics or is cancelled, the object stalls with
    /// `OutcomeUnknown` until the retry annotation changes or a pass is done. Once it has
    /// succeeded, it is never repeated for that generation. An error of its own is definite, and
    /// is retried as usual. One that follows a failed [`checkpoint`](crate::OperationHandle::checkpoint)
    /// or [`store`](crate::OperationHandle::store) counts as an interruption.
    pub fn unsafe_to_repeat(mut self) -> Self {
        self.unsafe_to_repeat = true;
        self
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
