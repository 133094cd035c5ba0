//! Breaking the loop in which each write of status triggers a pass that writes again.

use super::timing::Now;
use crate::model::{CommonStatus, ConditionEntry};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// An operator may take a few steps, each on the echo of the one before.
const FREE_FLIPS: u8 = 2;

/// How much a write would change, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    Nothing,
    /// A reason, a message, or one of the author's fields.
    Detail,
    /// A condition's status, or whether it is listed.
    Flip,
    /// A generation, or the record of an operation.
    Urgent,
}

impl Change {
    pub(crate) fn between(old: &CommonStatus, new: &CommonStatus) -> Self {
        if old == new {
            return Self::Nothing;
        }
        let removed = old.conditions.iter().any(|entry| new.conditions.get(entry.type_()).is_none());
        // A new generation shows in the conditions too. The other fields may be pruned, and so differ for ever.
        let rest = match old.operation == new.operation {
            false => Self::Urgent,
            true if removed => Self::Flip,
            true => Self::Detail,
        };
        let changed = new.conditions.iter().filter(|entry| !old.conditions.iter().any(|same| same == *entry));
        changed.map(|entry| Self::of_entry(old.conditions.get(entry.type_()), entry)).fold(rest, Self::max)
    }

    /// Of two entries that differ.
    pub(crate) fn of_entry(old: Option<&ConditionEntry>, new: &ConditionEntry) -> Self {
        match old {
            Some(old)
                if old.observed_generation().is_some_and(|old| Some(old) != new.observed_generation()) =>
            {
                Self::Urgent
            }
            Some(old) if old.status() == new.status() => Self::Detail,
            _ => Self::Flip,
        }
    }
}

/// What set a pass off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// Our own write, or that of another process of this operator.
    Echo,
    /// Our own requeue.
    Timer,
    Outside,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pacer {
    delays: u32,
    flips: u8,
    held_until: Option<Timestamp>,
}

impl Pacer {
    /// `Some`: hold the change back until then.
    pub(crate) fn hold(&mut self, change: Change, trigger: Trigger, now: Now) -> Option<Timestamp> {
        match (change, trigger) {
            (Change::Nothing, _) | (_, Trigger::Outside) => *self = Self::default(),
            (Change::Urgent, _) | (_, Trigger::Timer) => self.held_until = None,
            (Change::Flip, Trigger::Echo) if self.flips < FREE_FLIPS => {
                self.flips += 1;
                self.held_until = None;
            }
            (Change::Detail | Change::Flip, Trigger::Echo) => match self.held_until {
                Some(until) => self.held_until = (now.at < until).then_some(until),
                None => {
                    self.held_until =
                        Some(now.plus((FIRST_DELAY * (1 << self.delays.min(16))).min(LONGEST_DELAY)));
                    self.delays = self.delays.saturating_add(1);
                }
            },
        }
        self.held_until
    }
}

/// One object's share of events: a burst, then a trickle, and a few more with each new generation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EventBudget {
    generation: Option<i64>,
    /// When all that was spent has trickled back.
    full_at: Timestamp,
}

impl EventBudget {
    const BURST: u32 = 20;
    const KEPT_FOR_AN_EDIT: u32 = 4;
    const TRICKLE: Duration = Duration::from_secs(60);

    pub(crate) fn take(&mut self, generation: Option<i64>, now: Now) -> bool {
        let mut spent = now.until(self.full_at);
        if std::mem::replace(&mut self.generation, generation) != generation {
            spent = spent.min(Self::TRICKLE * (Self::BURST - Self::KEPT_FOR_AN_EDIT));
        }
        let allowed = spent + Self::TRICKLE <= Self::TRICKLE * Self::BURST;
        self.full_at = now.plus(if allowed { spent + Self::TRICKLE } else { spent });
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Now = Now { at: Timestamp::UNIX_EPOCH, entropy: 0 };

    fn held_seconds(steps: &[(Change, Trigger)]) -> Vec<i64> {
        let mut pacer = Pacer::default();
        steps
            .iter()
            .map(|(change, trigger)| pacer.hold(*change, *trigger, NOW).map_or(0, |at| at.as_second()))
            .collect()
    }

    #[test]
    fn what_only_echoes_change_waits_longer_each_time_until_a_pass_is_quiet() {
        let [echo, timer] = [Trigger::Echo, Trigger::Timer].map(|trigger| (Change::Detail, trigger));
        let quiet = (Change::Nothing, Trigger::Echo);
        assert_eq!(
            held_seconds(&[echo, echo, timer, echo, timer, echo, quiet, echo]),
            [2, 2, 0, 4, 0, 8, 0, 2]
        );
    }

    #[test]
    fn a_field_that_an_outdated_crd_prunes_does_not_switch_pacing_off() {
        let done = CommonStatus { last_done_generation: Some(1), ..CommonStatus::default() };
        assert_eq!(Change::between(&CommonStatus::default(), &done), Change::Detail);
    }

    #[test]
    fn a_flip_is_stored_at_once_unless_it_keeps_flipping() {
        let [flip, urgent] = [Change::Flip, Change::Urgent].map(|change| (change, Trigger::Echo));
        assert_eq!(held_seconds(&[flip, flip, flip, urgent, flip]), [0, 0, 2, 0, 4]);
    }

    #[test]
    fn events_run_out_but_an_edit_is_always_told() {
        let mut event_budget = EventBudget::default();
        let mut granted = |generation| (0..100).filter(|_| event_budget.take(Some(generation), NOW)).count();
        assert_eq!([granted(1), granted(1), granted(2)], [20, 0, 4]);
    }
}
