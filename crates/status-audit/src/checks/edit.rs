//! `edit`: it isn't green after an edit that its children haven't got.
//!
//! A second copy, which is created with the edited spec, shows where in the children the new values belong.

use anyhow::Result;

use super::{Advice, Check};
use crate::{
    Edit, Outcome,
    json::{self, has_word},
    record::{Object, Time, Trace, Version},
    stage::Stage,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Whoever ships a change, such as a security fix, is told that it is live.",
    cure: "Update children that exist, as a server-side apply does. If a field can't be changed, refuse the edit in \
           the CRD, or say so in status.",
};

/// A shorter value, such as a count, is part of addresses and hashes by chance.
const MIN_LENGTH_AS_PART: usize = 4;

pub(crate) fn nothing_to_edit() -> Outcome {
    Outcome::skipped("the sample has no image that could get another tag: give a change with --edit")
}

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Result<Outcome> {
    if stage.edits.is_empty() {
        return Ok(nothing_to_edit());
    }
    if control.children().next().is_none() {
        return Ok(Outcome::skipped("it owns no object"));
    }
    let created_with_edit = async {
        let trial = Trial::prepare(stage, Check::Edit).await?;
        trial.create_copy(&Edit::apply_all(&stage.edits, &stage.manifests.sample)?).await?;
        trial.settle().await;
        anyhow::Ok(trial.trace())
    };
    let (trial, reference) = tokio::try_join!(Trial::settled(stage, Check::Edit), created_with_edit)?;
    let values: Vec<_> =
        stage.edits.iter().flat_map(|edit| edit.new_values(&stage.manifests.sample)).collect();
    let fields = fields_of_new_values(&values, &trial.trace(), &reference);
    if fields.is_empty() {
        return Ok(Outcome::inconclusive(
            "the new value shows in no child of a copy that was created with it: give another change with --edit",
        ));
    }
    let edited = trial.edit().await?.at;
    let is_decided = |trace: &Trace| {
        let has_arrived = fields.iter().all(|field| field.has_value_at(trace, trace.now));
        has_arrived == trace.is_green() && (has_arrived || (trace.is_overdue && !is_unseen(trace)))
    };
    trial.wait_for(edited, is_decided).await;
    Ok(judge(&trial.trace(), &fields, edited))
}

/// A field of a child that should get a new value.
#[derive(Debug, PartialEq)]
struct ChildField {
    kind: String,
    /// `None` if the child's name differs from copy to copy.
    name: Option<String>,
    field: String,
    value: String,
}

impl ChildField {
    fn has_value_at(&self, trace: &Trace, time: Time) -> bool {
        let is_the_child =
            |it: &&Object| it.kind() == self.kind && self.name.as_ref().is_none_or(|name| name == it.name());
        let mut versions = trace.children().filter(is_the_child).filter_map(|child| child.at(time));
        versions.any(|version| fields_with(version, &self.value).contains(&self.field))
    }
}

/// Where `reference` has a new value and `unedited` hasn't.
fn fields_of_new_values(values: &[String], unedited: &Trace, reference: &Trace) -> Vec<ChildField> {
    let fields_in = |has_completed: bool| {
        let mut fields = Vec::new();
        for child in reference.live_children().filter(|it| it.latest().has_completed() == has_completed) {
            let has_namesake = unedited.live_children().any(|it| it.label() == child.label());
            // A Pod or a Job can't be changed, so its successor may have another name.
            let keeps_name = has_namesake && !["Pod", "Job"].contains(&child.kind());
            for value in values {
                fields.extend(fields_with(child.latest(), value).into_iter().map(|field| ChildField {
                    kind: child.kind().to_owned(),
                    name: keeps_name.then(|| child.name().to_owned()),
                    field,
                    value: value.clone(),
                }));
            }
        }
        fields.retain(|field| !field.has_value_at(unedited, unedited.now));
        fields
    };
    // A Job that sets something up need not run again after an edit. So completed children count only if the value
    // shows in no other.
    Some(fields_in(false)).filter(|lasting| !lasting.is_empty()).unwrap_or_else(|| fields_in(true))
}

/// The dotted paths of the fields that have `value`. Annotations are left out, since they may tell of the past.
fn fields_with(child: &Version, value: &str) -> Vec<String> {
    let has_value = |leaf: &json::Leaf<'_>| match leaf.value.as_str() {
        Some(text) if value.len() >= MIN_LENGTH_AS_PART => has_word(text, value),
        Some(text) => text == value,
        None => value.parse().is_ok_and(|it: serde_json::Value| it == *leaf.value),
    };
    let is_desired_state = |keys: &Vec<&str>| {
        matches!(keys[..], ["metadata", "labels", ..]) || !matches!(keys[..], ["metadata" | "status", ..])
    };
    let leaves = json::leaves(&child.json);
    leaves
        .iter()
        .filter(|leaf| has_value(leaf))
        .map(json::Leaf::keys)
        .filter(is_desired_state)
        .map(|it| it.join("."))
        .collect()
}

fn is_unseen(trace: &Trace) -> bool {
    trace.sample().is_some_and(|sample| sample.latest().verdict.is_stale())
}

fn judge(trace: &Trace, fields: &[ChildField], edited: Time) -> Outcome {
    match (fields.iter().find(|field| !field.has_value_at(trace, trace.now)), trace.is_green()) {
        (Some(ChildField { kind, name, field, value }), true) => {
            let child = name.as_ref().map_or_else(|| format!("its {kind}"), |name| format!("{kind}/{name}"));
            let fact = (trace.now, format!("{child} lacks {value} in {field}, where a new copy has it"));
            let what = format!("it is green after the edit, and {child} lacks {value}");
            Outcome::overdue(what, trace.now - edited, trace.timeline(edited, Some(fact)))
        }
        (Some(_), false) if is_unseen(trace) => Outcome::inconclusive(format!(
            "the operator didn't take up the edit in {}s: if it is only slow, raise --patience",
            (trace.now - edited).as_secs()
        )),
        (Some(_), false) => Outcome::pass(format!(
            "its children lack the edit, and it rightly isn't green: {}",
            trace.verdict()
        )),
        (None, true) => {
            let filled = trace.spans(|time| fields.iter().all(|field| field.has_value_at(trace, time)));
            let done = filled.last().map_or(trace.now, |span| span.start).max(trace.last_green_change());
            Outcome::followed("the edit reached its children", done.saturating_sub(edited), trace)
        }
        (None, false) => {
            Outcome::warn(format!("the edit reached its children, but it is {}", trace.verdict()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    fn fields(value: &str, unedited: &Story, reference: Story) -> Vec<ChildField> {
        fields_of_new_values(&[value.to_owned()], &unedited.clone().until(5.0), &reference.until(5.0))
    }

    fn with_image(story: Story, time: f64, label: &str, image: &str) -> Story {
        story.child(time, label, json!({"spec": {"image": image}}))
    }

    #[test]
    fn a_child_with_a_generated_name_is_matched_by_its_kind() {
        let first = with_image(Story::new(), 1.0, "ReplicaSet/a", "web:1").green(2.0);
        let fields = fields("web:2", &first, with_image(Story::new(), 1.0, "ReplicaSet/b", "web:2"));
        assert_eq!(judge(&first.clone().until(30.0), &fields, at(5.0)).grade, Grade::Fail);
        let followed = with_image(first, 6.0, "ReplicaSet/c", "web:2").until(30.0);
        assert_eq!(judge(&followed, &fields, at(5.0)).grade, Grade::Pass);
    }

    #[test]
    fn a_status_that_admits_to_an_ignored_edit_passes() {
        let first = with_image(Story::new(), 1.0, "Deployment/a", "web:1").green(2.0);
        let fields = fields("web:2", &first, with_image(Story::new(), 1.0, "Deployment/a", "web:2"));
        assert_eq!(judge(&first.red(6.0).until(30.0), &fields, at(5.0)).grade, Grade::Pass);
    }

    #[test]
    fn a_job_that_ran_once_need_not_follow() {
        let done = json!({"spec": {"image": "web:2"}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
        let reference = with_image(Story::new(), 1.0, "Deployment/a", "web:2").child(1.0, "Job/init", done);
        let kinds: Vec<_> = fields("web:2", &Story::new(), reference).into_iter().map(|it| it.kind).collect();
        assert_eq!(kinds, ["Deployment"]);
    }

    #[test]
    fn a_count_is_not_found_in_an_address() {
        let reference = Story::new().child(1.0, "Service/a", json!({"spec": {"clusterIP": "10.0.3.7"}}));
        assert_eq!(fields("3", &Story::new(), reference), []);
    }
}
