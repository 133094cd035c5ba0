//! What the conditions that gate `Ready` say.

use super::{
    Now,
    report::{Explanation, ObjectSnapshot, ObservedCondition, PassReport, StatusRules},
};
use crate::model::{ConditionEntry, ConditionStatus, Conditions, names::reason};
use crate::redact::Redactor;
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

/// The gates that keep `Ready` from being True: for each way in which one can, the first in declared order.
#[derive(Default)]
pub(super) struct Gates<'a> {
    /// Whether the object has any gate at all, good or not.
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
                    // Its writer may be ahead of the pass. An entry without a generation holds for every generation.
                    observed if gate.external => observed.is_none_or(|it| it == 0 || it >= generation),
                    observed => observed == Some(generation),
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

    pub(super) fn why_not_met(&self) -> Option<String> {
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
    /// Its message, safe to quote in one of ours. An external gate's is redacted here, since its writer may not have.
    pub(super) fn message(&self) -> String {
        let message = self.entry.message();
        if self.is_external { Redactor::new().whole(message) } else { message.to_owned() }
    }
}

/// How long failing passes may leave a gate as it was.
const GATE_LIFETIME: Duration = Duration::from_secs(60);

/// The gates of one object that failing or paused passes don't reach, each with the time at which it becomes `Unknown`.
///
/// Outside a pause, only gates that were set for the current generation expire. If every pass over a new spec fails,
/// the old spec may well still be running, so its gates stay as they are.
#[derive(Debug, Default)]
pub(crate) struct UnreachedGates {
    expiries: Vec<(String, Timestamp)>,
    /// The gates that the last pass without an error didn't set. The author may set them only once, so a pause
    /// doesn't expire them.
    kept: Vec<String>,
}

impl UnreachedGates {
    /// Adds each expired gate to `conditions` as `Unknown`, and asks for a pass at the next expiry.
    pub(crate) fn age(
        &mut self,
        rules: &StatusRules,
        snapshot: &ObjectSnapshot,
        report: &mut PassReport,
        conditions: &mut Vec<ObservedCondition>,
        now: Now,
    ) {
        let (generation, is_paused) = (report.start.generation, snapshot.is_paused());
        let is_unreached = |entry: &&ConditionEntry| {
            rules.declaration.find(entry.type_()).is_some_and(|it| it.gates_ready() && !it.external)
                && (is_paused || entry.observed_generation() == Some(generation))
                && entry.status() != ConditionStatus::Unknown
                && conditions.iter().all(|set| set.type_ != entry.type_())
        };
        let mut unreached =
            Vec::from_iter(snapshot.status.conditions.iter().filter(is_unreached).map(ConditionEntry::type_));
        if !report.left_early && !is_paused {
            self.kept = unreached.drain(..).map(str::to_owned).collect();
        }
        unreached.retain(|name| !(is_paused && self.kept.iter().any(|kept| kept == name)));
        self.expiries.retain(|(name, _)| unreached.contains(&name.as_str()));
        if report.failure().is_none() && !is_paused {
            return;
        }
        for name in unreached {
            let known = self.expiries.iter().find(|(known, _)| known == name).map(|(_, expiry)| *expiry);
            let expiry =
                known.unwrap_or_else(|| self.expiries.push_mut((name.to_owned(), now.plus(GATE_LIFETIME))).1);
            if expiry > now.at {
                report.poll = Some(report.poll.map_or(now.until(expiry), |poll| poll.min(now.until(expiry))));
                continue;
            }
            let why = if is_paused {
                "it is not evaluated during a pause"
            } else {
                "passes have failed before they reached it, for over a minute"
            };
            let why = Explanation::new(reason::NOT_EVALUATED, why);
            conditions.push(ObservedCondition {
                type_: name.to_owned(),
                value: Some((ConditionStatus::Unknown, why)),
                generation,
            });
        }
    }
}
