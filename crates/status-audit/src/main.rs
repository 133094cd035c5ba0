//! `status-audit`: find out whether an operator's status tells the truth.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use kubectl_conditions::shared::{RuleFlags, clean};
use status_audit::Audit;
use tokio::signal::unix::{SignalKind, signal};

const OVERVIEW: &str = "\
Examples:
  status-audit --crds config/crd --sample config/samples/site.yaml -- ./bin/manager
  status-audit --sample deployment.yaml

Exit codes:
  0  no check failed
  1  a check failed
  2  wrong usage, or the operator didn't start or exited";

/// Find out whether an operator's status tells the truth
///
/// It starts a throwaway control plane, runs the operator there, makes trouble for copies of the sample, and compares
/// what their status says with what is so. It never touches your cluster.
#[derive(Parser)]
#[command(version, after_help = OVERVIEW)]
struct Cli {
    #[command(flatten)]
    audit: Audit,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Also write the report to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    rules: RuleFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Cli::parse()).await.unwrap_or_else(|error| {
        // It may quote a file, the server or the operator's log.
        let lines: Vec<_> = format!("{error:#}").lines().map(|line| clean(line).into_owned()).collect();
        _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
        ExitCode::from(2)
    })
}

async fn run(cli: Cli) -> Result<ExitCode> {
    if let Some(file) = &cli.junit {
        let has_folder = std::path::absolute(file)?.parent().is_some_and(|folder| folder.is_dir());
        ensure!(
            has_folder && !file.is_dir(),
            "--junit {}: that is no file in a folder that exists",
            file.display()
        );
    }
    let audit = Audit { rules: cli.rules.paths(), show_progress: true, ..cli.audit };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the audit stops its processes and removes its files.
    let report = tokio::select! {
        report = audit.run() => report?,
        _ = interrupt.recv() => return Ok(ExitCode::from(130)),
        _ = terminate.recv() => return Ok(ExitCode::from(143)),
    };

    let text = match cli.output {
        Format::Text => report.for_terminal(),
        Format::Jsonl => report.jsonl(),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written.context("can't write the report")?,
    }
    if let Some(file) = &cli.junit {
        std::fs::write(file, report.junit()).with_context(|| format!("can't write {}", file.display()))?;
    }
    Ok(ExitCode::from(u8::from(report.has_failure())))
}
