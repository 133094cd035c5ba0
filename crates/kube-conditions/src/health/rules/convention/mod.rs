//! Reads a kind that has no rule of its own, by the habits of the ecosystem.
//!
//! [`vocabulary`] gives words a tone, [`signals`] turns a status into signals, and the first of [`RULES`]
//! that has something to say decides.

mod signals;
mod vocabulary;
mod words;

use signals::Scope::{Aspect, Part, Whole};
use signals::{Says, Scope, Signal};

use super::not_caught_up;
use crate::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended, Unknown};
use crate::health::{ConditionView, Object, Verdict};

type Rule = fn(&Evidence<'_>) -> Option<Verdict>;

const RULES: &[(&str, Rule)] = &[
    ("paused-spec", |e| paused_by_spec(e.object)),
    ("paused", |e| e.cite(Says::Paused, Aspect, Suspended)),
    ("unobserved", unobserved),
    ("stale-summary", stale_summary),
    ("terminal", |e| e.cite(Says::Fatal, Aspect, Failed)),
    ("failure", |e| e.cite(Says::Failure, Aspect, Degraded)),
    ("failed-part", failed_part),
    ("working", |e| e.cite(Says::Working, Aspect, Progressing)),
    ("unmet", unmet),
    ("undecided", |e| e.cite(Says::Undecided, e.widest_good().unwrap_or(Aspect).max(Aspect), Progressing)),
    ("counts", counts),
    ("unfinished-part", unfinished_part),
    ("good", |e| e.cite(Says::Good, Part, Healthy)),
    ("observed", observed),
];

pub(super) fn judge<'a>(object: &'a Object<'_>, conditions: Vec<ConditionView<'a>>) -> Verdict {
    let evidence =
        Evidence { object, generation: object.generation(), signals: signals::gather(object, conditions) };
    RULES.iter().find_map(|(name, rule)| Some(rule(&evidence)?.by(name))).unwrap_or_else(|| {
        Verdict::new(Unknown, "Unreadable", "nothing in its status tells how it is doing").by("unreadable")
    })
}

struct Evidence<'a> {
    object: &'a Object<'a>,
    generation: Option<i64>,
    signals: Vec<Signal<'a>>,
}

impl<'a> Evidence<'a> {
    fn current(&self) -> impl Iterator<Item = &Signal<'a>> {
        self.signals.iter().filter(|signal| !signal.entry.is_stale(self.generation))
    }

    /// The most telling current signal that says this, of at least this scope.
    fn find(&self, says: Says, scope: Scope) -> Option<&Signal<'a>> {
        most_telling(self.current().filter(|signal| signal.says == says && signal.scope >= scope))
    }

    fn cite(&self, says: Says, scope: Scope, health: Health) -> Option<Verdict> {
        self.find(says, scope).map(|signal| signal.verdict(health))
    }

    fn widest_good(&self) -> Option<Scope> {
        self.current().filter(|signal| signal.says == Says::Good).map(|signal| signal.scope).max()
    }
}

fn most_telling<'s, 'a>(signals: impl Iterator<Item = &'s Signal<'a>>) -> Option<&'s Signal<'a>> {
    let rank = |signal: &Signal<'_>| (signal.scope, signal.is_condition(), !signal.entry.message.is_empty());
    signals.max_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.entry.cmp_age(&b.entry)))
}

pub(super) fn paused_by_spec(object: &Object<'_>) -> Option<Verdict> {
    let set = object.spec().members().filter(|field| field.is_true()).map(|field| field.key());
    let key = set.filter(|key| vocabulary::PAUSE_KEYS.contains(key)).min()?;
    Some(Verdict::new(Suspended, "Suspended", format!("spec.{key} is true")))
}

fn observed_generation(object: &Object<'_>) -> Option<i64> {
    // Some write it as a string.
    object.status().get("observedGeneration").text().parse().ok()
}

fn unobserved(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (seen, generation) = observed_generation(evidence.object).zip(evidence.generation)?;
    (seen < generation).then(|| not_caught_up(seen, generation))
}

/// The widest of what the status says was said of an older generation.
fn stale_summary(evidence: &Evidence<'_>) -> Option<Verdict> {
    let stale =
        most_telling(evidence.signals.iter().filter(|signal| signal.entry.is_stale(evidence.generation)))?;
    let has_successor = |signal: &Signal<'_>| match signal.says {
        Says::Good => {
            signal.scope >= stale.scope && signal.entry.generation.is_some() && stale.scope != Whole
        }
        _ => signal.entry.generation.is_some(),
    };
    let outranked = |signal: &Signal<'_>| signal.scope > stale.scope || has_successor(signal);
    if evidence.current().any(outranked) {
        return None;
    }
    Some(not_caught_up(stale.entry.generation?, evidence.generation?))
}

fn failed_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    if evidence.widest_good() == Some(Whole) {
        return None;
    }
    evidence.cite(Says::Fatal, Part, Degraded).or_else(|| evidence.cite(Says::Failure, Part, Degraded))
}

fn unmet(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.widest_good() == Some(Whole) { Whole } else { Aspect };
    let unmet = evidence.find(Says::Unmet, scope)?;
    Some(unmet.verdict(if evidence.find(Says::Working, Part).is_some() { Progressing } else { Degraded }))
}

fn counts(evidence: &Evidence<'_>) -> Option<Verdict> {
    if evidence.widest_good() == Some(Whole) {
        return None;
    }
    let status = evidence.object.status();
    vocabulary::COUNT_KEYS.iter().find_map(|&(key, goal)| {
        let count = status.get(key).as_int()?;
        let goal = evidence.object.spec().get(goal).as_int().or(status.get(goal).as_int())?;
        (count < goal)
            .then(|| Verdict::new(Progressing, "ReplicasUnavailable", format!("{key} is {count} of {goal}")))
    })
}

fn unfinished_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    if evidence.widest_good() >= Some(Aspect) {
        return None;
    }
    [Says::Working, Says::Unmet, Says::Undecided]
        .into_iter()
        .find_map(|says| evidence.cite(says, Part, Progressing))
}

fn observed(evidence: &Evidence<'_>) -> Option<Verdict> {
    observed_generation(evidence.object)?;
    Some(Verdict::new(Healthy, "Observed", "the controller has seen this generation, and reports no trouble"))
}
