//! What it costs to take objects from creation to Ready, beside the baseline.

use crate::{
    Options,
    operator::{Contender, Extras, Programs, Usage},
    stage::Stage,
    tally::Tally,
};
use Contender::{Baseline, Operator, Plain, Streams};
use anyhow::Result;
use benchmarks::{Scoreboard, Target, median, quantile};

struct Run {
    contender: Contender,
    usage: Usage,
    tally: Tally,
}

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let mut runs = Vec::new();
    let mut order = Vec::from_iter([Baseline].into_iter().chain(contenders(options)));
    for _ in 0..options.runs.get() {
        for &contender in &order {
            runs.push(run(programs, options, contender).await?);
        }
        order.rotate_left(1);
    }
    report(&runs, options, board);
    Ok(())
}

fn contenders(options: &Options) -> Vec<Contender> {
    if options.own_controller { vec![Operator, Streams, Plain] } else { vec![Operator] }
}

async fn run(programs: &Programs, options: &Options, contender: Contender) -> Result<Run> {
    let (stage, count) = (Stage::new(programs, contender).await?, options.objects.get());
    let operator = stage.populate(count, options, Extras::default()).await?;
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
    let Options { objects, arrival, apply_millis, .. } = options;
    let per_object = |contender, read| median(of(contender, read)) / objects.get() as f64;
    for contender in contenders(options) {
        let writes = if contender == Plain { 3.0 } else { 2.0 };
        board.heading(format_args!(
            "cost, {contender}: {objects} objects, {arrival:?}, applyMillis {apply_millis}, median of {}",
            options.runs
        ));
        let most = quantile(of(contender, |run| run.tally.most_status_writes), 1.0);
        let means = [contender, Baseline].map(|who| per_object(who, |run| run.tally.status_writes));
        let detail = format_args!("mean {:.2}, baseline {:.2}", means[0], means[1]);
        board.figure("status writes, most for one object", most, Target::AtMost(writes), detail);

        let if_operator = |target| if contender == Operator { target } else { Target::None };
        let requests = per_object(contender, |run| run.tally.requests);
        board.figure(
            "requests besides events, per object",
            requests,
            if_operator(Target::AtMost(4.0)),
            format_args!(""),
        );
        let mut compare = |name, target, unit, read: fn(&Run) -> f64| {
            let [ours, theirs] = [contender, Baseline].map(|who| per_object(who, read));
            let detail = format_args!("{ours:.2} / {theirs:.2}{unit} per object");
            board.figure(name, ours / theirs, if_operator(target), detail);
        };
        compare("requests besides events / baseline's", Target::Below(1.0), "", |run| run.tally.requests);
        compare("requests with events / baseline's", Target::None, "", |run| {
            run.tally.requests + run.tally.events
        });
        compare("CPU / baseline's", Target::AtMost(1.0), " ms", |run| run.usage.cpu_millis);
        compare("peak memory / baseline's", Target::AtMost(1.0), " KiB", |run| run.usage.peak_kib);
    }
}
