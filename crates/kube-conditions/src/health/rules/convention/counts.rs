//! Reads the replica counts that many kinds copy from the built-in workloads.

use super::Evidence;
use super::vocabulary::{GOAL_KEYS, READY_COUNT_KEYS, UPDATED_COUNT_KEYS};
use crate::health::json::{Json, Type};
use crate::health::{Health, Verdict};

pub(super) struct Counts {
    goal: i64,
    ready: Option<i64>,
    updated: Option<i64>,
    /// Old replicas and new ones together.
    total: i64,
}

impl Counts {
    /// Gives `None` unless the status has a count, and something gives its goal.
    pub(super) fn read(evidence: &Evidence<'_>) -> Option<Self> {
        let numbers = evidence.status.members().filter(|field| field.type_() == Type::Number);
        let lowest = |keys: &[&str]| {
            numbers.clone().filter(|field| keys.contains(&field.key())).filter_map(Json::as_int).min()
        };
        let (ready, updated) = (lowest(&READY_COUNT_KEYS), lowest(&UPDATED_COUNT_KEYS));
        ready.or(updated)?;

        let spec = evidence.object.spec();
        let goal_in = |holder: Json<'_>| GOAL_KEYS.iter().find_map(|key| holder.get(key).as_int());
        let is_goal =
            |field: &Json<'_>| ["desired", "expected"].iter().any(|word| field.key().starts_with(word));
        let named_goal = || numbers.clone().filter(is_goal).filter_map(Json::as_int).min();
        let strategy = spec.get("updateStrategy");
        let updates_all = strategy.get("type").str() != "OnDelete"
            && [strategy, strategy.get("rollingUpdate")]
                .iter()
                .all(|s| matches!(s.get("partition").text(), "" | "0"));
        Some(Self {
            goal: goal_in(spec).or_else(named_goal).or_else(|| goal_in(evidence.status))?,
            // A count of zero is left out.
            ready: ready.or((evidence.good.is_none()).then_some(0)),
            updated: updated.filter(|_| updates_all),
            total: evidence.status.get("replicas").int(),
        })
    }

    pub(super) fn shortfall(&self) -> Option<Verdict> {
        let Self { goal, total, .. } = *self;
        let (reason, message) = match (self.updated, self.ready) {
            (Some(updated), _) if updated < goal.max(total) => {
                ("RollingOut", format!("{updated} of {} updated", goal.max(total)))
            }
            (_, Some(ready)) if ready < goal => ("ReplicasUnavailable", format!("{ready} of {goal} ready")),
            _ => return None,
        };
        Some(Verdict::new(Health::Progressing, reason, message))
    }
}
