//! Breaking the loops in which a write of status leads to another: through our own echo, or through another writer.

use super::Now;
use crate::model::{CommonStatus, ConditionEntry};
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// How many [`Change::Flip`]s in a row are stored without delay. An operator may advance in a few steps, each
/// triggered by the write of the one before.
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
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    pub(crate) fn between(old: &CommonStatus, new: &CommonStatus) -> Self {
        if old == new {
            return Self::Nothing;
        }
        let removed = old.conditions.iter().any(|entry| new.conditions.get(entry.type_()).is_none());
        // The top-level generations are not urgent: an outdated CRD prunes them, so they may differ for ever.
        // A new generation still counts as urgent, since it shows in the conditions too.
        let rest = if old.operation != new.operation {
            Self::Urgent
        } else if removed {
            Self::Flip
        } else {
            Self::Detail
        };
        let changed = new.conditions.iter().filter(|entry| !old.conditions.iter().any(|same| same == *entry));
        changed.map(|entry| Self::of_entry(old.conditions.get(entry.type_()), entry)).fold(rest, Self::max)
    }

    /// The change from `old` to `new`, which are known to differ.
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
    /// Our own write.
    Echo,
    /// Our own requeue.
    Timer,
    Outside,
}

/// What another writer did since our last write, without any user asking for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "runtime"), expect(dead_code))]
pub(crate) enum Interference {
    /// It changed the status of an external gate, which is what the author declared it for.
    SetGate,
    /// It changed something else in the object.
    Elsewhere,
    /// It changed what we write.
    Overwrote,
}

/// Why a write is wanted, as far as pacing is concerned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pacing {
    pub(crate) trigger: Trigger,
    pub(crate) interference: Option<Interference>,
}

/// Why a write is held back, and until when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// Only our own last write triggered it. `again`: that was also so last time, so it is no coincidence.
    Loop { until: Timestamp, again: bool },
    /// Other writers' changes have made us write too often. `first`: this is the first hold since they began to
    /// overwrite what we write, so the user should be warned.
    Contested { until: Timestamp, first: bool },
}

impl Hold {
    pub(crate) fn delay(self, now: Now) -> Duration {
        let (Self::Loop { until, .. } | Self::Contested { until, .. }) = self;
        now.until(until)
    }
}

/// Decides which of one object's writes are held back. Its status store owns it.
///
/// A write that reacts to another writer also draws on a budget of 8 at once and one more each 5 s.
/// Undoing what the other wrote costs two. So at most 13 such writes fall in any 25 s, and none
/// waits for more than 10 s. A pass with nothing to write doesn't refill the budget: while two writers
/// overwrite each other, the echo of each of our writes is such a pass.
///
/// `Ready` has to follow an external gate at once, so those writes have a larger budget of their own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pacer {
    echoes: EchoPacer,
    reactions: TokenBucket<8, 5>,
    reactions_to_gates: TokenBucket<30, 5>,
    fight_reported: bool,
}

impl Pacer {
    pub(crate) fn hold(&mut self, change: Change, pacing: Pacing, now: Now) -> Option<Hold> {
        if let Some(until) = self.echoes.hold(change, pacing.trigger, now) {
            return Some(Hold::Loop { until, again: self.echoes.delays > 1 });
        }
        self.fight_reported &= !self.reactions.is_full(now);
        if change == Change::Nothing {
            return None;
        }
        let interference = pacing.interference?;
        let until = match interference {
            Interference::SetGate => self.reactions_to_gates.empty_until(1, now)?,
            _ => self.reactions.empty_until(interference.cost(), now)?,
        };
        let first = interference == Interference::Overwrote && !self.fight_reported;
        self.fight_reported |= first;
        Some(Hold::Contested { until, first })
    }

    pub(crate) fn wrote(&mut self, change: Change, pacing: Pacing, now: Now) {
        self.echoes.wrote(change, pacing.trigger);
        match pacing.interference {
            Some(Interference::SetGate) => self.reactions_to_gates.take(1, now),
            Some(interference) => self.reactions.take(interference.cost(), now),
            None => {}
        }
    }
}

impl Interference {
    fn cost(self) -> u32 {
        match self {
            Self::SetGate | Self::Elsewhere => 1,
            Self::Overwrote => 2,
        }
    }
}

/// Holds back what changes on the echo of our own write, for twice as long each time.
///
/// A pass that finds nothing to write, or that something else set off, starts it over.
#[derive(Clone, Copy, Debug, Default)]
struct EchoPacer {
    delays: u32,
    flips: u8,
    held_until: Option<Timestamp>,
}

impl EchoPacer {
    /// `Some`: hold the change back until then.
    fn hold(&mut self, change: Change, trigger: Trigger, now: Now) -> Option<Timestamp> {
        match (change, trigger) {
            (Change::Nothing, _) | (_, Trigger::Outside) => *self = Self::default(),
            (Change::Urgent, _) | (_, Trigger::Timer) => self.held_until = None,
            (Change::Flip, Trigger::Echo) if self.flips < FREE_FLIPS => self.held_until = None,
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

    /// Flips count once they are stored, so that a retry after a conflict is no second one.
    fn wrote(&mut self, change: Change, trigger: Trigger) {
        if (change, trigger) == (Change::Flip, Trigger::Echo) {
            self.flips = self.flips.saturating_add(1);
        }
    }
}

/// Holds up to `CAPACITY` tokens, and gains one each `SECONDS`. It begins full.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenBucket<const CAPACITY: u32, const SECONDS: u64> {
    full_at: Timestamp,
}

impl<const CAPACITY: u32, const SECONDS: u64> TokenBucket<CAPACITY, SECONDS> {
    const PER_TOKEN: Duration = Duration::from_secs(SECONDS);

    pub(crate) fn is_full(&self, now: Now) -> bool {
        self.full_at <= now.at
    }

    /// When it will have `tokens`, or `None` if it has them now.
    pub(crate) fn empty_until(&self, tokens: u32, now: Now) -> Option<Timestamp> {
        let wait = now.until(self.full_at).saturating_sub(Self::PER_TOKEN * (CAPACITY - tokens));
        (!wait.is_zero()).then(|| now.plus(wait))
    }

    pub(crate) fn take(&mut self, tokens: u32, now: Now) {
        self.full_at = now.plus(now.until(self.full_at) + Self::PER_TOKEN * tokens);
    }

    fn top_up_to(&mut self, tokens: u32, now: Now) {
        self.full_at = self.full_at.min(now.plus(Self::PER_TOKEN * (CAPACITY - tokens)));
    }
}

/// One object's share of events: 20 at once, then one a minute, and at least 4 for each new generation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EventBudget {
    generation: Option<i64>,
    bucket: TokenBucket<20, 60>,
}

impl EventBudget {
    /// Tells whether one more event may be published.
    pub(crate) fn take(&mut self, generation: Option<i64>, now: Now) -> bool {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.bucket.top_up_to(4, now);
        }
        let allowed = self.bucket.empty_until(1, now).is_none();
        if allowed {
            self.bucket.take(1, now);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Now = Now { at: Timestamp::UNIX_EPOCH, entropy: 0 };

    fn held_seconds(steps: &[(Change, Trigger)]) -> Vec<i64> {
        let mut pacer = EchoPacer::default();
        let step = |&(change, trigger): &(Change, Trigger)| {
            let held = pacer.hold(change, trigger, NOW);
            if held.is_none() {
                pacer.wrote(change, trigger);
            }
            held.map_or(0, |at| at.as_second())
        };
        steps.iter().map(step).collect()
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
    fn reactions_to_another_writer_are_bounded() {
        for (interference, expected) in
            [(Interference::SetGate, 35), (Interference::Elsewhere, 13), (Interference::Overwrote, 6)]
        {
            let (mut pacer, mut writes) = (Pacer::default(), 0);
            let pacing = Pacing { trigger: Trigger::Outside, interference: Some(interference) };
            for tenths in 0..=250 {
                let now = Now { at: NOW.plus(Duration::from_millis(tenths * 100)), ..NOW };
                pacer.hold(Change::Nothing, Pacing { trigger: Trigger::Echo, interference: None }, now);
                if pacer.hold(Change::Urgent, pacing, now).is_none() {
                    pacer.wrote(Change::Urgent, pacing, now);
                    writes += 1;
                }
            }
            assert_eq!(writes, expected);
        }
    }

    #[test]
    fn a_new_generation_refills_part_of_a_spent_event_budget() {
        let mut event_budget = EventBudget::default();
        let mut granted = |generation| (0..100).filter(|_| event_budget.take(Some(generation), NOW)).count();
        assert_eq!([granted(1), granted(1), granted(2)], [20, 0, 4]);
    }
}
