//! Storing what is pending for one object, and what to do when the server won't take it.

use super::{
    patch,
    state::{ObjectState, add_notices, snapshot},
};
use crate::{
    model::{
        names::{self, reason},
        started::Started,
    },
    operations::StatusAccess,
    policy::{
        FailureClass, FailureSummary, Notice, Plan, PlanInput, Requester, Slot,
        pace::{Change, Hold, Pacing},
        pending::PendingChanges,
    },
    store::{
        WriteError, WriteErrorKind,
        commit::{Attempt, Proposal},
        merge::Fields,
        status::{ReportedStatus, Write},
        versions::Versions,
    },
};
use futures::future::BoxFuture;
use serde_json::json;
use std::time::Duration;

/// How often an outdated CRD is tried again. No event tells a controller that its CRD has changed.
const SCHEMA_RECHECK: Duration = Duration::from_secs(30);
/// The limits on a message that are tried in turn where the object is nearly too large to store.
const SHORTER_MESSAGES: [usize; 2] = [256, 40];

/// The result of a [`Write`] that didn't fail.
pub(super) struct Flushed {
    pub(super) plan: Plan,
    /// The write was rate-limited and stays pending. The plan's `next_pass` comes in time to send it.
    pub(super) is_deferred: bool,
}

/// What one flush has learned from refusals and dry runs, which shapes its next attempt.
struct Fallbacks {
    message_limit: usize,
    schema_keeps_record: bool,
    without_computed_fields: bool,
}

impl<S: ReportedStatus> ObjectState<S> {
    /// Stores all that is pending. `claim_slot` is called if that turns out to start an operation.
    ///
    /// Conflicts and lost replies are the business of the store's `commit`, which reads again and asks for a new
    /// plan. This loop changes what is planned: with a slot, or with less content after the server has objected.
    pub(super) async fn flush(
        &mut self,
        mut write: Write<'_>,
        mut claim_slot: impl FnMut() -> Slot,
    ) -> Result<Flushed, WriteError> {
        let mut fallbacks = Fallbacks {
            message_limit: self.context.rules.message_limit,
            schema_keeps_record: false,
            without_computed_fields: false,
        };
        loop {
            let (attempt, mut plan) = match self.plan_and_send(write, &fallbacks).await {
                Ok(sent) => sent,
                Err(error) if self.shrink_after_refusal(&error, write, &mut fallbacks) => continue,
                Err(error) => return Err(error),
            };
            let has_record = |status: &S| status.common().operation.is_some();
            match attempt {
                Attempt::Stopped => write.slot = claim_slot(),
                Attempt::Deferred(hold) => {
                    self.defer(hold, &mut plan);
                    return Ok(Flushed { plan, is_deferred: true });
                }
                Attempt::WouldStore(status) if has_record(&status) => fallbacks.schema_keeps_record = true,
                Attempt::WouldStore(_) => self.report_outdated_schema(),
                Attempt::Stored if plan.start.is_some() && !has_record(&self.newest().status) => {
                    self.report_outdated_schema();
                }
                Attempt::Stored | Attempt::Unchanged => {
                    if write.wakes && matches!(attempt, Attempt::Stored) {
                        self.store.versions.let_echo_through();
                    }
                    self.settle(&mut plan);
                    return Ok(Flushed { plan, is_deferred: false });
                }
            }
        }
    }

    /// Runs the store's loop, and gives the plan that its last attempt was made from.
    async fn plan_and_send(
        &mut self,
        write: Write<'_>,
        fallbacks: &Fallbacks,
    ) -> Result<(Attempt<S>, Plan), WriteError> {
        let Self {
            context, target, store, pending, pending_fields, pending_notices, paused_by_field, ..
        } = self;
        let rules = &context.rules;
        // A write that seemed to fail may have been applied. The next plan then finds the error in status
        // already and raises no warning for it, so the warnings of a discarded plan must be kept.
        let mut keep_warnings =
            |plan: &mut Plan| add_notices(pending_notices, plan.notices.drain(..).filter(|it| it.warning));
        let mut plan = Plan::default();
        let propose = |versions: &Versions<S>, now| {
            keep_warnings(&mut plan);
            let snapshot = &snapshot(versions.newest(), target, *paused_by_field);
            pending.observe(snapshot, &rules.timing, now);
            let has_finalizer =
                write.finalizer.is_none_or(|name| versions.newest().metadata.has_finalizer(name));
            let (requester, slot) = (write.requester, if has_finalizer { write.slot } else { Slot::Closed });
            plan = pending.plan(PlanInput {
                rules,
                snapshot,
                requester,
                slot,
                message_limit: fallbacks.message_limit,
                now,
            });
            if plan.needs_slot {
                return Ok(Proposal::Stop);
            }
            if plan.superseded {
                pending_fields.clear();
            }
            let compute =
                if fallbacks.without_computed_fields { None } else { context.compute_fields.as_ref() };
            let (patch, change) = patch::status_patch(
                &versions.newest().status,
                &plan.status,
                [Some(pending_fields), write.fields],
                compute,
            )
            .map_err(|error| target.malformed(&error))?;
            // The CRD is known to drop the record. Probe it with a dry run, or status would show at each
            // recheck an operation that never runs.
            let stalled = snapshot.status.conditions.get(names::STALLED).map(|stalled| stalled.reason());
            if plan.start.is_some()
                && stalled == Some(reason::STATUS_SCHEMA_OUTDATED)
                && !fallbacks.schema_keeps_record
            {
                return Ok(Proposal::DryRun(patch));
            }
            pending.mark_sending(&plan, snapshot);
            // Writes for an operation's start or end are never rate-limited: the operation's backoff already spaces them.
            let is_exempt = plan.start.is_some() || plan.cleaned_up || pending.has_result();
            let interference = match versions.before_others() {
                Some(before) if change != Change::Nothing && !is_exempt => {
                    patch::interference(before, versions.newest(), rules)
                }
                _ => None,
            };
            Ok(Proposal::Status {
                patch,
                change,
                pacing: write.trigger.map(|trigger| Pacing { trigger, interference }),
            })
        };
        match store.commit(propose).await {
            Ok(attempt) => Ok((attempt, plan)),
            Err(error) => {
                keep_warnings(&mut plan);
                Err(error)
            }
        }
    }

    /// If the server refused the content, drops or shortens part of it. Returns whether to try again.
    fn shrink_after_refusal(
        &mut self,
        error: &WriteError,
        write: Write<'_>,
        fallbacks: &mut Fallbacks,
    ) -> bool {
        if error.kind() != WriteErrorKind::Refused {
            return false;
        }
        let message = write.redactor.message(&error.to_string());
        // If an operation's own fields are in the write, the refusal goes back to its `store` call.
        let may_be_computed = self.context.compute_fields.is_some()
            && !fallbacks.without_computed_fields
            && write.fields.is_none()
            && error.refused_fields().any(|(path, _)| patch::is_authors_field(path));
        if !self.pending_fields.is_empty() || may_be_computed {
            // The rest of the status can still tell the user what is wrong.
            fallbacks.without_computed_fields = self.pending_fields.is_empty();
            self.pending_fields.clear();
            self.overrule(FailureSummary {
                reason: Some(reason::STATUS_REFUSED.into()),
                message,
                ..Default::default()
            });
            return true;
        }
        let shorter = SHORTER_MESSAGES.into_iter().find(|limit| *limit < fallbacks.message_limit);
        if error.is_too_large()
            && let Some(limit) = shorter
        {
            fallbacks.message_limit = limit;
            return true;
        }
        // No status can be stored, so an event is the only way to tell the user.
        add_notices(&mut self.pending_notices, [Notice::warning(reason::STATUS_REFUSED, message)]);
        let warnings: Vec<_> = self.pending_notices.extract_if(.., |notice| notice.warning).collect();
        self.publish(warnings);
        false
    }

    fn report_outdated_schema(&mut self) {
        let resource = &self.target.resource;
        self.overrule(FailureSummary {
            reason: Some(reason::STATUS_SCHEMA_OUTDATED.into()),
            class: FailureClass::Terminal,
            retry_after: Some(SCHEMA_RECHECK),
            had_no_effect: false,
            message: format!(
                "the CRD {}.{} drops status.operation, so no operation can start: apply the CRD of this release",
                resource.plural, resource.group,
            ),
        });
    }

    fn overrule(&mut self, failure: FailureSummary) {
        self.pending.overrule(failure, &self.context.rules.timing, self.target.now());
    }

    fn defer(&mut self, hold: Hold, plan: &mut Plan) {
        plan.next_pass = plan.next_pass.min(hold.delay(self.target.now()));
        if let Hold::Contested { first: true, .. } = hold {
            let note = "somebody else writes these conditions too: look for a second process of this operator, \
                        or a controller that replaces the whole status";
            self.publish([Notice::warning("StatusContested", note)]);
        }
    }

    /// The server has the plan, so nothing of it is pending any more.
    fn settle(&mut self, plan: &mut Plan) {
        self.pending.mark_stored(plan);
        self.pending_fields = Fields::new();
        self.store.versions.accept_others();
        let mut notices = std::mem::take(&mut self.pending_notices);
        plan.notices.retain(|notice| !notices.contains(notice));
        notices.append(&mut plan.notices);
        self.publish(notices);
    }

    fn publish(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            if self.event_budget.take(self.newest().metadata.generation, self.target.now()) {
                self.target.publish(notice);
            }
        }
    }

    /// Whether the last pass finished the clean-up, stored or not.
    pub(super) fn is_cleaned_up(&self) -> bool {
        let rules = &self.context.rules;
        let input = PlanInput {
            rules,
            snapshot: &self.snapshot(),
            requester: Requester::Background,
            slot: Slot::Closed,
            message_limit: rules.message_limit,
            now: self.target.now(),
        };
        self.pending.plan(input).cleaned_up
    }

    /// Adds or removes a finalizer. A paused object is left alone, and none is added to one that is being deleted.
    pub(super) async fn set_finalizer(&mut self, name: &str, wanted: bool) -> Result<(), WriteError> {
        let mut removes_last = false;
        let paused_by_field = self.paused_by_field;
        let propose = |versions: &Versions<S>, _| {
            let meta = &versions.newest().metadata;
            if meta.has_finalizer(name) == wanted
                || meta.is_paused()
                || paused_by_field
                || (wanted && meta.deletion_timestamp.is_some())
            {
                return Ok(Proposal::Stop);
            }
            let others = meta.finalizers.iter().filter(|finalizer| *finalizer != name).cloned();
            let finalizers: Vec<_> = others.chain(wanted.then(|| name.to_owned())).collect();
            removes_last = finalizers.is_empty() && meta.deletion_timestamp.is_some();
            Ok(Proposal::Metadata(json!({"finalizers": finalizers})))
        };
        if matches!(self.store.commit(propose).await?, Attempt::Stored) && removes_last {
            self.store.versions.mark_gone();
        }
        Ok(())
    }
}

impl<S: ReportedStatus> StatusAccess<S> for ObjectState<S> {
    fn stored(&self) -> &S {
        &self.newest().status
    }

    fn is_gone(&self) -> bool {
        ObjectState::is_gone(self)
    }

    fn is_deleting(&self) -> bool {
        self.newest().metadata.deletion_timestamp.is_some()
    }

    fn pending(&mut self) -> &mut PendingChanges {
        &mut self.pending
    }

    fn annotate_started(&mut self) -> BoxFuture<'_, Result<(), WriteError>> {
        let Self { store, pending, target, .. } = self;
        let propose = |versions: &Versions<S>, _| {
            let mut started =
                Started::read(versions.newest().metadata.annotations.started.as_deref(), &target.name);
            let annotated = started.operations.len();
            started.operations.extend(pending.unsafe_names().cloned());
            if started.operations.len() == annotated {
                return Ok(Proposal::Stop);
            }
            Ok(Proposal::Metadata(
                json!({"annotations": {names::STARTED_ANNOTATION: json!(started).to_string()}}),
            ))
        };
        Box::pin(async move { store.commit(propose).await.map(drop) })
    }

    fn store_pending<'a>(&'a mut self, write: Write<'a>) -> BoxFuture<'a, Result<(), WriteError>> {
        Box::pin(async move { self.flush(write, || Slot::Closed).await.map(drop) })
    }
}
