//! Reads a kind that has no rule of its own, by the habits of the ecosystem.
//!
//! [`vocabulary`] gives words a tone, [`conditions`] and [`fields`] turn a status into signals, and the
//! first of [`RULES`] that has something to say decides.

mod conditions;
mod counts;
mod fields;
mod signal;
mod vocabulary;
mod words;

use counts::Counts;
use signal::Scope::{Aspect, Detail, Part, Whole};
use signal::{Says, Scope, Signal};
use words::{Mark, Phrase};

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
    ("failure", failure),
    ("working", |e| e.cite(Says::Working, Aspect, Progressing)),
    ("failed-part", failed_part),
    ("not-ready", not_ready),
    ("replicas", |e| Counts::read(e)?.shortfall()),
    ("unfinished-part", unfinished_part),
    ("good", good),
    ("no-summary", no_summary),
    ("message", by_message),
    ("no-status", blank_status),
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

fn failure(evidence: &Evidence<'_>) -> Option<Verdict> {
    let is_at_work = |signal: &Signal<'_>| {
        signal.says == Says::Working
            && signal.scope >= Aspect
            && signal.entry.is_true()
            && !signal.entry.reason.contains("Retry")
    };
    // What doesn't exist yet is no failure while the controller says that it is making it.
    let is_being_made = |signal: &Signal<'_>| {
        let reason = Phrase::read(signal.entry.reason);
        reason.has(Mark::Absence) && !reason.is_plain_error() && evidence.signals.iter().any(is_at_work)
    };
    let failures =
        evidence.signals.iter().filter(|signal| signal.says == Says::Failure && signal.scope >= Aspect);
    most_telling(failures.filter(|signal| !is_being_made(signal))).map(|signal| signal.verdict(Degraded))
}

fn failed_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.good >= Some(Aspect) { Part } else { Detail };
    // Beside `Ready=True`, a part that is merely not so may be one that nobody asked for.
    let is_plain = |entry: &ConditionView<'_>| {
        [entry.type_, entry.reason].iter().any(|text| Phrase::read(text).is_plain_error())
    };
    let failures =
        evidence.signals.iter().filter(|signal| matches!(signal.says, Says::Failure | Says::Fatal));
    let counts =
        |signal: &&Signal<'_>| signal.scope >= scope && (!evidence.is_ready() || is_plain(&signal.entry));
    most_telling(failures.filter(counts)).map(|signal| signal.verdict(Degraded))
}

fn not_ready(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.is_ready() { Whole } else { Aspect };
    evidence.cite_first(&[Says::Unmet, Says::Undecided], scope, Progressing)
}

fn unfinished_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (says, scope) = match evidence.good {
        Some(Whole) if evidence.is_ready() => {
            let is_at_work = |s: &&Signal<'_>| {
                s.says == Says::Working && s.scope == Part && s.is_condition() && s.entry.is_true()
            };
            return most_telling(evidence.signals.iter().filter(is_at_work))
                .map(|signal| signal.verdict(Progressing));
        }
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

fn blank_status(evidence: &Evidence<'_>) -> Option<Verdict> {
    let is_zero = |field: Json<'_>| matches!(field.text(), "" | "0" | "false" | "null" | "[]" | "{}");
    let is_blank = evidence.status.type_() == Type::Object && evidence.status.members().all(is_zero);
    (is_blank || has_empty_conditions(evidence.status))
        .then(|| super::no_status(evidence.object, "its controller has not reported yet"))
}

fn no_complaint(evidence: &Evidence<'_>) -> Option<Verdict> {
    let has_reported = evidence.signals.iter().any(|signal| signal.says == Says::NoComplaint)
        || Counts::read(evidence).is_some()
        || evidence.observed_generation().is_some();
    has_reported
        .then(|| Verdict::new(Healthy, "NoComplaint", "its controller has reported, and names no trouble"))
}

fn has_empty_conditions(holder: Json<'_>) -> bool {
    holder.members().chain(holder.items()).any(|child| match child.key() {
        "conditions" => child.type_() == Type::Array && child.items().next().is_none(),
        _ => has_empty_conditions(child),
    })
}
