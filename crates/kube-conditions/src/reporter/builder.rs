use super::{
    computed::ComputeFields,
    context::ReporterContext,
    kind::{ReportedKind, is_cluster_scoped},
};
use crate::{
    cache::{Cache, CacheSettings},
    children::{ChildContext, HealthRules},
    health::Verdict,
    model::{Classifier, Declaration, FailureReason, HasCommonStatus},
    operations::OperationPool,
    policy::{report::StatusRules, timing::Timing},
    redact::{Redactor, message},
    store::Backend,
};
use kube::{Resource, api::ApiResource};
#[cfg(feature = "metrics")]
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use std::{fmt, sync::Arc, time::Duration};

/// Shorter delays would be a busy loop.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The closure of `pause_when`.
pub(super) type PausePredicate<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;

/// The options of a [`StatusReporter`](crate::StatusReporter).
#[must_use]
pub struct StatusReporterBuilder<K> {
    backend: Backend,
    pub(super) rules: StatusRules,
    pub(super) operations: OperationPool,
    health_rules: HealthRules,
    pass_timeout: Duration,
    /// The operator is confined to some namespaces, and watches children only there.
    pub(crate) watches_by_namespace: bool,
    compute_fields: Option<ComputeFields>,
    is_paused: Option<PausePredicate<K>>,
}

impl<K: ReportedKind> StatusReporterBuilder<K> {
    pub(super) fn new(backend: Backend) -> Self {
        Self {
            backend,
            rules: StatusRules {
                declaration: Declaration::of::<<K::Status as HasCommonStatus>::Condition>(),
                timing: Timing::default(),
                ready_follows_pass: false,
                message_limit: message::DEFAULT_LIMIT,
                pause_field: String::new(),
            },
            operations: OperationPool::default(),
            health_rules: HealthRules::default(),
            pass_timeout: Duration::from_secs(300),
            watches_by_namespace: false,
            compute_fields: None,
            is_paused: None,
        }
    }

    /// Takes reasons, and whether a failure is terminal, from `E` wherever it stands in a chain of errors.
    ///
    /// An enum that derives `FailureReason` needs this only if it is generic.
    pub fn classify<E: FailureReason>(mut self) -> Self {
        self.operations.classifiers.push(Classifier::of::<E>());
        self
    }

    /// Judges children and dependencies of the kind `C` by `rule`. Where it gives `None`, the usual rules do.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::PersistentVolumeClaim;
    /// # use kube_conditions::{ReportedKind, StatusReporterBuilder, health::{Health, Verdict}};
    /// # fn example<K: ReportedKind>(builder: StatusReporterBuilder<K>) -> StatusReporterBuilder<K> {
    /// // Ours are bound only once a user's Pod mounts them, so don't wait for that.
    /// builder.health_rule(|claim: &PersistentVolumeClaim| {
    ///     let is_pending = claim.status.as_ref()?.phase.as_deref()? == "Pending";
    ///     is_pending.then(|| Verdict::custom("claim", Health::Healthy, "Unused", ""))
    /// })
    /// # }
    /// ```
    pub fn health_rule<C>(mut self, rule: impl Fn(&C) -> Option<Verdict> + Send + Sync + 'static) -> Self
    where
        C: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.health_rules.add(rule);
        self
    }

    /// The delay after a retryable failure doubles from `shortest` to `longest`: 1 s to 5 min by default.
    pub fn backoff(mut self, shortest: Duration, longest: Duration) -> Self {
        self.rules.timing.shortest = shortest.clamp(SHORTEST_DELAY, LONGEST_DELAY);
        self.rules.timing.longest = longest.clamp(self.rules.timing.shortest, LONGEST_DELAY);
        self
    }

    /// How often a pass runs when nothing asks for one: about every 10 min by default.
    pub fn resync(mut self, interval: Duration) -> Self {
        self.rules.timing.resync = interval.clamp(SHORTEST_DELAY, LONGEST_DELAY);
        self
    }

    /// How often a terminal failure is tried again all the same: about every 10 min by default.
    pub fn retry_stalled(mut self, interval: Duration) -> Self {
        self.rules.timing.stalled = interval.clamp(SHORTEST_DELAY, LONGEST_DELAY);
        self
    }

    /// How long a pass may take: 5 min by default. Then it is dropped, and is the retryable error `PassTimedOut`.
    ///
    /// `set_conditions` still runs. For longer work there are [operations](crate::Pass::operation).
    pub fn pass_timeout(mut self, limit: Duration) -> Self {
        self.pass_timeout = limit.clamp(SHORTEST_DELAY, LONGEST_DELAY);
        self
    }

    /// `Ready` is False while `Reconciling` or `Stalled` is True, as in Flux, whatever the gates say.
    pub fn ready_follows_pass(mut self) -> Self {
        self.rules.ready_follows_pass = true;
        self
    }

    /// Keeps fields of yours in step with the conditions, such as a `phase` that users' scripts read.
    ///
    /// `compute` is given each status that is about to be written, with its final conditions: after a
    /// failure, a panic or a pause too, and when an operation writes. What it does to conditions is ignored.
    /// While the object is being deleted, `Ready` has the reason `Deleting`. A second call replaces the closure.
    ///
    /// ```no_run
    /// # use kube_conditions::{CommonStatus, ConditionList, HasCommonStatus, ReportedKind, StatusReporterBuilder};
    /// # #[derive(HasCommonStatus, serde::Serialize, serde::Deserialize, Clone, Default)]
    /// # struct CacheStatus { #[serde(flatten)] common: CommonStatus, ready: Option<bool> }
    /// # fn example<K: ReportedKind<Status = CacheStatus>>(builder: StatusReporterBuilder<K>) -> StatusReporterBuilder<K> {
    /// builder.computed_fields(|status| status.ready = Some(status.conditions().is_true("Ready")))
    /// # }
    /// ```
    pub fn computed_fields(mut self, compute: impl Fn(&mut K::Status) + Send + Sync + 'static) -> Self {
        self.compute_fields = Some(ComputeFields::new(compute));
        self
    }

    /// Pauses an object while `is_paused` holds, as the annotation does. `field` is for the message of
    /// `Paused`, and tells users what to change: `pause_when("spec.suspend", |site| site.spec.suspend)`.
    /// A second call replaces the first.
    pub fn pause_when(
        mut self,
        field: impl Into<String>,
        is_paused: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.pause_field = field.into();
        self.is_paused = Some(Box::new(is_paused));
        self
    }

    /// At most `limit` operations run at once, and at least one. Other objects show `Queued`, and take turns.
    pub fn max_operations(mut self, limit: usize) -> Self {
        self.operations.limit(limit);
        self
    }

    /// What every pass's redaction starts from: the operator's own secrets, and the limit on a message.
    pub fn redactor(mut self, redactor: Redactor) -> Self {
        self.rules.message_limit = redactor.byte_limit();
        self.operations.redactor = redactor;
        self
    }

    /// Registers the reporter's metrics, whose names begin with `operator_<kind>_`.
    #[cfg(feature = "metrics")]
    pub fn metrics(self, registry: &mut Registry) -> Self {
        self.register_metrics(registry, &K::kind(&()), true)
    }

    /// As [`metrics`](Self::metrics), without the series that have an object's name as a label.
    #[cfg(feature = "metrics")]
    pub fn metrics_without_objects(self, registry: &mut Registry) -> Self {
        self.register_metrics(registry, &K::kind(&()), false)
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn register_metrics(mut self, registry: &mut Registry, name: &str, per_object: bool) -> Self {
        self.backend.meter =
            crate::metrics::prometheus::register(registry, name, &self.rules.declaration, per_object);
        self
    }

    /// Neither a request nor an operation's work goes on once `fence` has closed.
    #[cfg(feature = "operator")]
    pub(crate) fn fenced(mut self, fence: crate::store::fence::Fence) -> Self {
        self.backend.api = Arc::new(crate::store::fence::Fenced(self.backend.api.clone(), fence.clone()));
        self.operations.intercept_work = Some(Box::new(move |work| Box::pin(fence.clone().guard(work))));
        self
    }

    pub(super) fn into_parts(self) -> (ReporterContext, Option<PausePredicate<K>>) {
        let (backend, resource) = (Arc::new(self.backend), Arc::new(ApiResource::erase::<K>(&())));
        let cache = Cache::new(CacheSettings {
            backend: backend.clone(),
            parent_kind: resource.clone(),
            parent_is_namespaced: !is_cluster_scoped::<K>(),
            wakeups: self.operations.wakeups.clone(),
            by_namespace: self.watches_by_namespace,
        });
        let context = ReporterContext {
            backend,
            resource,
            rules: self.rules,
            pass_timeout: self.pass_timeout,
            compute_fields: self.compute_fields,
            children: Arc::new(ChildContext {
                cache,
                health_rules: self.health_rules,
                secrets: Default::default(),
            }),
            operations: Arc::new(self.operations),
        };
        (context, self.is_paused)
    }
}

impl<K> fmt::Debug for StatusReporterBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusReporterBuilder").field("rules", &self.rules).finish_non_exhaustive()
    }
}
