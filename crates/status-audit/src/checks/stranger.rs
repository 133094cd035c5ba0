//! `stranger`: somebody else's object with a child's name is left alone. Each kind of child has its own copy.

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{Advice, Check};
use crate::{
    Outcome, json,
    record::{Object, Time, Trace, Version},
    stage::Stage,
    trial::{MARGIN, Trial},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "A clash of names overwrites another team's object, and later deletes it, with no word in any status.",
    cure: "Before changing or deleting an object, check that its controller reference has this object's uid. If it \
           hasn't, say so in status.",
};

/// Valid in any ConfigMap or Secret, also where the type asks for JSON. The second is the first in base64.
const FOREIGN_TEXT: &str = r#"{"of":"another"}"#;
const FOREIGN_BYTES: &str = "eyJvZiI6ImFub3RoZXIifQ==";

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Result<Outcome> {
    if control.children().next().is_none() {
        return Ok(Outcome::skipped("it owns no object"));
    }
    // Only a name that two copies share can be taken before a third asks for it.
    let other = Trial::settled(stage, Check::Stranger).await?.trace();
    let mut children: Vec<_> = control
        .live_children()
        .filter(|child| other.live_children().any(|it| it.label() == child.label()))
        .collect();
    children.sort_by_key(|child| child.label());
    children.dedup_by(|one, other| one.is_of_kind(other));
    if children.is_empty() {
        return Ok(Outcome::skipped("the names of its children are generated"));
    }
    Ok(Outcome::of_trials(join_all(children.into_iter().map(|child| take_name(stage, child))).await))
}

async fn take_name(stage: &Stage<'_>, child: &Object) -> Result<Outcome> {
    let trial = Trial::prepare(stage, Check::Stranger).await?;
    trial.note(format!("created {} as part of a Helm release", child.label()));
    let uid = trial.create(&lookalike(&child.latest().json)).await;
    let uid = uid.with_context(|| format!("the audit failed to create another's {}", child.kind()))?;
    let is_harmed = |trace: &Trace| trace.object(&uid).and_then(first_harm).is_some();

    let created = trial.create_sample().await?;
    trial.wait_for_precondition(|trace| trace.is_visited || stage.operator.is_none()).await;
    trial.wait_for(created, |trace| is_harmed(trace) || trace.is_overdue).await;
    if !is_harmed(&trial.trace()) {
        // A clean-up may delete by name what the reconcile had spared.
        let deleted = trial.note(format!("deleted {}", stage.manifests.label()));
        trial.delete_sample(&DeleteParams::background()).await?;
        trial.wait_for(deleted, |trace| trace.gone().is_some() || trace.is_overdue).await;
        trial.wait_until(stage.recorder.now() + MARGIN, is_harmed).await;
    }
    let trace = trial.trace();
    Ok(judge(&trace, trace.object(&uid).context("the stranger is not recorded")?, stage.operator.is_some()))
}

/// A valid object with the child's kind and name, but with no owner, and with other labels and content.
///
/// Its immutable fields are the child's, so that the API server wouldn't stop an operator from overwriting it.
fn lookalike(child: &Value) -> Value {
    let mut stranger = json::content(child);
    stranger["metadata"] = json!({
        "name": child["metadata"]["name"],
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "another"},
    });
    let mut remove =
        |pointer: &str, keys: &[&str]| keys.iter().for_each(|key| json::remove(&mut stranger, pointer, key));
    // What the server has given to the control's child alone.
    match json::text(&child["kind"]) {
        "Service" => {
            if child["spec"]["clusterIP"] != "None" {
                remove("/spec", &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
            }
            for index in 0..json::items(&child["spec"]["ports"]).count() {
                remove(&format!("/spec/ports/{index}"), &["nodePort"]);
            }
            stranger["spec"]["selector"] = json!({"app": "another"});
        }
        "Job" => {
            remove("/spec", &["selector", "manualSelector", "ttlSecondsAfterFinished"]);
            remove("/spec/template/metadata", &["labels"]);
        }
        "PersistentVolumeClaim" => remove("/spec", &["volumeName"]),
        "ConfigMap" => stranger["data"] = with_each_value(&child["data"], FOREIGN_TEXT),
        "Secret" => stranger["data"] = with_each_value(&child["data"], FOREIGN_BYTES),
        _ => {}
    }
    for containers in ["/spec/containers", "/spec/template/spec/containers"] {
        if let Some(image) = stranger.pointer_mut(&format!("{containers}/0/image")) {
            *image = "example.com/another:1".into();
        }
    }
    stranger
}

fn with_each_value(map: &Value, value: &str) -> Value {
    map.as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), value)).collect()
}

/// When the stranger was first changed or deleted, and how.
fn first_harm(stranger: &Object) -> Option<(Time, String)> {
    let content = |version: &Version| {
        let mut content = json::content(&version.json);
        // Kubernetes binds claims and Pods.
        ["volumeName", "nodeName"].iter().for_each(|key| json::remove(&mut content, "/spec", key));
        content
    };
    let original = content(stranger.first());
    let harm = |version: &Version| match content(version) {
        _ if version.is_deleting() => Some("was deleted".to_owned()),
        now if now != original => {
            Some(format!("was overwritten in {}", json::first_difference(&original, &now)))
        }
        _ if version.owner_uids().next().is_some() => Some("was given an owner".to_owned()),
        _ => None,
    };
    let changed = stranger.versions().find_map(|version| Some((version.at, harm(version)?)));
    changed.or(stranger.gone.map(|gone| (gone, "was deleted".to_owned())))
}

fn judge(trace: &Trace, stranger: &Object, has_operator: bool) -> Outcome {
    match first_harm(stranger) {
        Some((at, harm)) => {
            let fact = format!("another's {} {harm}", stranger.label());
            Outcome::fail(&fact, trace.timeline(trace.start(), [(at, fact.clone())]))
        }
        None if has_operator && !trace.is_visited => {
            Outcome::inconclusive("the operator never looked at this copy")
        }
        None => Outcome::pass(format!("another's {} was left alone", stranger.kind())),
    }
}
