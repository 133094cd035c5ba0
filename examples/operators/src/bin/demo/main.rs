//! Plays the examples' stories on a throwaway control plane.

mod changes;
mod screen;
mod stage;
mod stories;

use anyhow::{Context, Result, bail};
use clap::Parser;
use example_operators::{Kind, setup::Setup};
use futures::FutureExt;
use kube_conditions_testkit::{ControlPlane, Program};
use std::{io, process::ExitCode, time::Duration};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    task::JoinSet,
};

/// Long enough for OpenTofu to save its state, which matters little here: the state goes too.
const GRACE: Duration = Duration::from_secs(2);

/// Plays the stories of the example operators on a throwaway control plane.
#[derive(Parser)]
struct Options {
    /// Leaves the control plane and the operators running until Ctrl-C, and prints the kubeconfig.
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(run(&options));
    // A plain drop would wait for a download that was under way at Ctrl-C.
    runtime.shutdown_background();
    match ended {
        Err(error)
            if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(ExitCode::SUCCESS)
        }
        ended => ended,
    }
}

async fn run(options: &Options) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let signalled = async move {
        tokio::select! {
            _ = interrupt.recv() => ExitCode::from(130),
            _ = terminate.recv() => ExitCode::from(143),
        }
    };
    let signalled = signalled.shared();
    let plane = tokio::select! {
        plane = start() => plane?,
        code = signalled.clone() => return Ok(code),
    };

    // Beside the kubeconfig, the folder goes with the control plane however this process ends.
    let cloud = plane.kubeconfig().with_file_name("cloud");
    let (stop, stopped) = oneshot::channel::<()>();
    let setup = Setup::new(plane.client(), cloud).until(stopped.map(drop));
    let mut operators = JoinSet::new();
    for kind in [Kind::Database, Kind::Broker, Kind::Image, Kind::Gate, Kind::Migration, Kind::Site] {
        operators.spawn(kind.run(as_operator(&plane, kind, &setup).await?));
    }
    let mut ended = tokio::select! {
        played = stories::play(&plane) => played.map(|()| ExitCode::SUCCESS),
        error = first_to_stop(&mut operators) => error,
        code = signalled.clone() => return Ok(code),
    };
    if options.keep && ended.is_ok() {
        ended = tokio::select! {
            error = keep(&plane, &setup, &mut operators) => error,
            _ = signalled => ended,
        };
    }
    drop(stop);
    tokio::time::timeout(GRACE, operators.join_all()).await.ok();
    ended
}

async fn start() -> Result<ControlPlane> {
    screen::note("Starting a throwaway etcd and kube-apiserver on loopback.")?;
    let plane = ControlPlane::start().await?;
    for crd in example_operators::crds() {
        plane.install_crd(&crd).await?;
    }
    Ok(plane)
}

/// `setup` for a ServiceAccount that has the rights of this kind's operator, and no more.
async fn as_operator(plane: &ControlPlane, kind: Kind, setup: &Setup) -> Result<Setup> {
    Ok(Setup { client: plane.user("operator", kind.rights()).await?.client(), ..setup.clone() })
}

async fn keep(plane: &ControlPlane, setup: &Setup, operators: &mut JoinSet<Result<()>>) -> Result<ExitCode> {
    screen::title("The control plane and the operators run until Ctrl-C")?;
    screen::command(&format!("export KUBECONFIG={}", plane.kubeconfig().display()))?;
    screen::note(&format!("The simulated cloud is in {}", setup.cloud.display()))?;
    match Program::TOFU.find().await {
        Ok(_) => {
            operators.spawn(Kind::Workspace.run(as_operator(plane, Kind::Workspace, setup).await?));
            screen::note("Running: Database, Workspace, Broker, Image, Gate, Migration and Site.")?;
        }
        Err(error) => screen::note(&format!(
            "Running: Database, Broker, Image, Gate, Migration and Site. No Workspace: {error}"
        ))?,
    }
    first_to_stop(operators).await
}

async fn first_to_stop(operators: &mut JoinSet<Result<()>>) -> Result<ExitCode> {
    operators.join_next().await.transpose()?.transpose().context("an operator failed")?;
    bail!("an operator stopped")
}
