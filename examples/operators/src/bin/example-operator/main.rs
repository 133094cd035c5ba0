//! Prints the examples' CRDs, or runs one of their operators.

use anyhow::Context;
use clap::Parser;
use example_operators::{Kind, setup::Setup};
use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    time::Duration,
};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// The example operators of kube-conditions.
#[derive(Parser)]
enum Command {
    /// Prints all CRDs as YAML.
    Crds,
    /// Runs one operator against $KUBECONFIG, until SIGTERM.
    Run(Run),
}

#[derive(clap::Args)]
struct Run {
    kind: Kind,
    /// The folder for outside state.
    #[arg(long, value_name = "DIR", required_if_eq_any([("kind", "database"), ("kind", "workspace")]))]
    cloud: Option<PathBuf>,
    /// Uses kube's stream-controlled Controller, with the echo filter, wake-ups and child stores.
    #[arg(long)]
    streams: bool,
    /// Watches one namespace rather than all.
    #[arg(long, short)]
    namespace: Option<String>,
    /// Runs a pass about this often even if nothing asks for one [default: 600].
    #[arg(long, value_name = "SECONDS")]
    resync: Option<u64>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crds => print_crds(),
        Command::Run(options) => run(options).await,
    }
}

fn print_crds() -> anyhow::Result<()> {
    for crd in example_operators::crds() {
        write!(std::io::stdout(), "---\n{}", serde_saphyr::to_string(&crd)?)?;
    }
    Ok(())
}

async fn run(options: Run) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let client = kube::Client::try_default().await.context("no cluster to run against: set KUBECONFIG")?;
    let setup = Setup {
        namespace: options.namespace,
        streams: options.streams,
        resync: options.resync.map(Duration::from_secs),
        ..Setup::new(client, options.cloud.unwrap_or_default()).until(stop)
    };
    options.kind.run(setup).await
}
