//! What `kubectl wait`, Helm and Flux will make of an object.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, Kstatus};

use super::answers::Answer;
use crate::{item::Item, terminal::clean};

/// What a tool does that waits for an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaction {
    Succeeds,
    Waits,
    /// It reads the Pods too, and a crashing one may fail it.
    WaitsOnPods,
    Fails,
    CannotRead,
}

pub(super) fn predictions(item: &Item, now: Timestamp) -> [Answer; 3] {
    let kstatus = item.object.kstatus(now);
    let (helm, flux) = reactions(item, kstatus);
    let health = item.verdict.health();
    let describe = |reaction, succeeds: &str, fails: &str| {
        let what = match reaction {
            Reaction::Succeeds
                if matches!(health, Health::Progressing | Health::Degraded | Health::Failed) =>
            {
                &format!("{succeeds}, although it is {health}")
            }
            Reaction::Succeeds => succeeds,
            Reaction::Waits => "waits",
            Reaction::WaitsOnPods => "waits, and may count it as failed if a Pod crashes",
            Reaction::Fails => fails,
            Reaction::CannotRead => "can't read it",
        };
        format!("{what} (kstatus: {})", kstatus.as_str())
    };
    let mut for_helm = describe(
        helm,
        "succeeds",
        "stops waiting for it, and fails once the rest is ready or the time is up, from Helm 4.1.1 on",
    );
    if helm == Reaction::Succeeds && flux == Reaction::Waits {
        for_helm += ". With --wait-for-jobs it waits";
    }
    [
        Answer::new("kubectl", "kubectl wait", kubectl_wait(item)),
        Answer::new("helm", "Helm --wait", for_helm),
        Answer::new("flux", "Flux", describe(flux, "counts it as healthy", "fails the health check")),
    ]
}

/// Those of Helm and of Flux. Both build on kstatus, and have readers of their own for some kinds.
fn reactions(item: &Item, kstatus: Kstatus) -> (Reaction, Reaction) {
    use Reaction::{CannotRead, Fails, Succeeds, Waits, WaitsOnPods};

    let is_unfinished_job =
        item.is("batch", "Job") && item.object.condition("Complete").is_none_or(|it| !it.is_true());
    let (helm, flux) = match kstatus {
        Kstatus::Current if is_unfinished_job => {
            let has_started = item.field::<Option<String>>(&["status", "startTime"]).is_some();
            (if has_started { Succeeds } else { Waits }, Waits)
        }
        Kstatus::Current => (Succeeds, Succeeds),
        Kstatus::InProgress if item.is("apps", "StatefulSet") => (WaitsOnPods, WaitsOnPods),
        Kstatus::Failed => (Fails, Fails),
        Kstatus::Error => (CannotRead, CannotRead),
        _ => (Waits, Waits),
    };
    let is_skipped_by_helm = item.is("apps", "Deployment") && item.field(&["spec", "paused"]);
    (if is_skipped_by_helm { Succeeds } else { helm }, flux)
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
