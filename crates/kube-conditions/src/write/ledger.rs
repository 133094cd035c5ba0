//! One object's writes under the reporter. Passes and operations take turns at it.

use super::{
    WriteError, WriteErrorKind,
    events::Events,
    merge::{self, Fields},
    now,
    target::Target,
    tries::Tries,
    version::{Meta, Version, predates},
};
use crate::{
    metrics::{Measure, Meter, WriteResult},
    model::{
        CommonStatus, HasCommonStatus, Redactor,
        names::{self, reason},
        record::Record,
    },
    policy::{
        Cause, Fault, Notice, Plan,
        machine::{Machine, Turn},
        pace::{Allowance, Change, Pacer, Trigger},
        report::{Facts, Rules},
        timing::Now,
    },
};
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// After a restore of etcd, versions go backwards. So a cache that stays behind us is checked.
pub(crate) const LONGEST_LAG: Duration = Duration::from_secs(30);
/// Nothing tells a controller that its CRD has changed.
const SCHEMA_RECHECK: Duration = Duration::from_secs(30);

/// What the reporter needs of a status: `#[derive(HasCommonStatus, Serialize, Deserialize, Clone, Default)]`.
pub trait ReportedStatus:
    HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static
{
}

impl<S: HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static>
    ReportedStatus for S
{
}

/// What all objects of one reporter share.
pub(crate) struct Office {
    pub(crate) rules: Rules,
    pub(crate) events: Events,
    pub(crate) meter: Meter,
}

pub(crate) struct Ledger<S> {
    office: Arc<Office>,
    target: Arc<Target>,
    pub(crate) machine: Machine,
    /// The newest version that we know of.
    version: Version<S>,
    learned: Instant,
    /// A write failed, and may have been applied.
    doubtful: bool,
    gone: bool,
    /// Versions that we wrote, and that neither a pass nor the echo filter has seen.
    unseen: Vec<String>,
    /// A version in which another process of this operator wrote, until a pass has seen it.
    rivals: Option<String>,
    /// What passes did to the author's fields, and isn't stored yet.
    fields: Fields,
    notices: Vec<Notice>,
    pacer: Pacer,
    allowance: Allowance,
    pub(crate) next_pass: Option<Timestamp>,
    pub(crate) failed_writes: u32,
}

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
    pub(crate) turn: &'a mut (dyn FnMut() -> Turn + Send),
    pub(crate) redactor: &'a Redactor,
}

pub(crate) struct Committed {
    pub(crate) plan: Plan,
    /// The pass's error, or the one that overruled its result.
    pub(crate) fault: Option<Fault>,
}

/// The status without the library's part.
pub(crate) fn own_fields<S: ReportedStatus>(status: &S) -> serde_json::Result<Fields> {
    let mut status = status.clone();
    *status.common_mut() = CommonStatus::default();
    merge::fields_of(&status)
}

impl<S> Ledger<S> {
    pub(crate) fn is_gone(&self) -> bool {
        self.gone
    }

    fn note(&mut self, error: &WriteError) {
        if error.kind() == WriteErrorKind::Gone {
            self.forget();
        }
    }

    fn forget(&mut self) {
        let first = !std::mem::replace(&mut self.gone, true);
        let deleted = self.version.metadata.deletion_timestamp.filter(|_| first);
        self.office.meter.record(|| Measure::Gone { uid: &self.target.uid, deleted });
    }
}

impl<S> Drop for Ledger<S> {
    fn drop(&mut self) {
        self.forget();
    }
}

impl<S: ReportedStatus> Ledger<S> {
    pub(crate) fn new(office: Arc<Office>, target: Arc<Target>) -> Self {
        Self {
            machine: Machine::new(target.uid.clone()),
            office,
            target,
            version: Version { metadata: Meta::default(), status: S::default() },
            learned: Instant::now(),
            doubtful: false,
            gone: false,
            unseen: Vec::new(),
            rivals: None,
            fields: Fields::new(),
            notices: Vec::new(),
            pacer: Pacer::default(),
            allowance: Allowance::default(),
            next_pass: None,
            failed_writes: 0,
        }
    }

    /// Takes in the controller's copy, unless we know a newer one. Tells whether it stands for our own write.
    pub(crate) fn observe(&mut self, meta: &ObjectMeta, status: Option<&S>) -> bool {
        let seen = meta.resource_version.as_deref().unwrap_or_default();
        let ours = self.unseen.iter().any(|unseen| unseen == seen);
        self.unseen.retain(|unseen| predates(seen, unseen));
        if predates(seen, &self.version.metadata.resource_version) {
            self.doubtful |= self.learned.elapsed() > LONGEST_LAG;
        } else if ours || seen != self.version.metadata.resource_version {
            // Also for a version that we have: the copy shares its conditions with the cache.
            self.take_in(Version { metadata: Meta::of(meta), status: status.cloned().unwrap_or_default() });
        }
        ours
    }

    /// Whether the controller has yet to see a version that we wrote.
    pub(crate) fn is_ahead(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Whether a pass over this version only answers a rival's write. Unpaced, two processes that
    /// disagree on a message would answer each other as fast as they can.
    pub(crate) fn answers_a_rival(&mut self, meta: &ObjectMeta) -> bool {
        let seen = meta.resource_version.as_deref().unwrap_or_default();
        let answers = self.rivals.as_deref().is_some_and(|rivals| !predates(rivals, seen));
        self.rivals.take_if(|rivals| !predates(seen, rivals));
        answers
    }

    /// Learns of a version that didn't come as the reply to a write.
    fn take_in(&mut self, version: Version<S>) {
        if version.is_by_a_rival(&self.version, self.office.rules.declaration.synced()) {
            self.rivals = Some(version.metadata.resource_version.clone());
        }
        self.learn(version);
    }

    fn learn(&mut self, version: Version<S>) {
        // A late event must not bring the series of a deleted object back.
        if !self.gone {
            self.office.meter.record(|| Measure::Version {
                uid: &self.target.uid,
                namespace: self.target.namespace.as_deref(),
                name: &self.target.name,
                before: (!self.version.metadata.uid.is_empty())
                    .then(|| self.version.status.common().retype()),
                status: version.status.common().retype(),
                deleted: version.metadata.deletion_timestamp,
            });
        }
        (self.version, self.learned) = (version, Instant::now());
    }

    pub(crate) fn meta(&self) -> &Meta {
        &self.version.metadata
    }

    pub(crate) fn facts(&self) -> Facts {
        let meta = self.meta();
        Facts {
            generation: meta.generation.unwrap_or_default(),
            deleting: meta.deletion_timestamp.is_some(),
            paused: meta.is_paused(),
            retry: meta.annotations.retry.clone(),
            status: self.version.status.common().retype(),
        }
    }

    pub(crate) fn stored_status(&self) -> &S {
        &self.version.status
    }

    /// The stored status with what isn't stored yet, if there is any.
    pub(crate) fn drafted_status(&self) -> Option<S> {
        let mut fields = (!self.fields.is_empty()).then(|| merge::fields_of(&self.version.status).ok())??;
        merge::apply(&mut fields, &self.fields);
        serde_json::from_value(fields.into()).ok()
    }

    /// Keeps a pass's changes until they are stored. They include any that it was given.
    pub(crate) fn draft(&mut self, fields: Option<Fields>, notices: Vec<Notice>) {
        if let Some(fields) = fields {
            self.fields = fields;
        }
        self.notices = notices;
    }

    /// Reads the object again, if what we know may be wrong.
    pub(crate) async fn make_sure(&mut self) -> Result<(), WriteError> {
        if self.doubtful {
            let read = self.target.read().await;
            let version = read.inspect_err(|error| self.note(error))?;
            self.unseen.retain(|unseen| !predates(&version.metadata.resource_version, unseen));
            self.take_in(version);
            self.doubtful = false;
        }
        Ok(())
    }

    /// Adds or removes a finalizer. None is added to an object that is paused or being deleted.
    pub(crate) async fn set_finalizer(&mut self, name: &str, wanted: bool) -> Result<(), WriteError> {
        let mut tries = Tries::default();
        while let Err(error) = self.try_set_finalizer(name, wanted).await {
            tries.again(error).await?;
        }
        Ok(())
    }

    async fn try_set_finalizer(&mut self, name: &str, wanted: bool) -> Result<(), WriteError> {
        self.make_sure().await?;
        let meta = &self.version.metadata;
        let present = meta.finalizers.iter().any(|finalizer| finalizer == name);
        if present == wanted || meta.is_paused() || (wanted && meta.deletion_timestamp.is_some()) {
            return Ok(());
        }
        let others = meta.finalizers.iter().filter(|finalizer| *finalizer != name).cloned();
        let finalizers: Vec<_> = others.chain(wanted.then(|| name.to_owned())).collect();
        self.doubtful = true;
        let written = self.target.patch_finalizers(&meta.resource_version, &finalizers).await;
        self.take_reply(written, false)?;
        if finalizers.is_empty() {
            self.forget();
        }
        Ok(())
    }

    fn take_reply(&mut self, reply: Result<Version<S>, WriteError>, wakes: bool) -> Result<(), WriteError> {
        let version = reply.inspect_err(|error| {
            self.doubtful = error.is_transient() || error.kind() == WriteErrorKind::Malformed;
            self.note(error);
        })?;
        if !wakes && version.metadata.resource_version != self.meta().resource_version {
            // A controller with a filter of its own never shows us our writes.
            self.unseen.drain(..self.unseen.len().saturating_sub(7));
            self.unseen.push(version.metadata.resource_version.clone());
        }
        self.learn(version);
        self.doubtful = false;
        Ok(())
    }

    /// Plans against the newest version and stores the plan, again after each conflict.
    pub(crate) async fn commit(&mut self, mut commit: Commit<'_>) -> Result<Committed, WriteError> {
        let mut tries = Tries::default();
        loop {
            match self.try_commit(&mut commit).await {
                Ok(Some(committed)) => return Ok(committed),
                Ok(None) => {}
                // The rest of the status can still tell the user what is wrong.
                Err(error) if error.kind() == WriteErrorKind::Refused && !self.fields.is_empty() => {
                    self.fields.clear();
                    let message = commit.redactor.message(&error.to_string());
                    self.overrule(Fault {
                        reason: Some("StatusRefused".into()),
                        message,
                        ..Fault::default()
                    });
                }
                Err(error) => tries.again(error).await?,
            }
        }
    }

    /// `None`: plan again.
    async fn try_commit(&mut self, commit: &mut Commit<'_>) -> Result<Option<Committed>, WriteError> {
        self.make_sure().await?;
        let (facts, now) = (self.facts(), now());
        let mut plan = self.machine.plan(&self.office.rules, &facts, commit.cause, now);
        if plan.start.is_some() {
            self.machine.turn = (commit.turn)();
            if self.machine.turn != Turn::Free {
                return Ok(None);
            }
        }
        if plan.superseded {
            self.fields.clear();
        }
        let (patch, change) =
            self.patch(&facts, &plan, commit.fields).map_err(|error| self.target.malformed(&error))?;
        let fault = self.machine.fault().filter(|_| plan.settles_report).cloned();
        if let Some(until) = commit.trigger.and_then(|trigger| self.pacer.hold(change, trigger, now)) {
            super::warn_of_loop(&self.target, &self.fields);
            self.office.meter.write(WriteResult::Deferred);
            plan.next_pass = plan.next_pass.min(now.until(until));
            plan.cleaned_up = false;
            return Ok(Some(Committed { plan, fault }));
        }
        if change == Change::Nothing {
            self.office.meter.write(WriteResult::Skipped);
        } else if !Box::pin(self.send(&facts, &plan, &patch, commit.wakes)).await? {
            self.overrule(self.outdated_schema());
            return Ok(None);
        }
        self.finish(&mut plan, now);
        Ok(Some(Committed { plan, fault }))
    }

    /// `false`: the plan starts an operation, and the CRD drops its record.
    async fn send(
        &mut self,
        facts: &Facts,
        plan: &Plan,
        patch: &Fields,
        wakes: bool,
    ) -> Result<bool, WriteError> {
        let keeps_record =
            |version: &Version<S>| plan.start.is_none() || version.status.common().operation.is_some();
        let lock = &self.version.metadata.resource_version;
        let stalled = facts.status.conditions.get(names::STALLED).map(|stalled| stalled.reason());
        // A real write would show an operation that never runs, each time.
        if plan.start.is_some()
            && stalled == Some(reason::STATUS_SCHEMA_OUTDATED)
            && !keeps_record(
                &self.target.patch_status(lock, patch, true).await.inspect_err(|_| self.doubtful = true)?,
            )
        {
            return Ok(false);
        }
        self.machine.sending(plan, facts);
        self.doubtful = true;
        let reply = self.target.patch_status(lock, patch, false).await;
        self.office.meter.write(match reply.as_ref().map_err(WriteError::kind) {
            Ok(_) => WriteResult::Sent,
            Err(WriteErrorKind::Contended) => WriteResult::Conflict,
            Err(_) => WriteResult::Failed,
        });
        let lock = lock.clone();
        self.take_reply(reply, wakes)?;
        if self.meta().resource_version == lock {
            let fields = merge::paths(patch).join(", ");
            tracing::warn!(object = %self.target, "the API server dropped {fields}: apply the CRD of this release");
        }
        Ok(keeps_record(&self.version))
    }

    fn finish(&mut self, plan: &mut Plan, now: Now) {
        self.machine.stored(plan);
        self.fields = Fields::new();
        for notice in plan.notices.drain(..).chain(std::mem::take(&mut self.notices)) {
            if self.allowance.take(self.version.metadata.generation, now) {
                self.office.events.publish(&self.target, notice);
            }
        }
    }

    fn patch(
        &self,
        facts: &Facts,
        plan: &Plan,
        extra: Option<&Fields>,
    ) -> serde_json::Result<(Fields, Change)> {
        let mut change = Change::between(&facts.status, &plan.status);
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
        if facts.status == CommonStatus::default() {
            // A first status goes whole, since the schema may require fields that are still at their defaults.
            patch.append(&mut wanted);
        }
        patch.append(&mut common_patch(&facts.status, &plan.status)?);
        Ok((patch, change))
    }

    fn overrule(&mut self, fault: Fault) {
        self.machine.overrule(&self.office.rules, fault, now());
    }

    fn outdated_schema(&self) -> Fault {
        let resource = &self.target.connection.resource;
        Fault {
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

impl<S: ReportedStatus> Version<S> {
    /// Whether, since `known`, somebody rewrote what a pass writes, and no user asked for anything.
    fn is_by_a_rival(&self, known: &Self, synced: &str) -> bool {
        let (new, old) = (&self.metadata, &known.metadata);
        let differs =
            |type_| self.status.common().conditions.get(type_) != known.status.common().conditions.get(type_);
        predates(&old.resource_version, &new.resource_version)
            && (new.generation, &new.annotations) == (old.generation, &old.annotations)
            && ([names::READY, names::RECONCILING, names::STALLED, synced].into_iter().any(differs)
                || own_fields(&self.status).ok() != own_fields(&known.status).ok())
    }
}
