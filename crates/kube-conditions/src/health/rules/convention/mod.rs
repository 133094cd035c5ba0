//! Reads a kind that has no rule of its own, by the habits of the ecosystem.
//!
//! [`vocabulary`] gives words a tone, [`conditions`] and [`fields`] turn a status into signals, and the
//! first of [`RULES`] that has something to say decides.

mod conditions;
mod counts;
mod evidence;
mod fields;
mod signal;
mod vocabulary;
mod words;

pub(super) use conditions::is_node_problem;
use counts::Counts;
use evidence::{Evidence, cite, most_telling};
use signal::Scope::{Aspect, Detail, Part, Whole};
use signal::{Says, Signal};
use words::{Mark, Phrase};

use super::not_caught_up;
use crate::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended, Unknown};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, ObjectView, Verdict};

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

pub(super) fn judge<'a>(object: &'a ObjectView<'_>, conditions: Vec<ConditionView<'a>>) -> Verdict {
    let evidence = Evidence::gather(object, conditions);
    RULES.iter().find_map(|(name, rule)| Some(rule(&evidence)?.by(name))).unwrap_or_else(|| {
        Verdict::new(Unknown, "Unreadable", "nothing in its status tells how it is doing").by("unreadable")
    })
}

pub(super) fn paused_by_spec(object: &ObjectView<'_>) -> Option<Verdict> {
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
    let is_at_work = evidence
        .saying(Says::Working, Aspect)
        .any(|signal| signal.entry.is_true() && !signal.entry.reason.contains("Retry"));
    // What doesn't exist yet is no failure while the controller says that it is making it.
    let is_absence = |reason: Phrase| reason.has(Mark::Absence) && !reason.is_plain_error();
    let counts = |signal: &&Signal<'_>| !(is_at_work && is_absence(Phrase::read(signal.entry.reason)));
    cite(evidence.saying(Says::Failure, Aspect).filter(counts), Degraded)
}

fn failed_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.good >= Some(Aspect) { Part } else { Detail };
    // Beside `Ready=True`, a part that is merely not so may be one that nobody asked for.
    let is_plain = |text| Phrase::read(text).is_plain_error();
    let failures = evidence.saying(Says::Failure, scope).chain(evidence.saying(Says::Fatal, scope));
    cite(
        failures.filter(|s| !evidence.is_ready || is_plain(s.entry.type_) || is_plain(s.entry.reason)),
        Degraded,
    )
}

fn not_ready(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.is_ready { Whole } else { Aspect };
    evidence.cite_first(&[Says::Unmet, Says::Undecided], scope, Progressing)
}

fn unfinished_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (says, scope) = match evidence.good {
        Some(Whole) if evidence.is_ready => {
            let at_work = evidence.saying(Says::Working, Part);
            return cite(at_work.filter(|signal| signal.is_condition && signal.entry.is_true()), Progressing);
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
    let has_only_begun = good < Aspect && evidence.saying(Says::Step, Whole).next().is_some();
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
