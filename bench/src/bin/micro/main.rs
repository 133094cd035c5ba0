//! Micro-benchmarks: an unchanged pass, and the redaction of large errors.

mod pass;
mod redaction;
mod settled;

use benchmarks::Scoreboard;
use clap::{Parser, ValueEnum};
use std::process::ExitCode;

/// Times the library without the network, and prints each figure beside its target.
///
/// Exits with 1 if a target is missed.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all].
    parts: Vec<Part>,
    /// The size of the large error, which is compared with one of a tenth of that.
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u16).range(1..))]
    megabytes: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The library's part of a pass that changes nothing, against parsing the object.
    Pass,
    /// How the time for redacting an error grows with its size, and with that of the secrets.
    Redaction,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    anyhow::ensure!(!cfg!(debug_assertions), "a debug build's times say nothing: run this with --release");
    let (settled, mut board) = (settled::Settled::new().await?, Scoreboard::default());
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Pass => pass::measure(&settled, &mut board).await?,
            Part::Redaction => {
                redaction::measure(&settled, usize::from(options.megabytes) * 1_000_000, &mut board).await?
            }
        }
    }
    Ok(board.exit_code())
}
