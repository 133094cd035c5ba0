//! The Database example on a real API server, beside the same operator tuned by hand.

mod children;
mod cost;
mod growth;
mod operator;
mod readers;
mod restart;
mod stage;
mod storm;
mod strangers;
mod tally;

use benchmarks::Scoreboard;
use clap::{Parser, ValueEnum};
use operator::Programs;
use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

/// Measures the Database example on a real API server, and prints each figure beside its target.
///
/// Exits with 1 if a target is missed. Needs Linux.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all].
    parts: Vec<Part>,
    /// How many objects.
    #[arg(long, default_value = "1000")]
    objects: NonZeroUsize,
    /// How many objects `growth` compares that with.
    #[arg(long, default_value = "10000")]
    many: NonZeroUsize,
    /// How many runs a median is taken over.
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// How long the simulated cloud takes for an apply.
    #[arg(long, default_value = "2000")]
    apply_millis: u64,
    /// Builds nothing, and measures the `baseline`, `database-operator` and `example-operator` in this folder.
    #[arg(long, value_name = "DIR")]
    built: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Requests, CPU and memory from creation to Ready, beside the baseline's.
    Cost,
    /// CPU for one Site with 3,000 children, against one with 300.
    Children,
    /// CPU and memory per object with many objects, and what is left when all are deleted.
    Growth,
    /// Memory for 40 objects that read one Secret of 900 KB.
    Readers,
    /// How long an edit waits during a restart over half of `--many` objects.
    Restart,
    /// Retries and events when all objects fail at once.
    Storm,
    /// Memory beside 200 MB of Secrets and ConfigMaps that no pass names.
    Strangers,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    anyhow::ensure!(
        cfg!(target_os = "linux"),
        "CPU time and memory are read from /proc, so this needs Linux"
    );
    let programs = match &options.built {
        Some(folder) => Programs::in_folder(folder),
        None => Programs::build()?,
    };
    let mut board = Scoreboard::default();
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Cost => cost::measure(&programs, &options, &mut board).await?,
            Part::Children => children::measure(&programs, &options, &mut board).await?,
            Part::Growth => growth::measure(&programs, &options, &mut board).await?,
            Part::Strangers => strangers::measure(&programs, &mut board).await?,
            Part::Readers => readers::measure(&programs, &mut board).await?,
            Part::Restart => restart::measure(&programs, &options, &mut board).await?,
            Part::Storm => storm::measure(&programs, &options, &mut board).await?,
        }
    }
    Ok(board.exit_code())
}
