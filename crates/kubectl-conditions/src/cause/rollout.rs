//! Whether a cause came with a rollout, and what that changed in the Pod template.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Cause, Diagnosis, Id, Index, Object, clock::MINUTE, items, leftover::is_of_earlier_revision,
    object::Details, words::mentions,
};
use crate::{json::field, terminal::redact};

const MAX_CHANGES: usize = 4;

pub(crate) struct Rollout<'a> {
    /// The workload, unless it has an owner, which would put the new template straight back.
    pub(crate) to_undo: Option<&'a Id>,
    /// Redacted, and not yet cleaned.
    pub(crate) changes: String,
}

/// A ReplicaSet or a ControllerRevision.
struct Revision<'a> {
    number: u64,
    created: i64,
    template: &'a str,
}

impl<'a> Diagnosis<'a> {
    pub(crate) fn rollout(&self, cause: &Cause) -> Option<Rollout<'a>> {
        let index = &self.walk.index;
        let runs_template = |node: &usize| {
            self.walk.object(*node).is_some_and(|it| it.pod().is_some() || it.workload().is_some())
        };
        let node = [cause.node].iter().chain(cause.affects.first()).copied().find(runs_template)?;
        if !cause.is_fault() || is_of_earlier_revision(index, node) {
            return None;
        }
        let rolls =
            |at: &usize| matches!(index.object(*at).id.kind(), "Deployment" | "StatefulSet" | "DaemonSet");
        let position = [node].into_iter().chain(index.ancestors(node)).find(rolls)?;
        let (workload, [previous, current]) = (index.object(position), last_two(index, position)?);

        let began_with_it = cause
            .trouble
            .since
            .is_some_and(|since| (-MINUTE..=10 * MINUTE).contains(&(since - current.created)));
        let has_lasted_since = workload.workload()?.is_rolling_out;
        // What the Pods need came with the rollout only if the template names it anew.
        let name = self.id(cause.node).name();
        let is_its_doing =
            node == cause.node || (mentions(current.template, name) && !mentions(previous.template, name));
        // After a rollback, `rollout undo` would bring back the revision that was just undone.
        let is_rollback = current.created < previous.created;
        if !(began_with_it || has_lasted_since) || !is_its_doing || is_rollback {
            return None;
        }
        let [old, new] = [previous, current].map(|revision| field::<Value>(revision.template, &[]));
        let mut changes = Vec::new();
        compare("", &old["spec"], &new["spec"], &mut changes);
        compare("", &old["metadata"], &new["metadata"], &mut changes);
        let more = changes.split_off(changes.len().min(MAX_CHANGES)).len();
        changes.extend((more > 0).then(|| format!("and {more} more")));
        let to_undo = workload.owners.is_empty().then_some(&workload.id);
        (!changes.is_empty()).then(|| Rollout { to_undo, changes: redact(&changes.join(", ")).into_owned() })
    }
}

/// The revision before the current one of a workload, and the current one.
fn last_two<'a>(index: &Index<'a>, workload: usize) -> Option<[Revision<'a>; 2]> {
    let revision = |child: &'a Object| {
        let (number, template) = match &child.details {
            Details::Workload(set) => (child.revision_number()?, &*set.template),
            Details::Revision(revision) => (revision.number?, &*revision.template),
            _ => return None,
        };
        (!template.is_empty()).then_some(Revision { number, created: child.created, template })
    };
    let mut revisions: Vec<_> =
        index.children(workload).iter().filter_map(|child| revision(index.object(*child))).collect();
    revisions.sort_by_key(|revision| revision.number);
    let current = revisions.pop()?;
    Some([revisions.pop()?, current])
}

/// Adds a phrase for each difference. Recursion is safe: serde_json reads nothing deeper than 128 levels.
fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    if old == new || path == "labels.pod-template-hash" {
        return;
    }
    if let (Some(old), Some(new)) = (members(path, old), members(path, new))
        && (!(old.is_empty() || new.is_empty()) || !path.ends_with(']'))
    {
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&old, &new].map(|side| side.get(key).copied().unwrap_or(&Value::Null));
            compare(key, old, new, changes);
        }
        return;
    }
    // A variable, an argument or an annotation may be a password that no pattern knows.
    let is_private = path.ends_with(".value") || path.starts_with("annotations");
    let shown = |value: &Value| match value {
        _ if is_private => None,
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    changes.push(match (shown(old), shown(new)) {
        (Some(old), Some(new)) => format!("{path} from {old} to {new}"),
        (None, Some(new)) if old.is_null() => format!("{path} set to {new}"),
        _ if old.is_null() => format!("{path} added"),
        _ if new.is_null() => format!("{path} removed"),
        _ => format!("{path} changed"),
    });
}

/// The members of an object, or the named items of a list, each by its path.
fn members<'v>(path: &str, value: &'v Value) -> Option<BTreeMap<String, &'v Value>> {
    match value {
        Value::Null => Some(BTreeMap::new()),
        Value::Object(members) => {
            let dot = if path.is_empty() { "" } else { "." };
            Some(members.iter().map(|(key, member)| (format!("{path}{dot}{key}"), member)).collect())
        }
        Value::Array(_) => {
            items(value).map(|item| Some((format!("{path}[{}]", item["name"].as_str()?), item))).collect()
        }
        _ => None,
    }
}
