//! Runs the readers over a status, and sorts their signals into current and stale ones.

use super::evidence::Evidence;
use super::signal::{Says, Scope};
use crate::health::{ConditionView, ObjectView};

impl<'a> Evidence<'a> {
    pub(super) fn gather(object: &'a ObjectView<'_>, conditions: Vec<ConditionView<'a>>) -> Self {
        let mut evidence = Self::new(object, conditions.len() + 2);
        let generation = evidence.generation;
        evidence.read_conditions(conditions, Scope::Whole);
        evidence.read_status();
        if evidence.signals.iter().all(|signal| signal.says == Says::NoComplaint) {
            evidence.read_loose_phases();
        }
        evidence.lagging_generation =
            generation.and_then(|now| evidence.observed_generation().filter(|seen| *seen < now));
        if let Some(seen) = evidence.lagging_generation {
            // What has no generation of its own is as old as the status. Zero would mean none.
            let undated = evidence
                .signals
                .iter_mut()
                .filter(|signal| signal.entry.generation.is_none_or(|own| own == 0));
            for signal in undated {
                // An error at the first generation can't be of an older one.
                let is_first_error = generation == Some(1) && signal.is_plain_failure();
                signal.entry.generation = Some(match seen {
                    _ if is_first_error => 1,
                    0 => -1,
                    _ => seen,
                });
            }
        }
        evidence.stale = evidence.signals.extract_if(.., |s| s.entry.is_stale(generation)).collect();
        if evidence.has_parts_at_rest() {
            // With nothing under way and nothing broken, a bare `Encrypted=False` is a feature that is off.
            evidence.signals.retain(|signal| !signal.is_bare_denial());
        }
        evidence.good = evidence.saying(Says::Good, Scope::Detail).map(|signal| signal.scope).max();
        evidence.is_ready = evidence.saying(Says::Good, Scope::Whole).any(|signal| signal.is_condition)
            || (evidence.says_by(Says::Good, "Available") && evidence.is_at_rest());
        evidence
    }

    fn says_by(&self, says: Says, type_: &str) -> bool {
        self.saying(says, Scope::Aspect).any(|signal| signal.is_condition && signal.entry.type_ == type_)
    }

    fn is_at_rest(&self) -> bool {
        ["Degraded", "Failing"].iter().any(|type_| self.says_by(Says::NoComplaint, type_))
    }

    /// Whether it reports part by part, as `…Progressing=False` and `…Degraded=False`.
    fn has_parts_at_rest(&self) -> bool {
        let denials = || self.saying(Says::NoComplaint, Scope::Part).filter(|signal| signal.is_condition);
        ["Progressing", "Degraded"]
            .iter()
            .all(|end| denials().any(|signal| signal.entry.type_.ends_with(end)))
    }
}
