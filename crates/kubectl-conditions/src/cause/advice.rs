//! The next thing to do about a cause.

use super::{Cause, Diagnosis, Id, Problem};
use crate::{cluster::Connection, terminal::shell_word};

/// Safe to show.
pub(crate) struct Advice {
    pub(crate) text: String,
    /// Reads something and changes nothing. It is fit to be pasted into a shell.
    pub(crate) command: String,
}

impl Advice {
    pub(crate) fn new(diagnosis: &Diagnosis<'_>, cause: &Cause, connection: &Connection) -> Self {
        let id = diagnosis.id(cause.node);
        let (type_, object) = (type_of(id), format!("{}/{}", type_of(id), id.name()));
        let here = |words: &[&str]| kubectl(words, id.namespace(), connection);
        let describe = here(&["describe", &object]);
        let (text, command) = match &cause.trouble.problem {
            Problem::Crash { is_out_of_memory: true, .. } => {
                ("Raise its memory limit, or find out why it needs more. See the limit with:", describe)
            }
            Problem::Crash { container, has_restarted, .. } => {
                let words = ["logs", &object, &format!("--container={container}"), "--previous"];
                ("Read the log of the run that failed:", here(&words[..if *has_restarted { 4 } else { 3 }]))
            }
            Problem::Pull => {
                ("Check the image's name and tag, and the credentials for its registry:", describe)
            }
            Problem::Unschedulable => (
                "Change its requests, selectors or tolerations, or add a node that fits. See the nodes with:",
                kubectl(&["describe", "nodes"], "", connection),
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
                kubectl(&["api-resources"], "", connection),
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
            Problem::Fault => ("Remove the cause that it names. For all that it says:", describe),
            Problem::NoStatus => ("Check that its controller runs, and watches this namespace:", describe),
            Problem::Suspended => ("It is suspended on purpose. Resume it when that is over:", describe),
            Problem::Unfinished => ("Nothing says that it has failed. If this lasts, look closer:", describe),
        };
        Self { text: text.to_owned(), command }
    }
}

/// `KIND.GROUP`, which can't be taken for a flag.
fn type_of(id: &Id) -> String {
    [&id.kind().to_lowercase(), id.group()].join(".").trim_start_matches('-').trim_end_matches('.').to_owned()
}

fn kubectl(words: &[&str], namespace: &str, connection: &Connection) -> String {
    let namespace = (!namespace.is_empty()).then(|| ("-n", namespace.to_owned()));
    let flags: Vec<_> = namespace.into_iter().chain(connection.route()).collect();
    let words = words.iter().copied().chain(flags.iter().flat_map(|(flag, value)| [flag, value.as_str()]));
    words.fold("kubectl".to_owned(), |command, word| command + " " + &shell_word(word))
}
