//! Chooses the rules for an object, and holds the steps that several of them share.

mod builtin;
mod convention;
mod library;

pub(super) use builtin::is_built_in_group;

use super::Health::{Degraded, Failed, Healthy, Progressing, Terminating, Unknown};
use super::json::{Json, Type};
use super::{ConditionView, KindInfo, ObjectView, Verdict};

/// The name of the rule for the objects of this library.
pub(super) const LIBRARY: &str = "library";

pub(super) fn judge(object: &ObjectView<'_>, info: Option<&KindInfo>) -> Verdict {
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

/// Whether a condition proves that the controller has seen the object's generation. Flux's controllers, among others,
/// advance `status.observedGeneration` only once they have succeeded.
fn has_current_condition(object: &ObjectView<'_>) -> bool {
    let generation = object.generation();
    generation.is_some() && object.conditions().any(|entry| entry.observed_generation() == generation)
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
        return verdict.by(LIBRARY);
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

fn no_status(object: &ObjectView<'_>, message: &'static str) -> Verdict {
    let created = object.metadata().get("creationTimestamp").str();
    Verdict::new(Progressing, Verdict::NO_STATUS, message).dated(created).by("no-status")
}

/// The verdict on an object whose `status.observedGeneration` is not its generation.
fn unobserved(object: &ObjectView<'_>) -> Option<Verdict> {
    let (seen, generation) = object.observed_generation().zip(object.generation())?;
    (seen != generation).then(|| not_caught_up(seen, generation))
}

fn not_caught_up(seen: i64, generation: i64) -> Verdict {
    let message = match seen {
        ..=0 => format!("the controller has not seen generation {generation} yet"),
        _ if seen > generation => {
            format!("status is for generation {seen}, but the object is only at {generation}")
        }
        _ => format!(
            "the controller has not caught up: status is for generation {seen}, the object is at {generation}"
        ),
    };
    Verdict::new(Progressing, "GenerationNotObserved", message).with_stale(true)
}

fn deleting(object: &ObjectView<'_>) -> Verdict {
    // A Namespace says in its conditions what is left.
    let explains = |entry: &ConditionView<'_>| {
        let about_deletion = ["Delet", "Remaining"].iter().any(|word| entry.type_().contains(word));
        about_deletion && entry.is_true() && !entry.message().is_empty()
    };
    let message = ConditionView::newest(object.conditions().filter(explains))
        .map_or_else(|| held_by_finalizers(object), |entry| entry.message().to_owned());
    Verdict::new(Terminating, "Deleting", message).dated(deletion_time(object)).by("deleting")
}

fn deletion_time<'a>(object: &'a ObjectView<'_>) -> &'a str {
    object.metadata().get("deletionTimestamp").str()
}

fn held_by_finalizers(object: &ObjectView<'_>) -> String {
    let mut finalizers: Vec<_> =
        object.metadata().get("finalizers").items().filter_map(Json::as_str).collect();
    finalizers.sort_unstable();
    match finalizers[..] {
        [] => "it is being deleted".to_owned(),
        [one] => format!("its deletion waits for the finalizer {one}"),
        _ => format!("its deletion waits for the finalizers {}", finalizers.join(", ")),
    }
}

fn true_condition<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).filter(ConditionView::is_true)
}

fn false_condition<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).filter(ConditionView::is_false)
}
