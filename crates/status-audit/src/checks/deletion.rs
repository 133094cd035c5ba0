//! `deletion`: it goes when it is deleted.

use anyhow::Result;
use kube::api::DeleteParams;

use super::{Advice, Check};
use crate::{
    Outcome,
    json::{items, text},
    record::{Time, Trace},
    stage::Stage,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "kubectl delete and helm uninstall hang, and so does the deletion of the namespace.",
    cure: "Remove the finalizer once the clean-up is done. Don't wait for children that go only after their owner.",
};

pub(crate) async fn run(stage: &Stage<'_>) -> Result<Outcome> {
    let trial = Trial::settled(stage, Check::Deletion).await?;
    let deleted = trial.note("deleted it");
    trial.delete_sample(&DeleteParams::background()).await?;
    trial.wait_for(deleted, |trace| trace.gone().is_some()).await;
    Ok(judge(&trial.trace(), deleted))
}

fn judge(trace: &Trace, deleted: Time) -> Outcome {
    if let Some(gone) = trace.gone() {
        return Outcome::followed("it went", gone.saturating_sub(deleted), trace);
    }
    let latest = trace.sample_versions().next_back().into_iter();
    let finalizers: Vec<_> =
        latest.flat_map(|it| items(&it.json["metadata"]["finalizers"])).map(text).collect();
    let what = format!("it doesn't go, and is held by {}", finalizers.join(", "));
    Outcome::overdue(what, trace.now - deleted, trace.timeline(deleted, None))
}
