//! The questions that people ask of a status, answered from one object. All text is safe to show.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{ConditionView, Health, Kstatus, ObjectView, Verdict};
use serde_json::Value;

use crate::{
    cluster::Connection,
    item::Item,
    terminal::{age, because, clean, why},
};

pub(super) type Answer = (&'static str, String);

pub(super) fn questions(item: &Item, connection: &Connection, now: Timestamp) -> [Answer; 5] {
    [
        ("Can I use it?", usable(item)),
        ("Is my change live?", live(item)),
        ("What failed?", failed(item)),
        ("Will it fix itself?", outlook(item, connection)),
        ("What runs now?", running(item, now)),
    ]
}

fn cite(condition: &ConditionView<'_>) -> String {
    let reason = Some(condition.reason()).filter(|reason| *reason != condition.type_()).unwrap_or("");
    format!(
        "{} is {}{}",
        clean(condition.type_()),
        clean(condition.status()),
        why(reason, condition.message())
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
            format!("Yes: it is Healthy{}.", why(item.verdict.reason(), item.verdict.message()))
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

fn failed(item: &Item) -> String {
    let (object, verdict) = (&item.object, &item.verdict);
    if matches!(verdict.health(), Health::Degraded | Health::Failed) {
        return because(verdict.reason(), verdict.message());
    }
    // A pause, a deletion or a new attempt hides an error from the verdict, but not from the conditions.
    let if_false = |type_| object.condition(type_).filter(ConditionView::is_false);
    let retrying = if_true(object, "Reconciling").filter(|condition| condition.reason() == "Retrying");
    match if_true(object, "Stalled").or(if_false("Synced")).or(if_false("LastAsyncOperation")).or(retrying) {
        Some(failure) => {
            match failure.observed_generation().filter(|_| failure.is_stale(object.generation())) {
                Some(generation) => format!(
                    "Nothing at this generation. At generation {generation}: {}",
                    because(failure.reason(), failure.message())
                ),
                None => because(failure.reason(), failure.message()),
            }
        }
        None => "Nothing.".into(),
    }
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
            format!("Its deletion ends when its finalizers are done{}.", why("", verdict.message()))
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
        Health::Progressing => "It should: work is under way.".into(),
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
            why("", ongoing.map_or("", |ongoing| ongoing.message()))
        )
    } else if let Some(ongoing) = ongoing {
        format!("An operation{}.", why(ongoing.reason(), ongoing.message()))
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

pub(super) fn other_tools(item: &Item, now: Timestamp) -> [Answer; 3] {
    let kstatus = item.object.kstatus(now);
    let (helm, flux) = match kstatus {
        Kstatus::Current => ("succeeds", "counts it as healthy"),
        Kstatus::Failed => ("fails at once", "fails the health check"),
        Kstatus::Error => ("can't read it", "can't read it"),
        _ => ("waits", "waits"),
    };
    let health = item.verdict.health();
    let is_false_green = kstatus == Kstatus::Current
        && matches!(health, Health::Progressing | Health::Degraded | Health::Failed);
    let though = if is_false_green { format!(", although it is {health}") } else { String::new() };
    let with_kstatus = |what| format!("{what}{though} (kstatus: {})", kstatus.as_str());
    [("kubectl wait", kubectl_wait(item)), ("Helm --wait", with_kstatus(helm)), ("Flux", with_kstatus(flux))]
}

/// kubectl takes the first entry of the type in any case, and its generation before that of the status.
fn kubectl_wait(item: &Item) -> String {
    let object = &item.object;
    let type_ = [("apps", "Deployment", "Available"), ("batch", "Job", "Complete")]
        .into_iter()
        .find(|(group, kind, _)| item.is(group, kind));
    let type_ = type_.map_or("Ready", |(_, _, type_)| type_);
    let waits = if item.verdict.health() == Health::Failed { "waits until its timeout" } else { "waits" };
    let outcome = match object.conditions().find(|condition| condition.type_().eq_ignore_ascii_case(type_)) {
        None => format!("{waits}: there is no such condition"),
        Some(condition) => {
            match (condition.observed_generation().or(object.observed_generation()), object.generation()) {
                (Some(seen), Some(current)) if seen < current => {
                    format!("{waits}: {type_} is for generation {seen}, not {current}")
                }
                _ if condition.is_true() => "succeeds".to_owned(),
                _ => format!("{waits}: {type_} is {}", clean(condition.status())),
            }
        }
    };
    format!("--for=condition={type_} {outcome}")
}
