//! What is wrong with one object by itself, in the words of its controller.

mod events;
mod pod;
pub(super) mod probe;

use kube_conditions::health::{Health, Verdict};
use serde::{Serialize, Serializer};

use super::{
    FailedRun, Id, Index, Object,
    clock::MINUTE,
    leftover::is_of_earlier_revision,
    object::Details,
    words::{append, has_any},
};

/// How sure it is that trouble is a cause. Where a parent and its children differ, the surer one is blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// May last and harm nobody: no status, a pause, a running Job, a claim without a consumer. It is a cause only
    /// for a parent that points at it.
    Idle,
    /// Unfinished, with no sign of a fault.
    Waiting,
    /// Probably a fault, though no controller says so: an object that is absent though a spec names it, or a young Pod
    /// that doesn't answer its probe.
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    Crash(Box<FailedRun>),
    Pull,
    Unschedulable,
    /// No scheduler has looked at a Pod.
    NoScheduler,
    Probe,
    /// A probe fails with an error of the program's own, and not for want of an answer.
    ProbeError,
    Evicted,
    /// The API server refuses the Pods of a workload.
    PodsRefused,
    Absent,
    KindNotServed,
    NoBackend,
    NoSuchPort,
    ScaledToZero,
    /// A claim that no volume fits.
    NoVolume,
    /// A Lease that has run out.
    OperatorDown,
    NodeDown,
    /// A claim that can't be deleted while a Pod mounts it.
    InUse,
    Finalizer,
    /// Any other error.
    Fault,
    NoStatus,
    Suspended,
    Unfinished,
}

/// How a container's run came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited,
    OutOfMemory,
    KilledByProbe,
}

#[derive(Clone)]
pub(crate) struct Trouble {
    pub(crate) state: State,
    pub(crate) reason: String,
    /// Other people's text, not yet cleaned.
    pub(crate) message: String,
    pub(crate) problem: Problem,
    /// When it began, in seconds since 1970.
    pub(super) since: Option<i64>,
    pub(super) weight: Weight,
    /// Whether a wait that fails on Degraded should end.
    pub(super) is_failure: bool,
}

impl Trouble {
    /// From the verdict and the events. `None` if the object is well, or shows no sign of being unwell.
    pub(super) fn of(index: &Index<'_>, position: usize, is_named: bool) -> Option<Self> {
        let object = index.object(position);
        let verdict = &object.verdict;
        let (problem, weight) = match verdict.health() {
            Health::Healthy => return Self::of_ready_pod(index, position),
            Health::Degraded if matches!(object.details, Details::Node { is_down: true }) => {
                (Problem::NodeDown, Weight::Fault)
            }
            // A Deployment has no replica available for a while whenever its only Pod is replaced.
            Health::Degraded
                if verdict.reason() == "NoReplicasAvailable"
                    && object.since().is_some_and(|since| index.now() - since < 5 * MINUTE) =>
            {
                (Problem::Unfinished, Weight::Waiting)
            }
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
            since: object.since(),
            weight,
            // A Job decides itself when its attempts have failed it, and so does the owner of a Job. A Pod that
            // loses its Node is made again elsewhere.
            is_failure: matches!(verdict.health(), Health::Degraded | Health::Failed)
                && weight == Weight::Fault
                && !verdict.is_stale()
                && !object.has_ended()
                && !object.id.is("", "Node"),
        };
        append(&mut trouble.message, &object.complaints);
        match &object.details {
            Details::Pod(pod) if !object.is_deleting => trouble.read_pod(index, position, pod),
            // A PodDisruptionBudget only counts Pods, and there may be too few on purpose.
            Details::Budget { .. } if weight == Weight::Waiting => trouble.weight = Weight::Idle,
            Details::Claim { .. } => trouble.read_claim(index, object)?,
            _ => trouble.read_neglect(index, position, is_named),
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
    pub(super) fn found(
        state: State,
        reason: &str,
        message: String,
        problem: Problem,
        since: Option<i64>,
    ) -> Self {
        let reason = reason.to_owned();
        Self { state, reason, message, problem, since, weight: Weight::Fault, is_failure: false }
    }

    /// Says so if no controller has touched the object, though it has had some minutes.
    fn read_neglect(&mut self, index: &Index<'_>, position: usize, is_named: bool) {
        let object = index.object(position);
        let is_untouched = match &object.details {
            Details::Custom(custom) => custom.is_untouched && object.health() == Health::Progressing,
            Details::Workload(_) => self.problem == Problem::NoStatus,
            _ => false,
        };
        let is_old = object.created > 0 && index.now() - object.created >= 3 * MINUTE;
        if !is_untouched || !is_old || !index.children(position).is_empty() {
            return;
        }
        // Many kinds never get a status, even though their CRD has room for one.
        let others_have_status = index.reporter_of(&object.id).is_some();
        let is_due = object.workload().is_some() || self.problem != Problem::NoStatus;
        if is_due || (is_named && (object.expects_status || others_have_status)) {
            self.weight = Weight::Suspect;
        } else if others_have_status {
            self.weight = Weight::Waiting;
        }
        self.message = "no controller has touched it since it was created".to_owned();
        (self.problem, self.since) = (Problem::NoStatus, Some(object.created));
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
            // Under a class that waits for a consumer, only the scheduler finds out that no volume fits.
            const NO_VOLUME: &str = "didn't find available persistent volumes";
            if let Some(pod) = index.users(&claim.id).find(|pod| pod.verdict.message().contains(NO_VOLUME)) {
                self.reason = "NoVolumeFits".to_owned();
                self.message = format!(
                    "no volume fits it, so Pod/{} can't be scheduled: {}",
                    pod.id.name(),
                    pod.verdict.message()
                );
                (self.problem, self.weight) = (Problem::NoVolume, Weight::Fault);
                return Some(());
            }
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
                    "FailedBinding" => (self.problem, self.weight) = (Problem::NoVolume, Weight::Waiting),
                    _ => self.weight = Weight::Waiting,
                }
            }
        }
        Some(())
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
