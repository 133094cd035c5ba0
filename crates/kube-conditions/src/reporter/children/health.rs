//! How children's health rolls up into their parent.

use super::{
    Child, Complaint,
    address::{Address, collection},
    applied::UnreadyChild,
    pods,
    read::Page,
    summary::{CHILD_TIMED_OUT, Severity},
};
use crate::{
    health::{Health, ObjectView, Verdict},
    model::{ConditionStatus, ConditionType, HasCommonStatus, Observation, similarity},
    reporter::{Pass, ReportedKind, pass::Declared},
    store::lock,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Resource,
    api::{ApiResource, ListParams},
};
use serde::Serialize;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// What nothing watches is looked at the less often, the longer it has been unready.
const SHORTEST_POLL: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(30);
const MAX_PODS: u32 = 500;

impl<K: ReportedKind> Pass<K> {
    /// Lets the health of an object that you read yourself count in this pass, as [`apply`](Self::apply) does.
    pub fn observe(&mut self, child: &(impl Resource + Serialize)) -> Verdict {
        let (verdict, complaint) = self.judge_child(&ObjectView::of(child));
        self.summary().complaints.extend(complaint.map(|complaint| (severity(&verdict), complaint)));
        verdict
    }

    /// Sets a declared condition from one child: good if it is `Healthy`, else bad with its complaint.
    ///
    /// The reason is the child's [`Health`].
    pub fn mirror(&mut self, type_: Declared<K>, child: &(impl Resource + Serialize)) {
        let (verdict, complaint) = self.judge_child(&ObjectView::of(child));
        let well = (verdict.health() != Health::Unknown).then_some(complaint.is_none());
        let seen = observation(type_, well, verdict.health().as_str());
        self.set_with(seen, complaint.into_iter().collect());
    }

    /// Sets a declared condition from many children: good with the reason `AllReady` if none is
    /// unwell or unfinished, else bad with `NotAllReady` and a message like "2 of 5 not ready: …".
    pub fn summarize<'a, C: Resource + Serialize + 'a>(
        &mut self,
        type_: Declared<K>,
        children: impl IntoIterator<Item = &'a C>,
    ) {
        let all: Vec<_> =
            children.into_iter().map(|child| self.judge_child(&ObjectView::of(child)).1).collect();
        let (count, complaints) = (all.len(), Vec::from_iter(all.into_iter().flatten()));
        let seen = match complaints.len() {
            0 => observation(type_, Some(true), "AllReady").message(format!("{count} of {count} ready")),
            unready => observation(type_, Some(false), "NotAllReady")
                .message(format!("{unready} of {count} not ready: ")),
        };
        self.set_with(seen, complaints);
    }

    /// Lets an applied child count in this pass, as its options say. `text` is the child as it lives.
    pub(super) async fn count_health(&self, child: &Child<'_>, text: &Arc<str>) {
        let Child { address, options, .. } = child;
        if options.remote.is_none() {
            self.see(address, Some(text.clone()));
        }
        let Some(view) = ObjectView::parse(&**text).ok().filter(|_| !options.ignore_health) else { return };
        let (verdict, Some(mut complaint)) = self.judge_child(&view) else {
            return lock(&self.object.children.unready).retain(|unready| unready.place != address.place);
        };
        let pod_complaint = match options.explain_by_pods && !verdict.is_stale() && !view.is_deleting() {
            true => Box::pin(self.pod_complaint(child, text)).await,
            false => None,
        };
        let (unready_for, pod_complaint) = self.note_unready(address, view.generation(), pod_complaint);
        complaint.message.extend(pod_complaint.map(|complaint| format!("; {complaint}")));

        let mut summary = self.summary();
        let mut severity = severity(&verdict);
        if options.explain_by_pods || options.remote.is_some() {
            summary.poll_within((unready_for / 8).clamp(SHORTEST_POLL, LONGEST_POLL));
        }
        match options.deadline.filter(|_| severity == Severity::Unready) {
            Some(limit) if unready_for < limit => summary.poll_within(limit - unready_for),
            Some(limit) => {
                severity = Severity::TimedOut;
                complaint.message = format!("not ready within {limit:?}: {}", complaint.message);
            }
            None => {}
        }
        summary.complaints.push((severity, complaint));
    }

    /// Gives how long the child has been unready, and its Pod's complaint in the words that were shown first.
    fn note_unready(
        &self,
        child: &Address,
        generation: Option<i64>,
        pod_complaint: Option<String>,
    ) -> (Duration, Option<String>) {
        let (place, generations) = (child.place, (self.start.generation, generation));
        let mut all = lock(&self.object.children.unready);
        let known = all.iter().position(|unready| unready.place == place).map(|at| all.swap_remove(at));
        // After a restart, a timeout that status shows must not vanish and come back.
        let had_timed_out = known.is_none() && self.shows_timeout_of(child);
        let fresh =
            || UnreadyChild { place, generations, since: Instant::now(), had_timed_out, pod_complaint: None };
        let unready =
            all.push_mut(known.filter(|known| known.generations == generations).unwrap_or_else(fresh));
        // A crash's last words may have the time in them.
        let both = unready.pod_complaint.as_ref().zip(pod_complaint.as_ref());
        if !both.is_some_and(|(old, new)| similarity::eq_ignoring_ids(old, new)) {
            unready.pod_complaint = pod_complaint;
        }
        (
            if unready.had_timed_out { Duration::MAX } else { unready.since.elapsed() },
            unready.pod_complaint.clone(),
        )
    }

    fn shows_timeout_of(&self, child: &Address) -> bool {
        let synced = self.status().conditions().get(self.object.context.rules.declaration.synced());
        synced.is_some_and(|it| {
            it.reason() == CHILD_TIMED_OUT
                && it.message().contains(&format!("{child}: "))
                && it.observed_generation() == Some(self.start.generation)
        })
    }

    /// It only adds to a message, so it never fails the pass.
    async fn pod_complaint(&self, child: &Child<'_>, workload: &str) -> Option<String> {
        let workload: Value = serde_json::from_str(workload).ok()?;
        let params = ListParams::default().labels(&pods::selector(&workload)?).limit(MAX_PODS);
        let request =
            collection(&ApiResource::erase::<Pod>(&()), child.address.namespace.as_deref()).list(&params);
        let list = self.send(request, child.options).await.inspect_err(|error| {
            tracing::warn!(%error, "failed to list the Pods of {}: `explain_by_pods` needs `list` on `pods`", child.address);
        });
        pods::complaint(&workload, &serde_json::from_str::<Page<Value>>(&list.ok()?).ok()?.items?)
    }

    fn judge_child(&self, child: &ObjectView<'_>) -> (Verdict, Option<Complaint>) {
        let verdict = self.object.context.health_rules.verdict(child);
        let complaint = (!matches!(verdict.health(), Health::Healthy | Health::Unknown)).then(|| Complaint {
            child: format!("{} {}", child.kind().unwrap_or("Child"), child.name().unwrap_or_default()),
            message: words_of(&verdict).to_owned(),
            uid: child.uid().unwrap_or_default().to_owned(),
        });
        (verdict, complaint)
    }
}

pub(super) fn words_of(verdict: &Verdict) -> &str {
    if verdict.message().is_empty() { verdict.reason() } else { verdict.message() }
}

fn severity(verdict: &Verdict) -> Severity {
    if verdict.health() == Health::Failed { Severity::Failed } else { Severity::Unready }
}

/// The status follows the type's polarity.
fn observation<T: ConditionType>(type_: T, well: Option<bool>, reason: &str) -> Observation<T> {
    let declared = T::TYPES.iter().find(|declared| declared.name() == type_.as_ref());
    let good_is_true =
        declared.is_none_or(|declared| declared.polarity().good_status() == ConditionStatus::True);
    type_.is(well.map(|well| well == good_is_true), reason)
}
