//! Rules on the form of each entry of `status.conditions`.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::finding::excerpt;
use super::{Finding, rules};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, KindInfo, ObjectView, is_standard_field};
use crate::model::{Reason, is_valid_type, message};

pub(super) fn check(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    now: Timestamp,
    findings: &mut Vec<Finding>,
) {
    let list = object.status().get("conditions");
    let is_standard = claims_standard_schema(object, kind);
    if is_standard {
        duplicates(object, findings);
    }
    for entry in list.items() {
        let condition = ConditionView::read(entry);
        if is_standard {
            standard_form(object, kind, entry, &condition, findings);
        }
        let time = entry.get("lastTransitionTime");
        if is_in_future(time, now) {
            let problem = format!("has the lastTransitionTime {}, which is yet to come", excerpt(time.str()));
            findings.push(rules::FUTURE_TIME.found_on(condition.type_(), problem));
        } else if time.as_time().is_none() && !object.is_built_in() {
            let problem = if time.is_nothing() { "has no" } else { "has an unreadable" };
            findings.push(
                rules::MISSING_TIME.found_on(condition.type_(), format!("{problem} lastTransitionTime")),
            );
        }
    }
}

/// Whether the conditions are meant to be those of KEP-1623. Older shapes have other fields and looser rules.
pub(super) fn claims_standard_schema(object: &ObjectView<'_>, kind: Option<&KindInfo>) -> bool {
    if object.is_built_in() {
        return matches!(object.kind(), Some("Service" | "PodDisruptionBudget"));
    }
    kind.and_then(|kind| kind.has_standard_conditions(object)).unwrap_or_else(|| {
        let mut fields = object.status().get("conditions").items().flat_map(Json::members);
        fields.all(|field| is_standard_field(field.key()))
    })
}

/// Allows for clocks that differ by some minutes.
pub(super) fn is_in_future(time: Json<'_>, now: Timestamp) -> bool {
    match time.as_time() {
        Some(time) => time.duration_since(now) > SignedDuration::from_mins(5),
        // The last day of the year 9999, a common "never", is beyond jiff's range.
        None => time.str().starts_with("9999-12-3"),
    }
}

fn duplicates(object: &ObjectView<'_>, findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::<_, usize>::new();
    object.conditions().for_each(|condition| *counts.entry(condition.type_()).or_default() += 1);
    for (type_, count) in counts.into_iter().filter(|&(type_, count)| count > 1 && !type_.is_empty()) {
        findings.push(rules::DUPLICATE_TYPE.found_on(type_, format!("is listed {count} times")));
    }
}

fn standard_form(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    entry: Json<'_>,
    condition: &ConditionView<'_>,
    findings: &mut Vec<Finding>,
) {
    let type_ = condition.type_();
    if !is_valid_type(type_) {
        let problem = if type_.is_empty() { "has no type" } else { "is not a valid type" };
        findings.push(rules::INVALID_TYPE.found_on(type_, problem));
    }
    let status = entry.get("status");
    if !matches!(status.str(), "True" | "False" | "Unknown") {
        findings.push(rules::INVALID_STATUS.found_on(type_, describe(status, "status")));
    }
    // Before KEP-1623 a reason was optional. An entry with a generation is from after it.
    let may_lack_reason = condition.observed_generation().is_none() && !object.is_built_in();
    let reason = entry.get("reason");
    // Some APIs with a looser schema of their own give the name of whoever decided. Only the CRD tells them apart.
    let is_guess =
        !object.is_built_in() && kind.and_then(|kind| kind.has_standard_conditions(object)).is_none();
    let is_excused = (reason.is_nothing() && may_lack_reason) || (is_guess && is_domain_name(reason.str()));
    if !Reason::is_valid(reason.str()) && !is_excused {
        findings.push(rules::INVALID_REASON.found_on(type_, describe(reason, "reason")));
    }
    // The API server counts bytes for its own kinds, and characters for custom ones.
    let text = condition.message();
    let (length, unit) =
        if object.is_built_in() { (text.len(), "bytes") } else { (text.chars().count(), "characters") };
    if length > message::MAX_LIMIT {
        let problem = format!("has a message of {length} {unit}, and the limit is {}", message::MAX_LIMIT);
        findings.push(rules::MESSAGE_TOO_LONG.found_on(type_, problem));
    }
}

/// `example.com` or `example.com/approver`.
fn is_domain_name(text: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    text.contains('.') && text.split(['.', '/']).all(is_label)
}

fn describe(value: Json<'_>, field: &str) -> String {
    match value.type_() {
        Type::Absent | Type::Null => format!("has no {field}"),
        Type::String => format!("has the {field} \"{}\"", excerpt(value.str())),
        _ => format!("has a {field} that is not a string"),
    }
}
