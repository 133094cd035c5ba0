//! How long to wait before trying a request again, and when to give up.

use super::clock::Clock;
use std::time::Duration;

const MAX_CONFLICTS: u32 = 20;
const MAX_OUTAGES: u32 = 2;

/// Why a request failed, as far as trying again is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setback {
    /// Another writer got in first.
    Conflict,
    /// The server failed, or didn't answer.
    Outage,
    /// The server said no. That may pass too: one that is starting answers 403 for a moment.
    Refusal,
}

/// The attempts of one write or request. Each loop that tries again owns one, and asks it to [`wait`](Self::wait).
pub(crate) struct RetryBudget<'a> {
    clock: &'a dyn Clock,
    unlimited: bool,
    conflicts: u32,
    failures: u32,
}

impl<'a> RetryBudget<'a> {
    /// For a pass or a call that somebody waits for: it gives up within seconds.
    pub(crate) fn brief(clock: &'a dyn Clock) -> Self {
        Self { clock, unlimited: false, conflicts: 0, failures: 0 }
    }

    /// For what must not be lost, such as a checkpoint: it never gives up.
    pub(crate) fn unlimited(clock: &'a dyn Clock) -> Self {
        Self { unlimited: true, ..Self::brief(clock) }
    }

    /// Sleeps until the next attempt is due. Returns `false` at once if there is to be none.
    pub(crate) async fn wait(&mut self, setback: Setback) -> bool {
        let Some(pause) = self.next_pause(setback) else { return false };
        tokio::time::sleep(pause).await;
        true
    }

    fn next_pause(&mut self, setback: Setback) -> Option<Duration> {
        let now = self.clock.now();
        if self.unlimited {
            let longest = Duration::from_secs(if setback == Setback::Refusal { 60 } else { 4 });
            let pause = (Duration::from_millis(250) * (1 << self.failures.min(8))).min(longest);
            // After a long outage, the refusal of a server that is starting still gets a short pause.
            self.failures += u32::from(pause < longest);
            return Some(now.jitter(pause));
        }
        match setback {
            Setback::Conflict => {
                // Most conflicts are with a write that is over, so the first retry is at once.
                let longest_millis = 5 * ((1 << self.conflicts.min(5)) - 1);
                self.conflicts += 1;
                (self.conflicts <= MAX_CONFLICTS)
                    .then(|| Duration::from_millis(now.entropy % (longest_millis + 1)))
            }
            Setback::Outage => {
                self.failures += 1;
                (self.failures <= MAX_OUTAGES).then(|| now.jitter(Duration::from_millis(100) * self.failures))
            }
            Setback::Refusal => None,
        }
    }
}
