//! Whether an object costs more among many, and whether it leaves anything behind.

use crate::{
    Options,
    operator::{Contender, Operator, Programs, Usage},
    stage::Stage,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target, median};
use std::time::Duration;

const TRACKED: &str = "operator_database_tracked_objects";
/// The reporter sweeps every 5 s.
const SWEEP: Duration = Duration::from_secs(6);

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let (few, many) = (options.objects.get(), options.many.get());
    let mut among_few = Vec::new();
    for _ in 0..options.runs.get() {
        among_few.push(settled(programs, options, few).await?.2);
    }
    let (stage, operator, among_many) = settled(programs, options, many).await?;

    board.heading(format_args!("growth, with metrics: {many} objects against {few}"));
    let mut compare = |name, unit, read: fn(&Usage) -> f64| {
        let (large, small) =
            (read(&among_many) / many as f64, median(among_few.iter().map(read)) / few as f64);
        board.figure(
            name,
            large / small,
            Target::AtMost(1.0),
            format_args!("{large:.2} / {small:.2} {unit}"),
        );
    };
    compare("CPU per object", "ms", |usage| usage.cpu_millis);
    compare("peak memory per object", "KiB", |usage| usage.peak_kib);

    let before = operator.metric(TRACKED).await?;
    stage.delete(many, &operator).await?;
    tokio::time::sleep(SWEEP).await;
    let (left, detail) = (operator.metric(TRACKED).await?, format_args!("{before} before"));
    board.figure("objects tracked after deleting all", left, Target::AtMost(0.0), detail);
    Ok(())
}

async fn settled<'a>(
    programs: &'a Programs,
    options: &Options,
    count: usize,
) -> Result<(Stage<'a>, Operator, Usage)> {
    let stage = Stage::new(programs, Contender::WithMetrics).await?;
    let operator = stage.populate(count, options).await?;
    stage.settle(count, &operator).await?;
    let usage = operator.usage()?;
    eprintln!("{count:>9} objects: {} ms, {} KiB", usage.cpu_millis, usage.peak_kib);
    Ok((stage, operator, usage))
}
