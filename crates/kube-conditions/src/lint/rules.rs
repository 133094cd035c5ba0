//! Each rule's name, severity and advice. The checks are in the other files.

use super::Rule;
use super::Severity::{Error, Warning};

macro_rules! rules {
    ($($name:ident: $id:literal, $severity:ident, why: $why:literal, fix: $fix:literal;)*) => {
        $(pub(super) static $name: Rule = Rule { id: $id, severity: $severity, why: $why, fix: $fix };)*
        pub(super) static ALL: &[&Rule] = &[$(&$name),*];
    };
}

rules! {
    DUPLICATE_TYPE: "duplicate-type", Error,
        why: "Readers take the first entry of a type, or the last, and so disagree. A list keyed by type refuses the write.",
        fix: "Replace the entry of a type instead of appending one.";
    INVALID_TYPE: "invalid-type", Error,
        why: "The standard schema refuses the whole status, and nobody can wait for a condition with no name.",
        fix: "Name the condition with one CamelCase word, with a domain and a slash before it if you like.";
    INVALID_STATUS: "invalid-status", Error,
        why: "Helm and Flux skip a status that is spelled otherwise, and give up on one that is not a string.",
        fix: "Write the string True, False or Unknown.";
    INVALID_REASON: "invalid-reason", Error,
        why: "The standard schema refuses the whole status, and programs and metrics can't match on prose.",
        fix: "Give one CamelCase word as the reason, and put the prose in the message.";
    MESSAGE_TOO_LONG: "message-too-long", Error,
        why: "The standard schema refuses the whole status, just when there is an error to report.",
        fix: "Cut the message on a character boundary, and log the whole text.";
    RECONCILING_AND_STALLED: "reconciling-and-stalled", Error,
        why: "One says that it will fix itself and the other that it won't. Helm and Flux believe whichever is listed first.",
        fix: "Remove each of the two in the write that sets the other.";
    SECRET_IN_MESSAGE: "secret-in-message", Error,
        why: "Everyone who may read the object can read the credential, and dashboards and alerts copy it further.",
        fix: "Change the credential, and redact errors before they reach status.";
    STALE_READY: "stale-ready", Warning,
        why: "Helm and Flux ignore a condition's generation, so they report success for a change that is not live.",
        fix: "Set Reconciling=True until the new generation is done, or hold status.observedGeneration back until then.";
    MISSING_GENERATION: "missing-generation", Warning,
        why: "Right after a change, a wait can't tell the old result from the new one, and ends too early.",
        fix: "Set observedGeneration, in status and in each condition, to the metadata.generation that the pass read.";
    GENERATION_AHEAD: "generation-ahead", Warning,
        why: "The status describes a generation that doesn't exist. Helm and Flux wait until the two numbers are equal.",
        fix: "Copy metadata.generation instead of counting, and overwrite a status that came back from a backup.";
    GENERATION_BEHIND: "generation-behind", Warning,
        why: "The object is ready, yet Helm and Flux wait for status.observedGeneration until they time out.",
        fix: "Advance status.observedGeneration in the write that sets Ready.";
    MISSING_TIME: "missing-time", Warning,
        why: "Nobody can tell how long it has been so, and the standard schema refuses the entry.",
        fix: "Set lastTransitionTime, in RFC 3339, whenever the condition's status changes.";
    FUTURE_TIME: "future-time", Warning,
        why: "Ages come out negative, and alerts on how long a state has lasted stay silent.",
        fix: "Write the present time in UTC, and check the clock of the operator's node.";
    FALSE_GREEN: "false-green", Warning,
        why: "A release is reported as a success while the object is unfinished or unwell.",
        fix: "Say so in a way that kstatus reads: Ready=False, Reconciling=True or Stalled=True. For a built-in kind, wait on its health instead.";
    NO_STATUS_SUBRESOURCE: "no-status-subresource", Error,
        why: "Writes to /status get a 404. Written through the object, each status raises the generation, and whoever may edit the spec may forge it.",
        fix: "Add `subresources: {status: {}}` to the version.";
    ATOMIC_CONDITIONS: "atomic-conditions", Warning,
        why: "A server-side apply by one writer erases the conditions of all others, and duplicates are accepted.",
        fix: "Give the list `x-kubernetes-list-type: map` and `x-kubernetes-list-map-keys: [type]`.";
    NO_INITIAL_STATUS: "no-initial-status", Warning,
        why: "Helm and Flux take an object with no status for ready, so a wait right after creation succeeds at once.",
        fix: "Give status the schema default `{observedGeneration: -1}`, and have the operator write that field.";
    NO_READY_COLUMN: "no-ready-column", Warning,
        why: "kubectl get doesn't show whether the object is ready. A column that picks by position shows whichever entry is there.",
        fix: "Add a printer column with the path `.status.conditions[?(@.type==\"Ready\")].status`, or with the type that sums your kind up.";
    WRITE_LOOP: "write-loop", Error,
        why: "Each write wakes the controller, which writes again. That loads the API server, etcd and every watcher.",
        fix: "Write only when something changed. Keep times, counters and request ids out of status, and sort its lists.";
    TIME_WITHOUT_TRANSITION: "time-without-transition", Error,
        why: "The time no longer tells how long it has been so, and every pass becomes a write.",
        fix: "Keep the stored lastTransitionTime unless the condition's status changes.";
    FLAPPING: "flapping", Warning,
        why: "Waits and alerts see whichever value they happen to catch.",
        fix: "Don't reset a condition when a pass begins, and hold a failure until an attempt has succeeded.";
}
