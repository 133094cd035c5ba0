//! The wall clock, and randomness.

use crate::policy::Now;
use k8s_openapi::jiff::Timestamp;
use uuid::Uuid;

/// The source of all times that are stored or compared with stored ones, and of all chance.
///
/// Delays within the process use tokio's clock, which a test can pause. Such a test passes in a
/// `Clock` that follows it.
pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> Now;

    /// An idempotency key for an operation.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    fn new_id(&self) -> Uuid;
}

/// The real [`Clock`].
pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Now {
        Now { at: Timestamp::now(), entropy: fastrand::u64(..) }
    }

    fn new_id(&self) -> Uuid {
        Uuid::new_v4()
    }
}
