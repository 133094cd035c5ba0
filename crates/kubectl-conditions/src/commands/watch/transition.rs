//! What changed between two versions of an object.

use std::collections::HashMap;

use kube_conditions::health::{ConditionView, Health, ObjectView, Verdict};
use serde::Serialize;

use crate::{
    item::Item,
    terminal::{clean, paint, parenthetical},
};

pub(super) enum Transition<'a> {
    /// The object existed when the watch began.
    Found,
    Created,
    Spec,
    Condition {
        before: Option<ConditionView<'a>>,
        after: ConditionView<'a>,
    },
    ConditionRemoved(ConditionView<'a>),
    Health {
        before: Health,
    },
    Deleted,
}

/// A transition's part of a record of `-o jsonl`.
#[derive(Serialize)]
pub(super) struct Fields<'a> {
    change: &'static str,
    condition: &'a str,
    from: &'a str,
    to: &'a str,
    reason: &'a str,
    message: &'a str,
}

/// What changed its status or its reason. A new message alone is no transition.
pub(super) fn between<'a>(before: &'a Item, after: &'a Item) -> Vec<Transition<'a>> {
    let (old, new) = (&before.object, &after.object);
    let mut transitions = Vec::new();
    if old.generation() != new.generation() && !new.is_deleting() {
        transitions.push(Transition::Spec);
    }
    let (mut old_by_type, mut new_by_type) = (by_type(old), by_type(new));
    for after in new.conditions().filter_map(|condition| new_by_type.remove(condition.type_())) {
        let before = old_by_type.remove(after.type_());
        if before.is_none_or(|before| (before.status(), before.reason()) != (after.status(), after.reason()))
        {
            transitions.push(Transition::Condition { before, after });
        }
    }
    let removed = old.conditions().filter_map(|condition| old_by_type.remove(condition.type_()));
    transitions.extend(removed.map(Transition::ConditionRemoved));

    let (was, is) = (&before.verdict, &after.verdict);
    // A condition's line has already given a new reason.
    if was.health() != is.health() || (was.reason() != is.reason() && transitions.is_empty()) {
        transitions.push(Transition::Health { before: was.health() });
    }
    transitions
}

/// The newest condition of each type. Some controllers append to the list instead of replacing an entry.
fn by_type<'a>(object: &'a ObjectView<'_>) -> HashMap<&'a str, ConditionView<'a>> {
    let age = |entry: &ConditionView<'_>| (entry.observed_generation(), entry.last_transition_time());
    let mut newest = HashMap::new();
    for entry in object.conditions() {
        let kept = newest.entry(entry.type_()).or_insert(entry);
        if age(&entry) >= age(kept) {
            *kept = entry;
        }
    }
    newest
}

impl<'a> Transition<'a> {
    /// `verdict` is that of the version after it.
    pub(super) fn line(&self, verdict: &Verdict) -> String {
        let (health, because) =
            (|| paint(verdict.health()), || parenthetical(verdict.reason(), verdict.message()));
        match self {
            Self::Found => health() + &because(),
            Self::Created => format!("created, {}{}", health(), because()),
            Self::Spec => "spec changed".to_owned(),
            Self::Condition { before, after } => {
                let from = before.map(|before| clean(before.status()).into_owned());
                let change = arrow(from, clean(after.status()).into_owned());
                format!(
                    "{}: {change}{}",
                    clean(after.type_()),
                    parenthetical(after.reason(), after.message())
                )
            }
            Self::ConditionRemoved(old) => {
                format!("{}: {} → absent", clean(old.type_()), clean(old.status()))
            }
            Self::Health { before } => arrow(Some(paint(*before)), health()) + &because(),
            Self::Deleted => "deleted".to_owned(),
        }
    }

    pub(super) fn fields(&self, verdict: &'a Verdict) -> Fields<'a> {
        let of_object = |change| Fields {
            change,
            condition: "",
            from: "",
            to: "",
            reason: verdict.reason(),
            message: verdict.message(),
        };
        match self {
            Self::Found => of_object("found"),
            Self::Created => of_object("created"),
            Self::Spec => of_object("spec"),
            Self::Condition { before, after } => Fields {
                change: "condition",
                condition: after.type_(),
                from: before.map_or("", |before| before.status()),
                to: after.status(),
                reason: after.reason(),
                message: after.message(),
            },
            Self::ConditionRemoved(old) => Fields {
                change: "condition",
                condition: old.type_(),
                from: old.status(),
                to: "",
                reason: "",
                message: "",
            },
            Self::Health { before } => {
                Fields { from: before.as_str(), to: verdict.health().as_str(), ..of_object("health") }
            }
            Self::Deleted => of_object("deleted"),
        }
    }
}

fn arrow(from: Option<String>, to: String) -> String {
    match from {
        Some(from) if from != to => format!("{from} → {to}"),
        _ => to,
    }
}
