//! Retries and events when all objects fail at once.
//!
//! Each object names a Secret of its own, so that each of its passes shows in the audit log.

use crate::{
    Options,
    operator::{Contender, Extras, Programs},
    stage::{Stage, in_a_burst, wait_until},
    tally::Tally,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target, median, quantile};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube_conditions_testkit::AuditEntry;
use serde_json::json;
use std::collections::HashMap;

/// The retry that is looked at. Its delay is long enough that a busy server doesn't blur it.
const RETRY: usize = 5;

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let count = options.objects.get();
    for (group, error) in [("denied", "a fresh request id"), ("noisy", "a new error")] {
        let requests = run(programs, count, group).await?;
        let (passes, tally) = (passes(&requests), Tally::of(&requests));
        board.heading(format_args!("storm: {count} objects fail at once, with {error} each time"));

        let delays = || passes.iter().map(|times| times[RETRY] - times[RETRY - 1]);
        let (short, long) = (quantile(delays(), 0.05), quantile(delays(), 0.95));
        let (name, spread) =
            (format!("spread of delay {RETRY} / its median"), (long - short) / median(delays()));
        board.figure(
            &name,
            spread,
            Target::AtLeast(0.25),
            format_args!("90% from {short:.1} to {long:.1} s"),
        );
        let [first, later] = [0, RETRY].map(|pass| busiest_second(passes.iter().map(|times| times[pass])));
        let (name, detail) = (
            format!("share of retry {RETRY} in its busiest second"),
            format_args!("{first:.2} for the first pass"),
        );
        board.figure(&name, later, Target::AtMost(0.25), detail);

        let most_passes = quantile(passes.iter().map(|times| times.len() as f64), 1.0);
        let limit = Target::AtMost(if group == "denied" { 1.0 } else { most_passes });
        let detail = format_args!("in up to {most_passes} passes");
        board.figure("events, most for one object", tally.most_events, limit, detail);
        board.figure("status writes, most for one object", tally.most_status_writes, limit, "");
    }
    Ok(())
}

async fn run(programs: &Programs, count: usize, group: &str) -> Result<Vec<AuditEntry>> {
    let stage = Stage::new(programs, Contender::Operator).await?;
    let secrets = Api::<Secret>::default_namespaced(stage.plane.client());
    in_a_burst(count, async |name| {
        let secret = json!({"metadata": {"name": name}, "stringData": {"password": "correct horse"}});
        Ok(secrets.create(&Default::default(), &serde_json::from_value(secret)?).await.map(drop)?)
    })
    .await?;
    stage.create(count, |name| json!({"parameterGroup": group, "passwordSecret": name})).await?;

    let log = stage.log_from_now()?;
    let operator = stage.start_operator(Extras::default()).await?;
    let retried = async || {
        Ok(passes(&stage.requests(&log)?).iter().filter(|times| times.len() > RETRY).count() == count)
    };
    wait_until("all objects to be retried", &operator, retried).await?;
    stage.requests(&log)
}

/// For each object, when its passes began, in seconds.
fn passes(requests: &[AuditEntry]) -> Vec<Vec<f64>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for read in requests.iter().filter(|request| request.resource() == Some("secrets")) {
        by_name.entry(read.name()).or_default().push(read.time().as_duration().as_secs_f64());
    }
    by_name.into_values().collect()
}

/// The largest share of `times` that lies within one second.
fn busiest_second(times: impl Iterator<Item = f64>) -> f64 {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    let within = |(at, start): (usize, &f64)| times[at..].partition_point(|time| *time < start + 1.0);
    times.iter().enumerate().map(within).max().unwrap_or_default() as f64 / times.len() as f64
}
