//! Rules on the form of each condition, in `status.conditions` and in nested lists.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::finding::excerpt;
use super::lists::{self, ConditionList};
use super::{Finding, rules};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, KindInfo, ObjectView, is_standard_field};
use crate::model::{Reason, is_valid_type};
use crate::redact::message;

pub(super) fn check(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    now: Timestamp,
    findings: &mut Vec<Finding>,
) {
    for list in lists::all(object) {
        let schema = Schema::of(object, kind, &list);
        if schema.is_standard() {
            duplicates(&list, findings);
        }
        // What a nested list of another shape holds may be no conditions in our sense.
        let needs_time = !object.is_built_in() && (list.entry.is_none() || schema.is_standard());
        for entry in list.conditions.items() {
            let subject = &list.subject(entry.get("type").str());
            if schema.is_standard() {
                standard_form(object, schema, entry, subject, findings);
            }
            let time = entry.get("lastTransitionTime");
            if is_in_future(time, now) {
                let problem =
                    format!("has the lastTransitionTime {}, which is yet to come", excerpt(time.str()));
                findings.push(rules::FUTURE_TIME.found_on(subject, problem));
            } else if time.as_time().is_none() && needs_time {
                let problem = if time.is_nothing() { "has no" } else { "has an unreadable" };
                findings.push(rules::MISSING_TIME.found_on(subject, format!("{problem} lastTransitionTime")));
            }
        }
    }
}

/// Whether a list's conditions are meant to be those of KEP-1623. Older shapes have other fields and looser rules.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Schema {
    Standard,
    /// No CRD says so, but they have the standard's fields and no others.
    SeemsStandard,
    Other,
}

impl Schema {
    pub(super) fn of(object: &ObjectView<'_>, kind: Option<&KindInfo>, list: &ConditionList<'_>) -> Self {
        let known = match &list.entry {
            None if object.is_built_in() => {
                Some(matches!(object.kind(), Some("Service" | "PodDisruptionBudget")))
            }
            None => kind.and_then(|kind| kind.has_standard_conditions(object)),
            Some(_) => list.conditions.items().any(|it| it.type_() != Type::Object).then_some(false),
        };
        let mut fields = list.conditions.items().flat_map(Json::members);
        match known {
            Some(true) => Self::Standard,
            None if fields.all(|field| is_standard_field(field.key())) => Self::SeemsStandard,
            Some(false) | None => Self::Other,
        }
    }

    pub(super) fn is_standard(self) -> bool {
        self != Self::Other
    }
}

/// Allows for clocks that differ by some minutes.
pub(super) fn is_in_future(time: Json<'_>, now: Timestamp) -> bool {
    match time.as_time() {
        Some(time) => time.duration_since(now) > SignedDuration::from_mins(5),
        // The last day of the year 9999, a common "never", is beyond jiff's range.
        None => time.str().starts_with("9999-12-3"),
    }
}

fn duplicates(list: &ConditionList<'_>, findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::<_, usize>::new();
    ConditionView::all(list.conditions)
        .for_each(|condition| *counts.entry(condition.type_()).or_default() += 1);
    for (type_, count) in counts.into_iter().filter(|&(type_, count)| count > 1 && !type_.is_empty()) {
        findings
            .push(rules::DUPLICATE_TYPE.found_on(&list.subject(type_), format!("is listed {count} times")));
    }
}

fn standard_form(
    object: &ObjectView<'_>,
    schema: Schema,
    entry: Json<'_>,
    subject: &str,
    findings: &mut Vec<Finding>,
) {
    let condition = ConditionView::read(entry);
    let type_ = condition.type_();
    if !is_valid_type(type_) {
        let problem = if type_.is_empty() { "has no type" } else { "is not a valid type" };
        findings.push(rules::INVALID_TYPE.found_on(subject, problem));
    }
    let status = entry.get("status");
    if !matches!(status.str(), "True" | "False" | "Unknown") {
        findings.push(rules::INVALID_STATUS.found_on(subject, describe(status, "status")));
    }
    // Before KEP-1623 a reason was optional. An entry with a generation is from after it.
    let may_lack_reason = condition.observed_generation().is_none() && !object.is_built_in();
    let reason = entry.get("reason");
    // Some APIs with a looser schema put a controller's name in the reason. Without the CRD, this may be one of them.
    let is_guess = schema == Schema::SeemsStandard;
    let is_allowed = (reason.is_nothing() && may_lack_reason) || (is_guess && is_domain_name(reason.str()));
    if !Reason::is_valid(reason.str()) && !is_allowed {
        findings.push(rules::INVALID_REASON.found_on(subject, describe(reason, "reason")));
    }
    // The API server counts bytes for its own kinds, and characters for custom ones.
    let text = condition.message();
    let (length, unit) =
        if object.is_built_in() { (text.len(), "bytes") } else { (text.chars().count(), "characters") };
    if length > message::MAX_LIMIT {
        let problem = format!("has a message of {length} {unit}, and the limit is {}", message::MAX_LIMIT);
        findings.push(rules::MESSAGE_TOO_LONG.found_on(subject, problem));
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
