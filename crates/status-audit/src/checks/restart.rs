//! `restart`: a settled object stays green when the operator is killed and started again.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use super::{Advice, Check};
use crate::{
    Outcome,
    operator::START_UP,
    record::{Time, Trace},
    stage::Stage,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Each upgrade of the operator sets off alerts for all its objects, though nothing is wrong with them.",
    cure: "Don't reset status at start-up, or when a reconcile begins. Write it once, from what was observed.",
};

/// Takes a copy that had settled when the operator was killed, once the operator has been started again.
pub(crate) async fn run(stage: &Stage<'_>, trial: &Trial<'_>, killed: Time) -> Result<Outcome> {
    let started = trial.note("started it again");
    // A correct operator writes nothing for a settled object, so a new copy is needed to see when it is back at work.
    let canary = Trial::prepare(stage, Check::Restart).await?;
    canary.create_sample().await?;
    let deadline = started + START_UP + longest_lease(stage).await? + stage.patience;
    let is_back = canary.wait_until(deadline, |trace| trace.is_visited).await.then(|| stage.recorder.now());
    if let Some(back) = is_back {
        trial.wait_until(back + stage.patience, |trace| !trace.is_green()).await;
    }
    Ok(judge(&trial.trace(), killed, is_back))
}

/// The killed process may hold a Lease, which its successor has to wait out.
async fn longest_lease(stage: &Stage<'_>) -> Result<Duration> {
    let leases = Api::<Lease>::all(stage.cluster.client.clone()).list(&Default::default()).await?;
    let is_api_servers =
        |lease: &Lease| lease.metadata.name.as_ref().is_some_and(|it| it.starts_with("apiserver-"));
    let seconds =
        leases.into_iter().filter(|it| !is_api_servers(it)).filter_map(|it| it.spec?.lease_duration_seconds);
    Ok(Duration::from_secs(seconds.max().unwrap_or(0).unsigned_abs().into()))
}

fn judge(trace: &Trace, killed: Time, back: Option<Time>) -> Outcome {
    let lapse = trace.sample_versions().find(|version| version.at > killed && !version.is_green());
    match (lapse, back) {
        _ if !trace.is_green_at(killed) => {
            Outcome::inconclusive("it wasn't green when the operator was killed")
        }
        (Some(lapse), _) => Outcome::fail(
            format!("after the restart it became {}", lapse.verdict),
            trace.timeline(killed, None),
        ),
        (None, Some(back)) => Outcome::pass(format!(
            "it stayed green; the operator was back at work after {}s",
            (back - killed).as_secs()
        )),
        (None, None) => Outcome::inconclusive(format!(
            "the operator wasn't back at work after {}s: if it is only slow, raise --patience",
            (trace.now - killed).as_secs()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    #[test]
    fn an_operator_that_never_came_back_is_no_pass() {
        assert_eq!(judge(&Story::new().green(1.0).until(90.0), at(5.0), None).grade, Grade::Inconclusive);
    }
}
