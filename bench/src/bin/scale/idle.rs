//! What passes over settled objects write.

use crate::{
    Options,
    operator::{Contender, Extras, Operator, Programs},
    stage::{Stage, wait_until},
    tally::Tally,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target};

const RESYNC_SECONDS: u64 = 10;
/// A pass that sends nothing leaves no other trace.
const UNCHANGED_PASSES: &str = r#"operator_database_status_writes_total{result="skipped"}"#;

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let count = options.objects.get();
    board.heading(format_args!("idle: {count} settled objects"));
    for contender in [Contender::Operator, Contender::Plain] {
        let stage = Stage::new(programs, contender).await?;
        let mut report = |occasion, log, passes: f64| -> Result<()> {
            let tally = Tally::of(&stage.requests(&log)?);
            let name = format!("status writes on a {occasion}, {contender}");
            let detail = format_args!(
                "in {passes} passes, with {} other requests",
                tally.requests - tally.status_writes
            );
            board.figure(&name, tally.status_writes, Target::AtMost(0.0), detail);
            Ok(())
        };

        let extras = Extras { metrics: true, resync_seconds: Some(RESYNC_SECONDS) };
        let operator = stage.populate(count, options, extras).await?;
        wait_until("all objects to be Ready", &operator, async || stage.are_ready(count).await).await?;
        let (log, before) = (stage.log_from_now()?, unchanged_passes(&operator).await);
        report("resync", log, wait_for_passes(&operator, before + 2.0 * count as f64).await? - before)?;

        let log = stage.log_from_now()?;
        operator.process.terminate().await?;
        let operator = stage.start_operator(Extras { resync_seconds: None, ..extras }).await?;
        stage.settle(count, &operator).await?;
        report("restart", log, wait_for_passes(&operator, count as f64).await?)?;
    }
    Ok(())
}

/// The series is absent until the first.
async fn unchanged_passes(operator: &Operator) -> f64 {
    operator.metric(UNCHANGED_PASSES).await.unwrap_or_default()
}

async fn wait_for_passes(operator: &Operator, total: f64) -> Result<f64> {
    wait_until(
        "passes that change nothing",
        operator,
        async || Ok(unchanged_passes(operator).await >= total),
    )
    .await?;
    operator.metric(UNCHANGED_PASSES).await
}
