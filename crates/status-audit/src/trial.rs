//! One copy of the sample in a namespace of its own, with the means to make trouble for it and to wait.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use kube::api::DeleteParams;
use kube_conditions_testkit::Kubelet;
use serde_json::Value;

use crate::{
    Check, Edit, json,
    record::{Time, Trace},
    stage::Stage,
    stand_ins::{Pods, Tasks},
};

/// How long the effects of a change may take to show on other watches, and to come from Kubernetes' controllers.
pub(crate) const MARGIN: Duration = Duration::from_secs(2);
/// A wait goes on for this many times the patience, to tell an operator that is late from one that never follows.
pub(crate) const GRACE: u32 = 2;
/// While objects keep making progress, a wait lasts up to this many times the patience.
const MAX_STEPS: u32 = 5;
/// A short `--patience` doesn't shorten the wait for a check's preconditions: giving up there would only make it
/// inconclusive.
const MIN_PATIENCE_IN_SET_UP: Duration = Duration::from_secs(10);
const ATTEMPTS_TO_SETTLE: usize = 3;
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Trial<'a> {
    stage: &'a Stage<'a>,
    pub(crate) namespace: String,
    kubelet: Arc<Kubelet>,
    tasks: Tasks,
}

impl<'a> Trial<'a> {
    /// A namespace with what the sample needs, in which Pods work.
    pub(crate) async fn prepare(stage: &'a Stage<'a>, check: Check) -> Result<Self> {
        stage.take_turn().await;
        let namespace = stage.plane.namespace(&format!("audit-{check}")).await?;
        stage.recorder.with(&namespace, |_| ());
        let kubelet = stage.start_kubelet(&namespace).await?;
        for object in &stage.companions {
            stage.cluster.apply(&namespace, object).await?;
        }
        let trial = Self { stage, namespace, kubelet, tasks: stage.tasks.get().copied().unwrap_or_default() };
        trial.set_pods(Pods::Work);
        Ok(trial)
    }

    /// A copy that has turned green.
    pub(crate) async fn settled(stage: &'a Stage<'a>, check: Check) -> Result<Self> {
        for _ in 0..ATTEMPTS_TO_SETTLE {
            let trial = Self::prepare(stage, check).await?;
            trial.create_sample().await?;
            if trial.settle().await {
                return Ok(trial);
            }
        }
        bail!("the control turned green, but {ATTEMPTS_TO_SETTLE} copies for this check didn't")
    }

    pub(crate) fn with_tasks(self, tasks: Tasks) -> Self {
        let trial = Self { tasks, ..self };
        trial.set_pods(Pods::Work);
        trial
    }

    pub(crate) fn set_pods(&self, pods: Pods) {
        let tasks = self.tasks;
        self.kubelet.set_default_by(move |pod| pods.behavior(tasks, pod));
    }

    /// Notes for the timeline what the audit is about to do, and gives the time.
    pub(crate) fn note(&self, action: impl Into<String>) -> Time {
        self.stage.recorder.with(&self.namespace, |trace| {
            trace.actions.push((trace.now, action.into()));
            trace.now
        })
    }

    /// From now on, a write that is forbidden to the operator counts as a refused child.
    pub(crate) fn expect_refusals(&self) {
        self.stage.recorder.with(&self.namespace, |trace| trace.expects_refusals = true);
    }

    pub(crate) fn trace(&self) -> Trace {
        self.stage.recorder.with(&self.namespace, |trace| trace.clone())
    }

    pub(crate) async fn create_sample(&self) -> Result<Time> {
        self.create_copy(&self.stage.manifests.sample).await
    }

    /// Creates this trial's copy from another manifest than the sample's.
    pub(crate) async fn create_copy(&self, manifest: &Value) -> Result<Time> {
        let at = self.note(format!("created {}", self.stage.manifests.label()));
        let uid = self.create(manifest).await?;
        self.stage.recorder.with(&self.namespace, |trace| trace.sample_uid = uid);
        Ok(at)
    }

    /// Creates an object, and gives its uid once it is in the trace.
    pub(crate) async fn create(&self, manifest: &Value) -> Result<String> {
        let created = self.stage.cluster.create(&self.namespace, manifest).await?;
        let uid = json::text(&created["metadata"]["uid"]);
        self.wait_for_watch(|trace| trace.object(uid).is_some()).await?;
        Ok(uid.to_owned())
    }

    /// Applies the audit's edits, and returns once the edited version is in the trace.
    pub(crate) async fn edit(&self) -> Result<Edited> {
        let (edits, trace) = (&self.stage.edits, self.trace());
        let live = &trace.sample().context("the copy is not recorded")?.latest().json;
        let mut patch = Edit::apply_all(edits, live)?;
        json::remove(&mut patch, "", "status");
        json::remove(&mut patch, "/metadata", "resourceVersion");
        json::remove(&mut patch, "/metadata", "generation");
        let at =
            self.note(format!("set {}", edits.iter().map(Edit::to_string).collect::<Vec<_>>().join(", ")));
        let stored = self.stage.cluster.merge(&self.namespace, live, patch).await;
        let stored = stored.context("the API server refuses the edit, so give another with --edit")?;
        let generation = stored["metadata"]["generation"].as_i64();
        let is_new = generation > live["metadata"]["generation"].as_i64();
        let edited = Edited { at, generation: generation.filter(|_| is_new) };
        let version = &stored["metadata"]["resourceVersion"];
        self.wait_for_watch(|trace| {
            trace.sample_versions().any(|it| it.json["metadata"]["resourceVersion"] == *version)
        })
        .await?;
        Ok(edited)
    }

    pub(crate) async fn delete(&self, object: &Value, params: &DeleteParams) -> Result<()> {
        self.stage.cluster.delete(&self.namespace, object, params).await
    }

    pub(crate) async fn delete_sample(&self, params: &DeleteParams) -> Result<()> {
        self.delete(&self.stage.manifests.sample, params).await
    }

    /// Waits for a new copy to be green, with its children made and its Pods up, and says whether it is green in the end.
    pub(crate) async fn settle(&self) -> bool {
        let kinds = self.stage.kinds_of_children.get().copied().unwrap_or_default();
        let is_whole = |trace: &Trace| is_settled(trace) && trace.child_of_each_kind().len() >= kinds;
        self.wait_for_precondition(is_whole).await || self.trace().is_green()
    }

    /// Waits for what a check needs before it can begin, such as a first Pod.
    pub(crate) async fn wait_for_precondition(&self, goal: impl Fn(&Trace) -> bool) -> bool {
        let patience = self.stage.patience.max(MIN_PATIENCE_IN_SET_UP);
        self.wait_with_patience(self.stage.recorder.now(), patience, goal).await
    }

    /// Waits for the operator to reach `goal`. The patience runs from `since`, and starts again at each sign of
    /// progress.
    ///
    /// When it runs out the trace is marked as overdue, and the wait goes on for the [`GRACE`].
    pub(crate) async fn wait_for(&self, since: Time, goal: impl Fn(&Trace) -> bool) -> bool {
        self.wait_with_patience(since, self.stage.patience, goal).await
    }

    /// Lets a trouble that began at `since` last for longer than the patience.
    pub(crate) async fn outlast_patience(&self, since: Time) {
        self.wait_until(since + self.stage.patience + MARGIN, |_| false).await;
    }

    /// Waits for `goal`, and gives up at `deadline`.
    pub(crate) async fn wait_until(&self, deadline: Time, goal: impl Fn(&Trace) -> bool) -> bool {
        self.poll(goal, |_| deadline).await
    }

    async fn wait_with_patience(
        &self,
        since: Time,
        patience: Duration,
        goal: impl Fn(&Trace) -> bool,
    ) -> bool {
        self.stage.recorder.with(&self.namespace, |trace| trace.is_overdue = false);
        let deadline = |trace: &mut Trace| {
            let still_since = since.max(trace.last_progress());
            trace.is_overdue |= trace.now > still_since + patience;
            (still_since + patience * GRACE).min(since + patience * MAX_STEPS)
        };
        self.poll(goal, deadline).await
    }

    async fn wait_for_watch(&self, has_arrived: impl Fn(&Trace) -> bool) -> Result<()> {
        let deadline = self.stage.recorder.now() + Duration::from_secs(60);
        ensure!(self.wait_until(deadline, has_arrived).await, "the audit's own watch has fallen behind");
        Ok(())
    }

    async fn poll(&self, goal: impl Fn(&Trace) -> bool, deadline: impl Fn(&mut Trace) -> Time) -> bool {
        loop {
            let (is_reached, is_late) =
                self.stage.recorder.with(&self.namespace, |trace| (goal(trace), deadline(trace) < trace.now));
            if is_reached || is_late {
                return is_reached;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Edited {
    pub(crate) at: Time,
    /// The new generation, if the edit made one.
    pub(crate) generation: Option<i64>,
}

/// Green alone is not enough: an operator that is green too early has yet to make its children.
fn is_settled(trace: &Trace) -> bool {
    let is_still = trace.now >= trace.last_progress() + MARGIN;
    let will_not_be_still = trace.now >= trace.last_green_change() + MARGIN * 4;
    trace.is_green() && trace.unready_workload().is_none() && (is_still || will_not_be_still)
}
