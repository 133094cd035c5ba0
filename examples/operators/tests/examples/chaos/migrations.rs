//! The Migrations of a run: unsafe operations that are cancelled, time out and are retried.

use super::{
    checks::{self, Check, Violation},
    script::MigrationAction,
    users::{ignoring_absence, put},
};
use crate::scene::{Scene, Test, is_done};
use kube_conditions_testkit::History;
use serde_json::{Value, json};
use std::collections::HashMap;

/// Their scene, and how many retries were asked for under each name.
pub struct Migrations<'a> {
    pub scene: &'a Scene<'a>,
    retries: HashMap<String, usize>,
}

impl<'a> Migrations<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        Self { scene, retries: HashMap::new() }
    }

    pub async fn act(&mut self, name: &str, action: &MigrationAction) -> Test {
        ignoring_absence(match action {
            MigrationAction::Put(spec) => put(self.scene, name, spec).await,
            MigrationAction::Delete => self.scene.delete(name).await,
            MigrationAction::Retry => {
                let retries = self.retries.entry(name.into()).or_default();
                *retries += 1;
                let annotations = json!({"kube-conditions/retry": retries.to_string()});
                self.scene.patch(name, json!({"metadata": {"annotations": annotations}})).await
            }
        })
    }

    /// What has not come to hold yet, and what no later event can put right.
    pub async fn violations(&self) -> Test<(Vec<Violation>, Vec<Violation>)> {
        let calls = self.scene.call_log()?;
        let history = self.scene.recorder.history().await?;
        let mut past = repeated_steps(&calls, &runs_of(&history), &self.retries);
        for object in history.objects() {
            let finding = checks::lint_finding(object.versions());
            past.extend(finding.map(|what| Check::NoLintFinding.broken(object.versions()[0].name(), what)));
        }
        let unsettled = checks::live(&history).into_iter().filter(|it| {
            let needs_a_person =
                it.condition("Stalled")["reason"] == "OutcomeUnknown" && it.is_current("Stalled");
            !is_done(it) && !needs_a_person
        });
        Ok((unsettled.map(|it| Check::EndState.broken(it.name(), it.to_string())).collect(), past))
    }
}

/// For each operation's id, the uid and the generation that it was for.
fn runs_of(history: &History) -> HashMap<String, String> {
    let records = history.versions().iter().map(|version| &version.status()["operation"]);
    let run = |it: &Value| Some((it["id"].as_str()?.into(), format!("{} {}", it["uid"], it["generation"])));
    records.filter_map(run).collect()
}

/// Each retry that a person asks for may repeat one step: the one whose outcome was unknown.
fn repeated_steps(
    calls: &[Value],
    runs: &HashMap<String, String>,
    retries: &HashMap<String, usize>,
) -> Vec<Violation> {
    let mut retries = retries.clone();
    let mut seen = Vec::new();
    let mut found = Vec::new();
    for call in calls {
        let [name, id, step] = ["name", "id", "phase"].map(|key| call[key].as_str().unwrap_or_default());
        let Some(run) = runs.get(id) else {
            found.push(Check::NoCallWithoutRecord.broken(name, call.to_string()));
            continue;
        };
        match (seen.contains(&(run, step)), retries.get_mut(name)) {
            (false, _) => seen.push((run, step)),
            (true, Some(left @ 1..)) => *left -= 1,
            (true, _) => found.push(Check::NoUnsafeStepTwice.broken(name, call.to_string())),
        }
    }
    found
}

#[test]
fn a_step_that_runs_again_is_caught_under_any_id_unless_a_retry_was_asked_for() {
    let runs =
        [("1", "first"), ("2", "first"), ("3", "second")].map(|(id, run)| (id.into(), run.into())).into();
    let caught = |ids: &[&str], retries| {
        let calls: Vec<_> = ids.iter().map(|id| json!({"name": "m", "id": id, "phase": "0"})).collect();
        repeated_steps(&calls, &runs, &[("m".into(), retries)].into()).len()
    };
    assert_eq!([caught(&["1", "3"], 0), caught(&["1", "1"], 0), caught(&["1", "2"], 0)], [0, 1, 1]);
    assert_eq!([caught(&["1", "1"], 1), caught(&["1", "1", "1"], 1)], [0, 1]);
}
