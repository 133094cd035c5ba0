//! What it costs to take objects from creation to Ready, beside the baseline.

use crate::{
    Options,
    operator::{Contender, Programs, Usage},
    stage::Stage,
    tally::Tally,
};
use Contender::{Baseline, Operator};
use anyhow::Result;
use benchmarks::{Scoreboard, Target, median, quantile};

struct Run {
    contender: Contender,
    usage: Usage,
    tally: Tally,
}

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let mut runs = Vec::new();
    let mut order = [Baseline, Operator];
    for _ in 0..options.runs.get() {
        for &contender in &order {
            runs.push(run(programs, options, contender).await?);
        }
        order.rotate_left(1);
    }
    report(&runs, options, board);
    Ok(())
}

async fn run(programs: &Programs, options: &Options, contender: Contender) -> Result<Run> {
    let (stage, count) = (Stage::new(programs, contender).await?, options.objects.get());
    let operator = stage.populate(count, options).await?;
    stage.settle(count, &operator).await?;
    let (usage, tally) = (operator.usage()?, Tally::of(&stage.requests(&stage.plane.audit_log())?));
    eprintln!(
        "{contender:>9}: {} ms, {} KiB, {} requests ({} status writes), {} events",
        usage.cpu_millis, usage.peak_kib, tally.requests, tally.status_writes, tally.events
    );
    Ok(Run { contender, usage, tally })
}

fn report(runs: &[Run], options: &Options, board: &mut Scoreboard) {
    let of = |contender, read: fn(&Run) -> f64| {
        runs.iter().filter(move |run| run.contender == contender).map(read)
    };
    let Options { objects, apply_millis, runs: pairs, .. } = options;
    let per_object = |read| [Operator, Baseline].map(|who| median(of(who, read)) / objects.get() as f64);
    board.heading(format_args!("cost: {objects} objects, applyMillis {apply_millis}, median of {pairs}"));

    let most = quantile(of(Operator, |run| run.tally.most_status_writes), 1.0);
    let [ours, theirs] = per_object(|run| run.tally.status_writes);
    let detail = format_args!("mean {ours:.2}, baseline {theirs:.2}");
    board.figure("status writes, most for one object", most, Target::AtMost(2.0), detail);
    let [ours, theirs] = per_object(|run| run.tally.requests);
    let detail = format_args!("baseline {theirs:.2}");
    board.figure("requests besides events, per object", ours, Target::AtMost(4.0), detail);

    let mut compare = |name, target, unit, read| {
        let [ours, theirs] = per_object(read);
        board.figure(name, ours / theirs, target, format_args!("{ours:.2} / {theirs:.2}{unit} per object"));
    };
    compare("requests with events / baseline's", Target::None, "", |run| {
        run.tally.requests + run.tally.events
    });
    compare("CPU / baseline's", Target::AtMost(1.0), " ms", |run| run.usage.cpu_millis);
    compare("peak memory / baseline's", Target::AtMost(1.0), " KiB", |run| run.usage.peak_kib);
}
