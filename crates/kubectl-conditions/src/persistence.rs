//! What an object shows of how long its trouble has lasted, and whether it is likely to pass.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Aftermath, Crash, Health};
use serde_json::Value;

use crate::item::Item;

const CRASHES_OF_A_LOOP: i64 = 3;
/// After a run of this many seconds the kubelet forgets a container's earlier crashes, though it still counts them.
const LONG_RUN: i64 = 600;

/// Times are in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Persistence {
    /// It is a normal part of a start, however long it takes.
    Expected,
    /// It has only just begun, as far as the object shows.
    Recent,
    Since(i64),
    Undated,
    /// It will not pass by itself.
    Lasting,
}

impl Persistence {
    pub(crate) fn of(item: &Item) -> Self {
        match item.verdict.health() {
            Health::Failed => Self::Lasting,
            Health::Healthy => Self::Recent,
            _ if item.is("", "Pod") => Self::of_pod(item),
            Health::Degraded if awaits_metrics(item) || is_scaling_from_zero(item) => Self::Expected,
            Health::Degraded => Self::dated(item, last_edit(item)),
            _ => Self::Undated,
        }
    }

    fn of_pod(pod: &Item) -> Self {
        let crashes = pod.object.crashes();
        if pod.verdict.reason() == "ErrImageNeverPull" || crashes.iter().any(is_loop) {
            Self::Lasting
        } else if crashes.iter().any(is_down) {
            Self::Recent
        } else if pod.verdict.health() == Health::Progressing && crashes.iter().any(is_starting_again) {
            Self::Expected
        } else {
            // A Pod is unready from its start, also while its init containers run well.
            let containers: Vec<Value> = pod.field(&["status", "initContainerStatuses"]);
            let ends = containers.iter().filter_map(|it| second(&it["state"]["terminated"]["finishedAt"]));
            Self::dated(pod, ends.max())
        }
    }

    /// By the verdict's time, but no earlier than `not_before`.
    fn dated(item: &Item, not_before: Option<i64>) -> Self {
        item.verdict.since().map(Timestamp::as_second).max(not_before).map_or(Self::Undated, Self::Since)
    }
}

/// Whether it is an autoscaler that gets no metrics. New Pods have none for their first minute or so.
pub(crate) fn awaits_metrics(item: &Item) -> bool {
    let reason = item.verdict.reason();
    item.is("autoscaling", "HorizontalPodAutoscaler")
        && reason.starts_with("Failed")
        && reason.contains("Metric")
}

/// Whether it is a Deployment that has had no replica available since it was edited. Its Pods tell if they fail.
fn is_scaling_from_zero(item: &Item) -> bool {
    let since = item.verdict.since().map(Timestamp::as_second);
    // The API server records no time for a write to `/scale`.
    let was_scaled = || {
        let writes: Vec<Value> = item.field(&["metadata", "managedFields"]);
        writes.iter().any(|write| write["subresource"] == "scale")
    };
    item.verdict.reason() == "NoReplicasAvailable"
        && (last_edit(item).zip(since).is_some_and(|(edit, since)| edit.abs_diff(since) <= 5) || was_scaled())
}

/// When the object was last edited, if it has been. A condition that was false before the edit keeps its old time.
fn last_edit(item: &Item) -> Option<i64> {
    item.object.generation().filter(|generation| *generation > 1)?;
    let writes: Vec<Value> = item.field(&["metadata", "managedFields"]);
    writes
        .iter()
        .filter(|write| write["subresource"] != "status")
        .filter_map(|write| second(&write["time"]))
        .max()
}

fn is_down(crash: &Crash) -> bool {
    matches!(crash.aftermath, Aftermath::Ended | Aftermath::BackingOff)
}

fn is_starting_again(crash: &Crash) -> bool {
    crash.aftermath == Aftermath::Restarted
}

fn is_loop(crash: &Crash) -> bool {
    // The kubelet counts a crash only at the next start.
    let crashes = crash.restarts.saturating_add(is_down(crash).into());
    let last_run =
        crash.finished_at.zip(crash.started_at).map(|(end, start)| end.as_second() - start.as_second());
    (is_down(crash) || is_starting_again(crash))
        && crashes >= CRASHES_OF_A_LOOP
        && last_run.is_none_or(|seconds| seconds < LONG_RUN)
}

fn second(time: &Value) -> Option<i64> {
    time.as_str()?.parse().ok().map(Timestamp::as_second)
}
