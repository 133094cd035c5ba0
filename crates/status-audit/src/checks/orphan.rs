//! `orphan`: its children stay when it is deleted with `--cascade=orphan`.

use anyhow::Result;
use kube::api::DeleteParams;

use super::{Advice, Check};
use crate::{
    Outcome,
    record::{Object, Time, Trace},
    stage::Stage,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Whoever asks to keep the workload, as in a migration to another operator, loses it and its data.",
    cure: "Leave children to the garbage collector, or delete only those that the object still owns. Put no owner \
           reference back once it has a deletionTimestamp.",
};

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Result<Outcome> {
    if !control.live_children().any(is_lasting) {
        return Ok(Outcome::skipped("it owns no lasting object"));
    }
    let trial = Trial::settled(stage, Check::Orphan).await?;
    let deleted = trial.note("deleted it with --cascade=orphan");
    trial.delete_sample(&DeleteParams::orphan()).await?;
    trial.wait_for_precondition(|trace| trace.gone().is_some() || first_loss(trace, deleted).is_some()).await;
    if let Some(gone) = trial.trace().gone() {
        trial.wait_until(gone + stage.patience, |trace| first_loss(trace, deleted).is_some()).await;
    }
    Ok(judge(&trial.trace(), deleted))
}

/// Kubernetes itself deletes a Job that has a time to live.
fn is_lasting(child: &Object) -> bool {
    child.latest().json["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// A child from before the deletion that has gone or is going, and since when.
fn first_loss(trace: &Trace, deleted: Time) -> Option<(Time, &Object)> {
    let had = trace
        .children()
        .filter(|it| is_lasting(it) && it.at(deleted).is_some_and(|then| !then.is_deleting()));
    let went = |child: &Object| child.versions().find(|it| it.is_deleting()).map(|it| it.at).or(child.gone);
    had.filter_map(|child| Some((went(child)?, child))).min_by_key(|(at, _)| *at)
}

fn judge(trace: &Trace, deleted: Time) -> Outcome {
    match (first_loss(trace, deleted), trace.gone()) {
        (Some((at, child)), _) => {
            let fact = format!("{} was deleted", child.label());
            Outcome::fail(
                format!("{fact} in spite of --cascade=orphan"),
                trace.timeline(deleted, [(at, fact)]),
            )
        }
        (None, Some(_)) => Outcome::pass("its children stayed"),
        (None, None) => Outcome::inconclusive("it didn't go"),
    }
}
