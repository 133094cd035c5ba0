use super::{
    Outcome, ReportedKind, StatusReporter,
    children::{self, ChildSummary, Complaint},
};
use crate::{
    model::{HasCommonStatus, Observation, Redactor, names::reason},
    policy::{
        Failure, Notice,
        report::{Explanation, ObservedCondition, PassReport, PassResult, PassStart},
    },
    reporter::operations::{OperationHandle, OperationSpec, Work},
    store::{
        events::NOTE_LIMIT,
        ledger::own_fields,
        lock,
        merge::{self, Fields},
        target::Target,
    },
};
use kube::core::object::HasStatus;
use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

/// The enum of the condition types that `K` declares.
pub(super) type Declared<K> = <<K as HasStatus>::Status as HasCommonStatus>::Condition;
type Asked<S> = Option<(OperationSpec, Work<S>)>;

/// One pass of a reconciler over one object: what the operator observes, and what it does.
///
/// All that you tell it is stored when the pass ends, in one write, also if it ends with an error.
pub struct Pass<K: ReportedKind> {
    pub(super) reporter: StatusReporter<K>,
    pub(super) target: Arc<Target>,
    pub(super) pass_start: PassStart,
    pub(super) redactor: Redactor,
    pub(super) family: ChildSummary,
    stored: K::Status,
    edited: Option<K::Status>,
    /// Each with the children's complaints that its message ends in.
    seen: Vec<(Observation<Declared<K>>, Vec<Complaint>)>,
    notices: Vec<Notice>,
    recheck: Option<Duration>,
    /// In a mutex only so that a `&Pass` can be held across an `await`.
    asked: Mutex<Asked<K::Status>>,
}

/// All that a pass had to say, redacted.
pub(super) struct PassOutput<S> {
    pub(super) report: PassReport,
    pub(super) seen: Vec<ObservedCondition>,
    pub(super) fields: Option<Fields>,
    pub(super) notices: Vec<Notice>,
    pub(super) operation: Asked<S>,
    pub(super) redactor: Redactor,
}

impl<K: ReportedKind> Pass<K> {
    pub(super) fn new(
        reporter: StatusReporter<K>,
        target: Arc<Target>,
        pass_start: PassStart,
        stored: K::Status,
        edited: Option<K::Status>,
    ) -> Self {
        Self {
            redactor: reporter.0.runner.redactor.clone(),
            reporter,
            target,
            pass_start,
            family: ChildSummary::default(),
            stored,
            edited,
            seen: Vec::new(),
            notices: Vec::new(),
            recheck: None,
            asked: Mutex::default(),
        }
    }

    /// Sets one of the declared conditions. One that a pass doesn't set keeps its value and its generation.
    pub fn set(&mut self, seen: Observation<Declared<K>>) {
        self.set_with(seen, Vec::new());
    }

    pub(super) fn set_with(&mut self, seen: Observation<Declared<K>>, complaints: Vec<Complaint>) {
        self.seen.retain(|(earlier, _)| earlier.type_.as_ref() != seen.type_.as_ref());
        self.seen.push((seen, complaints));
    }

    /// The status with our own latest write in it, which the controller's copy of the object may lack.
    pub fn status(&self) -> &K::Status {
        self.edited.as_ref().unwrap_or(&self.stored)
    }

    /// Your own fields of the status, to change them. They are not redacted.
    ///
    /// Keep them a function of what the pass observed: no times, no counters, and lists sorted.
    /// Otherwise each pass has something to write.
    pub fn status_mut(&mut self) -> &mut K::Status {
        self.edited.get_or_insert_with(|| self.stored.clone())
    }

    /// Hides `secret` in all that this pass and the operation that it starts report, earlier or later.
    pub fn redact(&mut self, secret: impl AsRef<[u8]>) {
        self.redactor.add(secret);
    }

    /// Publishes an event once this pass's status is stored.
    pub fn publish(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Asks for another pass after `delay`, in place of the resync interval. After an error, the backoff decides.
    ///
    /// It comes no sooner than the backoff's shortest delay, 1 s by default.
    pub fn recheck_after(&mut self, delay: Duration) {
        let delay = delay.max(self.reporter.0.runner.context.rules.timing.shortest);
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
        lock(&self.asked).get_or_insert_with(|| (spec.into(), Box::new(|handle| Box::pin(work(handle)))));
        Outcome::waiting(reason::OPERATION_RUNNING, "")
    }

    /// Asks for a long operation that has nothing to look up, such as a Terraform apply or a delete.
    ///
    /// It yields "waiting" until that name has succeeded for this generation, and [`Outcome::Done`]
    /// from then on. For several steps in a row, go on while each [is done](Outcome::is_done).
    pub fn operation_once<F, Fut>(&mut self, spec: impl Into<OperationSpec>, work: F) -> Outcome
    where
        F: FnOnce(OperationHandle<K::Status>) -> Fut + Send + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let spec = spec.into();
        match &self.pass_start.record {
            Some(record) if record.has_succeeded(&spec.request.name, &self.pass_start) => Outcome::Done,
            _ => self.operation(spec, work),
        }
    }

    /// The name of an operation that failed and hasn't succeeded since.
    ///
    /// A create that failed half-way may leave something that looks up to date. Ask for the
    /// operation again while this names it, or a done pass clears the failure.
    pub fn failed_operation(&self) -> Option<&str> {
        Some(&self.pass_start.record.as_ref()?.failure.as_ref()?.name)
    }

    /// The name of an operation that stopped without a result, by a restart, a timeout, a panic or
    /// a cancellation, and hasn't succeeded since. It may have left something behind.
    pub fn interrupted_operation(&self) -> Option<&str> {
        self.pass_start.record.as_ref()?.interrupted.as_deref()
    }

    pub(super) fn finish(self, result: Result<Outcome, Failure>) -> PassOutput<K::Status> {
        let fields = self
            .edited
            .as_ref()
            .map(|edited| Ok(merge::diff(&own_fields(&self.stored)?, &own_fields(edited)?)));
        let (fields, unwritable) = match fields.transpose() {
            Ok(fields) => (fields, None),
            Err::<_, serde_json::Error>(error) => (None, Some(self.target.malformed(&error).into())),
        };
        if result.is_ok() {
            self.forget_other_children();
        }
        let Self { redactor, pass_start, .. } = self;
        let failure = unwritable.or(self.family.failure(&redactor));
        let end = match result.and_then(|outcome| failure.map_or(Ok(outcome), Err)) {
            Ok(Outcome::Done) => PassResult::Done,
            Ok(Outcome::Waiting { reason, message }) => {
                PassResult::Waiting(Explanation { reason, message: redactor.message(&message) })
            }
            Err(failure) => PassResult::Failed(self.reporter.0.runner.fault(&failure, &redactor)),
        };
        let seen = self.seen.into_iter().map(|(seen, complaints)| ObservedCondition {
            type_: seen.type_.as_ref().to_owned(),
            status: seen.status,
            note: Explanation {
                reason: seen.reason,
                message: redactor.message(&(seen.message + &children::list(&complaints, &redactor))),
            },
            generation: pass_start.generation,
        });
        let shorten = |notice: Notice| Notice {
            note: redactor.shorten(&redactor.whole(&notice.note), NOTE_LIMIT),
            ..notice
        };
        let operation = lock(&self.asked).take();
        PassOutput {
            seen: seen.collect(),
            notices: self.notices.into_iter().map(shorten).collect(),
            report: PassReport {
                rolling: self.family.rolling(&redactor).map(|rolling| redactor.message(&rolling)),
                request: operation.as_ref().map(|(spec, _)| spec.request.clone()),
                recheck: self.recheck,
                pass_start,
                end,
            },
            fields,
            operation,
            redactor,
        }
    }
}

impl<K: ReportedKind> fmt::Debug for Pass<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pass({}, generation {})", self.target, self.pass_start.generation)
    }
}
