//! Adds to an object's trouble what its events say, as far as they are about the trouble that it has now.

use kube_conditions::health::Health;

use super::{
    Problem, Trouble, Weight,
    pod::run_start,
    probe::{self, Probe},
};
use crate::cause::{
    Event, Index,
    clock::MINUTE,
    event::NO_SCALE_UP,
    object::{Custom, Stage},
    words::{append, has_any},
};

/// Further events mostly repeat the first ones.
const MAX_EVENTS: usize = 2;

impl Trouble {
    pub(super) fn read_events(&mut self, index: &Index<'_>, position: usize) {
        let object = index.object(position);
        let is_live_pod = object.unwell_pod().is_some() && !object.is_deleting;
        let events = self.most_telling(index, position);
        for event in &events {
            if self.weight < Weight::Fault {
                (self.problem, self.weight) = (Problem::Fault, Weight::Fault);
                if !object.is_deleting && !self.message.contains(&event.message) && !event.reason.is_empty() {
                    self.reason.clone_from(&event.reason);
                }
                if is_live_pod {
                    // "containers with unready status" adds nothing.
                    self.message.clear();
                }
            }
            match event.reason.as_str() {
                "FailedCreate" if object.workload().is_some() => self.problem = Problem::PodsRefused,
                "FailedScheduling" if is_live_pod => self.problem = Problem::Unschedulable,
                "Unhealthy" if is_live_pod && self.problem == Problem::Fault => {
                    self.problem =
                        if probe::own_error(event).is_some() { Problem::ProbeError } else { Problem::Probe };
                }
                _ => {}
            }
            if !repeats(&self.message, &event.message) {
                append(&mut self.message, &event.message);
            }
        }
        if self.reason == "ReplicaFailure" {
            self.problem = Problem::PodsRefused;
        }
        // A young Pod that doesn't answer may only be slow to start.
        let started = object.pod().map(|pod| run_start(object.created, pod)).filter(|start| *start > 0);
        if self.problem == Problem::Probe
            && self.state == super::State::Exists(Health::Progressing)
            && started.is_some_and(|start| index.now() - start < 5 * MINUTE)
            && events.iter().all(|event| matches!(Probe::of(event), Some(Probe::Readiness | Probe::Startup)))
        {
            self.weight = Weight::Suspect;
        }
    }

    /// One event of each reason. One that names an error wins over a newer one that only tells of a timeout.
    fn most_telling<'a>(&self, index: &Index<'a>, position: usize) -> Vec<&'a Event> {
        let object = index.object(position);
        let events = index.events(&object.id).filter(|event| event.is_warning || event.reason == NO_SCALE_UP);
        // The kubelet's `Error: ErrImagePull` says less than its other event of the same reason.
        let is_bare = |event: &Event| {
            object.pod().is_some() && !event.message.trim().trim_start_matches("Error: ").contains(' ')
        };
        let cutoff = self.cutoff(index, position);
        let mut events: Vec<_> = events
            .filter(|event| {
                !is_bare(event) && !event.is_before(cutoff) && self.still_holds(event, index, position)
            })
            .collect();
        let newest = events.first().and_then(|event| event.seen()).unwrap_or_default();
        // The sort is stable, and they come with the latest first.
        events.sort_by_cached_key(|event| is_vague(event) || event.is_before(newest - 30 * MINUTE));
        let mut chosen = Vec::<&Event>::new();
        for event in events {
            let is_new =
                |other: &&Event| (&other.reason, Probe::of(other)) != (&event.reason, Probe::of(event));
            if chosen.len() < MAX_EVENTS && chosen.iter().all(is_new) {
                chosen.push(event);
            }
        }
        chosen
    }

    /// Events from before this time are about earlier trouble. They outlive it by an hour.
    fn cutoff(&self, index: &Index<'_>, position: usize) -> i64 {
        /// A warning may come this many seconds before the status changes.
        const LEAD: i64 = 60;
        let object = index.object(position);
        if !object.is_deleting && (object.pod().is_some() || object.workload().is_some()) {
            return 0;
        }
        let onset = object.verdict.since().map_or(0, |since| since.as_second() - LEAD);
        let Some(Custom { is_edited: true, spec_written, .. }) = object.custom() else { return onset };
        // A condition keeps its time when one generation's error replaces another's, so events are cut off at the
        // last edit. Times are in whole seconds, and an event in the second of the edit may belong to either
        // generation. It is left out if the status has an error of its own.
        let margin = i64::from(self.weight == Weight::Fault || object.verdict.rule() == "library");
        let has_error = margin > 0 && !object.verdict.message().is_empty();
        let echo = index.warnings(position).find(|event| has_error && repeats(&self.message, &event.message));
        let edit = spec_written.or_else(|| echo.map_or(object.touched.filter(|_| has_error), Event::seen));
        onset.max(edit.map_or(0, |edit| edit + margin))
    }

    /// Whether the event fits what a Pod or a workload waits for now.
    fn still_holds(&self, event: &Event, index: &Index<'_>, position: usize) -> bool {
        let object = index.object(position);
        match (object.unwell_pod().filter(|_| !object.is_deleting), object.workload()) {
            (Some(pod), _) => match event.reason.as_str() {
                "BackOff" | "Evicted" | "ProbeWarning" => false,
                "FailedScheduling" | NO_SCALE_UP => pod.stage == Stage::Unscheduled,
                "FailedMount"
                | "FailedAttachVolume"
                | "FailedMapVolume"
                | "FailedCreatePodSandBox"
                | "NetworkNotReady" => pod.stage == Stage::Creating && object.health() == Health::Progressing,
                "Failed" | "InspectFailed" => matches!(pod.stage, Stage::Creating | Stage::Pulling),
                "FailedToRetrieveImagePullSecret" => pod.stage == Stage::Pulling,
                // A container that crashes doesn't answer its probes, as a matter of course.
                "Unhealthy" if matches!(self.problem, Problem::Crash(_)) => probe::own_error(event).is_some(),
                "Unhealthy" => pod.stage == Stage::Started && !pod.is_gated && self.weight > Weight::Idle,
                _ => true,
            },
            (_, Some(workload)) if event.reason == "FailedCreate" => {
                let children = index.children(position).iter().map(|child| index.object(*child));
                let latest = children.filter(|child| child.pod().is_some()).map(|pod| pod.created).max();
                !workload.has_all_pods && !latest.is_some_and(|created| event.is_before(created))
            }
            // A workload's other events only repeat its status.
            (_, Some(_)) => object.is_deleting,
            _ => true,
        }
    }
}

/// Whether it only says that something took too long or gave no answer, which follows from any error.
fn is_vague(event: &Event) -> bool {
    const PHRASES: [&str; 6] = [
        "timed out waiting",
        "deadline exceeded",
        "context canceled",
        "qps exceeded",
        "has been modified",
        "back-off",
    ];
    match Probe::of(event) {
        Some(_) => probe::own_error(event).is_none(),
        None => has_any(&event.message, &PHRASES),
    }
}

/// Whether `message` has the error of `event` already. Status and events put different words before it.
fn repeats(message: &str, event: &str) -> bool {
    const TAIL: usize = 40;
    let event = event.trim_end();
    message.contains(&event[event.floor_char_boundary(event.len().saturating_sub(TAIL))..])
}
