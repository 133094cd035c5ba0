//! Reads the entries of a list in `status`, such as a route's parents and a Gateway's listeners.

use std::collections::HashSet;

use super::evidence::Evidence;
use super::signal::{Says, Scope};
use crate::health::json::Type;
use crate::health::{ConditionView, Health, Verdict};

/// The spec names a parent that has no entry in the status, as when its name is misspelled.
pub(super) fn unanswered_parent(evidence: &Evidence<'_>) -> Option<Verdict> {
    let parents = evidence.status.get("parents");
    if parents.type_() != Type::Array {
        return None;
    }
    let answered: HashSet<_> = parents.items().map(|entry| entry.at(&["parentRef", "name"]).str()).collect();
    let spec = evidence.object.spec().indexed(3);
    let named = spec.root().get("parentRefs").items().filter_map(|parent| parent.get("name").as_str());
    let silent = named.filter(|name| !answered.contains(name)).min()?;
    Some(Verdict::new(Health::Progressing, "NoAnswer", format!("its parent {silent} has not answered")))
}

/// Where a summary only points at a list, as "All Listeners must be valid" does, puts the failed entry's own error first.
pub(super) fn with_error_of_entry(evidence: &Evidence<'_>, verdict: Verdict) -> Verdict {
    let failures = evidence.saying(Says::Failure, Scope::Part).filter(|signal| signal.scope == Scope::Part);
    let errors: HashSet<_> =
        failures.map(|signal| signal.entry.message).filter(|text| !text.is_empty()).collect();
    if errors.is_empty() {
        return verdict;
    }
    let summary = [verdict.reason(), verdict.message()].concat().to_lowercase();
    let lists = evidence.status.members().filter_map(|list| Some((list.key().strip_suffix('s')?, list)));
    let entries = lists
        .filter(|(noun, _)| summary.contains(noun))
        .flat_map(|(noun, list)| list.items().map(move |entry| (noun, entry)));
    let failed = entries.flat_map(|(noun, entry)| {
        let conditions = ConditionView::all(entry.get("conditions")).filter(|it| errors.contains(it.message));
        // `Programmed` only follows from the others.
        conditions.map(move |it| (it.type_ == "Programmed", noun, entry.get("name").str(), it.message))
    });
    match failed.min() {
        Some((_, noun, name, error)) if !verdict.message().contains(error) => {
            let message = format!("{}: {error} ({})", [noun, name].join(" ").trim_end(), verdict.message());
            verdict.with_message(message)
        }
        _ => verdict,
    }
}
