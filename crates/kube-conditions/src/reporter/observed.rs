//! The declared conditions as a finished pass leaves them. No I/O.

use super::{
    kind::ReportedKind,
    pass::{Pass, SetConditions},
};
use crate::{
    children,
    model::{ConditionStatus, Declaration, HasCommonStatus, names::reason},
    policy::{
        Notice,
        report::{Explanation, ObservedCondition},
    },
    store::lock,
};

impl<K: ReportedKind> Pass<K> {
    /// What the pass set and unset. A change that the reporter can't store is left out, with a warning.
    pub(super) fn observed_conditions(&mut self, left_early: bool) -> Vec<ObservedCondition> {
        let SetConditions { set, unset } = &*lock(&self.conditions);
        let observed = set.iter().map(|(observation, complaints)| {
            let message = observation.message.clone() + &children::list(complaints, &self.redactor);
            self.condition(observation.type_(), observation.status, observation.reason.as_str(), &message)
        });
        let mut conditions: Vec<_> =
            observed.chain(unset.iter().map(|type_| self.removal(type_.as_ref()))).collect();
        self.add_edited(&mut conditions);
        let declaration = &self.context.rules.declaration;
        conditions.retain(|condition| {
            let was_set = set.iter().any(|(observation, _)| observation.type_() == condition.type_);
            let Some(note) = why_ignored(declaration, condition, was_set) else { return true };
            tracing::error!("{note}");
            self.notices.push(Notice::warning("ConditionIgnored", note));
            false
        });
        if left_early {
            self.add_unreached_gates(&mut conditions);
        }
        conditions
    }

    /// The types in `conditions` that complete a declared prefix, such as `Pod-0`.
    pub(super) fn prefixed_types(&self, conditions: &[ObservedCondition]) -> Vec<String> {
        let declaration = &self.context.rules.declaration;
        let is_prefixed = |type_: &&String| declaration.find(type_).is_some_and(|declared| declared.prefix);
        conditions.iter().map(|condition| &condition.type_).filter(is_prefixed).cloned().collect()
    }

    fn condition(
        &self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) -> ObservedCondition {
        let value = Some((status, Explanation::new(reason, self.redactor.message(message))));
        ObservedCondition { type_: type_.to_owned(), value, generation: self.start.generation }
    }

    fn removal(&self, type_: &str) -> ObservedCondition {
        ObservedCondition { type_: type_.to_owned(), value: None, generation: self.start.generation }
    }

    /// What was done to the list through `status_mut` counts as `set` and `unset` do, unless those say otherwise.
    fn add_edited(&self, conditions: &mut Vec<ObservedCondition>) {
        let stored = self.stored.conditions();
        let Some(edited) = self.edited.as_ref().map(|it| it.conditions()).filter(|edited| *edited != stored)
        else {
            return;
        };
        let changed = edited.iter().filter(|entry| !stored.iter().any(|same| same == *entry));
        let changed = changed.map(|it| self.condition(it.type_(), it.status(), it.reason(), it.message()));
        let optional = self.context.rules.declaration.types().iter().filter(|it| it.optional && !it.external);
        let removed =
            optional.filter(|it| stored.get(it.name()).is_some() && edited.get(it.name()).is_none());
        for condition in changed.chain(removed.map(|type_| self.removal(type_.name()))) {
            if conditions.iter().all(|set| set.type_ != condition.type_) {
                conditions.push(condition);
            }
        }
    }

    /// For a pass that returned `Err`: if a child is unhealthy, each gate that the pass didn't set becomes `Unknown`.
    fn add_unreached_gates(&self, conditions: &mut Vec<ObservedCondition>) {
        let Some(unwell) = self.children.summary().unwell(&self.redactor) else { return };
        let declared = self.context.rules.declaration.types();
        for gate in declared.iter().filter(|type_| type_.gates_ready() && !type_.external) {
            let stored =
                self.stored.conditions().iter().map(|entry| entry.type_()).filter(|name| gate.covers(name));
            for name in stored.chain(gate.is_required().then(|| gate.name())) {
                if conditions.iter().all(|set| set.type_ != name) {
                    conditions.push(self.condition(
                        name,
                        ConditionStatus::Unknown,
                        reason::NOT_EVALUATED,
                        &unwell,
                    ));
                }
            }
        }
    }
}

/// Why the reporter can't store `condition`, with the cure. `was_set`: by `Pass::set`, and not through `status_mut`.
fn why_ignored(declaration: &Declaration, condition: &ObservedCondition, was_set: bool) -> Option<String> {
    let name = &condition.type_;
    let is_bare_prefix = || declaration.types().iter().any(|type_| type_.prefix && type_.name() == name);
    let cause = match (declaration.find(name), &condition.value) {
        (Some(type_), _) if type_.external => {
            "it is declared `external`, so only a `StatusWriter` changes it"
        }
        (Some(type_), None) if !type_.optional => "only a type that is declared `optional` can be unset",
        // A prefixed type is removed unless each pass sets it, and `status_mut` doesn't show that an
        // unchanged entry was set again.
        (Some(type_), _) if type_.prefix && !was_set => {
            "set a type that is named at run time with `pass.set`"
        }
        (Some(_), _) => return None,
        (None, Some(_)) if is_bare_prefix() => "that is a prefix, so complete it with `.named(…)`",
        (None, None) => "a type that is named at run time goes when a pass no longer sets it",
        (None, Some(_)) => "it came through `status_mut`. Declare it, and use `pass.set`",
    };
    Some(format!("what the operator did to the condition {name} is not stored: {cause}"))
}
