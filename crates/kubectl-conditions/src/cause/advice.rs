//! The next thing to do about a cause.

use super::{Cause, Diagnosis, Ending, Id, Problem};
use crate::cluster::Connection;

/// Safe to show.
pub(crate) struct Advice {
    pub(crate) text: String,
    /// It is fit to be pasted into a shell.
    pub(crate) command: String,
}

impl Advice {
    /// Its command only reads. `None` where there is nothing to add to the cause's own words.
    pub(crate) fn new(diagnosis: &Diagnosis<'_>, cause: &Cause, connection: &Connection) -> Option<Self> {
        let id = diagnosis.id(cause.node);
        let (type_, object) = (id.type_as_argument(), id.as_argument());
        let here = |words: &[&str]| connection.kubectl(words, id.namespace());
        let describe = here(&["describe", &object]);
        let (text, command) = match &cause.trouble.problem {
            Problem::Crash(run) => {
                let words = ["logs", &object, &format!("--container={}", run.container), "--previous"];
                let logs = here(&words[..if run.is_previous() { 4 } else { 3 }]);
                match run.ending {
                    Ending::OutOfMemory => (
                        "Raise its memory limit, or find out why it needs more. See the limit with:",
                        describe,
                    ),
                    Ending::KilledByProbe => {
                        ("Check the probe's path, port and timing, and read the log:", logs)
                    }
                    Ending::Exited => ("Read the log of the run that failed:", logs),
                }
            }
            Problem::NoScheduler => (
                "Check that the scheduler runs, and that the Pod names the right one:",
                connection.kubectl(&["get", "lease"], "kube-system"),
            ),
            Problem::Evicted => (
                "Compare what it asks for and uses with what its node has left:",
                connection.kubectl(&["describe", "nodes"], ""),
            ),
            Problem::ProbeError => (
                "The probe quotes the program's own error. Read its log:",
                here(&["logs", &object, "--all-containers"]),
            ),
            Problem::ScaledToZero => (
                "Scale it up, unless that is on purpose. See what else scales it with:",
                here(&["get", "hpa"]),
            ),
            Problem::NoVolume => (
                "Compare its size, class, access modes and selector with the volumes:",
                connection.kubectl(&["get", "pv", "--show-labels"], ""),
            ),
            Problem::OperatorDown => {
                ("Start the operator. See whether it has a Pod with:", here(&["get", "pods"]))
            }
            Problem::NodeDown => ("Check the machine, its kubelet and its container runtime:", describe),
            Problem::Pull => {
                ("Check the image's name and tag, and the credentials for its registry:", describe)
            }
            Problem::Unschedulable => (
                "Change its requests, selectors or tolerations, or add a node that fits. See the nodes with:",
                connection.kubectl(&["describe", "nodes"], ""),
            ),
            Problem::Probe => (
                "Check the probe's path, port and timing, and read the log:",
                here(&["logs", &object, "--all-containers"]),
            ),
            Problem::PodsRefused if cause.trouble.message.contains("quota") => (
                "Raise the quota, or ask for less. See what is used with:",
                here(&["describe", "resourcequota"]),
            ),
            Problem::PodsRefused => ("Change the Pod template, or whatever refuses it:", describe),
            Problem::Absent => {
                ("Create it, or correct the name. See which there are with:", here(&["get", &type_]))
            }
            Problem::KindNotServed => (
                "Install its CRD, or correct the reference. See which kinds there are with:",
                connection.kubectl(&["api-resources"], ""),
            ),
            Problem::NoBackend => (
                "Start what it should reach, or correct its selector. Compare the labels:",
                here(&["get", "pods", "--show-labels"]),
            ),
            Problem::NoSuchPort => ("Correct the port on either side:", describe),
            Problem::InUse => ("Delete the Pods that mount it. They are listed under Used By:", describe),
            Problem::Finalizer => (
                "Check that the finalizer's controller runs, and read its log. Removing a finalizer by hand skips \
                 its clean-up. See the object with:",
                describe,
            ),
            Problem::NoStatus => ("Check that its controller runs, and watches this namespace:", describe),
            Problem::Fault | Problem::Suspended | Problem::Unfinished => return None,
        };
        Some(Self { text: text.to_owned(), command })
    }

    /// The command that takes a workload back to its previous template.
    pub(crate) fn undo(workload: &Id, connection: &Connection) -> String {
        let object = format!("{}/{}", workload.kind().to_lowercase(), workload.name());
        connection.kubectl(&["rollout", "undo", &object], workload.namespace())
    }
}
