use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

/// All that a decision needs from outside: the time, and a random number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) at: Timestamp,
    pub(crate) entropy: u64,
}

impl Now {
    /// In whole milliseconds, since it may be stored.
    pub(crate) fn plus(self, delay: Duration) -> Timestamp {
        let later = self.at.saturating_add(delay).unwrap_or(Timestamp::MAX);
        Timestamp::from_millisecond(later.as_millisecond()).unwrap_or(later)
    }

    /// Zero if `then` has passed.
    pub(crate) fn until(self, then: Timestamp) -> Duration {
        self.at.duration_until(then).try_into().unwrap_or_default()
    }

    /// Within a quarter of `delay`, so that objects that fail together don't retry together.
    pub(crate) fn jitter(self, delay: Duration) -> Duration {
        (delay / 1024).saturating_mul(768 + (self.entropy % 512) as u32)
    }
}
