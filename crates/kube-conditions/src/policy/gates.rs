//! What the conditions that gate `Ready` say.

use super::report::StatusRules;
use crate::model::{ConditionEntry, ConditionStatus, Conditions, Redactor, message, names::reason};

/// The gates in the way, each the first of its kind in declared order.
#[derive(Default)]
pub(super) struct Gates<'a> {
    pub(super) any: bool,
    pub(super) bad: Option<&'a ConditionEntry>,
    pub(super) unknown: Option<&'a ConditionEntry>,
    /// The name of an external one that nobody has set.
    pub(super) missing: Option<&'a str>,
    /// Good, but for an older generation.
    stale: Option<&'a ConditionEntry>,
}

impl<'a> Gates<'a> {
    pub(super) fn read(rules: &'a StatusRules, conditions: &'a Conditions, generation: i64) -> Self {
        let mut gates = Self::default();
        for gate in rules.declaration.types().iter().filter(|type_| type_.gates_ready()) {
            let mut entries = conditions.iter().filter(|entry| gate.covers(entry.type_())).peekable();
            gates.any |= gate.is_required() || entries.peek().is_some();
            if gate.is_required() && entries.peek().is_none() {
                gates.missing.get_or_insert(gate.name());
            }
            for entry in entries {
                let is_current = match entry.observed_generation() {
                    // Whoever sets it may have seen a newer generation than the pass. Without one, it holds for all.
                    seen if gate.external => seen.is_none_or(|seen| seen == 0 || seen >= generation),
                    seen => seen == Some(generation),
                };
                let first = match entry.status() {
                    ConditionStatus::Unknown => &mut gates.unknown,
                    status if status != gate.polarity().good_status() => &mut gates.bad,
                    _ if !is_current => &mut gates.stale,
                    _ => continue,
                };
                first.get_or_insert(entry);
            }
        }
        gates
    }

    pub(super) fn complaint(&self) -> Option<String> {
        let Some(gate) = self.bad.or(self.unknown) else {
            let missing = self.missing.map(|name| format!("{name} was not set yet"));
            return missing.or_else(|| {
                self.stale.map(|gate| format!("{} was not evaluated for this generation", gate.type_()))
            });
        };
        if (gate.status(), gate.reason(), gate.message()) == (ConditionStatus::Unknown, reason::PENDING, "") {
            return Some(format!("{} was not evaluated yet", gate.type_()));
        }
        let detail = if gate.message().is_empty() { gate.reason() } else { gate.message() };
        Some(format!("{} is {}: {}", gate.type_(), gate.status(), quoted(detail)))
    }
}

/// The words of a gate, fit for one of our messages. An external gate's were never redacted.
pub(super) fn quoted(text: &str) -> String {
    Redactor::new().limit(message::MAX_LIMIT).message(text)
}
