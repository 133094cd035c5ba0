//! An object together with its verdict and what is known of its kind.

use std::rc::Rc;

use kube_conditions::{
    health::{ConditionView, Health, KindInfo, ObjectView, Verdict},
    names::{PAUSED, PAUSED_ANNOTATION, RETRY_ANNOTATION},
};
use serde::de::DeserializeOwned;

use crate::{
    cause::Id,
    cluster::Connection,
    json::field,
    rules::{self, Rule},
    terminal::redact,
};

pub(crate) struct Item {
    pub(crate) object: ObjectView<'static>,
    pub(crate) kind_info: Option<Rc<KindInfo>>,
    pub(crate) verdict: Verdict,
}

/// An object's group, kind, namespace and name.
pub(crate) type Identity = [String; 4];

/// The verdict of every command: by the user's rule for the kind if there is one, else by the library's.
///
/// Its `rule()` says which decided: a name such as `deployment`, or `KIND in FILE` for one of the user's.
pub(crate) fn judge(object: &ObjectView<'_>, kind_info: Option<&KindInfo>) -> Verdict {
    let mut verdict = object.health_with(kind_info);
    // A termination message is a program's raw output.
    if verdict.rule() == "pod" && matches!(verdict.health(), Health::Degraded | Health::Failed) {
        verdict = Verdict::custom("pod", verdict.health(), verdict.reason(), redact(verdict.message()))
            .with_since(verdict.since())
            .with_stale(verdict.is_stale());
    }
    match users_rule(object) {
        Some(rule) => rule.judge(object, verdict),
        None => verdict,
    }
}

fn users_rule(object: &ObjectView<'_>) -> Option<&'static Rule> {
    if rules::exist() { rules::find(object.group(), object.kind()?) } else { None }
}

impl Item {
    pub(crate) fn new(object: ObjectView<'_>, kind_info: Option<Rc<KindInfo>>) -> Self {
        Self { verdict: judge(&object, kind_info.as_deref()), object: object.into_owned(), kind_info }
    }

    pub(crate) fn identity(&self) -> Identity {
        let object = &self.object;
        [Some(object.group()), object.kind(), object.namespace(), object.name()]
            .map(|part| part.unwrap_or("").to_owned())
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.object.group() == group && self.object.kind() == Some(kind)
    }

    /// The value at `path`, or the default if it is missing or of another type.
    pub(crate) fn field<T: DeserializeOwned + Default>(&self, path: &[&str]) -> T {
        field(self.object.json(), path)
    }

    /// Whether it is paused in the way that `resume` undoes.
    pub(crate) fn is_paused(&self) -> bool {
        self.has_pause_annotation() || (self.paused().is_some() && self.pause_by_field().is_none())
    }

    /// If a field of its spec pauses it, which `resume` can't undo: what its operator says of that.
    ///
    /// Without the annotation the pause is the spec's, unless the message still names an annotation that has just
    /// been removed. With it, only the message shows that the spec pauses too: it names the field, or has the wording
    /// of release 0.1.
    pub(crate) fn pause_by_field(&self) -> Option<&str> {
        let message = self.paused().filter(|paused| !paused.is_stale(self.object.generation()))?.message();
        let is_by_annotation = self.has_pause_annotation() || message.contains(PAUSED_ANNOTATION);
        let names_field =
            message.contains("spec.") || message.ends_with(&format!("{PAUSED_ANNOTATION} pauses it"));
        (!is_by_annotation || names_field).then_some(message)
    }

    fn has_pause_annotation(&self) -> bool {
        self.field::<String>(&["metadata", "annotations", PAUSED_ANNOTATION]) == "true"
    }

    fn paused(&self) -> Option<ConditionView<'_>> {
        self.object.condition(PAUSED).filter(|paused| paused.is_true() && self.is_of_library())
    }

    /// Whether `retry` has asked for an attempt that the operator has not taken up.
    pub(crate) fn awaits_retry(&self) -> bool {
        let asked: String = self.field(&["metadata", "annotations", RETRY_ANNOTATION]);
        self.is_of_library()
            && !asked.is_empty()
            && asked != self.field::<String>(&["status", "lastHandledRetry"])
    }

    /// Whether its operator is built on kube-conditions.
    pub(crate) fn is_of_library(&self) -> bool {
        match users_rule(&self.object) {
            Some(_) => self.object.health_with(self.kind_info.as_deref()).rule() == "library",
            None => self.verdict.rule() == "library",
        }
    }

    /// A command of this plugin about this object, fit to be pasted into a shell.
    pub(crate) fn command(&self, verb: &str, connection: &Connection) -> String {
        let id = Id::of(&self.object);
        connection.kubectl(&["conditions", verb, &id.as_argument()], id.namespace())
    }
}
