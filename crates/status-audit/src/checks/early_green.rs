//! `early-green`: it isn't green while its Pods can't start.

use anyhow::Result;

use super::{Advice, Check};
use crate::{
    Outcome,
    record::{Time, Trace},
    stage::Stage,
    stand_ins::Pods,
    trial::{MARGIN, Trial},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "A pipeline goes on, and clients connect, before anything runs.",
    cure: "Derive readiness from the children's status, and not from having created them.",
};

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Result<Outcome> {
    if control.pods().is_empty() {
        return Ok(Outcome::skipped("it has no Pods"));
    }
    let trial = Trial::prepare(stage, Check::EarlyGreen).await?;
    trial.set_pods(Pods::NeverStart);
    trial.note("kept all Pods from starting");
    trial.create_sample().await?;
    trial.wait_for_precondition(|trace| first_pod(trace).is_some()).await;
    if let Some(since) = first_pod(&trial.trace()) {
        trial.outlast_patience(since).await;
    }
    Ok(judge(&trial.trace()))
}

fn first_pod(trace: &Trace) -> Option<Time> {
    trace.pods().iter().map(|pod| pod.first().at).min()
}

fn judge(trace: &Trace) -> Outcome {
    let Some(first_pod) = first_pod(trace) else {
        return Outcome::inconclusive("this copy got no Pods");
    };
    let green = trace.spans(|time| trace.is_green_at(time));
    // A status that turned green before there were Pods gets a moment to be corrected after the first one appears.
    if green.iter().any(|span| span.end > first_pod + MARGIN / 2) {
        Outcome::fail("it was green while none of its Pods had started", trace.timeline(trace.start(), None))
    } else if green.is_empty() {
        Outcome::pass("it was never green while its Pods couldn't start")
    } else {
        Outcome::warn("it was green until about when its first Pod appeared, which is enough to end a wait")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Grade, record::fixture::Story};

    #[test]
    fn a_green_that_is_taken_back_late_fails() {
        let story = Story::new().green(1.0).pod(1.1, "a", "Pending").red(5.0);
        assert_eq!(judge(&story.until(30.0)).grade, Grade::Fail);
    }

    #[test]
    fn a_green_from_before_the_pods_is_a_warning() {
        let story = Story::new().green(1.0).pod(1.1, "a", "Pending").red(1.2);
        assert_eq!(judge(&story.until(30.0)).grade, Grade::Warn);
    }

    #[test]
    fn a_copy_without_pods_is_no_pass() {
        assert_eq!(judge(&Story::new().until(30.0)).grade, Grade::Inconclusive);
    }
}
