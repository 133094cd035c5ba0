//! How children's health rolls up into their parent.

use super::{
    address::Address,
    memory::Unready,
    options::ChildOptions,
    pass::Children,
    pods,
    summary::{CHILD_TIMED_OUT, Complaint, Severity},
};
use crate::{
    cache::Page,
    health::{Health, ObjectView, Verdict},
    model::similarity,
    policy::Failure,
    store::api,
};
use k8s_openapi::api::{core::v1::Pod, events::v1::Event};
use kube::{
    Resource,
    api::{ApiResource, ListParams},
};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// What nothing watches is looked at the less often, the longer it has been unready.
const SHORTEST_POLL: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(30);
/// Of Pods, and of events.
const MAX_ITEMS: u32 = 500;

impl Children {
    /// The verdict, and the complaint unless the child is `Healthy` or `Unknown`.
    pub(crate) fn judge(&self, child: &ObjectView<'_>) -> (Verdict, Option<Complaint>) {
        let verdict = self.memory.context.health_rules.verdict(child);
        let complaint = (!matches!(verdict.health(), Health::Healthy | Health::Unknown)).then(|| Complaint {
            child: format!("{} {}", child.kind().unwrap_or("Child"), child.name().unwrap_or_default()),
            message: words_of(&verdict).to_owned(),
            uid: child.uid().map(str::to_owned),
        });
        self.summary().other_names.extend(complaint.as_ref().map(|complaint| complaint.child.clone()));
        (verdict, complaint)
    }

    pub(crate) fn observe(&self, child: &ObjectView<'_>) -> Verdict {
        let (verdict, complaint) = self.judge(child);
        self.summary().complaints.extend(complaint.map(|complaint| (severity(&verdict), complaint)));
        verdict
    }

    /// Waits unless this dependency is `Healthy`.
    pub(crate) fn ensure_healthy(&self, address: &Address, json: &str) -> Result<(), Failure> {
        let verdict = ObjectView::parse(json).map(|view| self.memory.context.health_rules.verdict(&view));
        let Some(verdict) = verdict.ok().filter(|verdict| verdict.health() != Health::Healthy) else {
            return Ok(());
        };
        let message = format!("{}: {}", address.seen_from(self.parent()), words_of(&verdict));
        Err(Failure::waiting("DependencyNotReady", message))
    }

    /// Lets an applied child count in this pass, as its options say.
    pub(super) async fn count_health(&self, address: &Address, json: &Arc<str>, options: &ChildOptions) {
        if options.remote.is_none() {
            self.see(address, Some(json.clone()));
        }
        if options.ignore_health {
            return;
        }
        let Ok(view) = ObjectView::parse(&**json) else { return };
        let (verdict, Some(mut complaint)) = self.judge(&view) else {
            return self.memory.with(address, |known| known.unready = None);
        };
        let pod_complaint = match options.explain_by_pods && !verdict.is_stale() && !view.is_deleting() {
            true => Box::pin(self.pod_complaint(address, json, options)).await,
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
        let generations = (self.state.generation, generation);
        self.memory.with(child, |known| {
            // After a restart, a timeout that status shows must not vanish and come back.
            let had_timed_out = known.unready.is_none() && self.status_shows_timeout_of(child);
            known.unready.take_if(|unready| unready.generations != generations);
            let unready = known.unready.get_or_insert_with(|| {
                Box::new(Unready { generations, since: Instant::now(), had_timed_out, pod_complaint: None })
            });
            // A crash's last words may have the time in them.
            let both = unready.pod_complaint.as_ref().zip(pod_complaint.as_ref());
            if !both.is_some_and(|(old, new)| similarity::eq_ignoring_ids(old, new)) {
                unready.pod_complaint = pod_complaint;
            }
            let unready_for = if unready.had_timed_out { Duration::MAX } else { unready.since.elapsed() };
            (unready_for, unready.pod_complaint.clone())
        })
    }

    fn status_shows_timeout_of(&self, child: &Address) -> bool {
        let synced = self.state.synced.as_ref();
        synced.is_some_and(|(reason, message)| {
            reason == CHILD_TIMED_OUT && message.contains(&format!("{child}: "))
        })
    }

    /// It only adds to a message, so it never fails the pass.
    async fn pod_complaint(
        &self,
        address: &Address,
        workload: &str,
        options: &ChildOptions,
    ) -> Option<String> {
        let workload: Value = serde_json::from_str(workload).ok()?;
        let selected = ListParams::default().labels(&pods::selector(&workload)?);
        let all = self.list_beside::<Pod>(address, selected, options).await?;
        let pods = pods::of_workload(&workload, &all);
        let names = pods.iter().filter_map(|pod| Some(format!("Pod {}", pod["metadata"]["name"].as_str()?)));
        self.summary().other_names.extend(names);
        if let complaint @ Some(_) = pods::complaint(&workload, &pods, self.parent().now().at) {
            return complaint;
        }
        if pods::is_one_starting(&pods) {
            return None;
        }
        let about_it = format!("type=Warning,regarding.uid={}", workload["metadata"]["uid"].as_str()?);
        let events =
            self.list_beside::<Event>(address, ListParams::default().fields(&about_it), options).await?;
        pods::latest_warning(&events, &pods)
    }

    async fn list_beside<C: Resource<DynamicType = ()>>(
        &self,
        workload: &Address,
        params: ListParams,
        options: &ChildOptions,
    ) -> Option<Vec<Value>> {
        let kind = ApiResource::erase::<C>(&());
        let request =
            api::collection(&kind, workload.name.namespace.as_deref()).list(&params.limit(MAX_ITEMS));
        let list = self.send(request, options).await.inspect_err(|error| {
            let ApiResource { plural, group, .. } = &kind;
            tracing::warn!(%error, "failed to explain {workload}: `explain_by_pods` needs `list` on `{plural}` in the API group \"{group}\"");
        });
        Some(serde_json::from_str::<Page<Value>>(&list.ok()?).ok()?.items.unwrap_or_default())
    }
}

fn words_of(verdict: &Verdict) -> &str {
    if verdict.message().is_empty() { verdict.reason() } else { verdict.message() }
}

fn severity(verdict: &Verdict) -> Severity {
    if verdict.health() == Health::Failed { Severity::Failed } else { Severity::Unready }
}
