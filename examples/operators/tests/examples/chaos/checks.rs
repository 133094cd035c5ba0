//! What must hold of a run. No I/O.

use super::{
    evidence::{Evidence, Phase},
    script::LOGIN,
    users::{AUDITED, PAUSED},
};
use kube::ResourceExt;
use kube_conditions::{health::ObjectView, lint};
use kube_conditions_testkit::{History, ObjectVersion};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

pub const PASSWORD: &str = "correct-horse-7";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    WholeHistory,
    NoLintFinding,
    NoLostForeignEntry,
    NoStartWhilePaused,
    NoLeakedPassword,
    OneOperationAtATime,
    NoCallWithoutRecord,
    NoUnsafeStepTwice,
    NoOtherPanic,
    NoOrphan,
    EndState,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    /// The object's, or empty.
    pub name: String,
    pub what: String,
}

impl Check {
    pub fn broken(self, name: &str, what: impl Into<String>) -> Violation {
        Violation { check: self, name: name.into(), what: what.into() }
    }
}

/// What no later event can put right.
pub fn of_the_past(evidence: &Evidence) -> Vec<Violation> {
    let mut found: Vec<_> =
        evidence.history.gaps().iter().map(|gap| Check::WholeHistory.broken("", gap)).collect();
    for object in evidence.history.objects() {
        let versions = object.versions();
        let audits = evidence.audits.get(versions[0].uid()).map_or(&[][..], Vec::as_slice);
        let complaints = [
            (Check::NoLintFinding, lint_finding(versions)),
            (Check::NoLostForeignEntry, lost_foreign_entry(versions, audits)),
            (Check::NoStartWhilePaused, start_while_paused(versions)),
            (
                Check::NoLeakedPassword,
                versions
                    .iter()
                    .find(|it| it.status().to_string().contains(PASSWORD))
                    .map(ObjectVersion::to_string),
            ),
        ];
        found.extend(
            complaints.into_iter().filter_map(|(check, what)| Some(check.broken(versions[0].name(), what?))),
        );
    }
    found.extend(of_calls(evidence));
    for line in evidence.lives.iter().flat_map(|life| life.output.lines()) {
        if line.contains(PASSWORD) {
            found.push(Check::NoLeakedPassword.broken("", line));
        }
        // The simulated cloud panics on purpose.
        if line.contains("panicked at") && !line.contains("src/cloud.rs") {
            found.push(Check::NoOtherPanic.broken("", line));
        }
    }
    found
}

pub fn lint_finding(versions: &[ObjectVersion]) -> Option<String> {
    let mut linter = lint::History::new();
    versions.iter().find_map(|version| {
        let finding = linter.observe(&ObjectView::of(version.json()), None, version.seen_at()).pop()?;
        Some(format!("{finding}, at {version}"))
    })
}

fn lost_foreign_entry(versions: &[ObjectVersion], written: &[Value]) -> Option<String> {
    let shown = versions.iter().map(|version| version.condition(AUDITED).clone());
    let mut shown: Vec<_> = shown.skip_while(Value::is_null).collect();
    shown.dedup();
    (shown != written).then(|| format!("written: {}, shown: {}", Value::from(written), Value::from(shown)))
}

fn start_while_paused(versions: &[ObjectVersion]) -> Option<String> {
    let attempt = |version: &ObjectVersion| ["id", "attempt"].map(|key| record(version)[key].clone());
    let starts = |pair: &&[ObjectVersion]| {
        record(&pair[1])["state"] == "Running" && attempt(&pair[0]) != attempt(&pair[1])
    };
    versions.windows(2).filter(starts).find(|pair| is_paused(&pair[1])).map(|pair| pair[1].to_string())
}

fn of_calls(evidence: &Evidence) -> Vec<Violation> {
    let running = evidence.history.versions().iter().filter(|version| record(version)["state"] == "Running");
    let recorded: HashSet<_> =
        running.filter_map(|version| Some((version.name(), record(version)["id"].as_str()?))).collect();
    let mut found = Vec::new();
    for life in &evidence.lives {
        let mut open = HashMap::new();
        for call in &life.calls {
            if call.phase == Phase::End {
                open.remove(&call.name);
                continue;
            }
            if let Some(other) = open.insert(&call.name, call) {
                found.push(
                    Check::OneOperationAtATime.broken(&call.name, format!("{call:?} during {other:?}")),
                );
            }
            if !recorded.contains(&(&*call.name, &*call.id)) {
                found.push(Check::NoCallWithoutRecord.broken(&call.name, format!("{call:?}")));
            }
        }
    }
    found
}

/// What must come to hold once the faults stop.
pub fn of_the_end(evidence: &Evidence) -> Vec<Violation> {
    let live = live(&evidence.history);
    let orphans = evidence.instances.keys().filter(|name| live.iter().all(|object| object.name() != *name));
    let unsettled = live.iter().filter_map(|object| {
        let (wanted, _) = wanted_of(object, evidence).into_iter().find(|(_, holds)| !holds)?;
        Some(Check::EndState.broken(object.name(), format!("wanted {wanted}, for {}", object.json()["spec"])))
    });
    orphans
        .map(|name| Check::NoOrphan.broken(name, "an instance without an object"))
        .chain(unsettled)
        .collect()
}

/// Each thing that the object's spec and annotations call for, and whether it holds.
fn wanted_of(object: &ObjectVersion, evidence: &Evidence) -> Vec<(&'static str, bool)> {
    let (spec, status) = (&object.json()["spec"], object.status());
    if is_paused(object) {
        return vec![("Paused=True", object.is("Paused", "True") && object.is_current("Paused"))];
    }
    let shows = |type_, status| object.is(type_, status) && object.is_current(type_);
    let fails_with = |reason| {
        (
            "Synced=False with its reason",
            shows("Synced", "False") && object.condition("Synced")["reason"] == reason,
        )
    };
    let retries = ("Reconciling alone", shows("Reconciling", "True") && object.is("Stalled", "absent"));
    let idle =
        ("no operation", !object.is("AsyncOperation", "False") && record(object)["state"] != "Running");
    let instance = evidence.instances.get(object.name()).and_then(Option::as_deref);
    let available = (
        "Available as the cloud has it",
        shows("Available", if instance.is_some() { "True" } else { "False" }),
    );
    let group = spec["parameterGroup"].as_str().unwrap_or_default();
    let is_done = status["lastDoneGeneration"].as_i64() == object.generation();
    let retry = &object.json()["metadata"]["annotations"]["kube-conditions/retry"];

    let mut wanted = vec![
        ("the object gone", object.json()["metadata"]["deletionTimestamp"].is_null()),
        ("no Paused", object.is("Paused", "absent")),
        ("observedGeneration", status["observedGeneration"].as_i64() == object.generation()),
        ("lastHandledRetry", status["lastHandledRetry"] == *retry),
    ];
    if spec["passwordSecret"].as_str().is_some_and(|secret| secret != LOGIN) {
        wanted.extend([fails_with("SecretMissing"), retries, idle]);
        return wanted;
    }
    let child = evidence.children.get(object.name()).filter(|child| {
        child.owner_references().iter().map(|owner| &owner.uid).eq([object.uid()])
            && child.data.iter().flatten().any(|(_, value)| value == group)
    });
    wanted.push(("its ConfigMap", child.is_some()));
    wanted.extend(match group {
        "missing" => vec![fails_with("ParameterGroupNotFound"), retries, available],
        "panic" => vec![fails_with("ReconcileError"), retries, available],
        "denied" => vec![fails_with("AccessDenied"), retries, idle],
        "noisy" => vec![fails_with("ReconcileError"), retries, idle],
        "invalid" => vec![
            fails_with("InvalidParameter"),
            ("Stalled alone", shows("Stalled", "True") && object.is("Reconciling", "absent")),
            idle,
        ],
        _ => vec![
            ("the instance, with this group", instance == Some(group)),
            ("Ready and Synced", shows("Ready", "True") && shows("Synced", "True") && is_done),
            ("nothing under way", object.is("Reconciling", "absent") && object.is("Stalled", "absent")),
            ("no failed operation", !object.is("LastAsyncOperation", "False")),
            ("an endpoint", status["endpoint"].is_string()),
            available,
            idle,
        ],
    });
    wanted
}

/// The newest version of each object that exists.
pub fn live(history: &History) -> Vec<ObjectVersion> {
    let newest = history.objects().into_iter().filter_map(|object| object.last().cloned());
    newest.filter(|version| !version.is_deleted()).collect()
}

pub fn is_paused(version: &ObjectVersion) -> bool {
    version.json()["metadata"]["annotations"][PAUSED] == "true"
}

fn record(version: &ObjectVersion) -> &Value {
    &version.status()["operation"]
}
