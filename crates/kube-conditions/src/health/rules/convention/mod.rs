//! Reads a kind that has no rule of its own, by the habits of the ecosystem.
//!
//! [`vocabulary`] gives words a tone, [`conditions`] and [`fields`] turn a status into signals, and the
//! first of [`RULES`] that has something to say decides.

mod conditions;
mod fields;
mod signal;
mod vocabulary;
mod words;

use signal::Scope::{Aspect, Detail, Part, Whole};
use signal::{Says, Scope, Signal};
use words::Phrase;

use super::not_caught_up;
use crate::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended, Unknown};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, Object, Verdict};

type Rule = fn(&Evidence<'_>) -> Option<Verdict>;

const RULES: &[(&str, Rule)] = &[
    ("paused-spec", |e| paused_by_spec(e.object)),
    ("paused", |e| e.cite(Says::Paused, Aspect, Suspended)),
    ("unobserved", unobserved),
    ("stale-summary", stale_summary),
    ("terminal", |e| e.cite(Says::Fatal, Aspect, Failed)),
    ("failure", |e| e.cite(Says::Failure, Aspect, Degraded)),
    ("working", |e| e.cite(Says::Working, Aspect, Progressing)),
    ("failed-part", failed_part),
    ("not-ready", not_ready),
    ("replicas", short_of_replicas),
    ("unfinished-part", unfinished_part),
    ("good", good),
    ("no-summary", no_summary),
    ("message", by_message),
    ("no-complaint", no_complaint),
];

pub(super) fn judge<'a>(object: &'a Object<'_>, conditions: Vec<ConditionView<'a>>) -> Verdict {
    let evidence = Evidence::gather(object, conditions);
    RULES.iter().find_map(|(name, rule)| Some(rule(&evidence)?.by(name))).unwrap_or_else(|| {
        Verdict::new(Unknown, "Unreadable", "nothing in its status tells how it is doing").by("unreadable")
    })
}

struct Evidence<'a> {
    object: &'a Object<'a>,
    kind: &'a str,
    status: Json<'a>,
    generation: Option<i64>,
    /// What is said of the current generation, or of none.
    signals: Vec<Signal<'a>>,
    stale: Vec<Signal<'a>>,
    /// The widest scope for which something says that all is well. It outweighs what is narrower.
    good: Option<Scope>,
}

impl<'a> Evidence<'a> {
    fn gather(object: &'a Object<'_>, conditions: Vec<ConditionView<'a>>) -> Self {
        let (kind, status, generation) =
            (object.kind().unwrap_or_default(), object.status(), object.generation());
        let signals = Vec::with_capacity(conditions.len() + 2);
        let mut evidence = Self { object, kind, status, generation, signals, stale: Vec::new(), good: None };
        evidence.read_conditions(conditions, Whole);
        evidence.read_status();
        evidence.stale =
            evidence.signals.extract_if(.., |signal| signal.entry.is_stale(generation)).collect();
        evidence.good = evidence.signals.iter().filter(|s| s.says == Says::Good).map(|s| s.scope).max();
        evidence
    }

    /// Whether the summary is good, and a condition: a phase is often good long before everything is.
    fn is_ready(&self) -> bool {
        self.signals
            .iter()
            .any(|signal| signal.says == Says::Good && signal.scope == Whole && signal.is_condition())
    }

    fn runs_to_completion(&self) -> bool {
        self.kind.ends_with("Job")
            || self.status.members().any(|field| vocabulary::RUN_KEYS.contains(&field.key()))
    }

    /// The verdict, in the words of the most telling signal that says this for at least this scope.
    fn cite(&self, says: Says, scope: Scope, health: Health) -> Option<Verdict> {
        let signals = self.signals.iter().filter(|signal| signal.says == says && signal.scope >= scope);
        most_telling(signals).map(|signal| signal.verdict(health))
    }

    fn cite_first(&self, says: &[Says], scope: Scope, health: Health) -> Option<Verdict> {
        says.iter().find_map(|&says| self.cite(says, scope, health))
    }

    fn observed_generation(&self) -> Option<i64> {
        // Some write it as a string, and some under a name such as `lastAppliedGeneration`.
        let is_alias =
            |field: &Json<'_>| field.key().starts_with("last") && field.key().ends_with("Generation");
        match self.status.get("observedGeneration") {
            field if field.is_nothing() => {
                self.status.members().filter(is_alias).filter_map(Json::as_int).max()
            }
            field => field.text().parse().ok(),
        }
    }

    /// The lowest of these counts with its key, and the goal.
    fn count(&self, keys: &[&str]) -> Option<(i64, &'a str, i64)> {
        let counts = self
            .status
            .members()
            .filter(|field| field.type_() == Type::Number && keys.contains(&field.key()));
        let (count, key) = counts.filter_map(|field| Some((field.as_int()?, field.key()))).min()?;
        let goal_in =
            |holder: Json<'_>| vocabulary::GOAL_KEYS.iter().find_map(|key| holder.get(key).as_int());
        let is_goal =
            |field: &Json<'_>| ["desired", "expected"].iter().any(|word| field.key().starts_with(word));
        let named_goal = || self.status.members().filter(is_goal).filter_map(Json::as_int).min();
        Some((count, key, goal_in(self.object.spec()).or_else(|| goal_in(self.status)).or_else(named_goal)?))
    }
}

fn most_telling<'s, 'a>(signals: impl Iterator<Item = &'s Signal<'a>>) -> Option<&'s Signal<'a>> {
    let rank = |signal: &Signal<'_>| (signal.scope, signal.is_condition(), !signal.entry.message.is_empty());
    signals.max_by(|a, b| {
        rank(a)
            .cmp(&rank(b))
            .then_with(|| a.entry.cmp_age(&b.entry))
            .then_with(|| a.message().cmp(b.message()))
    })
}

pub(super) fn paused_by_spec(object: &Object<'_>) -> Option<Verdict> {
    let set = object.spec().members().filter(|field| field.is_true()).map(|field| field.key());
    let key = set.filter(|key| vocabulary::PAUSE_KEYS.contains(key)).min()?;
    Some(Verdict::new(Suspended, "Suspended", ["spec.", key, " is true"].concat()))
}

fn unobserved(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (generation, seen) = (evidence.generation?, evidence.observed_generation()?);
    (seen < generation).then(|| not_caught_up(seen, generation))
}

/// The widest thing that the status says was said of an older generation, and nothing newer replaces it.
fn stale_summary(evidence: &Evidence<'_>) -> Option<Verdict> {
    let stale = most_telling(evidence.stale.iter())?;
    let replaces = |signal: &Signal<'_>| match signal.says {
        _ if signal.scope > stale.scope => true,
        _ if signal.entry.generation.is_none() => false,
        Says::Good => signal.scope == stale.scope,
        says => {
            matches!(says, Says::Working | Says::Failure | Says::Fatal)
                && signal.scope >= stale.scope.min(Aspect)
        }
    };
    if evidence.signals.iter().any(replaces) {
        return None;
    }
    Some(not_caught_up(stale.entry.generation?, evidence.generation?))
}

fn failed_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.good >= Some(Aspect) { Part } else { Detail };
    // Beside a good summary, a part that is merely not so may be one that nobody asked for.
    let is_plain = |entry: &ConditionView<'_>| {
        [entry.type_, entry.reason].iter().any(|text| Phrase::read(text).is_plain_error())
    };
    let failures =
        evidence.signals.iter().filter(|signal| matches!(signal.says, Says::Failure | Says::Fatal));
    let counts = |signal: &&Signal<'_>| {
        signal.scope >= scope && (evidence.good != Some(Whole) || is_plain(&signal.entry))
    };
    most_telling(failures.filter(counts)).map(|signal| signal.verdict(Degraded))
}

fn not_ready(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.is_ready() { Whole } else { Aspect };
    evidence.cite_first(&[Says::Unmet, Says::Undecided], scope, Progressing)
}

fn short_of_replicas(evidence: &Evidence<'_>) -> Option<Verdict> {
    let is_short = |&(count, _, goal): &(i64, &str, i64)| count < goal;
    let strategy = evidence.object.spec().get("updateStrategy");
    let is_partial = [strategy, strategy.get("rollingUpdate")]
        .iter()
        .any(|s| !matches!(s.get("partition").text(), "" | "0"));
    let (count, key, goal) = (evidence.count(&vocabulary::READY_COUNT_KEYS).filter(is_short))
        .or_else(|| evidence.count(&vocabulary::UPDATED_COUNT_KEYS).filter(|c| is_short(c) && !is_partial))?;
    Some(Verdict::new(Progressing, "ReplicasUnavailable", format!("{key} is {count} of {goal}")))
}

fn unfinished_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (says, scope) = match evidence.good {
        Some(Whole) if evidence.is_ready() => return None,
        Some(Whole) => (&[Says::Working][..], Part),
        Some(Aspect) => (&[Says::Working, Says::Unmet][..], Part),
        good => (&[Says::Working, Says::Unmet, Says::Undecided][..], good.unwrap_or(Detail)),
    };
    evidence.cite_first(says, scope, Progressing)
}

fn good(evidence: &Evidence<'_>) -> Option<Verdict> {
    let good = evidence.good?;
    // What is well with the parts of something that has only begun doesn't make it done.
    let has_only_begun =
        good < Aspect && evidence.signals.iter().any(|s| s.says == Says::Step && s.scope == Whole);
    evidence.cite(Says::Good, good, Healthy).filter(|_| !has_only_begun)
}

/// It has begun to report, in conditions or a phase, and says nowhere that it is well.
fn no_summary(evidence: &Evidence<'_>) -> Option<Verdict> {
    evidence.cite_first(&[Says::Step, Says::Unfamiliar], Part, Progressing)
}

fn by_message(evidence: &Evidence<'_>) -> Option<Verdict> {
    let message = signal::explanation(evidence.status);
    let health = match Says::of_phase(Phrase::read(message).tone, false) {
        Says::Failure | Says::Fatal => Degraded,
        Says::Working | Says::Unmet => Progressing,
        Says::Good => Healthy,
        _ => return None,
    };
    Some(Verdict::new(health, "", message.to_owned()))
}

fn no_complaint(evidence: &Evidence<'_>) -> Option<Verdict> {
    let has_reported = evidence.signals.iter().any(|signal| signal.says == Says::NoComplaint)
        || evidence.count(&vocabulary::READY_COUNT_KEYS).is_some()
        || (evidence.observed_generation().is_some() && !has_empty_conditions(evidence.status));
    if has_reported {
        return Some(Verdict::new(
            Healthy,
            "NoComplaint",
            "its controller has reported, and names no trouble",
        ));
    }
    let is_blank = evidence
        .status
        .members()
        .all(|field| matches!(field.text(), "" | "0" | "false" | "null" | "[]" | "{}"));
    (has_empty_conditions(evidence.status) || is_blank)
        .then(|| super::no_status(evidence.object, "its controller has not reported yet"))
}

fn has_empty_conditions(holder: Json<'_>) -> bool {
    holder.members().chain(holder.items()).any(|child| match child.key() {
        "conditions" => child.type_() == Type::Array && child.items().next().is_none(),
        _ => has_empty_conditions(child),
    })
}
