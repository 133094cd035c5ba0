//! Rules on what a status says as a whole.

use k8s_openapi::jiff::Timestamp;

use super::entries::Schema;
use super::finding::excerpt;
use super::{Finding, lists, rules};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, Health, KindInfo, Kstatus, ObjectView, Verdict};
use crate::model::names;
use crate::redact::holds_credential;

pub(super) fn check(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    verdict: &Verdict,
    now: Timestamp,
    findings: &mut Vec<Finding>,
) {
    let is_true = |type_| object.conditions().any(|entry| entry.type_() == type_ && entry.is_true());
    if is_true(names::RECONCILING) && is_true(names::STALLED) {
        findings.push(rules::RECONCILING_AND_STALLED.found("Reconciling and Stalled are both True"));
    }
    credentials(object.status(), "status", findings);

    let ready = object.condition(names::READY).filter(ConditionView::is_true);
    let helm_succeeds = object.kstatus(now) == Kstatus::Current;
    if let Some(generation) = object.generation() {
        if let Some(old) = ready.filter(|ready| helm_succeeds && ready.is_stale(Some(generation))) {
            let old = old.observed_generation().unwrap_or_default();
            let problem =
                format!("is True for generation {old} of {generation}, and nothing makes Helm wait");
            findings.push(rules::STALE_READY.found_on(names::READY, problem));
        }
        generation_out_of_step(object, generation, ready, findings);
    }
    if !object.is_built_in() {
        missing_generations(object, kind, object.health_with(kind).is_by_library(), findings);
    }

    let is_green = !matches!(verdict.health(), Health::Progressing | Health::Degraded | Health::Failed);
    if helm_succeeds && !is_green && !is_manifest(object) {
        let (health, reason) = (verdict.health(), excerpt(verdict.reason()));
        // Flux has a reader of its own for Jobs, which waits for their end.
        let is_job = (object.group(), object.kind()) == ("batch", Some("Job"));
        let misled = if is_job { "Helm without --wait-for-jobs takes" } else { "Helm and Flux take" };
        let problem = format!("kstatus says Current, but it is {health} ({reason}): {misled} it for ready");
        findings.push(rules::FALSE_GREEN.found(problem));
    }
}

/// Whether this is what someone would apply, rather than what a server holds.
fn is_manifest(object: &ObjectView<'_>) -> bool {
    let stored = ["uid", "resourceVersion", "generation", "creationTimestamp"];
    !object.has_status() && stored.iter().all(|key| object.metadata().get(key).is_nothing())
}

/// Searches every text in `holder` that explains something. Other fields may hold a URL or a token on purpose.
fn credentials(holder: Json<'_>, name: &str, findings: &mut Vec<Finding>) {
    let explains = |key: &str| {
        let key = key.to_ascii_lowercase();
        ["message", "reason", "error"].iter().any(|word| key.ends_with(word))
    };
    let name = holder.get("type").as_str().unwrap_or(name);
    for child in holder.members().chain(holder.items()) {
        match child.type_() {
            Type::String if explains(child.key()) && holds_credential(child.str()) => {
                let problem = format!("has a credential in its {}", excerpt(child.key()));
                findings.push(rules::SECRET_IN_MESSAGE.found_on(name, problem));
            }
            Type::Object | Type::Array => {
                credentials(child, if child.key().is_empty() { name } else { child.key() }, findings);
            }
            _ => {}
        }
    }
}

fn generation_out_of_step(
    object: &ObjectView<'_>,
    generation: i64,
    ready: Option<ConditionView<'_>>,
    findings: &mut Vec<Finding>,
) {
    let of_conditions = lists::about_object(object).flat_map(|list| {
        let ahead =
            ConditionView::all(list.conditions).filter(|it| it.observed_generation() > Some(generation));
        ahead.map(move |entry| (entry.observed_generation(), list.subject(entry.type_())))
    });
    let newest = of_conditions.chain([(object.observed_generation(), "status".into())]).max();
    if let Some((Some(observed), subject)) = newest.filter(|(observed, _)| *observed > Some(generation)) {
        let problem =
            format!("has observedGeneration {observed}, but the object is at generation {generation}");
        findings.push(rules::GENERATION_AHEAD.found_on(&subject, problem));
    }
    if let Some(observed) = object.observed_generation().filter(|&observed| observed < generation)
        && ready.is_some_and(|ready| ready.observed_generation() == Some(generation))
    {
        let problem =
            format!("is True for generation {generation}, but status.observedGeneration is {observed}");
        findings.push(rules::GENERATION_BEHIND.found_on(names::READY, problem));
    }
}

fn missing_generations(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    by_library: bool,
    findings: &mut Vec<Finding>,
) {
    // An `Unknown` entry may be a schema's default, or not evaluated yet, and then has no generation to give.
    let is_evaluated = |entry: &ConditionView<'_>| entry.status() != "Unknown";
    // The Gateway API's kinds have a generation only in each condition.
    let has_no_such_field = object.group().starts_with("gateway.networking.")
        || kind.is_some_and(|kind| kind.lacks_observed_generation(object));
    if !has_no_such_field
        && object.conditions().any(|it| is_evaluated(&it))
        && object.status().get("observedGeneration").is_nothing()
    {
        findings.push(rules::MISSING_GENERATION.found_on("status", "has no observedGeneration"));
    }
    // The library carries the entries of other writers along as they are, which is not its operator's fault.
    let is_judged = |type_: &str| {
        !by_library || [names::READY, names::SYNCED, names::RECONCILING, names::STALLED].contains(&type_)
    };
    for list in lists::about_object(object).filter(|list| Schema::of(object, kind, list).is_standard()) {
        let all = ConditionView::all(list.conditions);
        for entry in
            all.filter(is_evaluated).filter(|it| it.observed_generation() < Some(1) && is_judged(it.type_()))
        {
            findings.push(
                rules::MISSING_GENERATION.found_on(&list.subject(entry.type_()), "has no observedGeneration"),
            );
        }
    }
}
