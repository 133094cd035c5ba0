use super::{
    OperationHandle, OperationSpec, Outcome, ReportedKind, StatusReporter,
    children::{self, ChildSummary, Complaint},
    object::{TrackedObject, own_fields},
    operations::Work,
};
use crate::{
    model::{HasCommonStatus, Observation, Redactor, names::reason},
    policy::{
        Failure, Notice,
        operation::OperationRequest,
        report::{Explanation, ObservedCondition, PassReport, PassResult, PassStart},
    },
    store::{
        events::NOTE_LIMIT,
        lock,
        merge::{self, Fields},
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
/// The operation that a pass asked for, if any.
type Asked<S> = Option<(OperationSpec, Work<S>)>;

/// One pass of a reconciler over one object: what the operator observes, and what it does.
///
/// All that you tell it is stored when the pass ends, in one write, also if it ends with an error.
pub struct Pass<K: ReportedKind> {
    pub(super) reporter: StatusReporter<K>,
    pub(super) object: Arc<TrackedObject<K::Status>>,
    pub(super) start: PassStart,
    pub(super) redactor: Redactor,
    pub(super) children: ChildSummary,
    stored: K::Status,
    edited: Option<K::Status>,
    /// Each with the children's complaints that its message ends in.
    seen: Vec<(Observation<Declared<K>>, Vec<Complaint>)>,
    notices: Vec<Notice>,
    recheck: Option<Duration>,
    /// In a mutex only so that a `&Pass` can be held across an `await`.
    asked: Mutex<Asked<K::Status>>,
}

/// All that a pass had to say, redacted. The lifecycle moves it into the object's state.
pub(super) struct PassOutput<S> {
    pub(super) report: PassReport,
    pub(super) conditions: Vec<ObservedCondition>,
    pub(super) fields: Option<Fields>,
    pub(super) notices: Vec<Notice>,
    pub(super) operation: Asked<S>,
    pub(super) redactor: Redactor,
}

impl<K: ReportedKind> Pass<K> {
    pub(super) fn new(
        reporter: StatusReporter<K>,
        object: Arc<TrackedObject<K::Status>>,
        start: PassStart,
        stored: K::Status,
        edited: Option<K::Status>,
    ) -> Self {
        Self {
            redactor: object.context.redactor.clone(),
            reporter,
            object,
            start,
            children: ChildSummary::default(),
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
        let delay = delay.max(self.object.context.rules.timing.shortest);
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
        match &self.start.record {
            Some(record) if record.has_succeeded(&spec.name, &self.start) => Outcome::Done,
            _ => self.operation(spec, work),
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

    pub(super) fn finish(self, result: Result<Outcome, Failure>) -> PassOutput<K::Status> {
        let (fields, unwritable) = match self.changed_fields() {
            Ok(fields) => (fields, None),
            Err(error) => (None, Some(self.object.target.malformed(&error).into())),
        };
        if result.is_ok() {
            self.object.children.retain_manifests(&self.children.manifests);
        }
        let Self { object, redactor, start, children, .. } = self;
        let result = match (result, unwritable.or_else(|| children.failure(&redactor))) {
            (Err(failure), _) | (Ok(_), Some(failure)) => {
                PassResult::Failed(object.context.summarize(failure, &redactor))
            }
            (Ok(Outcome::Waiting { reason, message }), None) => {
                PassResult::Waiting(Explanation { reason, message: redactor.message(&message) })
            }
            (Ok(Outcome::Done), None) => PassResult::Done,
        };
        let conditions = self.seen.into_iter().map(|(seen, complaints)| ObservedCondition {
            type_: seen.type_.as_ref().to_owned(),
            status: seen.status,
            explanation: Explanation {
                reason: seen.reason,
                message: redactor.message(&(seen.message + &children::list(&complaints, &redactor))),
            },
            generation: start.generation,
        });
        let shorten = |notice: Notice| Notice {
            note: redactor.shorten(&redactor.whole(&notice.note), NOTE_LIMIT),
            ..notice
        };
        let operation = lock(&self.asked).take();
        let request = operation.as_ref().map(|(spec, _)| OperationRequest {
            name: spec.name.clone(),
            unsafe_to_repeat: spec.unsafe_to_repeat,
            new_id: object.context.backend.clock.new_id(),
        });
        let unready_children = children.unready(&redactor).map(|text| redactor.message(&text));
        PassOutput {
            conditions: conditions.collect(),
            notices: self.notices.into_iter().map(shorten).collect(),
            report: PassReport { start, result, unready_children, request, recheck: self.recheck },
            fields,
            operation,
            redactor,
        }
    }

    /// What the pass did to the author's fields, as a merge patch. `None` if it never asked to change them.
    fn changed_fields(&self) -> serde_json::Result<Option<Fields>> {
        let diff = |edited| Ok(merge::diff(&own_fields(&self.stored)?, &own_fields(edited)?));
        self.edited.as_ref().map(diff).transpose()
    }
}

impl<K: ReportedKind> fmt::Debug for Pass<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pass({}, generation {})", self.object.target, self.start.generation)
    }
}
