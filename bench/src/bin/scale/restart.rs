//! How long an edit waits while a restart works through settled objects.

use crate::{
    Options,
    operator::{Contender, Programs},
    stage::Stage,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target};
use kube::api::Patch;
use serde_json::json;
use std::time::{Duration, Instant};

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let count = options.many.get().div_ceil(2);
    board.heading(format_args!("restart: an edit behind {count} settled objects"));
    let stage = Stage::new(programs, Contender::Operator).await?;
    let operator = stage.populate(count, options).await?;
    stage.settle(count, &operator).await?;
    operator.process.terminate().await?;

    let (began, operator) = (Instant::now(), stage.start_operator().await?);
    // The list is in the order of names, so this one would have its pass last.
    let last = format!("db-{:05}", count - 1);
    let edit = Patch::Merge(json!({"spec": {"parameterGroup": "edited"}}));
    let generation = stage.databases.patch(&last, &Default::default(), &edit).await?.metadata.generation;
    let edited = Instant::now();
    while stage.databases.get(&last).await?.data["status"]["observedGeneration"].as_i64() != generation {
        operator.ensure_running()?;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let waited = edited.elapsed().as_secs_f64();
    stage.settle(count, &operator).await?;
    let detail = format_args!("all had their pass within {:.0?}", began.elapsed());
    board.figure("seconds until the edit shows in status", waited, Target::AtMost(2.0), detail);
    Ok(())
}
