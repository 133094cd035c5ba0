//! The questions that people ask of a status, answered from an object and its causes. All text is safe to show.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{ConditionView, Health, ObjectView, Verdict};
use serde_json::Value;

use crate::{
    cause::{Advice, Cause, Diagnosis, Id},
    cluster::Connection,
    item::Item,
    terminal::{age, because, clean, parenthetical},
};

/// `why` has the rest.
const MAX_CAUSES: usize = 3;

pub(super) struct Answer {
    /// Its name in `-o json`.
    pub(super) key: &'static str,
    pub(super) question: &'static str,
    pub(super) text: String,
}

impl Answer {
    pub(super) fn new(key: &'static str, question: &'static str, text: String) -> Self {
        Self { key, question, text }
    }
}

/// The object to explain, with what the walk found below it.
pub(super) struct Subject<'a> {
    pub(super) item: &'a Item,
    /// Its node in the diagnosis, if it has one.
    pub(super) position: Option<usize>,
    pub(super) diagnosis: &'a Diagnosis<'a>,
    /// The worst first. The object itself may be one.
    pub(super) causes: Vec<&'a Cause>,
    /// Whether something that the walk looked for could not be read, so that a failure may be hidden.
    pub(super) has_gaps: bool,
    pub(super) connection: &'a Connection,
    pub(super) now: Timestamp,
}

impl Subject<'_> {
    pub(super) fn answers(&self) -> [Answer; 5] {
        [
            Answer::new("usable", "Can I use it?", self.usable()),
            Answer::new("live", "Is my change live?", live(self.item)),
            Answer::new("failed", "What failed?", self.failed()),
            Answer::new("outlook", "Will it fix itself?", self.outlook()),
            Answer::new("running", "What runs now?", running(self.item, self.now)),
        ]
    }

    /// The causes with evidence of a fault.
    fn faults(&self) -> impl Iterator<Item = &Cause> {
        self.causes.iter().copied().filter(|cause| cause.is_fault())
    }

    fn is_itself(&self, cause: &Cause) -> bool {
        Some(cause.node) == self.position
    }

    /// Whether the cause is the object's own failure, which its operator has put into its status.
    fn speaks_for_itself(&self, cause: &Cause) -> bool {
        let is_custom = !Id::of(&self.item.object).is_built_in();
        self.is_itself(cause) && is_custom && self.item.verdict.health() != Health::Progressing
    }

    fn sentence(&self, cause: &Cause) -> String {
        self.diagnosis.sentence(cause, &Id::of(&self.item.object))
    }

    fn usable(&self) -> String {
        match self.faults().next() {
            Some(cause) if self.item.verdict.health() == Health::Healthy && self.diagnosis.is_up(cause) => {
                "Only in part: it is Healthy at the moment, but has the fault below.".into()
            }
            Some(_) if self.item.verdict.health() == Health::Healthy => {
                "Probably not: its own status is Healthy, but doesn't show the failure below.".into()
            }
            _ => usable(self.item),
        }
    }

    fn failed(&self) -> String {
        let own = self.faults().find(|cause| self.is_itself(cause) && !self.speaks_for_itself(cause));
        let own = own.map(|cause| because(&cause.trouble.reason, &cause.trouble.message));
        let others = self.faults().filter(|cause| !self.is_itself(cause));
        let mut parts: Vec<_> = others.take(MAX_CAUSES).map(|cause| self.sentence(cause)).collect();
        parts.extend(own.or_else(|| own_failure(self.item)));
        if !parts.is_empty() {
            return parts.join(". ");
        }
        let awaited = self.causes.iter().find(|cause| !self.is_itself(cause));
        let awaited =
            awaited.map(|cause| format!(" It waits, since {}.", self.sentence(cause))).unwrap_or_default();
        match self.item.verdict.health() {
            Health::Healthy if !self.has_gaps && awaited.is_empty() => "Nothing.".into(),
            Health::Healthy => format!("It reports no error.{awaited}"),
            Health::Terminating => {
                format!("No error is reported, and its deletion is not finished.{awaited}")
            }
            Health::Unknown => format!("Not known: its status can't be read.{awaited}"),
            _ if self.has_gaps => format!(
                "Not known: it reports no error, but not all that it depends on could be seen.{awaited}"
            ),
            _ => format!("No error is reported so far.{awaited}"),
        }
    }

    fn outlook(&self) -> String {
        let item = self.item;
        let is_paused = item.is_paused() || item.verdict.health() == Health::Suspended;
        match self.faults().next().filter(|cause| !is_paused && !self.speaks_for_itself(cause)) {
            Some(cause) => {
                let has_given_up = item.verdict.health() == Health::Failed;
                let mut outlook = if has_given_up { "No." } else { "Not while that lasts." }.to_owned();
                if let Some(Advice { text, command }) = Advice::new(self.diagnosis, cause, self.connection) {
                    outlook += &format!(" {text} `{command}`");
                }
                if let Some(rollout) = self.diagnosis.rollout(cause) {
                    outlook += &format!(" It came with a rollout ({})", clean(&rollout.changes));
                    outlook += &match rollout.to_undo {
                        Some(workload) => {
                            format!(", which this undoes: `{}`", Advice::undo(workload, self.connection))
                        }
                        None => ".".into(),
                    };
                }
                outlook
            }
            None if self.has_gaps && !is_paused && item.verdict.health() == Health::Healthy => {
                "It reports nothing to fix.".into()
            }
            None => outlook(item, self.connection),
        }
    }
}

fn cite(condition: &ConditionView<'_>) -> String {
    let reason = Some(condition.reason()).filter(|reason| *reason != condition.type_()).unwrap_or("");
    format!(
        "{} is {}{}",
        clean(condition.type_()),
        clean(condition.status()),
        parenthetical(reason, condition.message())
    )
}

fn if_true<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).filter(ConditionView::is_true)
}

fn usable(item: &Item) -> String {
    let (object, health) = (&item.object, item.verdict.health());
    match object.condition("Ready").or_else(|| object.condition("Available")) {
        _ if object.is_deleting() => "No: it is being deleted.".into(),
        Some(ready) if ready.is_true() && ready.is_stale(object.generation()) => {
            format!("Yes, as it was at generation {}.", ready.observed_generation().unwrap_or_default())
        }
        Some(ready) if ready.is_true() => format!("Yes: {}.", cite(&ready)),
        _ if health == Health::Healthy => {
            format!("Yes: it is Healthy{}.", parenthetical(item.verdict.reason(), item.verdict.message()))
        }
        Some(ready) if ready.is_false() => format!("No: {}.", cite(&ready)),
        Some(ready) => format!("Not known yet: {}.", cite(&ready)),
        None => format!("It doesn't say: it is {health}, and has no condition Ready or Available."),
    }
}

fn live(item: &Item) -> String {
    let (object, health) = (&item.object, item.verdict.health());
    let Some(current) = object.generation() else { return "It has no generation to tell by.".into() };
    let ready =
        object.condition("Ready").and_then(|ready| ready.observed_generation()).filter(|own| *own != 0);
    let behind = |seen: i64| match seen {
        ..=0 => format!(
            "No. It is at generation {current}, and the controller has not caught up: it has seen none yet."
        ),
        _ => format!(
            "No. It is at generation {current} and its status at {seen}: the controller has not caught up."
        ),
    };
    match (object.observed_generation(), ready) {
        (Some(seen), _) if seen != current => behind(seen),
        (None, Some(seen)) if seen < current => behind(seen),
        (Some(_), Some(done)) if done < current => {
            format!(
                "No. The controller has seen generation {current}, but has not caught up: Ready is still that of generation {done}."
            )
        }
        (None, None) if health == Health::Healthy => {
            format!("Probably: it is Healthy, but doesn't say whether for generation {current}.")
        }
        (None, None) => format!("It doesn't say whether its status is for generation {current}."),
        _ if health == Health::Healthy => format!("Yes, generation {current} is."),
        _ => format!("Not fully. The controller has seen generation {current}, and the object is {health}."),
    }
}

/// The error that its own status has, if any.
fn own_failure(item: &Item) -> Option<String> {
    let (object, verdict) = (&item.object, &item.verdict);
    if matches!(verdict.health(), Health::Degraded | Health::Failed) {
        return Some(because(verdict.reason(), verdict.message()));
    }
    // A pause, a deletion or a new attempt hides an error from the verdict, but not from the conditions.
    let if_false = |type_| object.condition(type_).filter(ConditionView::is_false);
    let retrying = if_true(object, "Reconciling").filter(|condition| condition.reason() == "Retrying");
    let failure =
        if_true(object, "Stalled").or(if_false("Synced")).or(if_false("LastAsyncOperation")).or(retrying)?;
    let words = because(failure.reason(), failure.message());
    Some(match failure.observed_generation().filter(|_| failure.is_stale(object.generation())) {
        Some(generation) => {
            format!("No error at this generation so far. At generation {generation}: {words}")
        }
        None => words,
    })
}

fn outlook(item: &Item, connection: &Connection) -> String {
    let verdict = &item.verdict;
    let resume = format!("Resume it with `{}`.", item.command("resume", connection));
    let is_ours = item.is_of_library();
    match verdict.health() {
        Health::Terminating if item.is_paused() => {
            format!("No: it is paused, and its deletion waits. {resume}")
        }
        Health::Terminating => {
            format!("Its deletion ends when its finalizers are done{}.", parenthetical("", verdict.message()))
        }
        health if item.is_paused() && (is_ours || health == Health::Suspended) => {
            format!("No: it is paused. {resume}")
        }
        Health::Healthy => "There is nothing to fix.".into(),
        Health::Suspended => "No: it is suspended on purpose, until somebody undoes that.".into(),
        Health::Failed if verdict.reason() == "OutcomeUnknown" => {
            format!(
                "No. Check what the interrupted operation left behind, then run `{}`.",
                item.command("retry", connection)
            )
        }
        Health::Failed if is_ours => format!(
            "No. Change its spec, or remove the cause and run `{}`.",
            item.command("retry", connection)
        ),
        Health::Failed => "No: somebody has to act.".into(),
        Health::Degraded if is_ours => "It may: the operator keeps trying.".into(),
        Health::Degraded => "It may: nothing says that its controller has given up.".into(),
        Health::Progressing if verdict.is_stale() || verdict.reason() == Verdict::NO_STATUS => {
            "It waits for its controller. If this lasts, check that the controller runs.".into()
        }
        Health::Progressing => "Not known yet: it is unfinished, and reports no error.".into(),
        _ => "Its status doesn't say.".into(),
    }
}

fn running(item: &Item, now: Timestamp) -> String {
    let (object, verdict) = (&item.object, &item.verdict);
    let operation: Value = item.field(&["status", "operation"]);
    let time = |key: &str| operation[key].as_str()?.parse::<Timestamp>().ok();
    let name = clean(operation["name"].as_str().unwrap_or_default());
    let ongoing = object.condition("AsyncOperation").filter(ConditionView::is_false);

    if operation["state"] == "Running" {
        let numbers = ["attempt", "generation"]
            .map(|key| operation[key].as_i64().map(|number| format!(", {key} {number}")).unwrap_or_default());
        let since =
            time("startedAt").map(|started| format!(", for {}", age(started, now))).unwrap_or_default();
        format!(
            "The operation {name}{}{since}{}.",
            numbers.concat(),
            parenthetical("", ongoing.map_or("", |ongoing| ongoing.message()))
        )
    } else if let Some(ongoing) = ongoing {
        format!("An operation{}.", parenthetical(ongoing.reason(), ongoing.message()))
    } else if verdict.health() == Health::Suspended {
        "Nothing.".into()
    } else if item.awaits_retry() {
        "Nothing yet: a retry was asked for, and the operator has not taken it up.".into()
    } else if let Some(retry) =
        time("retryAt").filter(|retry| *retry > now && verdict.health() == Health::Degraded)
    {
        format!("Nothing. The next attempt of {name} is in {}.", age(now, retry))
    } else if let Some(reconciling) = if_true(object, "Reconciling") {
        because(reconciling.reason(), reconciling.message())
    } else if verdict.health() == Health::Progressing && !verdict.is_stale() {
        because(verdict.reason(), verdict.message())
    } else {
        "Nothing that it reports.".into()
    }
}
