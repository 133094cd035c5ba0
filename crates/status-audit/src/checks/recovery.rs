//! `recovery`: after an outage, it turns green again.

use super::Advice;
use crate::{
    Outcome,
    record::{Time, Trace},
    stand_ins::Pods,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Alerts go on firing after the outage is over, until people learn to ignore them.",
    cure: "Compute status from the children in every reconcile, and treat no failure that can pass as final.",
};

/// Goes on with the copy whose Pods were crashed at `crashed`.
pub(super) async fn run(trial: &Trial<'_>, crashed: Time) -> Outcome {
    let mended = trial.note("mended the Pods");
    trial.set_pods(Pods::Work);
    if trial.wait_for_precondition(|trace| is_up(trace, crashed)).await {
        trial.wait_for(trial.trace().now, Trace::is_green).await;
    }
    judge(&trial.trace(), crashed, mended)
}

fn is_up(trace: &Trace, crashed: Time) -> bool {
    trace.ready_pods(trace.now) >= trace.ready_pods(crashed) && trace.unready_workload().is_none()
}

fn judge(trace: &Trace, crashed: Time, mended: Time) -> Outcome {
    if !is_up(trace, crashed) {
        return Outcome::inconclusive("its Pods didn't all come back, so it may rightly stay unwell");
    }
    let pods = trace.pods().into_iter().filter(|pod| pod.gone.is_none());
    let up = pods.map(|pod| pod.latest().at).max().unwrap_or(mended);
    if trace.is_green() {
        return Outcome::followed(
            "it turned green again",
            trace.last_green_change().saturating_sub(up),
            trace,
        );
    }
    let what = format!("its Pods are ready again, and it is still {}", trace.verdict());
    Outcome::overdue(what, trace.now - up, trace.timeline(mended, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    #[test]
    fn a_failed_pod_that_nobody_replaces_excuses_the_status() {
        let story = Story::new().pod(1.0, "a", "Ready").green(2.0).pod(5.5, "a", "Failed").red(6.0);
        assert_eq!(judge(&story.clone().until(60.0), at(5.0), at(30.0)).grade, Grade::Inconclusive);
        assert_eq!(judge(&story.pod(31.0, "b", "Ready").until(60.0), at(5.0), at(30.0)).grade, Grade::Fail);
    }
}
