//! Which calls of the status writer follow from nothing but its own write.
//!
//! The writer doesn't see where a reconcile begins or ends, and one may make several calls. So calls
//! with one version, close together, are taken for one reconcile.

use super::version::predates;
use crate::policy::pace::Trigger;
use std::time::Duration;
use tokio::time::Instant;

const ONE_RECONCILE: Duration = Duration::from_secs(2);
const MAX_UNSEEN: usize = 8;

#[derive(Default)]
pub(super) struct Echoes {
    /// Versions that we wrote, and that no call was made with.
    unseen: Vec<String>,
    current: Option<(String, Trigger, Instant)>,
}

impl Echoes {
    pub(super) fn wrote(&mut self, version: String) {
        self.unseen.drain(..self.unseen.len().saturating_sub(MAX_UNSEEN - 1));
        self.unseen.push(version);
    }

    /// What set off the reconcile that calls with `version`, and whether this is its first call.
    pub(super) fn trigger(&mut self, version: &str, now: Instant) -> (Trigger, bool) {
        if let Some((_, trigger, _)) = self
            .current
            .as_ref()
            .filter(|(current, _, since)| current == version && now - *since < ONE_RECONCILE)
        {
            return (*trigger, false);
        }
        let trigger =
            if self.unseen.iter().any(|ours| ours == version) { Trigger::Echo } else { Trigger::Outside };
        self.unseen.retain(|ours| predates(version, ours));
        self.current = Some((version.to_owned(), trigger, now));
        (trigger, true)
    }
}
