//! What a Pod is told to do, and the status that a real kubelet would write for it.

use serde_json::{Value, json};

use crate::items;

/// What the containers of a Pod do, under a [`Kubelet`](super::Kubelet).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodBehavior {
    state: State,
    restarts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum State {
    Unschedulable { message: String },
    Pending,
    PullError { message: String },
    Running { is_ready: bool },
    Crash { exit_code: i32, message: String },
    Complete,
}

impl PodBehavior {
    /// They run, and are ready.
    pub fn ready() -> Self {
        Self::new(State::Running { is_ready: true })
    }

    /// They run, and are not ready.
    pub fn unready() -> Self {
        Self::new(State::Running { is_ready: false })
    }

    /// They stay in `ContainerCreating`.
    pub fn pending() -> Self {
        Self::new(State::Pending)
    }

    /// The Pod gets no node, with this message from the scheduler. One that has a node is left as it is.
    pub fn unschedulable(message: impl Into<String>) -> Self {
        Self::new(State::Unschedulable { message: message.into() })
    }

    /// They stay in `ImagePullBackOff`, with this error from the registry.
    pub fn pull_error(message: impl Into<String>) -> Self {
        Self::new(State::PullError { message: message.into() })
    }

    /// They exit with this code and termination message. That is a `CrashLoopBackOff` after one restart, or
    /// with `restartPolicy: Never` the phase `Failed`. The code 137 has the reason `OOMKilled`.
    pub fn crash(exit_code: i32, message: impl Into<String>) -> Self {
        Self::new(State::Crash { exit_code, message: message.into() }).restarts(1)
    }

    /// They exit with 0, and the Pod has the phase `Succeeded`.
    pub fn complete() -> Self {
        Self::new(State::Complete)
    }

    /// Sets the restart count. To make it grow, set the behavior again with a higher one.
    #[must_use]
    pub fn restarts(self, restarts: u32) -> Self {
        Self { restarts, ..self }
    }

    fn new(state: State) -> Self {
        Self { state, restarts: 0 }
    }

    pub(super) fn needs_node(&self) -> bool {
        !matches!(self.state, State::Unschedulable { .. })
    }

    /// The fields of `pod`'s status to set, as a merge patch.
    pub(super) fn status(&self, pod: &Value, address: &str, now: &str) -> Value {
        let condition = |type_, holds, reason, message| condition(pod, type_, holds, [reason, message], now);
        let may_restart = pod["spec"]["restartPolicy"] != "Never";
        let (phase, unready_reason) = match &self.state {
            State::Unschedulable { message } => {
                return json!({"conditions": [condition("PodScheduled", false, "Unschedulable", message)]});
            }
            State::Pending | State::PullError { .. } => ("Pending", "ContainersNotReady"),
            State::Crash { .. } if !may_restart => ("Failed", "PodFailed"),
            State::Running { .. } | State::Crash { .. } => ("Running", "ContainersNotReady"),
            State::Complete => ("Succeeded", "PodCompleted"),
        };
        let is_ready = self.state == State::Running { is_ready: true };
        let containers = || items(&pod["spec"]["containers"]);
        let names: Vec<_> = containers().filter_map(|container| container["name"].as_str()).collect();
        let unready_message = match unready_reason {
            "ContainersNotReady" => format!("containers with unready status: [{}]", names.join(" ")),
            _ => String::new(),
        };
        let init_status = |container: &Value| {
            let is_sidecar = container["restartPolicy"] == "Always";
            if is_sidecar { Self::ready() } else { Self::complete() }.container_status(container, true, now)
        };
        json!({
            "phase": phase,
            "observedGeneration": pod["metadata"]["generation"],
            "startTime": pod["status"]["startTime"].as_str().unwrap_or(now),
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [
                condition("Initialized", true, "", ""),
                condition("Ready", is_ready, unready_reason, &unready_message),
                condition("ContainersReady", is_ready, unready_reason, &unready_message),
                condition("PodScheduled", true, "", ""),
            ],
            "initContainerStatuses": Value::from_iter(items(&pod["spec"]["initContainers"]).map(init_status)),
            "containerStatuses":
                Value::from_iter(containers().map(|container| self.container_status(container, may_restart, now))),
        })
    }

    fn container_status(&self, container: &Value, may_restart: bool, now: &str) -> Value {
        let waiting =
            |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let ended = |exit_code: i32, message: &str| {
            let reason = match exit_code {
                0 => "Completed",
                137 => "OOMKilled",
                _ => "Error",
            };
            json!({"terminated": {
                "exitCode": exit_code, "reason": reason, "message": message, "startedAt": now, "finishedAt": now,
            }})
        };
        let mut last_state = json!({});
        let state = match &self.state {
            State::Unschedulable { .. } | State::Pending => waiting("ContainerCreating", ""),
            State::PullError { message } => {
                let message =
                    format!("Back-off pulling image {}: ErrImagePull: {message}", container["image"]);
                waiting("ImagePullBackOff", &message)
            }
            State::Running { .. } => json!({"running": {"startedAt": now}}),
            State::Crash { exit_code, message } if may_restart => {
                last_state = ended(*exit_code, message);
                let name = container["name"].as_str().unwrap_or_default();
                waiting("CrashLoopBackOff", &format!("back-off 10s restarting failed container={name}"))
            }
            State::Crash { exit_code, message } => ended(*exit_code, message),
            State::Complete => ended(0, ""),
        };
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": self.state == State::Running { is_ready: true },
            "started": matches!(self.state, State::Running { .. }),
            "restartCount": if may_restart { self.restarts } else { 0 },
            "state": state, "lastState": last_state,
        })
    }
}

/// A condition that keeps its time unless its status changes, and has a reason only while it is false.
fn condition(pod: &Value, type_: &str, holds: bool, [reason, message]: [&str; 2], now: &str) -> Value {
    let (status, reason, message) = if holds { ("True", "", "") } else { ("False", reason, message) };
    let unchanged =
        items(&pod["status"]["conditions"]).find(|old| old["type"] == type_ && old["status"] == status);
    let since = unchanged.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(now);
    json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
}
