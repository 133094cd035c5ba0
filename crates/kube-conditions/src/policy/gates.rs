//! What the conditions that gate `Ready` say.

use super::report::StatusRules;
use crate::model::{ConditionEntry, ConditionStatus, Conditions, names::reason};
use crate::redact::{Redactor, message};

/// The gates in the way, each the first of its kind in declared order.
#[derive(Default)]
pub(super) struct Gates<'a> {
    pub(super) any: bool,
    pub(super) bad: Option<Gate<'a>>,
    pub(super) unknown: Option<Gate<'a>>,
    /// The name of an external one that nobody has set.
    pub(super) missing: Option<&'a str>,
    /// Good, but for an older generation.
    stale: Option<Gate<'a>>,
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
                first.get_or_insert(Gate { entry, is_external: gate.external });
            }
        }
        gates
    }

    pub(super) fn complaint(&self) -> Option<String> {
        let Some(gate) = self.bad.or(self.unknown) else {
            let stale = self
                .stale
                .map(|gate| format!("{} was not evaluated for this generation", gate.entry.type_()));
            return self.missing.map(|name| format!("{name} was not set yet")).or(stale);
        };
        let (entry, message) = (gate.entry, gate.message());
        if (entry.status(), entry.reason(), &*message) == (ConditionStatus::Unknown, reason::PENDING, "") {
            return Some(format!("{} was not evaluated yet", entry.type_()));
        }
        let detail = if message.is_empty() { entry.reason() } else { &message };
        Some(format!("{} is {}: {detail}", entry.type_(), entry.status()))
    }
}

/// The stored condition of one gate.
#[derive(Clone, Copy)]
pub(super) struct Gate<'a> {
    pub(super) entry: &'a ConditionEntry,
    is_external: bool,
}

impl Gate<'_> {
    /// Fit to be quoted in one of our messages. Another writer may not have redacted it.
    pub(super) fn message(&self) -> String {
        match self.is_external {
            true => Redactor::new().limit(message::MAX_LIMIT).message(self.entry.message()),
            false => self.entry.message().to_owned(),
        }
    }
}
