use super::{
    ReportedKind, StatusReporter,
    children::HealthRules,
    context::{InterceptWork, ReporterContext},
    operations::{Operations, Wakeups},
    watches::{NamedObjects, Watches},
};
use crate::{
    health::Verdict,
    model::{Classifier, Declaration, FailureReason, HasCommonStatus, Redactor, message},
    policy::{report::StatusRules, timing::Timing},
    store::{Backend, api::Fenced, fence::Fence},
};
use k8s_openapi::ClusterResourceScope;
use kube::{Resource, api::ApiResource};
use serde::de::DeserializeOwned;
use std::{any::TypeId, fmt, marker::PhantomData, sync::Arc, time::Duration};

/// Shorter delays would be a busy loop.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The options of a [`StatusReporter`].
#[must_use]
pub struct StatusReporterBuilder<K> {
    backend: Box<Backend>,
    pub(super) rules: StatusRules,
    redactor: Redactor,
    classifiers: Vec<Classifier>,
    health_rules: HealthRules,
    slots: Option<usize>,
    watches: Option<Box<Watches>>,
    pub(super) intercept_work: Option<InterceptWork>,
    kind: PhantomData<fn() -> K>,
}

impl<K: ReportedKind> StatusReporterBuilder<K> {
    pub(super) fn new(backend: Backend) -> Self {
        Self {
            backend: Box::new(backend),
            rules: StatusRules {
                declaration: Declaration::of::<<K::Status as HasCommonStatus>::Condition>(),
                timing: Timing::default(),
                ready_follows_pass: false,
                message_limit: message::DEFAULT_LIMIT,
            },
            redactor: Redactor::new(),
            classifiers: Vec::new(),
            health_rules: HealthRules::default(),
            slots: None,
            watches: None,
            intercept_work: None,
            kind: PhantomData,
        }
    }

    /// Takes reasons, and whether a failure is terminal, from `E` wherever it stands in a chain of errors.
    ///
    /// An enum that derives `FailureReason` needs this only if it is generic.
    pub fn classify<E: FailureReason>(mut self) -> Self {
        self.classifiers.push(Classifier::of::<E>(&[]));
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

    /// `Ready` is False while `Reconciling` or `Stalled` is True, as in Flux, whatever the gates say.
    pub fn ready_follows_pass(mut self) -> Self {
        self.rules.ready_follows_pass = true;
        self
    }

    /// At most `limit` operations run at once, and at least one. Other objects show `Queued`, and take turns.
    pub fn max_operations(mut self, limit: usize) -> Self {
        self.slots = Some(limit);
        self
    }

    /// What every pass's redaction starts from: the operator's own secrets, and the limit on a message.
    pub fn redactor(mut self, redactor: Redactor) -> Self {
        self.rules.message_limit = redactor.byte_limit();
        self.redactor = redactor;
        self
    }

    /// Registers the reporter's metrics, whose names begin with `operator_<kind>_`.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self, registry: &mut prometheus_client::registry::Registry) -> Self {
        self.backend.meter = crate::metrics::prometheus::register(registry, &K::kind(&()), true);
        self
    }

    /// As [`metrics`](Self::metrics), without the series that have an object's name as a label.
    #[cfg(feature = "metrics")]
    pub fn metrics_without_objects(mut self, registry: &mut prometheus_client::registry::Registry) -> Self {
        self.backend.meter = crate::metrics::prometheus::register(registry, &K::kind(&()), false);
        self
    }

    /// Neither a request nor an operation's work goes on once `fence` has closed.
    #[cfg_attr(not(feature = "operator"), allow(dead_code))]
    pub(crate) fn fenced(mut self, fence: Fence) -> Self {
        self.backend.api = Arc::new(Fenced(self.backend.api.clone(), fence.clone()));
        self.intercept_work = Some(Box::new(move |work| Box::pin(fence.clone().guard(work))));
        self
    }

    #[cfg_attr(not(feature = "operator"), allow(dead_code))]
    pub(crate) fn watches(mut self, watches: Watches) -> Self {
        self.watches = Some(Box::new(watches));
        self
    }

    /// The reporter.
    pub fn build(self) -> StatusReporter<K> {
        StatusReporter::with_context(ReporterContext {
            backend: self.backend.into(),
            resource: Arc::new(ApiResource::erase::<K>(&())),
            rules: self.rules,
            redactor: self.redactor,
            classifiers: self.classifiers,
            health_rules: self.health_rules,
            is_namespaced: TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>(),
            watches: self.watches,
            intercept_work: self.intercept_work,
            named: NamedObjects::default(),
            operations: Operations::new(self.slots),
            wakeups: Wakeups::default(),
        })
    }
}

impl<K> fmt::Debug for StatusReporterBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusReporterBuilder").field("rules", &self.rules).finish_non_exhaustive()
    }
}
