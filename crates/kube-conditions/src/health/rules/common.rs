//! The steps that several rules share.

use crate::health::Health::{Progressing, Terminating};
use crate::health::json::Json;
use crate::health::{ConditionView, ObjectView, Verdict};

pub(super) const UNREPORTED: &str = "its controller has not reported yet";

/// Whether a condition proves that the controller has seen the object's generation. Flux's controllers, among others,
/// advance `status.observedGeneration` only once they have succeeded.
pub(super) fn has_current_condition(object: &ObjectView<'_>) -> bool {
    let generation = object.generation();
    generation.is_some() && object.conditions().any(|entry| entry.observed_generation() == generation)
}

pub(super) fn no_status(object: &ObjectView<'_>, message: &'static str) -> Verdict {
    let created = object.metadata().get("creationTimestamp").str();
    Verdict::new(Progressing, Verdict::NO_STATUS, message).dated(created).by("no-status")
}

/// The verdict on an object whose `status.observedGeneration` is not its generation.
pub(super) fn unobserved(object: &ObjectView<'_>) -> Option<Verdict> {
    let (seen, generation) = object.observed_generation().zip(object.generation())?;
    (seen != generation).then(|| not_caught_up(seen, generation))
}

pub(super) fn not_caught_up(seen: i64, generation: i64) -> Verdict {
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

pub(super) fn deleting(object: &ObjectView<'_>) -> Verdict {
    // A Namespace says in its conditions what is left.
    let explains = |entry: &ConditionView<'_>| {
        let about_deletion = ["Delet", "Remaining"].iter().any(|word| entry.type_().contains(word));
        about_deletion && entry.is_true() && !entry.message().is_empty()
    };
    let message = ConditionView::newest(object.conditions().filter(explains))
        .map_or_else(|| held_by_finalizers(object), |entry| entry.message().to_owned());
    Verdict::new(Terminating, "Deleting", message).dated(deletion_time(object)).by("deleting")
}

pub(super) fn deletion_time<'a>(object: &'a ObjectView<'_>) -> &'a str {
    object.metadata().get("deletionTimestamp").str()
}

pub(super) fn held_by_finalizers(object: &ObjectView<'_>) -> String {
    let mut finalizers: Vec<_> =
        object.metadata().get("finalizers").items().filter_map(Json::as_str).collect();
    finalizers.sort_unstable();
    match finalizers[..] {
        [] => "it is being deleted".to_owned(),
        [one] => format!("its deletion waits for the finalizer {one}"),
        _ => format!("its deletion waits for the finalizers {}", finalizers.join(", ")),
    }
}

pub(super) fn true_condition<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).filter(ConditionView::is_true)
}

pub(super) fn false_condition<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).filter(ConditionView::is_false)
}

pub(super) fn first_true<'a>(object: &'a ObjectView<'_>, types: &[&str]) -> Option<ConditionView<'a>> {
    types.iter().find_map(|type_| true_condition(object, type_))
}

/// Follows our own words with a condition's message.
pub(super) fn with_complaint(ours: String, complaint: Option<ConditionView<'_>>) -> String {
    with_detail(ours, complaint.map_or("", |condition| condition.message()))
}

pub(super) fn with_detail(ours: String, detail: &str) -> String {
    match detail.trim() {
        "" => ours,
        detail => format!("{ours}: {detail}"),
    }
}
