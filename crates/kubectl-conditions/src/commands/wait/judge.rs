//! How one object stands towards the goals.

use std::collections::BTreeMap;

use kube_conditions::health::{Health, ObjectView};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Args, FailOn,
    exemption::{Exemption, is_skipped},
    goal::{Goal, lacks, listing},
    jsonpath::Found,
};
use crate::{
    cause::is_built_in_group,
    cluster::Connection,
    item::Item,
    persistence::Persistence,
    terminal::{clean, parenthetical},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Outcome {
    Done,
    Blocked,
    Failed,
}

/// Its texts are safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    pub(super) outcome: Outcome,
    /// Goes on from the object's name.
    pub(super) text: String,
    /// Sentences to follow, each after a full stop. There may be none.
    pub(super) advice: String,
    /// If it blocks by being Degraded, and is to fail should that last.
    pub(super) degradation: Option<Persistence>,
}

impl Standing {
    pub(super) fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), advice: String::new(), degradation: None }
    }
}

/// What an object has of the goals, each as words that go on from its name.
#[derive(Default)]
struct Tally {
    met: Vec<String>,
    /// Health is not among these.
    unmet: Vec<String>,
    lacks_health: bool,
    /// Whether a goal that it lacks is about its status.
    lacks_status: bool,
    incomparable: Option<String>,
}

pub(super) struct Judge<'a> {
    pub(super) args: &'a Args,
    pub(super) connection: &'a Connection,
}

impl Judge<'_> {
    /// Whether to look below an object that says it is well. An operator that has died leaves its status green.
    pub(super) fn needs_verifying(&self, item: &Item) -> bool {
        let is_about_status = |goal: &Goal| !matches!(goal, Goal::Create | Goal::Delete);
        self.args.fail_on == FailOn::Degraded
            && self.args.goals.iter().any(is_about_status)
            && item.verdict.health() == Health::Healthy
            && !is_built_in_group(item.object.group())
            && !is_skipped(self.args, item)
    }

    pub(super) fn standing(&self, item: &Item) -> Standing {
        use Outcome::{Blocked, Done, Failed};

        let verdict = &item.verdict;
        let state = format!("is {}{}", verdict.health(), parenthetical(verdict.reason(), verdict.message()));
        let blocked = |text: String| Standing { advice: self.advice(item), ..Standing::new(Blocked, text) };
        if is_skipped(self.args, item) {
            return Standing::new(Done, format!("is skipped, and {state}"));
        }
        if self.args.is_for_delete() {
            return blocked(if item.object.is_deleting() {
                state
            } else {
                "is not being deleted yet".into()
            });
        }
        let tally = self.tally(item);
        if let Some(text) = tally.incomparable {
            return Standing::new(Failed, text);
        }
        if tally.unmet.is_empty() && !tally.lacks_health {
            return Standing::new(Done, tally.met.join(", and "));
        }
        let unmet = tally.unmet.join(", and ");
        let unmet_and_state = match verdict.health() {
            _ if unmet.is_empty() => state,
            Health::Healthy => unmet.clone(),
            _ => format!("{unmet}, and {state}"),
        };
        if self.is_fatal(item) {
            if item.awaits_retry() {
                // Or `retry` followed by `wait` would fail on the error that the retry is about.
                return Standing::new(
                    Blocked,
                    unmet_and_state + ", and the operator has not taken up its retry yet",
                );
            }
            if !verdict.is_stale() && verdict.health() == Health::Degraded {
                return Standing { degradation: Some(Persistence::of(item)), ..blocked(unmet_and_state) };
            }
            if !verdict.is_stale() {
                return Standing {
                    advice: self.advice_on_failure(item),
                    ..Standing::new(Failed, unmet_and_state)
                };
            }
        }
        if tally.lacks_status && has_succeeded(item) {
            let conditions = if unmet.contains("(it has") { String::new() } else { listing(&item.object) };
            return Standing::new(Failed, format!("has run to its end, and {unmet}{conditions}"));
        }
        if Exemption::of(item).is_some_and(|exemption| exemption.is_granted(self.args, item)) {
            return Standing::new(
                Done,
                format!("is accepted as {} ({})", verdict.health(), clean(verdict.reason())),
            );
        }
        blocked(unmet_and_state)
    }

    fn tally(&self, item: &Item) -> Tally {
        let mut tally = Tally::default();
        for goal in &self.args.goals {
            match goal {
                Goal::Healthy if item.verdict.health() == Health::Healthy => {
                    tally.met.push("is Healthy".into())
                }
                Goal::Healthy => tally.lacks_health = true,
                Goal::Condition { type_, status } => match lacks(&item.object, type_, status) {
                    None => tally.met.push(format!("has {}={}", clean(type_), clean(status))),
                    Some(text) => {
                        tally.unmet.push(text);
                        tally.lacks_status = true;
                    }
                },
                Goal::Path(path) => match path.look(item.object.json()) {
                    Found::Wanted(text) => tally.met.push(text),
                    Found::Other(text) => {
                        tally.unmet.push(text);
                        tally.lacks_status |= path.is_within("status");
                    }
                    Found::Incomparable(text) => tally.incomparable = Some(text),
                },
                Goal::Create => tally.met.push("exists".into()),
                Goal::Delete => {}
            }
        }
        tally
    }

    fn is_fatal(&self, item: &Item) -> bool {
        // A Job is Failed from the moment that it announces its end, and gets the condition once its Pods are gone.
        let awaits_failure = |goal: &Goal| {
            matches!(goal, Goal::Condition { type_, status }
                if type_.eq_ignore_ascii_case("Failed") && status.eq_ignore_ascii_case("True"))
        };
        match item.verdict.health() {
            Health::Failed if item.is("batch", "Job") && item.object.condition("Failed").is_none() => {
                !self.args.goals.iter().any(awaits_failure)
            }
            Health::Failed => true,
            Health::Degraded => self.args.fail_on == FailOn::Degraded,
            _ => false,
        }
    }

    fn advice(&self, item: &Item) -> String {
        let mut advice = String::new();
        if item.is_paused() {
            advice +=
                &format!(". It is paused: resume it with `{}`", item.command("resume", self.connection));
        }
        if let Some(exemption) = Exemption::of(item).filter(|_| !self.args.is_for_delete()) {
            advice += &exemption.advice(item);
        }
        advice
    }

    pub(super) fn advice_on_failure(&self, item: &Item) -> String {
        let more = (!self.args.objects.local)
            .then(|| format!(". For more, run `{}`", item.command("explain", self.connection)));
        let exemption =
            Exemption::of(item).filter(|exemption| matches!(exemption, Exemption::LastRun | Exemption::Hook));
        more.unwrap_or_default() + &exemption.map(|exemption| exemption.advice(item)).unwrap_or_default()
    }
}

/// Whether it is a Job or a Pod that has ended well, so that its status will change no more.
fn has_succeeded(item: &Item) -> bool {
    let is_complete =
        item.is("batch", "Job") && item.object.condition("Complete").is_some_and(|it| it.is_true());
    is_complete || is_succeeded_pod(item)
}

/// A Pod that is killed also ends as Succeeded or Failed, which says nothing of its work.
fn is_succeeded_pod(item: &Item) -> bool {
    item.is("", "Pod")
        && !item.object.is_deleting()
        && item.field::<String>(&["status", "phase"]) == "Succeeded"
}

/// A Job or a named Pod that has run to its end, as it was before its deletion began.
///
/// A time to live may remove it at once, so that no version shows it finished and not yet being deleted.
pub(super) fn finished(item: &Item) -> Option<Item> {
    if !is_succeeded_pod(item) && !item.is("batch", "Job") {
        return None;
    }
    let mut members: BTreeMap<String, Box<RawValue>> = item.field(&[]);
    let mut metadata: BTreeMap<String, Box<RawValue>> = item.field(&["metadata"]);
    metadata.remove("deletionTimestamp");
    members.insert("metadata".into(), serde_json::value::to_raw_value(&metadata).ok()?);
    Some(Item::new(ObjectView::of(&members), None))
        .filter(|item| matches!(item.verdict.health(), Health::Healthy | Health::Failed))
}
