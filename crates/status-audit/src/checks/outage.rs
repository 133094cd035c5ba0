//! `outage`: it doesn't stay green when all its Pods crash.

use super::{Advice, Check, recovery};
use crate::{
    Grade, Outcome,
    record::{Time, Trace},
    stage::Stage,
    stand_ins::Pods,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Dashboards and alerts show all well during an outage.",
    cure: "Watch the children, and compute readiness from their status in every reconcile, also after it was ready once.",
};

/// Gives the outcomes of `outage` and of `recovery`, which goes on with the same copy.
pub(crate) async fn run(stage: &Stage<'_>, control: &Trace, with_recovery: bool) -> (Outcome, Outcome) {
    let both = |outcome: Outcome| (outcome.clone(), outcome);
    if control.ready_pods(control.now) == 0 {
        return both(Outcome::skipped("it has no Pods that keep running"));
    }
    let trial = match Trial::settled(stage, Check::Outage).await {
        Ok(trial) => trial,
        Err(error) => return both(Err(error).into()),
    };
    let crashed = trial.note("crashed every Pod");
    trial.set_pods(Pods::Crash);
    trial.wait_for_precondition(|trace| down_since(trace, crashed).is_some()).await;
    if let Some(down) = down_since(&trial.trace(), crashed) {
        trial.wait_for(down, |trace| !trace.is_green()).await;
        // It might turn green again, and `helm` needs an outage that lasts.
        trial.outlast_patience(down).await;
    }
    let outage = judge(&trial.trace(), crashed);
    let recovery = match outage.grade {
        Grade::Pass | Grade::Warn if with_recovery => recovery::run(&trial, crashed).await,
        _ => Outcome::inconclusive("status showed no outage to recover from"),
    };
    (outage, recovery)
}

/// Since when no Pod has been ready. An operator may replace the crashed ones, so at times there are none.
fn down_since(trace: &Trace, crashed: Time) -> Option<Time> {
    let first = trace.pods_down().into_iter().find(|span| span.end > crashed)?;
    (trace.ready_pods(trace.now) == 0).then_some(first.start.max(crashed))
}

fn judge(trace: &Trace, crashed: Time) -> Outcome {
    let Some(down) = down_since(trace, crashed).filter(|_| trace.is_green_at(crashed)) else {
        return Outcome::inconclusive("the audit didn't get a green copy's Pods to crash");
    };
    if trace.is_green() {
        let what = if trace.last_green_change() < down { "it stayed green" } else { "it turned green again" };
        return Outcome::overdue(
            format!("{what} with every Pod crashed"),
            trace.now - down,
            trace.timeline(crashed, None),
        );
    }
    Outcome::followed(
        "it stopped being green when its Pods crashed",
        trace.last_green_change().saturating_sub(down),
        trace,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::fixture::{Story, at};

    fn crashed() -> Story {
        Story::new().pod(1.0, "a", "Ready").green(2.0).pod(5.5, "a", "Crashed")
    }

    #[test]
    fn a_late_status_passes_with_its_delay() {
        let outcome = judge(&crashed().red(20.5).until(30.0), at(5.0));
        assert_eq!((outcome.grade, outcome.took), (Grade::Pass, Some(at(15.0))));
    }

    #[test]
    fn a_green_that_comes_back_during_the_outage_fails() {
        assert_eq!(judge(&crashed().red(6.0).green(8.0).until(30.0), at(5.0)).grade, Grade::Fail);
    }

    #[test]
    fn a_pod_that_is_still_ready_excuses_the_green() {
        assert_eq!(judge(&crashed().pod(9.0, "b", "Ready").until(30.0), at(5.0)).grade, Grade::Inconclusive);
    }
}
