//! Retries and events when all objects fail at once.
//!
//! A retry that fails as before sends no request, so the operator runs in this process, where its passes can be timed.

use crate::{
    Options,
    operator::{Contender, Programs},
    stage::{PATIENCE, Stage},
    tally::Tally,
};
use anyhow::{Context, Result};
use benchmarks::{Scoreboard, Target, median, quantile};
use example_operators::{
    database::{Database, Databases},
    setup::OPERATOR,
};
use kube::ResourceExt;
use kube_conditions::{Failure, Operator, Outcome, Pass, Reconciler};
use serde_json::json;
use std::{collections::HashMap, sync::Arc, time::Instant};
use tokio::{sync::watch, time::timeout};

/// The retry that is looked at. Its delay is long enough that a busy server doesn't blur it.
const RETRY: usize = 5;

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let count = options.objects.get();
    for (group, error) in [("denied", "a fresh request id"), ("noisy", "a new error")] {
        let (passes, tally) = run(programs, count, group).await?;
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

/// For each object, the seconds at which its passes began.
type PassTimes = HashMap<String, Vec<f64>>;

/// The Database example, which also notes when each pass begins.
struct Timed {
    databases: Databases,
    start: Instant,
    passes: watch::Sender<PassTimes>,
}

impl Reconciler for Timed {
    type Kind = Database;
    const FINALIZER: Option<&str> = Databases::FINALIZER;

    async fn apply(&self, db: Arc<Database>, pass: &mut Pass<Database>) -> Result<Outcome, Failure> {
        let seconds = self.start.elapsed().as_secs_f64();
        self.passes.send_modify(|passes| passes.entry(db.name_any()).or_default().push(seconds));
        self.databases.apply(db, pass).await
    }
}

/// Runs until each object has been retried often enough. Gives each one's times, and the operator's requests.
async fn run(programs: &Programs, count: usize, group: &str) -> Result<(Vec<Vec<f64>>, Tally)> {
    let stage = Stage::new(programs, Contender::Operator).await?;
    stage.create(count, &json!({"parameterGroup": group})).await?;

    let log = stage.log_from_now()?;
    let (sender, passes) = watch::channel(PassTimes::new());
    let mut changes = passes.clone();
    let all_retried = async move {
        let enough =
            |passes: &PassTimes| passes.len() == count && passes.values().all(|times| times.len() > RETRY);
        drop(changes.wait_for(enough).await);
    };
    let timed =
        Timed { databases: Databases { cloud: stage.cloud()? }, start: Instant::now(), passes: sender };
    let operator = Operator::new(OPERATOR).client(stage.user.client()).reconciler(timed);
    let ended = timeout(PATIENCE, operator.shutdown_on(all_retried).run()).await;
    ended.context("gave up waiting for all objects to be retried")??;

    let times = passes.borrow().values().cloned().collect();
    Ok((times, Tally::of(&stage.requests(&log)?)))
}

/// The largest share of `times` that lies within one second.
fn busiest_second(times: impl Iterator<Item = f64>) -> f64 {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    let within = |(at, start): (usize, &f64)| times[at..].partition_point(|time| *time < start + 1.0);
    times.iter().enumerate().map(within).max().unwrap_or_default() as f64 / times.len() as f64
}
