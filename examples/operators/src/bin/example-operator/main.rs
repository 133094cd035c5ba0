//! Prints the examples' CRDs, or runs one of their operators.

mod lease;
mod metrics;

use anyhow::Context;
use clap::Parser;
use example_operators::{Kind, setup::Setup};
use std::{
    io::{IsTerminal, Write},
    net::SocketAddr,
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
    #[arg(long, value_name = "DIR", required_if_eq_any([("kind", "database"), ("kind", "workspace"), ("kind", "migration")]))]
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
    /// Serves /metrics at this address, such as 127.0.0.1:9090.
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<SocketAddr>,
    /// Leaves out the series that have an object's name as a label.
    #[arg(long, requires = "metrics")]
    no_object_metrics: bool,
    /// Works only while it holds this Lease, and exits with an error if it loses it. The Lease is
    /// in --namespace, or else in the kubeconfig's.
    #[arg(long, value_name = "NAME")]
    lease: Option<String>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crds => print_crds(),
        // On the main thread, the controller would have to be woken from a worker for each event.
        Command::Run(options) => tokio::spawn(run(options)).await?,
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
    // Below this level kube logs the server's refusals whole, and one may quote a Secret.
    let filter = filter.add_directive("kube_client=info".parse()?);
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
    let registry = match options.metrics {
        Some(address) => Some(metrics::serve(address).await?),
        None => None,
    };
    let setup = Setup {
        registry,
        object_metrics: !options.no_object_metrics,
        namespace: options.namespace,
        streams: options.streams,
        resync: options.resync.map(Duration::from_secs),
        ..Setup::new(client, options.cloud.unwrap_or_default()).until(stop)
    };
    let work = options.kind.run(setup.clone());
    match options.lease {
        Some(name) => lease::lead(&setup, &name, work).await,
        None => work.await,
    }
}
