//! The series of passes and of the queue, under controller-runtime's names, so that its dashboards work.

use kube::api::ApiResource;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use std::{sync::atomic::AtomicU64, time::Duration};

type Labels = Vec<(&'static str, String)>;

/// The families, which all kinds share.
pub(super) struct ControllerMetrics {
    passes: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    active: Family<Labels, Gauge>,
    depth: Family<Labels, Gauge>,
    longest: Family<Labels, Gauge<f64, AtomicU64>>,
}

/// The series of one kind.
pub(super) struct KindMetrics {
    successes: Counter,
    failures: [Counter; 2],
    seconds: Histogram,
    pub(super) active: Gauge,
    pub(super) depth: Gauge,
    pub(super) longest: Gauge<f64, AtomicU64>,
}

impl ControllerMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let all = Self {
            passes: Family::default(),
            errors: Family::default(),
            // From 5 ms to beyond the default deadline of a pass.
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 2.0, 17))),
            active: Family::default(),
            depth: Family::default(),
            longest: Family::default(),
        };
        let runtime = registry.sub_registry_with_prefix("controller_runtime");
        runtime.register("reconcile", "Passes, by their result", all.passes.clone());
        runtime.register("reconcile_errors", "Passes that failed", all.errors.clone());
        runtime.register("reconcile_time_seconds", "How long passes took", all.seconds.clone());
        runtime.register("active_workers", "Passes that run now", all.active.clone());
        registry.register("workqueue_depth", "Objects whose pass is due", all.depth.clone());
        registry.register(
            "workqueue_longest_running_processor_seconds",
            "The age of the oldest pass that runs now",
            all.longest.clone(),
        );
        all
    }

    pub(super) fn of_kind(&self, kind: &str) -> KindMetrics {
        let controller = vec![("controller", kind.to_ascii_lowercase())];
        let with = |label, value: &str| [controller.clone(), vec![(label, value.to_owned())]].concat();
        let queue = with("name", &kind.to_ascii_lowercase());
        KindMetrics {
            successes: self.passes.get_or_create_owned(&with("result", "success")),
            failures: [
                self.passes.get_or_create_owned(&with("result", "error")),
                self.errors.get_or_create_owned(&controller),
            ],
            seconds: self.seconds.get_or_create_owned(&controller),
            active: self.active.get_or_create_owned(&controller),
            depth: self.depth.get_or_create_owned(&queue),
            longest: self.longest.get_or_create_owned(&queue),
        }
    }
}

impl KindMetrics {
    pub(super) fn count_pass(&self, has_succeeded: bool, took: Duration) {
        let counters = if has_succeeded { std::slice::from_ref(&self.successes) } else { &self.failures };
        for counter in counters {
            counter.inc();
        }
        self.seconds.observe(took.as_secs_f64());
    }
}

/// What a kind's series are named after: the kind, and its group if another of `all` has the same name.
pub(super) fn name_among(kind: &ApiResource, all: &[ApiResource]) -> String {
    if all.iter().any(|other| other.kind == kind.kind && other.group != kind.group) {
        format!("{}_{}", kind.kind, kind.group.replace('.', "_"))
    } else {
        kind.kind.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube::api::GroupVersionKind;

    #[test]
    fn kinds_of_one_name_are_told_apart_by_their_groups() {
        let kinds = [("a.io", "Cluster"), ("b.io", "Cluster"), ("a.io", "Pool")]
            .map(|(group, kind)| ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)));
        assert_eq!(
            kinds.each_ref().map(|kind| name_among(kind, &kinds)),
            ["Cluster_a_io", "Cluster_b_io", "Pool"]
        );
    }
}
