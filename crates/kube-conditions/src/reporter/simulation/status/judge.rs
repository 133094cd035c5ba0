//! The promises, checked against what the model's server and cloud saw.

use super::{author::Style, server::Server, world::Hazard};
use crate::model::{
    CommonStatus, ConditionList,
    ConditionStatus::{False, True},
    names::{ASYNC_OPERATION, LAST_ASYNC_OPERATION, READY, RECONCILING, RETRY_ANNOTATION, STALLED, SYNCED},
    record::State,
};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::{self, Write},
    sync::{Arc, Weak},
};
use tokio::time::Instant;

/// One run of an operation's work.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub(super) object: String,
    pub(super) operation: &'static str,
    /// Its key, or else its generation.
    pub(super) work: i64,
    pub(super) id: String,
    pub(super) number: u32,
}

/// A step that has run, and that may not run again unless somebody asks for a retry.
struct Step {
    attempt: Attempt,
    step: u32,
    /// The retry annotation that had been acted on when its attempt was stored.
    handled_retry: Value,
}

/// Keeps the evidence of one run, and the promises that it has seen broken.
///
/// It is called from the reporter's own tasks, which would take a panic for the author's. So it only notes them.
pub(super) struct Judge {
    hazard: Hazard,
    style: Style,
    began: Instant,
    log: String,
    broken: Vec<String>,
    /// The work that each object's resource is at.
    pub(super) cloud: HashMap<String, i64>,
    /// Status writes, by process and object.
    pub(super) writes: HashMap<(usize, String), usize>,
    /// Each id and attempt that was stored as running, with `lastHandledRetry` as it was then.
    starts: HashMap<(String, u32), Value>,
    checkpoints: HashSet<(String, String)>,
    running: Vec<Weak<String>>,
    steps: Vec<Step>,
}

macro_rules! check {
    ($judge:expr, $holds:expr) => {
        if !$holds {
            $judge.broken.push(stringify!($holds).into());
            $judge.log(format_args!("BROKEN: {}", stringify!($holds)));
        }
    };
}

impl Server {
    /// The work counts as running for as long as it holds what this returns.
    pub(super) fn begin_work(&mut self, attempt: &Attempt) -> Arc<String> {
        let judge = &mut self.judge;
        judge.log(format_args!("begins: {attempt:?}"));
        let running: Vec<_> = judge.running.iter().filter_map(Weak::upgrade).collect();
        let is_the_only_one_of_its_object = running.iter().all(|object| **object != attempt.object);
        check!(judge, is_the_only_one_of_its_object);
        check!(judge, running.len() < judge.style.max_operations.unwrap_or(usize::MAX));
        check!(judge, judge.starts.contains_key(&(attempt.id.clone(), attempt.number)));
        let token = Arc::new(attempt.object.clone());
        judge.running.push(Arc::downgrade(&token));
        token
    }

    pub(super) fn run_step(&mut self, attempt: &Attempt, step: u32) {
        let judge = &mut self.judge;
        let handled_retry =
            judge.starts.get(&(attempt.id.clone(), attempt.number)).cloned().unwrap_or_default();
        let earlier =
            judge.steps.iter().rfind(|earlier| earlier.attempt.is_like(attempt) && earlier.step == step);
        let retry =
            self.objects.get(&attempt.object).map(|it| &it["metadata"]["annotations"][RETRY_ANNOTATION]);
        let is_repeated_unasked =
            earlier.is_some_and(|it| it.handled_retry == handled_retry && retry == Some(&handled_retry));
        let keeps_its_id = earlier.is_none_or(|earlier| earlier.attempt.id == attempt.id);
        check!(judge, !(judge.style.unsafe_to_repeat && is_repeated_unasked));
        check!(judge, keeps_its_id || judge.style.unsafe_to_repeat || judge.hazard.is_restore());
        judge.steps.push(Step { attempt: attempt.clone(), step, handled_retry });
    }
}

impl Attempt {
    fn is_like(&self, other: &Self) -> bool {
        (&self.object, self.operation, self.work) == (&other.object, other.operation, other.work)
    }
}

impl Judge {
    pub(super) fn new(seed: u64, hazard: Hazard, style: Style) -> Self {
        Self {
            hazard,
            style,
            began: Instant::now(),
            log: format!("seed {seed}: {hazard:?}, {style:?}\n"),
            broken: Vec::new(),
            cloud: HashMap::new(),
            writes: HashMap::new(),
            starts: HashMap::new(),
            checkpoints: HashSet::new(),
            running: Vec::new(),
            steps: Vec::new(),
        }
    }

    pub(super) fn log(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.log, "{:8.3} {line}", self.began.elapsed().as_secs_f64()).unwrap();
    }

    pub(super) fn assert_content(&self) {
        assert!(
            self.broken.is_empty(),
            "{}{:?}, with {}",
            self.log,
            self.broken,
            self.log.lines().next().unwrap()
        );
    }

    /// `undone` is the step that it has undone, which may run again. So may all steps of safe work.
    pub(super) fn failed(&mut self, attempt: &Attempt, undone: Option<u32>) {
        self.log(format_args!("fails: {attempt:?}, and has undone {undone:?}"));
        let is_safe = !self.style.unsafe_to_repeat;
        self.steps.retain(|it| !(it.attempt.is_like(attempt) && (is_safe || Some(it.step) == undone)));
    }

    pub(super) fn checkpoint_returned(&mut self, attempt: &Attempt, checkpoint: &str) {
        check!(self, self.checkpoints.contains(&(attempt.id.clone(), checkpoint.into())));
    }

    pub(super) fn took_effect(&mut self, attempt: &Attempt) {
        self.log(format_args!("succeeds: {attempt:?}"));
        match attempt.operation {
            "Apply" => drop(self.cloud.insert(attempt.object.clone(), attempt.work)),
            "Delete" => drop(self.cloud.remove(&attempt.object)),
            _ => {}
        }
    }

    /// A restore that takes an object to an earlier spec is like an edit: work that ran before may run again.
    pub(super) fn restored(&mut self, before: &BTreeMap<String, Value>, backup: &BTreeMap<String, Value>) {
        let generation = |objects: &BTreeMap<String, Value>, name| {
            objects.get(name).map(|it| it["metadata"]["generation"].clone())
        };
        let changed: Vec<_> =
            before.keys().filter(|name| generation(before, *name) != generation(backup, *name)).collect();
        self.steps.retain(|step| self.style.unsafe_to_repeat || !changed.contains(&&step.attempt.object));
    }

    /// A new object has taken a deleted one's name, and has nothing of its history.
    pub(super) fn made_anew(&mut self, name: &str) {
        self.cloud.remove(name);
    }

    pub(super) fn assert_paced(&mut self) {
        check!(self, self.writes.values().all(|count| *count <= 15));
    }

    /// A process has changed an object.
    pub(super) fn written(&mut self, process: usize, name: &str, old: &Value, new: &Value) {
        let [before, status] = [old, new].map(|object| CommonStatus::deserialize(&object["status"]).unwrap());
        if before == status {
            return;
        }
        *self.writes.entry((process, name.into())).or_default() += 1;
        let meta = &new["metadata"];
        if let Some(record) = &status.operation {
            self.checkpoints
                .extend(record.checkpoint.clone().map(|checkpoint| (record.id.clone(), checkpoint)));
            let key = (record.id.clone(), record.attempt);
            if record.state == State::Running && !self.starts.contains_key(&key) {
                check!(self, meta["annotations"]["kube-conditions/paused"] != "true");
                check!(self, meta["generation"] == record.generation && !meta["finalizers"][0].is_null());
                check!(self, record.cleanup != meta["deletionTimestamp"].is_null());
                self.starts.insert(key, new["status"]["lastHandledRetry"].clone());
            }
        }
        let from_backup = before.observed_generation > meta["generation"].as_i64();
        if !from_backup {
            self.check_conditions(&before, &status, meta["generation"].as_i64());
        }
        // These presume that the status before was ours, and whole.
        if self.hazard == Hazard::Restarts {
            self.check_history(name, &before, &status, !meta["deletionTimestamp"].is_null());
        }
    }

    fn check_conditions(&mut self, before: &CommonStatus, status: &CommonStatus, generation: Option<i64>) {
        let list = &status.conditions;
        check!(self, list.get("Foreign") == before.conditions.get("Foreign"));
        for entry in list.iter().filter(|entry| entry.type_() != "Foreign") {
            check!(self, entry.is_valid() && entry.observed_generation() <= generation);
            let same =
                before.conditions.get(entry.type_()).filter(|earlier| earlier.status() == entry.status());
            check!(self, same.is_none_or(|same| same.last_transition_time() == entry.last_transition_time()));
        }
        check!(self, status.observed_generation >= before.observed_generation);
        let Some(ready) = list.get(READY) else { return };
        let unfinished = [RECONCILING, STALLED].map(|type_| list.status_of(type_));
        check!(self, matches!(unfinished, [None, None] | [Some(True), None] | [None, Some(True)]));
        let helm_would_succeed = unfinished == [None, None];
        let is_live = ready.status() == True && ready.observed_generation() == status.observed_generation;
        // In a pause `Ready` follows the gates and all else stays, so Helm waits on `Ready` alone.
        let is_unready_in_pause = ready.message().starts_with("Paused by") && ready.status() != True;
        check!(self, !helm_would_succeed || is_unready_in_pause || (is_live && list.is_true(SYNCED)));
    }

    fn check_history(&mut self, name: &str, before: &CommonStatus, status: &CommonStatus, deleting: bool) {
        let list = &status.conditions;
        let Some(ready) = list.get(READY) else { return };
        let is_settled = list.get(RECONCILING).is_none() && list.get(STALLED).is_none();
        check!(self, status.last_done_generation >= before.last_done_generation);
        if ready.status() == True {
            check!(self, ready.observed_generation() == status.last_done_generation);
            check!(
                self,
                self.cloud.get(name).is_some_and(
                    |work| self.style.unsafe_to_repeat || Some(*work) >= ready.observed_generation()
                )
            );
        }
        let Some(record) = &status.operation else { return };
        let last = list.get(LAST_ASYNC_OPERATION).map(|last| (last.reason(), last.observed_generation()));
        check!(self, (list.status_of(ASYNC_OPERATION) == Some(False)) == (record.state == State::Running));
        check!(self, record.failure.is_none() || list.status_of(SYNCED) == Some(False));
        check!(self, record.state != State::Running || !is_settled);
        check!(self, record.state != State::Succeeded || last == Some(("Success", Some(record.generation))));
        if before.operation.as_ref().is_some_and(|record| record.failure.is_some()) {
            let is_resolved = is_settled || deleting || last.is_some_and(|(reason, _)| reason == "Success");
            check!(self, is_resolved || list.status_of(SYNCED) == Some(False));
        }
    }

    /// How an object has ended, long after the last fault.
    pub(super) fn end(&mut self, name: &str, object: Option<&Value>) -> &'static str {
        // A restore takes the object back, but not the cloud.
        let knows_cloud = !self.hazard.is_restore();
        let Some(object) = object else {
            check!(self, !(knows_cloud && self.cloud.contains_key(name)));
            return "gone";
        };
        let status: CommonStatus = CommonStatus::deserialize(&object["status"]).unwrap();
        let generation = object["metadata"]["generation"].as_i64();
        let work = if self.style.unsafe_to_repeat { object["spec"]["key"].as_i64() } else { generation };
        check!(self, status.observed_generation == generation);
        if let Some(stalled) = status.conditions.get(STALLED) {
            check!(self, self.style.unsafe_to_repeat && stalled.message().contains(RETRY_ANNOTATION));
            return "stalled";
        }
        check!(self, status.conditions.get(RECONCILING).is_none() || !knows_cloud && self.style.gated);
        check!(
            self,
            !knows_cloud || (status.conditions.is_true(READY) && self.cloud.get(name).copied() == work)
        );
        "done"
    }
}
