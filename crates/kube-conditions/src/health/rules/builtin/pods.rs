//! Pods, and the kinds that run them to completion.

use super::{MAX_DETAIL, with_complaint, with_detail};
use crate::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended};
use crate::health::json::Json;
use crate::health::rules::{false_condition, not_caught_up, true_condition};
use crate::health::{ObjectView, Verdict};

pub(super) fn pod(object: &ObjectView<'_>) -> Verdict {
    let (status, ready) = (object.status(), object.condition("Ready"));
    let phase = status.get("phase").str();
    // The kubelets of older clusters report no generation.
    let seen = object.observed_generation().or(ready.and_then(|ready| ready.observed_generation()));
    if let Some((seen, generation)) = seen.zip(object.generation())
        && (1..generation).contains(&seen)
        && !is_ended_pod(object)
    {
        return not_caught_up(seen, generation);
    }
    let own_words = |health, reason: &str| {
        let reason = status.get("reason").as_str().unwrap_or(reason);
        Verdict::new(health, reason.to_owned(), status.get("message").str().to_owned())
    };
    let verdict = match (phase, container_trouble(status)) {
        ("Succeeded", _) => Verdict::new(Healthy, "Succeeded", ""),
        ("Failed", Some(trouble)) if status.get("reason").is_nothing() => trouble.verdict(Failed),
        ("Failed", _) => own_words(Failed, "Failed"),
        ("Unknown", _) => own_words(Degraded, "NodeUnreachable"),
        ("Running", _) if ready.is_some_and(|ready| ready.is_true()) => {
            match object.spec().get("restartPolicy").str() {
                "Never" | "OnFailure" if !serves(object) => {
                    Verdict::new(Progressing, "Running", "it has not run to completion yet")
                }
                _ => Verdict::new(Healthy, "Ready", ""),
            }
        }
        (_, Some(trouble)) if trouble.is_final() => trouble.verdict(Failed),
        (_, Some(trouble)) => trouble.verdict(Degraded),
        // An unschedulable pod is no failure: an autoscaler may be adding a node.
        _ => match ["PodScheduled", "Initialized", "Ready"].iter().find_map(|t| false_condition(object, t)) {
            Some(unmet) => return Verdict::citing(Progressing, &unmet),
            None => own_words(Progressing, if phase == "Running" { "NotReady" } else { "Pending" }),
        },
    };
    match ready {
        None if phase == "Pending" => verdict.dated(object.metadata().get("creationTimestamp").str()),
        _ => verdict.dated_by(ready),
    }
}

pub(in crate::health::rules) fn is_ended_pod(object: &ObjectView<'_>) -> bool {
    (object.group(), object.kind()) == ("", Some("Pod"))
        && matches!(object.status().get("phase").str(), "Succeeded" | "Failed")
}

/// Whether a pod that is never restarted is a server all the same. Operators that replace failed pods themselves
/// make such pods, and nobody probes the readiness of a task.
fn serves(pod: &ObjectView<'_>) -> bool {
    let (metadata, spec) = (pod.metadata().indexed(3), pod.spec().indexed(3));
    let mut owners = metadata.root().get("ownerReferences").items();
    let has_probe = || spec.root().get("containers").items().any(|c| !c.get("readinessProbe").is_nothing());
    !owners.clone().any(|owner| owner.get("kind").str().ends_with("Job"))
        && (owners.any(|owner| owner.get("controller").is_true()) || has_probe())
}

/// A container that can't start, or has ended badly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Trouble<'a> {
    container: &'a str,
    reason: &'a str,
    /// The kubelet's words.
    message: &'a str,
    exit_code: i64,
    /// The container's own, or the end of its log.
    termination_message: &'a str,
}

impl<'a> Trouble<'a> {
    fn of(container: Json<'a>) -> Option<Self> {
        let (waiting, ended) = (container.at(&["state", "waiting"]), container.at(&["state", "terminated"]));
        let cannot_start =
            ["Err", "BackOff", "Invalid"].iter().any(|w| waiting.get("reason").str().contains(w));
        let run = |run: Json<'a>, reason, message| Self {
            container: container.get("name").str(),
            reason,
            message,
            exit_code: run.get("exitCode").int(),
            termination_message: run.get("message").str().trim(),
        };
        match waiting.get("reason").str() {
            // The kubelet's text for a crash loop holds the growing delay, and says nothing else.
            reason @ "CrashLoopBackOff" => {
                let last = container.at(&["lastState", "terminated"]);
                Some(run(last, reason, last.get("reason").str()))
            }
            // An earlier run has nothing to do with an image that can't be pulled now.
            reason if cannot_start => Some(run(waiting.absent(), reason, waiting.get("message").str())),
            _ => Some(run(ended, ended.get("reason").as_str().unwrap_or("Error"), ""))
                .filter(|trouble| trouble.exit_code != 0),
        }
    }

    fn is_final(&self) -> bool {
        self.reason == "InvalidImageName"
    }

    /// Whether it was ended by SIGTERM or SIGKILL, as the kubelet ends the others once one container has failed.
    fn was_stopped(&self) -> bool {
        matches!(self.exit_code, 137 | 143) && self.reason != "OOMKilled" && self.message != "OOMKilled"
    }

    fn verdict(&self, health: Health) -> Verdict {
        let what = match self.exit_code {
            0 => format!("container {}", self.container),
            code => format!("container {} exited with code {code}", self.container),
        };
        let last_words = self.termination_message;
        let adds_nothing = self.message == "Error" && !last_words.is_empty();
        let what = if adds_nothing { what } else { with_detail(what, self.message) };
        // Of a log, the end has the cause.
        let message = match last_words.ceil_char_boundary(last_words.len().saturating_sub(MAX_DETAIL)) {
            0 => with_detail(what, last_words),
            cut => format!("{what}: …{}", &last_words[cut..]),
        };
        Verdict::new(health, self.reason.to_owned(), message)
    }
}

fn container_trouble<'a>(status: Json<'a>) -> Option<Trouble<'a>> {
    let (main, init) = (status.get("containerStatuses").items(), status.get("initContainerStatuses").items());
    // An init container that outlasts the main ones is a sidecar, and how it takes being stopped doesn't matter.
    let have_ended = main.clone().next().is_some()
        && main
            .clone()
            .all(|container| container.at(&["state", "terminated", "exitCode"]).as_int().is_some());
    let troubles = main.chain(init.filter(|_| !have_ended)).filter_map(Trouble::of);
    troubles.min_by_key(|trouble| (!trouble.is_final(), trouble.was_stopped(), *trouble))
}

pub(super) fn job(object: &ObjectView<'_>) -> Verdict {
    let (spec, status) = (object.spec(), object.status());
    let count = |key| status.get(key).int();
    let mut counts = match spec.get("completions").as_int() {
        Some(wanted) => format!("{} of {wanted} pods succeeded", count("succeeded")),
        None => format!("{} pods succeeded", count("succeeded")),
    };
    for key in ["active", "failed"].into_iter().filter(|key| count(key) > 0) {
        counts += &format!(", {} {key}", count(key));
    }

    if let Some(failed) = true_condition(object, "Failed").or_else(|| true_condition(object, "FailureTarget"))
    {
        Verdict::new(Failed, failed.reason().to_owned(), with_complaint(counts, Some(failed)))
            .dated_by(Some(failed))
    } else if let complete @ Some(_) = true_condition(object, "Complete") {
        Verdict::new(Healthy, "Complete", counts).dated_by(complete)
    } else if spec.get("suspend").is_true() {
        Verdict::new(Suspended, "Suspended", "spec.suspend is true").dated_by(object.condition("Suspended"))
    } else if let Some(started) = status.get("startTime").as_str() {
        Verdict::new(Progressing, "Running", counts).dated(started)
    } else {
        Verdict::new(Progressing, "Pending", "it has not started yet")
            .dated(object.metadata().get("creationTimestamp").str())
    }
}

pub(super) fn cron_job(object: &ObjectView<'_>) -> Verdict {
    let status = object.status();
    let (scheduled, succeeded) = (status.get("lastScheduleTime"), status.get("lastSuccessfulTime"));
    if object.spec().get("suspend").is_true() {
        Verdict::new(Suspended, "Suspended", "spec.suspend is true")
    } else if status.get("active").items().next().is_some() {
        Verdict::new(Healthy, "Running", "a job is running").dated(scheduled.str())
    } else if scheduled.as_time() > succeeded.as_time() {
        Verdict::new(Degraded, "LastRunFailed", "its last job did not succeed").dated(scheduled.str())
    } else {
        Verdict::new(Healthy, "Scheduled", "")
    }
}
