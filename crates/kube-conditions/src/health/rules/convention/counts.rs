//! Reads the replica counts that many kinds copy from the built-in workloads.

use std::collections::HashMap;

use super::evidence::Evidence;
use super::signal::Scope;
use super::vocabulary::{
    GOAL_KEYS, NOT_COUNTS, PRESENT_WORDS, READY_COUNT_KEYS, READY_WORDS, REPLICA_NOUNS, SCALING_KEYS,
    TOTAL_WORDS, UPDATED_COUNT_KEYS, WISH,
};
use crate::health::json::{Json, Type};
use crate::health::{Health, Verdict};

pub(super) struct Counts {
    goal: i64,
    ready: Option<i64>,
    updated: Option<i64>,
    /// Old replicas and new ones together.
    total: i64,
    /// How many there may be at rest, if the spec fixes that.
    most: Option<i64>,
}

impl Counts {
    /// Gives `None` unless the status has a count, and something gives its goal.
    pub(super) fn read(evidence: &Evidence<'_>) -> Option<Self> {
        // Keys of its own may count anything, so they don't outweigh a summary.
        Self::by_known_keys(evidence)
            .or_else(|| (evidence.good < Some(Scope::Aspect)).then(|| Self::by_noun(evidence))?)
    }

    fn by_known_keys(evidence: &Evidence<'_>) -> Option<Self> {
        let numbers = evidence.status.members().filter(|field| field.type_() == Type::Number);
        let lowest = |keys: &[&str]| {
            numbers.clone().filter(|field| keys.contains(&field.key())).filter_map(Json::as_int).min()
        };
        let (ready, updated) = (lowest(&READY_COUNT_KEYS), lowest(&UPDATED_COUNT_KEYS));
        let spec = evidence.object.spec();
        let (wanted, total) = (spec.get("replicas").as_int(), evidence.status.get("replicas").as_int());
        if ready.or(updated).is_none() {
            // A kind that counts nothing but its replicas is done when they exist.
            let (goal, total) = wanted.zip(total).filter(|_| evidence.good.is_none())?;
            return Some(Self { goal, ready: Some(total), updated: None, total, most: most(evidence) });
        }
        let goal_in = |holder: Json<'_>| GOAL_KEYS.iter().find_map(|key| holder.get(key).as_int());
        let is_goal =
            |field: &Json<'_>| ["desired", "expected"].iter().any(|word| field.key().starts_with(word));
        let named_goal = || numbers.clone().filter(is_goal).filter_map(Json::as_int).min();
        let [current, next] = evidence.status.pick(["currentRevision", "updateRevision"]).map(Json::str);
        let updated = updated.or((current != next && !current.is_empty() && !next.is_empty()).then_some(0));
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
            total: total.unwrap_or(0),
            most: most(evidence),
        })
    }

    /// Pairs a count such as `readyWorkers` with a goal of the same noun, such as `desiredWorkers` or `spec.workers`.
    /// Of several pairs, the one that is furthest behind counts.
    fn by_noun(evidence: &Evidence<'_>) -> Option<Self> {
        let (spec, status) = (evidence.object.spec(), evidence.status);
        let mut pairs = pairs_in(status, spec);
        if pairs.is_empty() && evidence.good.is_none() {
            let parts = status.members().flat_map(|member| member.items().chain([member]));
            pairs.extend(parts.flat_map(|part| pairs_in(part, spec.absent())));
        }
        let (ready, goal) =
            pairs.into_iter().max_by_key(|(ready, goal)| (goal.saturating_sub(*ready), *goal))?;
        Some(Self { goal, ready: Some(ready), updated: None, total: 0, most: None })
    }

    pub(super) fn shortfall(&self) -> Option<Verdict> {
        let Self { goal, total, .. } = *self;
        let (reason, message) = match (self.updated, self.ready) {
            (Some(updated), _) if updated < goal.max(total) => {
                ("RollingOut", format!("{updated} of {} updated", goal.max(total)))
            }
            (_, Some(ready)) if ready < goal => ("ReplicasUnavailable", format!("{ready} of {goal} ready")),
            _ if self.most.is_some_and(|most| total > most) => {
                ("SurplusReplicas", format!("{goal} replicas wanted, {total} running"))
            }
            _ => return None,
        };
        Some(Verdict::new(Health::Progressing, reason, message))
    }
}

/// `spec.replicas`, unless an autoscaler, shards or the controller's own goal multiply it.
fn most(evidence: &Evidence<'_>) -> Option<i64> {
    let spec = evidence.object.spec();
    let wanted = spec.get("replicas").as_int()?;
    let scales =
        |field: Json<'_>| SCALING_KEYS.iter().any(|piece| field.key().to_ascii_lowercase().contains(piece));
    let is_exceeded = evidence.status.get("replicas").int() > wanted;
    (is_exceeded && !spec.members().any(scales))
        .then(|| wanted.max(evidence.status.get("desiredReplicas").int()))
}

/// Each count in `holder` with its goal, which is beside it or in `spec`.
fn pairs_in(holder: Json<'_>, spec: Json<'_>) -> Vec<(i64, i64)> {
    let own: Vec<_> = numbers(holder).collect();
    if own.iter().all(|number| matches!(number.role, Role::Wanted | Role::Total)) {
        return Vec::new();
    }
    let asked = numbers(spec).filter(|number| matches!(number.role, Role::Wanted | Role::Total));
    let mut goals = HashMap::new();
    // A later rank wins: the controller's own goal, then the spec's, then the number of all that exist.
    for (rank, number) in
        asked.map(|number| (1, number)).chain(own.iter().cloned().filter_map(|number| match number.role {
            Role::Total => Some((0, number)),
            Role::Wanted => Some((2, number)),
            Role::Ready | Role::Present => None,
        }))
    {
        let goal = goals.entry(number.noun).or_insert((rank, number.value));
        *goal = (rank, number.value).max(*goal);
    }
    let pair = |count: &Number| {
        let is_replica = REPLICA_NOUNS.contains(&&*count.noun);
        let (rank, goal) = *goals.get(&count.noun).or_else(|| goals.get("size").filter(|_| is_replica))?;
        // Of a pool's addresses, nobody wants all to be available.
        let is_short_of_it = match count.role {
            Role::Ready => true,
            Role::Present => rank > 0 || is_replica,
            Role::Wanted | Role::Total => false,
        };
        is_short_of_it.then_some((count.value, goal))
    };
    own.iter().filter_map(pair).collect()
}

/// A whole number under a key, taken apart.
#[derive(Clone)]
struct Number {
    /// The rest of the key, in the singular: `worker` for `readyWorkers` and for `workerCount`.
    noun: String,
    role: Role,
    value: i64,
}

/// Of the words of one key, the one whose variant comes later wins: `desiredReadyPods` is a goal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Total,
    Present,
    Ready,
    Wanted,
}

fn numbers(holder: Json<'_>) -> impl Iterator<Item = Number> {
    let roles = [
        (TOTAL_WORDS, Role::Total),
        (PRESENT_WORDS, Role::Present),
        (READY_WORDS, Role::Ready),
        (WISH, Role::Wanted),
    ];
    holder.members().filter_map(move |field| {
        let value = field.as_int()?;
        let (mut noun, mut role) = (String::new(), Role::Total);
        for word in field.key().as_bytes().chunk_by(|_, next| next.is_ascii_lowercase()) {
            let word = String::from_utf8_lossy(word).trim_matches('_').to_ascii_lowercase();
            match roles.iter().find(|(words, _)| words.split(' ').any(|known| known == word)) {
                Some((_, own)) => role = role.max(*own),
                None => noun += word.trim_end_matches('s'),
            }
        }
        let is_count = !NOT_COUNTS.iter().any(|word| noun.ends_with(word));
        is_count.then_some(Number { noun, role, value })
    })
}
