//! `unseen-edit`: it isn't green after an edit that the operator hasn't seen.

use anyhow::Result;

use super::Advice;
use crate::{
    Outcome,
    record::Trace,
    trial::{Edited, Trial},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "A wait that follows an apply ends at once, on the status of the spec before.",
    cure: "Write status.observedGeneration: the metadata.generation that the reconcile read.",
};

/// Takes a settled copy, once the operator is stopped.
pub(crate) async fn run(trial: &Trial<'_>) -> Result<Outcome> {
    trial.note("killed the operator");
    let edited = trial.edit().await?;
    Ok(judge(&trial.trace(), edited))
}

/// Only the version that the edit made counts, since nobody can have seen the edit by then.
fn judge(trace: &Trace, Edited { at, generation }: Edited) -> Outcome {
    let Some(generation) = generation else {
        return Outcome::skipped("the edit made no new generation: give one of the spec with --edit");
    };
    match trace.sample_versions().find(|version| version.json["metadata"]["generation"] == generation) {
        Some(version) if version.is_green() => {
            let fact = (version.at, format!("it is at generation {generation}, which no operator has seen"));
            Outcome::fail(
                "it is green for an edit that the operator hasn't seen",
                trace.timeline(at, Some(fact)),
            )
        }
        Some(_) if trace.is_green_at(at) => Outcome::pass("it stopped being green with the edit"),
        _ => Outcome::inconclusive("it wasn't green before the edit"),
    }
}
