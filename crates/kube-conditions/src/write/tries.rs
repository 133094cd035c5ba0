use super::{WriteError, WriteErrorKind, now};
use std::time::Duration;

const MOST_CONFLICTS: u32 = 20;
const MOST_OUTAGES: u32 = 2;

/// The bound on one write's attempts.
#[derive(Default)]
pub(super) struct Tries {
    conflicts: u32,
    outages: u32,
}

impl Tries {
    /// Waits for the next attempt, or gives the error back.
    pub(super) async fn again(&mut self, error: WriteError) -> Result<(), WriteError> {
        let millis = match error.kind() {
            WriteErrorKind::Contended if self.conflicts < MOST_CONFLICTS => {
                self.conflicts += 1;
                // Most conflicts are with a write that is over, so the first retry is at once.
                now().entropy as u64 % (5 * ((1 << (self.conflicts - 1).min(5)) - 1) + 1)
            }
            WriteErrorKind::Unavailable if self.outages < MOST_OUTAGES => {
                self.outages += 1;
                u64::from(self.outages) * (50 + now().entropy as u64 % 100)
            }
            _ => return Err(error),
        };
        tokio::time::sleep(Duration::from_millis(millis)).await;
        Ok(())
    }
}
