//! Chooses the rules for an object.

mod builtin;
mod common;
mod convention;
mod library;

use common::{deleting, has_current_condition, no_status};

use super::Health::{Degraded, Failed, Healthy, Unknown};
use super::json::Type;
use super::verdict::LIBRARY_RULE;
use super::{KindInfo, ObjectView, Verdict};

impl<'a> ObjectView<'a> {
    /// The object's health, read without its CRD.
    pub fn health(&self) -> Verdict {
        self.health_with(None)
    }

    /// The object's health, read with what its CRD says, where that is at hand.
    pub fn health_with(&self, kind: Option<&KindInfo>) -> Verdict {
        judge(self, kind)
    }
}

fn judge(object: &ObjectView<'_>, info: Option<&KindInfo>) -> Verdict {
    let verdict = choose(object, info);
    let lags = object.observed_generation().zip(object.generation()).is_some_and(|(seen, now)| seen != now);
    // This library advances `status.observedGeneration` with every write, and a pod that has ended stays so.
    let is_stale = || {
        verdict.is_by_library()
            || !(has_current_condition(object)
                || builtin::is_ended_pod(object)
                || is_first_failure(object, &verdict))
    };
    if lags && is_stale() { verdict.with_stale(true) } else { verdict }
}

/// Whether the object has failed at its first generation, before its controller recorded any.
fn is_first_failure(object: &ObjectView<'_>, verdict: &Verdict) -> bool {
    matches!(verdict.health(), Degraded | Failed)
        && object.generation() == Some(1)
        && object.observed_generation() <= Some(0)
}

fn choose(object: &ObjectView<'_>, info: Option<&KindInfo>) -> Verdict {
    if object.root().type_() != Type::Object {
        return Verdict::new(Unknown, "Unreadable", "it is not a JSON object").by("unreadable");
    }
    let (group, kind) = (object.group(), object.kind().unwrap_or_default());
    if let Some((name, rule)) = builtin::rule_for(group, kind) {
        return if object.is_deleting() { deleting(object) } else { rule(object).by(name) };
    }
    let conditions: Vec<_> = object.conditions().collect();
    if let Some(verdict) = library::judge(object, &conditions, info) {
        return verdict.by(LIBRARY_RULE);
    }
    if object.is_deleting() {
        return deleting(object);
    }

    let is_plain_data = || object.is_built_in() || builtin::is_statusless_add_on(group, kind);
    let exists = || Verdict::new(Healthy, "Exists", "").by("statusless-kind");
    if object.has_status() {
        let verdict = convention::judge(object, conditions);
        return if verdict.health() == Unknown && is_plain_data() { exists() } else { verdict };
    }
    if is_plain_data() || info.is_some_and(|info| !info.has_status_for(object)) {
        return exists();
    }
    convention::paused_by_spec(object).map(|verdict| verdict.by("paused-spec")).unwrap_or_else(|| {
        let message =
            "it has no status yet; if nothing ever writes one for this kind, a wait for it never ends";
        no_status(object, message)
    })
}
