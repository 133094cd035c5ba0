//! The series. Their names and labels follow awslabs/operatorpkg, so that its dashboards work.

use super::{Meter, WriteResult};
use crate::{
    model::{
        CommonStatus, ConditionEntry, Declaration, Reason, is_valid_type,
        record::{Record, State},
    },
    policy::report::COMPUTED_TYPES,
};
use k8s_openapi::jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

struct Series {
    declaration: Declaration,
    transitions: Family<Labels, Counter>,
    transition_seconds: Histograms,
    termination_seconds: Histogram,
    running: Family<Labels, Gauge>,
    operation_seconds: Histograms,
    writes: [Counter; 5],
    tracked: Gauge,
    objects: Option<Objects>,
}

/// From a quarter of a second to about four and a half hours.
fn histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.25, 2.0, 17))
}

pub(crate) fn register(
    registry: &mut Registry,
    kind: &str,
    declaration: &Declaration,
    per_object: bool,
) -> Box<dyn Meter> {
    let registry = registry
        .sub_registry_with_prefix(format!("operator_{}", kind.to_ascii_lowercase().replace('-', "_")));
    let writes = Family::<Labels, Counter>::default();
    let results = [
        WriteResult::Sent,
        WriteResult::Skipped,
        WriteResult::Deferred,
        WriteResult::Conflict,
        WriteResult::Failed,
    ];
    let series = Series {
        declaration: declaration.clone(),
        transitions: Family::default(),
        transition_seconds: Family::new_with_constructor(histogram),
        termination_seconds: histogram(),
        running: Family::default(),
        operation_seconds: Family::new_with_constructor(histogram),
        writes: results.map(|result| {
            writes.get_or_create(&vec![("result", format!("{result:?}").to_lowercase())]).clone()
        }),
        tracked: Gauge::default(),
        objects: per_object.then(Objects::default),
    };
    registry.register(
        "status_condition_transitions",
        "Changes of a condition's status, by the new one",
        series.transitions.clone(),
    );
    registry.register(
        "status_condition_transition_seconds",
        "Time spent in a status, by the one left",
        series.transition_seconds.clone(),
    );
    registry.register(
        "termination_duration_seconds",
        "Time from deletion until the object was gone",
        series.termination_seconds.clone(),
    );
    registry.register(
        "operations_running",
        "Long operations that run in this process",
        series.running.clone(),
    );
    registry.register(
        "operation_duration_seconds",
        "How long operations took, by outcome",
        series.operation_seconds.clone(),
    );
    registry.register("status_writes", "Status writes, by what became of them", writes);
    registry.register("tracked_objects", "Objects that the reporter holds state for", series.tracked.clone());
    if let Some(objects) = &series.objects {
        registry.register_collector(Box::new(objects.clone()));
    }
    Box::new(series)
}

impl Meter for Series {
    fn object_changed(
        &self,
        uid: &str,
        namespace: Option<&str>,
        name: &str,
        before: Option<CommonStatus>,
        after: CommonStatus,
        deleted: Option<Timestamp>,
    ) {
        if let Some(before) = before {
            self.count_transitions(&before, &after);
        }
        if let Some(objects) = &self.objects {
            let key = (namespace.unwrap_or_default().to_owned(), name.to_owned());
            let sample = Sample { key, status: after, deleted, updated_at: Timestamp::now() };
            objects.lock().insert(uid.to_owned(), Arc::new(sample));
        }
    }

    fn object_gone(&self, uid: &str, deleted: Option<Timestamp>) {
        if let Some(deleted) = deleted {
            self.termination_seconds.observe(seconds(deleted, Timestamp::now()));
        }
        if let Some(mut objects) = self.objects.as_ref().map(Objects::lock) {
            objects.remove(uid);
            let room = objects.len() * 4;
            objects.shrink_to(room);
        }
    }

    fn status_write(&self, result: WriteResult) {
        self.writes[result as usize].inc();
    }

    fn tracked_objects(&self, count: usize) {
        self.tracked.set(count as i64);
    }

    fn operation_started(&self, name: &str) {
        self.running.get_or_create(&operation_labels(name)).inc();
    }

    fn operation_ended(&self, name: &str, outcome: &str, took: Duration) {
        let mut labels = operation_labels(name);
        self.running.get_or_create(&labels).dec();
        labels.push(("outcome", outcome.into()));
        self.operation_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }
}

impl Series {
    /// The labels of a series over all objects, which is never removed. So that their number stays bounded, all
    /// types with one prefix share a label, such as `Pod-*`.
    fn aggregate_labels(&self, entry: &ConditionEntry) -> Labels {
        let mut labels = labels(entry);
        if let Some(family) = self.declaration.find(entry.type_()).filter(|type_| type_.prefix) {
            labels[0].1 = format!("{}*", family.name());
        }
        labels
    }

    /// Whether the type is computed or declared. Other writers may use any number of types, so their transitions
    /// are not counted.
    fn is_ours(&self, entry: &ConditionEntry) -> bool {
        let type_ = entry.type_();
        COMPUTED_TYPES.contains(&type_)
            || type_ == self.declaration.synced()
            || self.declaration.find(type_).is_some()
    }

    fn count_transitions(&self, before: &CommonStatus, after: &CommonStatus) {
        if before.conditions == after.conditions {
            return;
        }
        let status = |status: &CommonStatus, type_| status.conditions.get(type_).map(ConditionEntry::status);
        for new in exported(after)
            .filter(|new| self.is_ours(new) && status(before, new.type_()) != Some(new.status()))
        {
            self.transitions.get_or_create(&self.aggregate_labels(new)).inc();
        }
        for old in exported(before)
            .filter(|old| self.is_ours(old) && status(after, old.type_()) != Some(old.status()))
        {
            let left = after.conditions.get(old.type_()).and_then(ConditionEntry::last_transition_time);
            if let Some(entered) = old.last_transition_time() {
                let series = self.transition_seconds.get_or_create(&self.aggregate_labels(old)[..2].to_vec());
                series.observe(seconds(entered, left.unwrap_or_else(Timestamp::now)));
            }
        }
    }
}

/// The entries that get a series: the first of each valid type, so that no series comes twice.
fn exported(status: &CommonStatus) -> impl Iterator<Item = &ConditionEntry> {
    let is_first = |entry: &ConditionEntry| {
        status.conditions.get(entry.type_()).is_some_and(|first| std::ptr::eq(first, entry))
    };
    status.conditions.iter().filter(move |entry| is_valid_type(entry.type_()) && is_first(entry))
}

fn labels(entry: &ConditionEntry) -> Labels {
    vec![
        ("type", entry.type_().into()),
        ("status", entry.status().to_string()),
        ("reason", Reason::from(entry.reason()).to_string()),
    ]
}

fn operation_labels(name: &str) -> Labels {
    vec![("operation", Reason::from(name).to_string())]
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0)
}

/// The series of single objects, made at each scrape, so that none is ever outdated.
#[derive(Clone, Debug, Default)]
struct Objects(Arc<Mutex<HashMap<String, Arc<Sample>>>>);

#[derive(Debug)]
struct Sample {
    /// Namespace and name.
    key: (String, String),
    status: CommonStatus,
    deleted: Option<Timestamp>,
    updated_at: Timestamp,
}

impl Objects {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<Sample>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Objects {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut samples: Vec<_> = self.lock().values().cloned().collect();
        // A deleted object may still be here beside a new one of the same name. Keep the later sample.
        samples.sort_by(|a, b| a.key.cmp(&b.key).then(b.updated_at.cmp(&a.updated_at)));
        samples.dedup_by(|a, b| a.key == b.key);
        let now = Timestamp::now();
        let mut gauge = |name, help, series: &dyn Fn(&Sample) -> Vec<(Labels, f64)>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for sample in &samples {
                for (labels, value) in series(sample) {
                    let labels =
                        [vec![("namespace", sample.key.0.clone()), ("name", sample.key.1.clone())], labels]
                            .concat();
                    ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
                }
            }
            Ok(())
        };
        gauge("status_condition_count", "1 for each condition of each object.", &|sample| {
            exported(&sample.status).map(|entry| (labels(entry), 1.0)).collect()
        })?;
        gauge(
            "status_condition_current_status_seconds",
            "Time since the condition's status changed.",
            &|sample| {
                exported(&sample.status)
                    .filter_map(|entry| Some((labels(entry), seconds(entry.last_transition_time()?, now))))
                    .collect()
            },
        )?;
        gauge("termination_current_time_seconds", "Time since the object was deleted.", &|sample| {
            sample.deleted.map(|deleted| (Labels::new(), seconds(deleted, now))).into_iter().collect()
        })?;
        gauge(
            "operation_current_seconds",
            "Time since the running operation started.",
            &|sample| match sample.status.operation.as_deref() {
                Some(Record { state: State::Running, started_at: Some(started), name, .. }) => {
                    vec![(operation_labels(name), seconds(*started, now))]
                }
                _ => Vec::new(),
            },
        )
    }
}
