//! Prints the examples' CRDs, or runs one of their operators.

use anyhow::Context;
use clap::Parser;
use example_operators::{
    Kind,
    setup::{Lease, Mode, Setup},
};
use std::{
    io::{IsTerminal, Write},
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};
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
    /// For route: the controllerName of the GatewayClasses to answer for, such as example.com/a.
    #[arg(long, value_name = "NAME", required_if_eq("kind", "route"))]
    controller_name: Option<String>,
    /// Runs under kube's plain Controller, in place of the library's Operator.
    #[arg(long, conflicts_with = "streams")]
    plain: bool,
    /// Runs under kube's stream-controlled Controller, with the echo filter and wake-ups.
    #[arg(long)]
    streams: bool,
    /// Watches one namespace rather than all.
    #[arg(long, short)]
    namespace: Option<String>,
    /// Runs a pass about this often even if nothing asks for one [default: 600].
    #[arg(long, value_name = "SECONDS")]
    resync: Option<u64>,
    /// Serves /metrics, /healthz and /readyz at this address, such as 127.0.0.1:9090.
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<SocketAddr>,
    /// Leaves out the series that have an object's name as a label.
    #[arg(long, requires = "metrics")]
    no_object_metrics: bool,
    /// Names the Lease, without which it does no work. Give each kind that runs at the same time its own.
    /// It is in --namespace, or else in the kubeconfig's [default: after the operator].
    #[arg(long, value_name = "NAME")]
    lease: Option<String>,
    /// Works at once, with no Lease.
    #[arg(long, conflicts_with = "lease")]
    no_lease: bool,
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
    // Below this level kube logs the server's refusals whole, and one may quote a Secret.
    let filter = filter.add_directive("kube_client=info".parse()?);
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    let client = kube::Client::try_default().await.context("no cluster to run against: set KUBECONFIG")?;
    let setup = Setup {
        mode: if options.plain {
            Mode::Plain
        } else if options.streams {
            Mode::Streams
        } else {
            Mode::Operator
        },
        controller_name: options.controller_name.unwrap_or_default(),
        namespace: options.namespace,
        resync: options.resync.map(Duration::from_secs),
        lease: match options.lease {
            Some(name) => Lease::Named(name),
            None if options.no_lease => Lease::None,
            None => Lease::Default,
        },
        address: options.metrics,
        object_metrics: !options.no_object_metrics,
        ..Setup::new(client, options.cloud.unwrap_or_default())
    };
    options.kind.run(setup).await
}
