//! What is wrong with one object by itself, in the words of its controller.

use kube_conditions::health::{Health, Verdict};
use serde::{Serialize, Serializer};

use super::{
    Id, Index, Object,
    event::Event,
    leftover::is_of_earlier_revision,
    object::Details,
    pod::{Stage, UnwellPod},
    words::{append, has_any},
};

/// More events than this add noise, and no news.
const MAX_EVENTS: usize = 2;

/// How sure it is that trouble is a cause. Where a parent and its children differ, the surer one is blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// May last and harm nobody: no status, a pause, a running Job, a claim without a consumer. It is a cause only
    /// for a parent that points at it.
    Idle,
    /// Unfinished, with no sign of a fault.
    Waiting,
    /// Absent though a spec names it, and no controller says that this matters.
    Suspect,
    Fault,
}

/// A verdict's health, or `Missing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Exists(Health),
    Missing,
}

impl State {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Exists(health) => health.as_str(),
            Self::Missing => "Missing",
        }
    }

    /// Higher is worse.
    pub(super) fn severity(self) -> u8 {
        match self {
            Self::Exists(Health::Failed) => 5,
            Self::Missing => 4,
            Self::Exists(Health::Degraded) => 3,
            Self::Exists(Health::Terminating) => 2,
            Self::Exists(Health::Progressing) => 1,
            Self::Exists(_) => 0,
        }
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The sort of trouble, which decides what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Problem {
    Crash {
        container: String,
        is_out_of_memory: bool,
        has_restarted: bool,
    },
    Pull,
    Unschedulable,
    Probe,
    /// The API server refuses the Pods of a workload.
    PodsRefused,
    Absent,
    KindNotServed,
    NoBackend,
    NoSuchPort,
    /// A claim that can't be deleted while a Pod mounts it.
    InUse,
    Finalizer,
    /// Any other error.
    Fault,
    NoStatus,
    Suspended,
    Unfinished,
}

#[derive(Clone)]
pub(crate) struct Trouble {
    pub(crate) state: State,
    pub(crate) reason: String,
    /// Other people's text, not yet cleaned.
    pub(crate) message: String,
    pub(crate) problem: Problem,
    pub(super) weight: Weight,
    /// Whether a wait that fails on Degraded should end.
    pub(super) is_failure: bool,
}

impl Trouble {
    /// From the verdict and the events. `None` if the object is well, or shows no sign of being unwell.
    pub(super) fn of(index: &Index<'_>, position: usize) -> Option<Self> {
        let object = index.object(position);
        let verdict = &object.verdict;
        let (problem, weight) = match verdict.health() {
            Health::Healthy => return None,
            Health::Degraded | Health::Failed => (Problem::Fault, Weight::Fault),
            Health::Terminating if object.finalizers.is_empty() && !object.id.is("", "Namespace") => {
                (Problem::Unfinished, Weight::Waiting)
            }
            Health::Terminating => (Problem::Finalizer, Weight::Fault),
            Health::Progressing if verdict.reason() == Verdict::NO_STATUS => {
                (Problem::NoStatus, Weight::Idle)
            }
            // A Job or its Pod that runs is doing what it should.
            Health::Progressing
                if verdict.reason() == "Running" && matches!(verdict.rule(), "job" | "pod") =>
            {
                (Problem::Unfinished, Weight::Idle)
            }
            Health::Progressing => (Problem::Unfinished, Weight::Waiting),
            Health::Suspended => (Problem::Suspended, Weight::Idle),
            _ => (Problem::NoStatus, Weight::Idle),
        };
        let mut trouble = Self {
            state: State::Exists(verdict.health()),
            reason: verdict.reason().to_owned(),
            message: verdict.message().to_owned(),
            problem,
            weight,
            // A Job decides itself when its attempts have failed it, and so does the owner of a Job. A Pod that
            // loses its Node is made again elsewhere.
            is_failure: matches!(verdict.health(), Health::Degraded | Health::Failed)
                && !verdict.is_stale()
                && !object.has_ended()
                && !object.id.is("", "Node"),
        };
        append(&mut trouble.message, &object.complaints);
        match (&object.details, object.unwell_pod()) {
            (_, Some(pod)) if !object.is_deleting => trouble.read_pod(pod, verdict),
            // It only counts Pods, which may be too few on purpose.
            (Details::Budget { .. }, _) if weight == Weight::Waiting => trouble.weight = Weight::Idle,
            (Details::Claim { .. }, _) => trouble.read_claim(index, object)?,
            _ => {}
        }
        if verdict.health() != Health::Suspended {
            trouble.read_events(index, position);
        }
        if is_of_earlier_revision(index, position) {
            // A StatefulSet doesn't replace a Pod that is not ready, so this may well be what holds it up.
            append(&mut trouble.message, "it is of an earlier revision, and has not been replaced");
            (trouble.weight, trouble.is_failure) = (Weight::Idle, false);
        }
        (verdict.health() != Health::Unknown || trouble.weight > Weight::Idle).then_some(trouble)
    }

    /// Trouble that the object's status doesn't show.
    pub(super) fn found(state: State, reason: &str, message: String, problem: Problem) -> Self {
        Self { state, reason: reason.to_owned(), message, problem, weight: Weight::Fault, is_failure: false }
    }

    fn read_pod(&mut self, pod: &UnwellPod, verdict: &Verdict) {
        let problem = match (pod.stage, &pod.crash) {
            (Stage::Unscheduled, _) if self.reason == "Unschedulable" => Problem::Unschedulable,
            (Stage::Pulling, _) => Problem::Pull,
            (Stage::Started | Stage::Ended, Some(crash)) if !pod.is_evicted => {
                if self.weight < Weight::Fault {
                    // It runs again, for the moment.
                    self.reason = "Restarted".to_owned();
                }
                // Our own verdict says a part of the same. That by a user's rule may say more.
                if verdict.rule() == "pod" {
                    self.message.clear();
                }
                append(&mut self.message, &crash.describe());
                Problem::Crash {
                    container: crash.container.clone(),
                    is_out_of_memory: crash.reason == "OOMKilled",
                    has_restarted: crash.restarts > 0,
                }
            }
            _ => return,
        };
        (self.problem, self.weight) = (problem, Weight::Fault);
    }

    /// `None` for a claim that waits for its first consumer, as its class wants.
    fn read_claim<'a>(&mut self, index: &Index<'a>, claim: &'a Object) -> Option<()> {
        if claim.is_deleting {
            let mut pods = index.users(&claim.id).filter(|pod| !pod.has_ended());
            if let Some(pod) = pods.next().filter(|_| claim.has_finalizer("kubernetes.io/pvc-protection")) {
                let others = match pods.count() {
                    0 => String::new(),
                    count => format!(" and {count} more"),
                };
                append(&mut self.message, &format!("it is still mounted by Pod/{}{others}", pod.id.name()));
                self.problem = Problem::InUse;
            }
        } else if self.reason == "Pending" {
            let waits_for_consumer = |id: &Id| {
                index.find(id).is_some_and(|class| {
                    matches!(index.object(class).details, Details::StorageClass { waits_for_consumer: true })
                })
            };
            let has_consumer = matches!(claim.details, Details::Claim { has_consumer: true });
            if !has_consumer && claim.links.iter().any(|link| waits_for_consumer(&link.to)) {
                return None;
            }
            self.weight = if has_consumer { Weight::Waiting } else { Weight::Idle };
            if let Some(event) = index.events(&claim.id).next() {
                (self.reason, self.message) = (event.reason.clone(), event.message.clone());
                match event.reason.as_str() {
                    "WaitForFirstConsumer" if !has_consumer => return None,
                    "WaitForFirstConsumer" | "WaitForPodScheduled" => {}
                    _ => self.weight = Weight::Waiting,
                }
            }
        }
        Some(())
    }

    fn read_events(&mut self, index: &Index<'_>, position: usize) {
        let object = index.object(position);
        let mut reasons = Vec::new();
        for event in index.warnings(position).filter(|event| still_holds(event, index, position)) {
            // The kubelet's `Error: ErrImagePull` says less than its other event of the same reason.
            let is_bare = !event.message.trim().trim_start_matches("Error: ").contains(' ');
            if reasons.contains(&&event.reason) || (is_bare && object.unwell_pod().is_some()) {
                continue;
            }
            if self.weight < Weight::Fault {
                (self.problem, self.weight) = (Problem::Fault, Weight::Fault);
                if !object.is_deleting && !self.message.contains(&event.message) && !event.reason.is_empty() {
                    self.reason.clone_from(&event.reason);
                }
                if object.unwell_pod().is_some() && !object.is_deleting {
                    // "containers with unready status" adds nothing.
                    self.message.clear();
                }
            }
            match event.reason.as_str() {
                "FailedCreate" if object.workload().is_some() => self.problem = Problem::PodsRefused,
                "Unhealthy" if object.unwell_pod().is_some() => self.problem = Problem::Probe,
                _ => {}
            }
            if !repeats(&self.message, &event.message) {
                append(&mut self.message, &event.message);
            }
            reasons.push(&event.reason);
            if reasons.len() == MAX_EVENTS {
                break;
            }
        }
        if self.reason == "ReplicaFailure" {
            self.problem = Problem::PodsRefused;
        }
    }

    /// Whether the fault lies elsewhere than with the object's children, whatever state they are in.
    pub(super) fn is_independent(&self, object: &Object) -> bool {
        match object.id.kind() {
            "Deployment" => self.reason == "ReplicaSetCreateError",
            "Job" if self.reason == "DeadlineExceeded" => true,
            "Service" => self.weight == Weight::Fault && !object.is_deleting,
            _ => self.problem == Problem::PodsRefused,
        }
    }

    pub(super) fn is_refused_by_registry(&self) -> bool {
        has_any(&self.message, &["401", "403", "denied", "authoriz", "authentic", "credentials"])
    }
}

/// Whether `message` has the error of `event` already. Status and events put different words before it.
fn repeats(message: &str, event: &str) -> bool {
    const TAIL: usize = 40;
    let event = event.trim_end();
    message.contains(&event[event.floor_char_boundary(event.len().saturating_sub(TAIL))..])
}

/// Whether a warning is about the trouble that the object has now. Events outlive their trouble by an hour.
fn still_holds(event: &Event, index: &Index<'_>, position: usize) -> bool {
    /// A warning may come this many seconds before the status changes.
    const LEAD: i64 = 60;
    let object = index.object(position);
    let is_before = |second: i64| event.last_seen.is_some_and(|seen| seen.as_second() < second);
    match (object.unwell_pod().filter(|_| !object.is_deleting), object.workload()) {
        (Some(pod), _) => match event.reason.as_str() {
            "BackOff" | "Evicted" => false,
            "FailedScheduling" | "NotTriggerScaleUp" => pod.stage == Stage::Unscheduled,
            "FailedMount"
            | "FailedAttachVolume"
            | "FailedMapVolume"
            | "FailedCreatePodSandBox"
            | "NetworkNotReady" => pod.stage == Stage::Creating && object.health() == Health::Progressing,
            "Failed" | "InspectFailed" => matches!(pod.stage, Stage::Creating | Stage::Pulling),
            "FailedToRetrieveImagePullSecret" => pod.stage == Stage::Pulling,
            // A container that crashes fails its readiness probe as a matter of course.
            "Unhealthy" if pod.crash.is_some() => !event.message.starts_with("Readiness"),
            "Unhealthy" => pod.stage == Stage::Started,
            _ => true,
        },
        (_, Some(workload)) if event.reason == "FailedCreate" => {
            let latest = index.children(position).iter().map(|child| index.object(*child));
            let latest = latest.filter(|child| child.id.kind() == "Pod").map(|pod| pod.created).max();
            !workload.has_all_pods && !latest.is_some_and(is_before)
        }
        // Its status has all else that its events say.
        (_, Some(_)) if !object.is_deleting => false,
        _ => !object.verdict.since().is_some_and(|since| is_before(since.as_second() - LEAD)),
    }
}
