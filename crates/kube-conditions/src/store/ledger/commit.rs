//! Storing a plan: pacing it, sending it, and planning again after a conflict.

use super::{ObjectState, ReportedStatus, own_fields};
use crate::{
    metrics::WriteResult,
    model::{
        CommonStatus, Redactor,
        names::{self, reason},
        record::Record,
    },
    policy::{
        Cause, FailureSummary, Plan,
        pace::{Change, Trigger},
        pending::Slot,
        report::ObjectSnapshot,
        timing::Now,
    },
    store::{
        WriteError, WriteErrorKind,
        merge::{self, Fields},
        now,
        retry::RetryBudget,
        version::Version,
        warn_of_loop,
    },
};
use serde_json::Value;
use std::time::Duration;

/// Nothing tells a controller that its CRD has changed.
const SCHEMA_RECHECK: Duration = Duration::from_secs(30);

/// One wish to bring the stored status up to date.
pub(crate) struct Commit<'a> {
    pub(crate) cause: Cause,
    /// `None` for a write that is never paced.
    pub(crate) trigger: Option<Trigger>,
    /// The controller has to see this write, so it is no echo.
    pub(crate) wakes: bool,
    /// An operation's own change to the author's fields.
    pub(crate) fields: Option<&'a Fields>,
    /// Asked before an operation starts.
    pub(crate) turn: &'a mut (dyn FnMut() -> Slot + Send),
    pub(crate) redactor: &'a Redactor,
}

pub(crate) struct Committed {
    pub(crate) plan: Plan,
    /// The pass's error, or the one that overruled its result.
    pub(crate) fault: Option<FailureSummary>,
}

impl<S: ReportedStatus> ObjectState<S> {
    /// Whether the last pass finished the clean-up, stored or not.
    pub(crate) fn is_cleaned_up(&self) -> bool {
        self.pending.plan(&self.context.rules, &self.snapshot(), Cause::Background, now()).cleaned_up
    }

    /// Plans against the newest version and stores the plan, again after each conflict.
    pub(crate) async fn commit(&mut self, mut commit: Commit<'_>) -> Result<Committed, WriteError> {
        let mut retry = RetryBudget::default();
        loop {
            match self.try_commit(&mut commit).await {
                Ok(Some(committed)) => return Ok(committed),
                Ok(None) => {}
                // The rest of the status can still tell the user what is wrong.
                Err(error) if error.kind() == WriteErrorKind::Refused && !self.fields.is_empty() => {
                    self.fields.clear();
                    let message = commit.redactor.message(&error.to_string());
                    self.overrule(FailureSummary {
                        reason: Some("StatusRefused".into()),
                        message,
                        ..FailureSummary::default()
                    });
                }
                Err(error) => retry.again(error).await?,
            }
        }
    }

    /// `None`: plan again.
    async fn try_commit(&mut self, commit: &mut Commit<'_>) -> Result<Option<Committed>, WriteError> {
        self.refetch_if_needed().await?;
        let (snapshot, now) = (self.snapshot(), now());
        let mut plan = self.pending.plan(&self.context.rules, &snapshot, commit.cause, now);
        if plan.start.is_some() {
            self.pending.turn = (commit.turn)();
            if self.pending.turn != Slot::Free {
                return Ok(None);
            }
        }
        if plan.superseded {
            self.fields.clear();
        }
        let (patch, change) =
            self.patch(&snapshot, &plan, commit.fields).map_err(|error| self.target.malformed(&error))?;
        let fault = self.pending.fault().filter(|_| plan.settles_report).cloned();
        if let Some(until) = commit.trigger.and_then(|trigger| self.pacer.hold(change, trigger, now)) {
            warn_of_loop(&self.target, &self.fields);
            self.context.meter.write(WriteResult::Deferred);
            plan.next_pass = plan.next_pass.min(now.until(until));
            plan.cleaned_up = false;
            return Ok(Some(Committed { plan, fault }));
        }
        if change == Change::Nothing {
            self.context.meter.write(WriteResult::Skipped);
        } else if !Box::pin(self.send(&snapshot, &plan, &patch, commit.wakes)).await? {
            self.overrule(self.outdated_schema());
            return Ok(None);
        }
        self.finish(&mut plan, now);
        Ok(Some(Committed { plan, fault }))
    }

    /// `false`: the plan starts an operation, and the CRD drops its record.
    async fn send(
        &mut self,
        snapshot: &ObjectSnapshot,
        plan: &Plan,
        patch: &Fields,
        wakes: bool,
    ) -> Result<bool, WriteError> {
        let keeps_record =
            |version: &Version<S>| plan.start.is_none() || version.status.common().operation.is_some();
        let lock = &self.version.metadata.resource_version;
        let stalled = snapshot.status.conditions.get(names::STALLED).map(|stalled| stalled.reason());
        // A real write would show an operation that never runs, each time.
        if plan.start.is_some()
            && stalled == Some(reason::STATUS_SCHEMA_OUTDATED)
            && !keeps_record(
                &self
                    .target
                    .patch_status(lock, patch, true)
                    .await
                    .inspect_err(|_| self.needs_refetch = true)?,
            )
        {
            return Ok(false);
        }
        self.pending.sending(plan, snapshot);
        self.needs_refetch = true;
        let reply = self.target.patch_status(lock, patch, false).await;
        self.context.meter.write(match reply.as_ref().map_err(WriteError::kind) {
            Ok(_) => WriteResult::Sent,
            Err(WriteErrorKind::Contended) => WriteResult::Conflict,
            Err(_) => WriteResult::Failed,
        });
        let lock = lock.clone();
        if reply.as_ref().is_err_and(|error| error.kind() == WriteErrorKind::Unavailable) {
            // If it was applied all the same, the next plan finds the failure stored, and doesn't tell of it.
            plan.notices.iter().filter(|notice| notice.warning).for_each(|notice| self.keep(notice.clone()));
        }
        self.take_reply(reply, wakes)?;
        if self.meta().resource_version == lock {
            let fields = merge::paths(patch).join(", ");
            tracing::warn!(object = %self.target, "the API server dropped {fields}: apply the CRD of this release");
        }
        Ok(keeps_record(&self.version))
    }

    fn finish(&mut self, plan: &mut Plan, now: Now) {
        self.pending.stored(plan);
        self.fields = Fields::new();
        plan.notices.retain(|notice| !self.notices.contains(notice));
        for notice in std::mem::take(&mut self.notices).into_iter().chain(plan.notices.drain(..)) {
            if self.event_budget.take(self.version.metadata.generation, now) {
                self.context.events.publish(&self.target, notice);
            }
        }
    }

    fn patch(
        &self,
        snapshot: &ObjectSnapshot,
        plan: &Plan,
        extra: Option<&Fields>,
    ) -> serde_json::Result<(Fields, Change)> {
        let mut change = Change::between(&snapshot.status, &plan.status);
        if change == Change::Nothing && self.fields.is_empty() && extra.is_none() {
            return Ok((Fields::new(), change));
        }
        let stored = own_fields(&self.version.status)?;
        let mut wanted = stored.clone();
        [&self.fields].into_iter().chain(extra).for_each(|fields| merge::apply(&mut wanted, fields));
        let mut patch = merge::diff(&stored, &wanted);
        if !patch.is_empty() {
            change = change.max(Change::Detail);
        }
        if snapshot.status == CommonStatus::default() {
            // A first status goes whole, since the schema may require fields that are still at their defaults.
            patch.append(&mut wanted);
        }
        patch.append(&mut common_patch(&snapshot.status, &plan.status)?);
        Ok((patch, change))
    }

    fn overrule(&mut self, fault: FailureSummary) {
        self.pending.overrule(&self.context.rules, fault, now());
    }

    fn outdated_schema(&self) -> FailureSummary {
        let resource = &self.target.connection.resource;
        FailureSummary {
            reason: Some(reason::STATUS_SCHEMA_OUTDATED.into()),
            terminal: true,
            retry_after: Some(SCHEMA_RECHECK),
            message: format!(
                "the CRD {}.{} drops status.operation, so no operation can start: apply the CRD of this release",
                resource.plural, resource.group,
            ),
        }
    }
}

fn common_patch(old: &CommonStatus, new: &CommonStatus) -> serde_json::Result<Fields> {
    // The list goes whole or not at all, so the old one needn't be spelled out.
    let without_list = |status: &CommonStatus| {
        merge::fields_of(&CommonStatus { conditions: Default::default(), ..status.clone() })
    };
    let mut patch = merge::diff(&without_list(old)?, &without_list(new)?);
    if old.conditions != new.conditions {
        patch.insert("conditions".into(), serde_json::to_value(&new.conditions)?);
    }
    if let (None, Some(Value::Object(record))) = (&old.operation, patch.get_mut("operation")) {
        // A record that we couldn't read may be stored there.
        for key in Record::OPTIONAL_KEYS {
            record.entry(key).or_insert(Value::Null);
        }
    }
    Ok(patch)
}
