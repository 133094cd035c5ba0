//! Pods, and the kinds that run them to completion.

use crate::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended};
use crate::health::rules::common::{
    false_condition, not_caught_up, true_condition, with_complaint, with_detail,
};
use crate::health::{Aftermath, ConditionView, Health, ObjectView, Verdict, crash};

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
    let verdict = match (phase, ready) {
        ("Succeeded", _) => Verdict::new(Healthy, "Succeeded", ""),
        // The kubelet has evicted or rejected it, and how its containers took that is no news.
        ("Failed", _) if !status.get("reason").is_nothing() => own_words(Failed, "Failed"),
        ("Failed", _) => true_condition(object, "DisruptionTarget")
            .map(|disruption| Verdict::citing(Failed, &disruption))
            .or_else(|| container_trouble(object, Failed))
            .unwrap_or_else(|| own_words(Failed, "Failed")),
        ("Unknown", _) => own_words(Degraded, "NodeUnreachable"),
        ("Running", Some(ready)) if ready.is_true() => match object.spec().get("restartPolicy").str() {
            "Never" | "OnFailure" if !serves(object) => {
                Verdict::new(Progressing, "Running", "it has not run to completion yet")
            }
            _ => Verdict::new(Healthy, "Ready", ""),
        },
        _ => match (container_trouble(object, Degraded), first_unmet(object)) {
            (Some(trouble), _) => trouble,
            // An unschedulable pod is no failure: an autoscaler may be adding a node.
            (None, Some(unmet)) => return unmet,
            (None, None) => own_words(Progressing, if phase == "Running" { "NotReady" } else { "Pending" }),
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

/// The first step that a pod has not taken. A readiness gate gives its own reason.
fn first_unmet(pod: &ObjectView<'_>) -> Option<Verdict> {
    let unmet =
        ["PodScheduled", "Initialized", "Ready"].iter().find_map(|type_| false_condition(pod, type_))?;
    let is_closed_gate = |gate: &ConditionView<'_>| {
        !gate.is_true() && unmet.message().contains(&format!("\"{}\"", gate.type_()))
    };
    let gate = match unmet.reason() {
        "ReadinessGatesNotReady" => ConditionView::newest(pod.conditions().filter(is_closed_gate)),
        _ => None,
    };
    Some(match gate {
        Some(gate) => {
            let ours = format!("the readiness gate {} is {}", gate.type_(), gate.status());
            let reason = if gate.reason().is_empty() { unmet.reason() } else { gate.reason() };
            Verdict::new(Progressing, reason.to_owned(), with_detail(ours, gate.message()))
                .dated_by(Some(gate))
        }
        None => Verdict::citing(Progressing, &unmet),
    })
}

/// The verdict by a container that can't start, or is down after a bad end.
fn container_trouble(pod: &ObjectView<'_>, health: Health) -> Option<Verdict> {
    let refusals = crash::containers(pod.status()).filter_map(|container| {
        let [reason, message] = container.at(&["state", "waiting"]).pick(["reason", "message"]);
        let reason = reason.str();
        let cannot_start = reason != "CrashLoopBackOff"
            && ["Err", "BackOff", "Invalid", "Failed", "Unavailable"]
                .iter()
                .any(|word| reason.contains(word));
        let may_clear = reason != "InvalidImageName";
        cannot_start.then(|| (may_clear, container.get("name").str(), reason, message.str()))
    });
    if let Some((may_clear, container, reason, message)) = refusals.min() {
        let message = with_detail(format!("container {container}"), message);
        return Some(Verdict::new(if may_clear { health } else { Failed }, reason.to_owned(), message));
    }
    // Whether a crash still matters once the container runs again depends on the clock, which a verdict doesn't read.
    let crash = pod.crashes().into_iter().find(|crash| crash.aftermath <= Aftermath::BackingOff)?;
    let reason = match (crash.aftermath, crash.reason.as_str()) {
        (Aftermath::BackingOff, _) => "CrashLoopBackOff",
        (_, "") => "Error",
        (_, reason) => reason,
    };
    Some(Verdict::new(health, reason.to_owned(), crash.to_string()))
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
