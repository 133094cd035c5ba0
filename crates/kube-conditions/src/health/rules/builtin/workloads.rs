//! Kinds that keep a number of pods running.

use super::writes;
use crate::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended};
use crate::health::rules::common::{
    UNREPORTED, false_condition, no_status, true_condition, unobserved, with_complaint,
};
use crate::health::{ConditionView, ObjectView, Verdict};

/// How far a workload has come.
struct Rollout {
    noun: &'static str,
    wanted: i64,
    /// How many must be updated: fewer than `wanted` under a partition, and none under `OnDelete`.
    to_update: i64,
    updated: i64,
    available: i64,
    total: i64,
    /// Pods on their way out, which no other count includes.
    terminating: i64,
}

impl Rollout {
    /// The reason why it is not complete.
    fn unfinished(&self) -> Option<&'static str> {
        if self.updated < self.to_update {
            Some("RollingOut")
        } else if self.available < self.wanted {
            Some("ReplicasUnavailable")
        } else if self.total <= self.wanted {
            None
        } else if self.updated < self.total && self.to_update == self.wanted {
            // The old replicas stay until the new ones are available.
            Some("RollingOut")
        } else {
            Some("ScalingDown")
        }
    }

    fn counts(&self) -> String {
        let Self { noun, wanted, to_update, updated, available, total, terminating } = *self;
        let counts = if updated < to_update {
            format!("{updated} of {to_update} {noun} updated, {available} available")
        } else if total > wanted && available >= wanted {
            format!("{total} {noun} running, {wanted} wanted")
        } else if updated < wanted {
            format!("{available} of {wanted} {noun} available, {updated} updated")
        } else {
            format!("{available} of {wanted} {noun} available")
        };
        if terminating > 0 { format!("{counts}, {terminating} still terminating") } else { counts }
    }

    fn verdict(&self, object: &ObjectView<'_>) -> Verdict {
        match (self.unfinished(), true_condition(object, "ReplicaFailure")) {
            (None, _) => {
                Verdict::new(Healthy, "Available", self.counts()).dated_by(object.condition("Available"))
            }
            (Some(_), failure @ Some(_)) => {
                Verdict::new(Degraded, "ReplicaFailure", with_complaint(self.counts(), failure))
                    .dated_by(failure)
            }
            (Some(reason), None) => {
                Verdict::new(Progressing, reason, self.counts()).dated(&unsettled_since(object))
            }
        }
    }
}

/// Since when a workload has been unavailable, or else since when its counts have stood as they are.
fn unsettled_since(object: &ObjectView<'_>) -> String {
    let outage = false_condition(object, "Available").map(|available| available.transition_time);
    let last_step = object.condition("Progressing").map(|progress| progress.update_time);
    outage.or(last_step).filter(|time| !time.is_empty()).map_or_else(|| writes::last(object), str::to_owned)
}

/// The verdict on a workload whose controller has yet to report on this generation.
fn unreported(object: &ObjectView<'_>) -> Option<Verdict> {
    // The API server fills in zero counts at creation, which alone would read as complete for a DaemonSet.
    let never_seen = object.generation().is_some() && object.observed_generation().is_none();
    if never_seen || !object.has_status() {
        return Some(no_status(object, UNREPORTED));
    }
    Some(unobserved(object)?.dated(&writes::last(object)))
}

fn replicas(object: &ObjectView<'_>) -> Rollout {
    let (status, wanted) = (object.status(), object.spec().get("replicas").as_int().unwrap_or(1));
    Rollout {
        noun: "replicas",
        wanted,
        to_update: wanted,
        updated: status.get("updatedReplicas").int(),
        available: status.get("availableReplicas").int(),
        total: status.get("replicas").int(),
        terminating: status.get("terminatingReplicas").int(),
    }
}

fn updates_on_delete(object: &ObjectView<'_>) -> bool {
    object.spec().at(&["updateStrategy", "type"]).str() == "OnDelete"
}

pub(super) fn deployment(object: &ObjectView<'_>) -> Verdict {
    let (rollout, progress) = (replicas(object), object.condition("Progressing"));
    if object.spec().get("paused").is_true() {
        let message = format!("spec.paused is true; {}", rollout.counts());
        return Verdict::new(Suspended, "Paused", message).dated_by(progress);
    }
    if let Some(verdict) = unreported(object) {
        return verdict;
    }
    let complaint =
        || with_complaint(rollout.counts(), true_condition(object, "ReplicaFailure").or(progress));
    match progress.map(|progress| progress.reason()) {
        Some("ProgressDeadlineExceeded") if rollout.wanted == 0 || rollout.unfinished().is_none() => {
            rollout.verdict(object)
        }
        Some("ProgressDeadlineExceeded") if is_rolled_back(object, &rollout, progress) => {
            let message = format!("{}; the rollout before this change missed its deadline", rollout.counts());
            Verdict::new(Progressing, "RollingOut", message).dated(&writes::last(object))
        }
        Some("ProgressDeadlineExceeded") => {
            Verdict::new(Failed, "ProgressDeadlineExceeded", complaint()).dated_by(progress)
        }
        Some("ReplicaSetCreateError") => {
            Verdict::new(Degraded, "ReplicaSetCreateError", complaint()).dated_by(progress)
        }
        Some("NewReplicaSetAvailable") if is_down(object, &rollout) => {
            Verdict::new(Degraded, "NoReplicasAvailable", rollout.counts()).dated(&unsettled_since(object))
        }
        _ => rollout.verdict(object),
    }
}

/// Whether a Deployment that has finished its rollout has no replica available. No deadline applies to that.
fn is_down(object: &ObjectView<'_>, rollout: &Rollout) -> bool {
    // Between the old replicas and the new, the condition is still that of the rollout before.
    let is_recreating = rollout.total == 0 && object.spec().get("strategy").text().contains("Recreate");
    rollout.wanted > 0
        && rollout.available == 0
        && rollout.updated == rollout.total
        && !is_recreating
        && true_condition(object, "ReplicaFailure").is_none()
}

/// Whether a missed deadline is that of an earlier template.
///
/// A new template gets a new ReplicaSet and a new condition. An old one, as after `kubectl rollout undo`, gets
/// neither: the controller acknowledges the generation, and keeps the condition until some count moves.
fn is_rolled_back(object: &ObjectView<'_>, rollout: &Rollout, progress: Option<ConditionView<'_>>) -> bool {
    let missed = progress.map_or("", |progress| progress.update_time.max(progress.transition_time));
    object.generation() > Some(1)
        && rollout.total > rollout.updated
        && !missed.is_empty()
        && writes::last_of_template(object).is_some_and(|written| *written >= *missed)
}

pub(super) fn replica_set(object: &ObjectView<'_>) -> Verdict {
    let counts = replicas(object);
    unreported(object)
        .unwrap_or_else(|| Rollout { updated: counts.wanted.max(counts.total), ..counts }.verdict(object))
}

pub(super) fn stateful_set(object: &ObjectView<'_>) -> Verdict {
    unreported(object).unwrap_or_else(|| {
        let (status, mut rollout) = (object.status(), replicas(object));
        // Servers before 1.22 report no `availableReplicas`.
        let ready = status.get("readyReplicas").int();
        rollout.available = status.get("availableReplicas").as_int().map_or(ready, |count| count.min(ready));
        let revision = status.get("updateRevision").as_str();
        if revision.is_some() && revision == status.get("currentRevision").as_str() {
            rollout.updated = rollout.updated.max(status.get("currentReplicas").int());
        }
        let partition = object.spec().at(&["updateStrategy", "rollingUpdate", "partition"]).int().max(0);
        rollout.to_update =
            if updates_on_delete(object) { 0 } else { rollout.wanted.saturating_sub(partition) };
        rollout.verdict(object)
    })
}

pub(super) fn daemon_set(object: &ObjectView<'_>) -> Verdict {
    unreported(object).unwrap_or_else(|| {
        let count = |key| object.status().get(key).int();
        let wanted = count("desiredNumberScheduled");
        let rollout = Rollout {
            noun: "pods",
            wanted,
            to_update: if updates_on_delete(object) { 0 } else { wanted },
            updated: count("updatedNumberScheduled"),
            available: count("numberAvailable"),
            total: wanted,
            terminating: 0,
        };
        rollout.verdict(object)
    })
}
