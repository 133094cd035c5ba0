//! When to try again.

use super::{FailureClass, FailureSummary, Now};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

/// The delays of one reporter: the two ends of the backoff, the resync, and the retry of a terminal failure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) shortest: Duration,
    pub(crate) longest: Duration,
    pub(crate) resync: Duration,
    pub(crate) stalled: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        Self {
            shortest: Duration::from_secs(1),
            longest: minutes(5),
            resync: minutes(10),
            stalled: minutes(10),
        }
    }
}

impl Timing {
    /// The delay after `attempts` tries in a row. Jitter never takes it past the longest.
    pub(crate) fn backoff(&self, attempts: u32, now: Now) -> Duration {
        let doubled = self.shortest.saturating_mul(1 << attempts.saturating_sub(1).min(31));
        now.jitter(doubled.min(self.longest / 5 * 4))
    }

    /// The most that [`after`](Self::after) gives unless the failure names a time.
    pub(super) fn longest_wait(&self, terminal: bool) -> Duration {
        if terminal { self.longest.max(self.stalled / 4 * 5) } else { self.longest }
    }

    /// The delay after `attempts` tries in a row, of which the last ended in `failure`.
    pub(crate) fn after(&self, failure: &FailureSummary, attempts: u32, now: Now) -> Duration {
        match failure.retry_after {
            Some(delay) => delay.max(self.shortest),
            None if failure.is_terminal() => now.jitter(self.stalled),
            None => self.backoff(attempts, now),
        }
    }
}

/// One object's failed passes in a row. It is kept in memory only, so a restart tries at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    generation: i64,
    class: FailureClass,
    failures: u32,
    pub(crate) due: Timestamp,
}

impl Backoff {
    /// After a failed pass. One that came before its time, on an echo or a child's event, doesn't count,
    /// and moves the next only if its failure names a time.
    pub(crate) fn next(
        last: Option<Self>,
        failure: &FailureSummary,
        generation: i64,
        timing: &Timing,
        now: Now,
    ) -> Self {
        let last = last.filter(|last| last.generation == generation && last.class == failure.class);
        let failures = match last {
            Some(last) if now.at < last.due && failure.retry_after.is_none() => return last,
            Some(last) if now.at < last.due => last.failures,
            Some(last) => last.failures.saturating_add(1),
            None => 1,
        };
        let due = now.plus(timing.after(failure, failures, now));
        Self { generation, class: failure.class, failures, due }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Now = Now { at: Timestamp::UNIX_EPOCH, entropy: 256 };

    fn seconds(attempts: u32, entropy: u64) -> f64 {
        Timing::default().backoff(attempts, Now { entropy, ..START }).as_secs_f64()
    }

    fn fail(last: Option<Backoff>, at: Timestamp) -> Backoff {
        Backoff::next(last, &FailureSummary::default(), 1, &Timing::default(), Now { at, ..START })
    }

    #[test]
    fn the_delay_doubles() {
        assert_eq!([1, 2, 3, 4].map(|attempts| seconds(attempts, 256).round()), [1.0, 2.0, 4.0, 8.0]);
    }

    #[test]
    fn jitter_never_takes_the_delay_past_five_minutes() {
        assert_eq!([0, 511].map(|entropy| seconds(u32::MAX, entropy).round()), [180.0, 300.0]);
    }

    #[test]
    fn extra_passes_do_not_advance_backoff() {
        let first = fail(None, START.at);
        let echo = fail(Some(first), START.plus(Duration::from_millis(10)));
        assert_eq!((echo.failures, echo.due), (1, first.due));
        assert_eq!(fail(Some(echo), first.due).failures, 2);
    }
}
