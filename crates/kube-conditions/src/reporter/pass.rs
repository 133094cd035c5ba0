use super::{
    context::ReporterContext,
    kind::{Declared, ReportedKind},
    outcome::Outcome,
};
use crate::{
    children::{Children, Complaint},
    model::{Observation, names::reason},
    operations::{Job, OperationHandle, OperationSpec},
    policy::{Failure, FailureClass, Notice, keys::OperationName, panicked, start::PassStart},
    redact::{Redactor, SecretSet},
    store::lock,
};
use futures::FutureExt;
use std::{
    collections::BTreeSet,
    fmt,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

/// One pass of a reconciler over one object: what the operator observes, and what it does.
///
/// All that you tell it is stored when the pass ends, in one write, also if it ends with an error.
pub struct Pass<K: ReportedKind> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) start: PassStart,
    /// With the operator's secrets and those of earlier passes. This pass's own are added when it ends.
    pub(super) redactor: Redactor,
    /// What the author gave to `redact`.
    pub(super) secrets: BTreeSet<Vec<u8>>,
    pub(super) children: Children,
    /// The status as the pass found it.
    pub(super) stored: K::Status,
    /// That status with the author's changes, from `status_mut` or from an earlier pass whose write is pending.
    pub(super) edited: Option<K::Status>,
    pub(super) conditions: Mutex<SetConditions<K>>,
    pub(super) notices: Vec<Notice>,
    pub(super) recheck: Option<Duration>,
    /// In a mutex only so that a `&Pass` can be held across an `await`.
    pub(super) job: Mutex<Option<Job<K::Status>>>,
    /// The operations with a key that the pass asked for, or found done.
    pub(super) keyed: Vec<OperationName>,
    /// Set while `set_conditions` runs: what `apply` returned, and any failure among the children.
    applied: Option<(Result<Outcome, Failure>, Option<Failure>)>,
}

/// What a pass has done to the declared conditions.
pub(super) struct SetConditions<K: ReportedKind> {
    /// Each with the children's complaints that its message ends in.
    pub(super) set: Vec<(Observation<Declared<K>>, Vec<Complaint>)>,
    pub(super) unset: Vec<Declared<K>>,
}

impl<K: ReportedKind> Pass<K> {
    pub(super) fn new(
        context: Arc<ReporterContext>,
        children: Children,
        start: PassStart,
        stored: K::Status,
        edited: Option<K::Status>,
    ) -> Self {
        Self {
            redactor: context.redactor().clone(),
            context,
            start,
            children,
            stored,
            edited,
            conditions: Mutex::new(SetConditions { set: Vec::new(), unset: Vec::new() }),
            notices: Vec::new(),
            recheck: None,
            job: Mutex::default(),
            secrets: BTreeSet::new(),
            keyed: Vec::new(),
            applied: None,
        }
    }

    /// Runs `work`, and then `set_conditions` whatever became of it: an error, a wait or a panic.
    ///
    /// A gate that is set after a `?` becomes `Unknown` while that keeps failing. So set
    /// gates in the second closure, from what [`get`](Self::get) reads. The first error is the pass's.
    /// Neither closure runs during a pause, so such gates then become `Unknown` after a minute.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # use kube_conditions::{Failure, Outcome, Pass, ReportedKind};
    /// # fn set_available<K: ReportedKind>(_: &mut Pass<K>, _: Option<Deployment>) {}
    /// # async fn example<K: ReportedKind>(pass: &mut Pass<K>, web: Deployment) -> Result<Outcome, Failure> {
    /// pass.finally(
    ///     async |pass| pass.apply(&web).await.and(Ok(Outcome::Done)),
    ///     async |pass| {
    ///         let live = pass.get::<Deployment>("web").await?;
    ///         Ok(set_available(pass, live))
    ///     },
    /// ).await
    /// # }
    /// ```
    pub async fn finally(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> Result<Outcome, Failure>,
        set_conditions: impl AsyncFnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<Outcome, Failure> {
        let worked = catch_panic(async { work(self).await }).await;
        self.begin_setting_conditions(worked);
        let set = set_conditions(self).await;
        self.end_setting_conditions(set)
    }

    pub(super) fn begin_setting_conditions(&mut self, applied: Result<Outcome, Failure>) {
        if applied.is_err() {
            self.children.mark_failed();
        }
        let redactor = self.redactor_so_far();
        self.applied = Some((applied, self.children.summary().failure(&redactor)));
    }

    /// The first error is the pass's.
    pub(super) fn end_setting_conditions(&mut self, set: Result<(), Failure>) -> Result<Outcome, Failure> {
        let applied = self.applied.take().map_or(Ok(Outcome::Done), |(applied, _)| applied);
        applied.and_then(|outcome| set.map(|()| outcome))
    }

    /// The redactor with the secrets that the pass has met so far.
    fn redactor_so_far(&self) -> Redactor {
        let mut redactor = self.redactor.clone();
        self.secret_sets().into_iter().for_each(|(_, set)| redactor.add_set(set));
        redactor
    }

    /// The secrets of this pass, each set with the name of its source. Those from `redact` have the empty name.
    pub(super) fn secret_sets(&self) -> Vec<(String, Arc<SecretSet>)> {
        let own = self.context.children.secrets.intern(self.secrets.clone()).map(|set| (String::new(), set));
        self.children.summary().secrets.iter().cloned().chain(own).collect()
    }

    /// How `apply` ended, for `set_conditions` to read: for a `Degraded` that users rely on, say.
    ///
    /// A child that has failed counts as its error. `None` within `apply` itself, and while the object is paused.
    pub fn apply_result(&self) -> Option<Result<&Outcome, &Failure>> {
        Some(match self.applied.as_ref()? {
            (Err(failure), _) if failure.class() != FailureClass::Waiting => Err(failure),
            (_, Some(of_child)) => Err(of_child),
            (applied, None) => applied.as_ref(),
        })
    }

    /// Sets one of the declared conditions. One that a pass doesn't set keeps its value and its generation.
    ///
    /// But a gate that failing passes don't reach becomes `Unknown`: after a minute, or at once if the pass has
    /// met a child that is unready. So set gates in `set_conditions`, or see [`finally`](Self::finally).
    ///
    /// Of the types that are [named at run time](Observation::named), a pass that ends without an error
    /// removes those that it didn't set.
    pub fn set(&mut self, observation: Observation<Declared<K>>) {
        self.set_with(observation, Vec::new());
    }

    pub(super) fn set_with(&self, observation: Observation<Declared<K>>, complaints: Vec<Complaint>) {
        let SetConditions { set, unset } = &mut *lock(&self.conditions);
        unset.retain(|type_| type_.as_ref() != observation.type_());
        set.retain(|(earlier, _)| earlier.type_() != observation.type_());
        set.push((observation, complaints));
    }

    /// Removes a condition that is declared `optional`, such as that of a feature which is now off.
    pub fn unset(&mut self, type_: Declared<K>) {
        let SetConditions { set, unset } = &mut *lock(&self.conditions);
        set.retain(|(earlier, _)| earlier.type_() != type_.as_ref());
        unset.push(type_);
    }

    /// The status with our own latest write in it, which the controller's copy of the object may lack.
    pub fn status(&self) -> &K::Status {
        self.edited.as_ref().unwrap_or(&self.stored)
    }

    /// Your own fields of the status, to change them. They are not redacted. Conditions go through [`set`](Self::set).
    ///
    /// Keep them a function of what the pass observed: no times, no counters, and lists sorted.
    /// Otherwise each pass has something to write.
    pub fn status_mut(&mut self) -> &mut K::Status {
        self.edited.get_or_insert_with(|| self.stored.clone())
    }

    /// Hides `secret` in all that this pass and the operation that it starts report, earlier or later,
    /// and in later passes over this object.
    pub fn redact(&mut self, secret: impl AsRef<[u8]>) {
        self.secrets.insert(secret.as_ref().to_vec());
    }

    /// The operator's client, for requests of your own. Nothing that it sends is checked, watched or held back by a pause.
    pub fn client(&self) -> kube::Client {
        self.context.backend.api.client()
    }

    /// Publishes an event once this pass's status is stored.
    pub fn publish(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Asks for another pass after `delay`, in place of the resync interval. After an error, the backoff decides.
    ///
    /// It comes no sooner than the backoff's shortest delay, 1 s by default.
    pub fn recheck_after(&mut self, delay: Duration) {
        let delay = delay.max(self.context.rules.timing.shortest);
        self.recheck = Some(self.recheck.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// Asks for a long operation whose result a later pass can look up, and yields "waiting".
    ///
    /// Ask on every pass for as long as the result doesn't show. `work` runs in the background,
    /// after the pass, and only if no operation runs for this object, no backoff is pending, and the
    /// pass ends without an error. If a pass asks for several, the first counts.
    ///
    /// ```no_run
    /// # use kube_conditions::{Failure, Outcome, Pass, ReportedKind};
    /// # async fn create_instance(idempotency_key: &str) -> std::io::Result<()> { Ok(()) }
    /// # fn example<K: ReportedKind>(pass: &mut Pass<K>, exists: bool) -> Result<Outcome, Failure> {
    /// if exists {
    ///     return Ok(Outcome::Done);
    /// }
    /// Ok(pass.operation("Create", async move |op| Ok(create_instance(op.id()).await?)))
    /// # }
    /// ```
    pub fn operation<F, Fut>(&mut self, spec: impl Into<OperationSpec>, work: F) -> Outcome
    where
        F: FnOnce(OperationHandle<K::Status>) -> Fut + Send + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let spec = spec.into();
        self.note_key(&spec);
        lock(&self.job).get_or_insert_with(|| Job { spec, work: Box::new(|handle| Box::pin(work(handle))) });
        Outcome::waiting(reason::OPERATION_RUNNING, "")
    }

    /// Asks for a long operation that has nothing to look up, such as a Terraform apply or a delete.
    ///
    /// It yields "waiting" until that name has succeeded for this generation, or with its
    /// [key](OperationSpec::key), and [`Outcome::Done`]
    /// from then on. For several steps in a row, go on while each [is done](Outcome::is_done).
    pub fn operation_once<F, Fut>(&mut self, spec: impl Into<OperationSpec>, work: F) -> Outcome
    where
        F: FnOnce(OperationHandle<K::Status>) -> Fut + Send + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let spec = spec.into();
        match &self.start.record {
            Some(record) if record.has_done(&spec.operation, &self.start) => {
                self.note_key(&spec);
                Outcome::Done
            }
            _ => self.operation(spec, work),
        }
    }

    fn note_key(&mut self, spec: &OperationSpec) {
        if spec.operation.key.is_some() {
            self.keyed.push(spec.operation.clone());
        }
    }

    /// The name of an operation that failed and hasn't succeeded since.
    ///
    /// A create that failed half-way may leave something that looks up to date. Ask for the
    /// operation again while this names it, or a done pass clears the failure.
    pub fn failed_operation(&self) -> Option<&str> {
        Some(&self.start.record.as_ref()?.failure.as_ref()?.name)
    }

    /// The name of an operation that stopped without a result, by a restart, a timeout, a panic or
    /// a cancellation, and hasn't succeeded since. It may have left something behind.
    pub fn interrupted_operation(&self) -> Option<&str> {
        self.start.record.as_ref()?.interrupted.as_deref()
    }
}

/// Runs the author's code, in which a panic is a retryable failure.
pub(super) async fn catch_panic<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let ended = AssertUnwindSafe(work).catch_unwind().await;
    ended.unwrap_or_else(|payload| Err(panicked("the reconciler", &*payload)))
}

impl<K: ReportedKind> fmt::Debug for Pass<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pass({}, generation {})", self.children.parent(), self.start.generation)
    }
}
