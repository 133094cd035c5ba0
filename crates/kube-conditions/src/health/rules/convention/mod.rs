//! Reads a kind that has no rule of its own, by the habits of the ecosystem.
//!
//! [`vocabulary`] gives words a tone, [`conditions`] and [`fields`] turn a status into signals, and the
//! first of [`RULES`] that has something to say decides.

mod conditions;
mod counts;
mod entries;
mod evidence;
mod fields;
mod gather;
mod shapes;
mod signal;
mod vocabulary;
mod words;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

pub(super) use conditions::is_node_problem;
use counts::Counts;
use evidence::{Evidence, cite, most_telling};
use signal::Scope::{Aspect, Detail, Part, Whole};
use signal::{Says, Signal};
use words::Phrase;

use super::common::{UNREPORTED, has_current_condition, no_status, not_caught_up};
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
    ("stale-part", stale_part),
    ("unanswered-parent", entries::unanswered_parent),
    ("good", good),
    ("no-summary", no_summary),
    ("message", by_message),
    ("copied-status", shapes::copied_status),
    ("side-condition", side_condition),
    ("no-status", blank_status),
    ("no-complaint", no_complaint),
];

pub(super) fn judge<'a>(object: &'a ObjectView<'_>, conditions: Vec<ConditionView<'a>>) -> Verdict {
    let evidence = Evidence::gather(object, conditions);
    let verdict =
        RULES.iter().find_map(|(name, rule)| Some(rule(&evidence)?.by(name))).unwrap_or_else(|| {
            Verdict::new(Unknown, "Unreadable", "nothing in its status tells how it is doing")
                .by("unreadable")
        });
    match evidence.lagging_generation.zip(evidence.generation) {
        // The controller has seen the generation, and says neither here nor in a summary that it is done.
        Some((seen, generation))
            if matches!(verdict.health(), Healthy | Unknown) && evidence.good < Some(Aspect) =>
        {
            not_caught_up(seen, generation).by("unobserved")
        }
        _ if verdict.health() == Degraded => entries::with_error_of_entry(&evidence, verdict),
        _ => verdict,
    }
}

pub(super) fn paused_by_spec(object: &ObjectView<'_>) -> Option<Verdict> {
    let set = object.spec().members().filter(|field| field.is_true()).map(|field| field.key());
    let key = set.filter(|key| vocabulary::PAUSE_KEYS.contains(key)).min()?;
    Some(Verdict::new(Suspended, "Suspended", ["spec.", key, " is true"].concat()))
}

fn unobserved(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (seen, generation) = evidence.lagging_generation.zip(evidence.generation)?;
    let has_failed_at_once = generation == 1 && evidence.signals.iter().any(Signal::is_plain_failure);
    (!has_failed_at_once && !has_current_condition(evidence.object)).then(|| not_caught_up(seen, generation))
}

/// The widest thing that the status says was said of an older generation, and nothing newer replaces it.
fn stale_summary(evidence: &Evidence<'_>) -> Option<Verdict> {
    let widest = most_telling(evidence.stale.iter())?;
    let stale = most_telling(evidence.stale.iter().filter(|signal| signal.is_summary())).unwrap_or(widest);
    let replaces = |signal: &Signal<'_>| match signal.says {
        _ if signal.scope > stale.scope => true,
        _ if signal.entry.generation.is_none() => false,
        Says::Good => signal.scope == stale.scope && (signal.is_summary() || !stale.is_summary()),
        Says::Unmet | Says::Undecided => signal.scope == stale.scope && signal.is_summary(),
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

/// An entry of a list, such as one parent of a route, has reported on an older generation alone.
fn stale_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let generation =
        evidence.generation.filter(|_| !evidence.stale.is_empty() && evidence.good < Some(Whole))?;
    let entries = evidence
        .status
        .members()
        .flat_map(Json::items)
        .filter(|entry| !evidence.is_about_former_parent(*entry));
    // Several entries may be about one object, such as the listeners of one Gateway. Its newest speaks for it.
    let mut newest = HashMap::new();
    for (index, entry) in entries.enumerate() {
        let references = entry.members().filter(|member| member.key().ends_with("Ref"));
        let subject = references.map(|reference| reference.pick(["namespace", "name"]).map(Json::str)).min();
        let seen = newest.entry(subject.ok_or(index)).or_insert(None);
        *seen = ConditionView::all(entry.get("conditions"))
            .map(|entry| entry.generation)
            .fold(*seen, Option::max);
    }
    let seen = newest.into_values().flatten().filter(|seen| (1..generation).contains(seen)).min()?;
    Some(not_caught_up(seen, generation))
}

fn failure(evidence: &Evidence<'_>) -> Option<Verdict> {
    let at_work = evidence.saying(Says::Working, Aspect).map(|signal| &signal.entry);
    let at_work: HashSet<_> = at_work
        .filter(|entry| entry.is_true() && !entry.reason.contains("Retry"))
        .map(|entry| entry.reason)
        .collect();
    // What is missing or short is no failure while the controller says that it is making it. Nor is the very
    // reason for which it is at work.
    let is_being_mended = |signal: &Signal<'_>| {
        let (reason, message) = (Phrase::read(signal.entry.reason), Phrase::read(signal.entry.message));
        let only_falls_short = signal.is_summary()
            && signal.entry.severity.is_empty()
            && (!reason.tone.is_failure() || at_work.contains(signal.entry.reason))
            && !reason.is_plain_error()
            && (!message.tone.is_failure() || message.is_absence());
        let is_silent = reason.words + message.words == 0 && signal.entry.severity.is_empty();
        reason.is_absence()
            || (signal.is_condition && signal.entry.is_false() && (only_falls_short || is_silent))
    };
    cite(
        evidence
            .saying(Says::Failure, Aspect)
            .filter(|signal| at_work.is_empty() || !is_being_mended(signal)),
        Degraded,
    )
}

fn failed_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    // A job that is still active may yet make up for the attempts that have failed.
    let is_active = evidence.status.get("active").int() > 0;
    let scope = if evidence.good >= Some(Aspect) || is_active { Part } else { Detail };
    // Beside `Ready=True`, a part that is merely not so may be one that nobody asked for.
    let failures = evidence.saying(Says::Failure, scope).chain(evidence.saying(Says::Fatal, scope));
    cite(failures.filter(|signal| !evidence.is_ready || signal.has_plain_error()), Degraded)
}

fn not_ready(evidence: &Evidence<'_>) -> Option<Verdict> {
    let scope = if evidence.is_ready { Whole } else { Aspect };
    evidence.cite_first(&[Says::Unmet, Says::Undecided], scope, Progressing)
}

fn unfinished_part(evidence: &Evidence<'_>) -> Option<Verdict> {
    let (says, scope) = match evidence.good {
        _ if evidence.is_ready => {
            // Other fields may mirror some outside thing, and stay pending for ever.
            let is_own = |signal: &&Signal<'_>| {
                if signal.is_condition { signal.entry.is_true() } else { signal.entry.type_ == "phase" }
            };
            return cite(evidence.saying(Says::Working, Part).filter(is_own), Progressing);
        }
        Some(Whole) => (&[Says::Working][..], Part),
        Some(Aspect) => (&[Says::Working, Says::Unmet][..], Part),
        good => (&[Says::Working, Says::Unmet, Says::Undecided][..], good.unwrap_or(Detail)),
    };
    // With all its replicas up, a flag such as `backupReady: false` is of a feature that nobody asked for.
    let has_replicas_up =
        LazyCell::new(|| evidence.status.get("readyReplicas").int() > 0 && Counts::read(evidence).is_some());
    let is_unused = |signal: &Signal<'_>| {
        signal.says == Says::Unmet && !signal.is_condition && signal.entry.is_false() && *has_replicas_up
    };
    says.iter().find_map(|&says| cite(evidence.saying(says, scope).filter(|s| !is_unused(s)), Progressing))
}

fn good(evidence: &Evidence<'_>) -> Option<Verdict> {
    let good = evidence.good?;
    // What is well with the parts of something that has only begun doesn't make it done.
    let scope_of_step = if evidence.has_run_times() { Part } else { Whole };
    let has_only_begun = good < Aspect
        && (evidence.saying(Says::Step, scope_of_step).next().is_some()
            || side_condition(evidence).is_some());
    evidence.cite(Says::Good, good, Healthy).filter(|_| !has_only_begun)
}

/// It has begun to report, in conditions or a phase, and says nowhere that it is well.
fn no_summary(evidence: &Evidence<'_>) -> Option<Verdict> {
    evidence.cite_first(&[Says::Step, Says::Unfamiliar], Part, Progressing)
}

fn by_message(evidence: &Evidence<'_>) -> Option<Verdict> {
    let message = signal::explanation(evidence.status);
    let health = match Says::of_phase(Phrase::read(message).tone) {
        Says::Failure | Says::Fatal => Degraded,
        Says::Working | Says::Unmet => Progressing,
        Says::Good => Healthy,
        _ => return None,
    };
    Some(Verdict::new(health, "", message.to_owned()))
}

/// Its conditions only deny faults of parts, as `SourcesUnhealthy=False` does. That is what a controller checks first,
/// and no proof that the work is done. Several of them are a full report beside a generation or anything good.
fn side_condition(evidence: &Evidence<'_>) -> Option<Verdict> {
    let denials = || evidence.saying(Says::NoComplaint, Part).filter(|signal| signal.is_condition);
    let denial = denials().next().filter(|_| denials().all(|signal| signal.scope == Part))?;
    let conditions = || evidence.object.conditions();
    let is_full_report =
        conditions().count() > 1 && (evidence.good.is_some() || evidence.observed_generation().is_some());
    let says_no_more = !is_full_report
        && conditions().all(|entry| entry.is_false())
        && conditions().any(|entry| entry.type_ == denial.entry.type_);
    let has_phase = || {
        let own: HashSet<_> = evidence.status.members().map(|field| (field.key(), field.text())).collect();
        evidence.saying(Says::Good, Part).any(|good| own.contains(&(good.entry.type_, good.entry.status)))
    };
    (says_no_more && !has_phase() && Counts::read(evidence).is_none()).then(|| {
        let message =
            format!("it reports only that {} is False, and not that it is done", denial.entry.type_);
        Verdict::new(Progressing, "NoSummary", message).dated_by(Some(denial.entry))
    })
}

fn blank_status(evidence: &Evidence<'_>) -> Option<Verdict> {
    let is_zero = |field: Json<'_>| matches!(field.text(), "" | "0" | "false" | "null" | "[]" | "{}");
    let is_blank = evidence.status.type_() == Type::Object && evidence.status.members().all(is_zero);
    // Counts that reach their goal are a report. So are zeroes, where the spec asks for none.
    let is_scaled_to_zero = evidence.object.spec().get("replicas").as_int() == Some(0);
    let has_counted = || (!is_blank || is_scaled_to_zero) && Counts::read(evidence).is_some();
    ((is_blank || has_empty_conditions(evidence.status)) && !has_counted())
        .then(|| no_status(evidence.object, UNREPORTED))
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
