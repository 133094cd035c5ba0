use super::{WriteError, WriteErrorKind, now};
use std::time::Duration;

const MAX_CONFLICTS: u32 = 20;
const MAX_OUTAGES: u32 = 2;

/// The bound on one write's attempts.
#[derive(Default)]
pub(crate) struct RetryBudget {
    conflicts: u32,
    outages: u32,
}

impl RetryBudget {
    /// Waits for the next attempt, or gives the error back.
    pub(super) async fn again(&mut self, error: WriteError) -> Result<(), WriteError> {
        let pause = match error.kind() {
            WriteErrorKind::Contended => self.after_conflict(),
            WriteErrorKind::Unavailable => self.after_outage(),
            _ => None,
        };
        tokio::time::sleep(pause.ok_or(error)?).await;
        Ok(())
    }

    fn after_conflict(&mut self) -> Option<Duration> {
        // Most conflicts are with a write that is over, so the first retry is at once.
        let millis = now().entropy as u64 % (5 * ((1 << self.conflicts.min(5)) - 1) + 1);
        self.conflicts += 1;
        (self.conflicts <= MAX_CONFLICTS).then(|| Duration::from_millis(millis))
    }

    /// The pause before the next attempt, if one is left, after the server failed or didn't answer.
    pub(crate) fn after_outage(&mut self) -> Option<Duration> {
        self.outages += 1;
        let millis = u64::from(self.outages) * (50 + now().entropy as u64 % 100);
        (self.outages <= MAX_OUTAGES).then(|| Duration::from_millis(millis))
    }
}
