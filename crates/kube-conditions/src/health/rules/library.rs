//! Reads an object whose status this library wrote, exactly as the outcome table means it.
//!
//! The health checks that the plugin exports for Argo CD and Flux mirror [`judge`], step for step.

use super::common::{deletion_time, held_by_finalizers, no_status, not_caught_up, unobserved};
use crate::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended, Terminating};
use crate::health::{ConditionView, KindInfo, ObjectView, Verdict};
use crate::model::Declaration;
use crate::model::names::{self, reason};

/// Gives `None` for an object of any other operator.
pub(super) fn judge(
    object: &ObjectView<'_>,
    conditions: &[ConditionView<'_>],
    info: Option<&KindInfo>,
) -> Option<Verdict> {
    let synced = info.and_then(KindInfo::declaration).map(Declaration::synced);
    let status = Status { conditions, generation: object.generation(), synced };
    if synced.is_none() && !status.is_recognised(object) {
        return None;
    }
    Some(if object.is_deleting() {
        status.deletion(object)
    } else if let Some(paused) = status.if_true(names::PAUSED) {
        Verdict::citing(Suspended, &paused)
    } else if let Some(verdict) = unobserved(object) {
        verdict
    } else if let Some(stalled) = status.if_true(names::STALLED) {
        Verdict::citing(Failed, &stalled)
    } else if let Some(failure) = status.current_failure() {
        Verdict::citing(Degraded, &failure)
    } else if let Some(reconciling) = status.if_true(names::RECONCILING) {
        Verdict::citing(Progressing, &reconciling)
    } else {
        match status.get(names::READY) {
            Some(ready) if ready.is_stale(status.generation) => {
                not_caught_up(ready.observed_generation()?, status.generation?)
            }
            Some(ready) => Verdict::citing(if ready.is_true() { Healthy } else { Progressing }, &ready),
            None => no_status(object, "its operator has not reported yet"),
        }
    })
}

struct Status<'a> {
    conditions: &'a [ConditionView<'a>],
    generation: Option<i64>,
    /// The name in use for `Synced`, if the CRD is at hand.
    synced: Option<&'a str>,
}

impl<'a> Status<'a> {
    fn get(&self, type_: &str) -> Option<ConditionView<'a>> {
        ConditionView::newest(self.conditions.iter().copied().filter(|entry| entry.type_() == type_))
    }

    fn if_true(&self, type_: &str) -> Option<ConditionView<'a>> {
        self.get(type_).filter(ConditionView::is_true)
    }

    /// Whether the status has a field, a reason or a pair of conditions that is typical of this library.
    fn is_recognised(&self, object: &ObjectView<'_>) -> bool {
        const WAITS: [&str; 5] = [
            reason::CHILD_NOT_READY,
            reason::GATE_NOT_MET,
            reason::QUEUED,
            reason::OPERATION_RUNNING,
            reason::RETRYING,
        ];
        const STALLS: [&str; 2] = [reason::OUTCOME_UNKNOWN, reason::STATUS_SCHEMA_OUTDATED];
        // Under the author's own reason, `Synced` gives it away, whatever its name: it says that the
        // waiting pass succeeded, or has the very failure that stalls.
        let waits = |entry: ConditionView<'_>| {
            WAITS.contains(&entry.reason)
                || self.conditions.iter().any(|other| other.reason == reason::RECONCILE_SUCCESS)
        };
        let stalls = |entry: ConditionView<'_>| {
            let mut failures =
                self.conditions.iter().filter(|other| other.is_false() && other.type_ != names::READY);
            STALLS.contains(&entry.reason)
                || failures.any(|other| (other.reason, other.message) == (entry.reason, entry.message))
        };
        let status = object.status();
        status.get("lastDoneGeneration").as_int().is_some()
            || (object.observed_generation().is_some()
                && (status.at(&["operation", "uid"]).as_str().is_some()
                    || self.if_true(names::RECONCILING).is_some_and(waits)
                    || self.if_true(names::STALLED).is_some_and(stalls)
                    || self.if_true(names::PAUSED).is_some_and(|entry| entry.reason == reason::PAUSED)))
    }

    /// The failure of the current generation. That of an older one stands beside a new attempt.
    fn current_failure(&self) -> Option<ConditionView<'a>> {
        let is_current_failure =
            |entry: &ConditionView<'_>| entry.is_false() && !entry.is_stale(self.generation);
        let synced = self.get(self.synced.unwrap_or(names::SYNCED));
        if synced.is_some() || self.synced.is_some() {
            return synced.filter(is_current_failure);
        }
        // `Synced` goes by a name that only the CRD knows. These two tell the same.
        let retrying = self.if_true(names::RECONCILING).filter(|entry| entry.reason() == reason::RETRYING);
        retrying.or_else(|| self.get(names::LAST_ASYNC_OPERATION).filter(is_current_failure))
    }

    fn deletion(&self, object: &ObjectView<'_>) -> Verdict {
        let is_current = |entry: &ConditionView<'_>| !entry.is_stale(self.generation);
        let clean_up = self
            .if_true(names::STALLED)
            .or_else(|| self.current_failure())
            .or_else(|| self.if_true(names::RECONCILING));
        let verdict = match clean_up.filter(is_current) {
            _ if self.if_true(names::PAUSED).is_some() => Verdict::new(
                Terminating,
                reason::PAUSED,
                "it is paused, and its deletion waits until it is resumed",
            ),
            Some(entry) if !entry.message().is_empty() => Verdict::citing(Terminating, &entry),
            _ => Verdict::new(Terminating, reason::DELETING, held_by_finalizers(object)),
        };
        verdict.dated(deletion_time(object))
    }
}
