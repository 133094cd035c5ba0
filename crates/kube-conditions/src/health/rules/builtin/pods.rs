//! Pods, and the kinds that run them to completion.

use super::{with_complaint, with_detail};
use crate::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended};
use crate::health::json::Json;
use crate::health::rules::{false_condition, true_condition};
use crate::health::{ObjectView, Verdict};

pub(super) fn pod(object: &ObjectView<'_>) -> Verdict {
    let (status, ready) = (object.status(), object.condition("Ready"));
    let phase = status.get("phase").str();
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
                "Never" | "OnFailure" => {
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
    verdict.dated_by(ready)
}

/// A container that can't start, or has ended badly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Trouble<'a> {
    container: &'a str,
    reason: &'a str,
    message: &'a str,
    exit_code: i64,
}

impl Trouble<'_> {
    fn is_final(&self) -> bool {
        self.reason == "InvalidImageName"
    }

    fn verdict(&self, health: Health) -> Verdict {
        let what = match self.exit_code {
            0 => format!("container {}", self.container),
            code => format!("container {} exited with code {code}", self.container),
        };
        Verdict::new(health, self.reason.to_owned(), with_detail(what, self.message))
    }
}

fn container_trouble<'a>(status: Json<'a>) -> Option<Trouble<'a>> {
    let trouble = |container: Json<'a>| {
        let (waiting, ended) = (container.at(&["state", "waiting"]), container.at(&["state", "terminated"]));
        let cannot_start =
            ["Err", "BackOff", "Invalid"].iter().any(|w| waiting.get("reason").str().contains(w));
        let state =
            if cannot_start { waiting } else { Some(ended).filter(|s| s.get("exitCode").int() != 0)? };
        let last_run = if cannot_start { container.at(&["lastState", "terminated"]) } else { ended };
        let reason = state.get("reason").as_str().unwrap_or("Error");
        Some(Trouble {
            container: container.get("name").str(),
            reason,
            // The kubelet's text for a crash loop holds the growing delay, and says nothing else.
            message: if reason == "CrashLoopBackOff" { last_run.get("reason") } else { state.get("message") }
                .str(),
            exit_code: last_run.get("exitCode").int(),
        })
    };
    ["initContainerStatuses", "containerStatuses"].iter().find_map(|list| {
        status.get(list).items().filter_map(trouble).min_by_key(|trouble| (!trouble.is_final(), *trouble))
    })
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
