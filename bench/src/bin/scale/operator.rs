//! Building the operators, and reading what a running one has used.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_conditions_testkit::{Process, User};
use serde::Deserialize;
use std::{
    fmt, fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// The unit of times in `/proc`, on every common architecture.
const MILLIS_PER_TICK: f64 = 10.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Baseline,
    /// The Database example, in a binary of its own.
    Operator,
    /// The same in the binary of all examples, which can serve metrics.
    WithMetrics,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Baseline => "baseline",
            Self::Operator => "Operator",
            Self::WithMetrics => "metrics",
        })
    }
}

pub struct Programs {
    baseline: PathBuf,
    alone: PathBuf,
    example: PathBuf,
}

impl Programs {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            baseline: folder.join("baseline"),
            alone: folder.join("database-operator"),
            example: folder.join("example-operator"),
        }
    }

    /// Release builds of all, with the same dependencies.
    pub fn build() -> Result<Self> {
        #[derive(Deserialize)]
        struct Artifact {
            executable: PathBuf,
        }

        let built = Command::new(env!("CARGO"))
            .args([
                "build",
                "--release",
                "--workspace",
                "--bin=baseline",
                "--bin=database-operator",
                "--bin=example-operator",
            ])
            .arg("--message-format=json-render-diagnostics")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(built.status.success(), "failed to build the operators");
        let messages = String::from_utf8(built.stdout)?;
        let find = |name| {
            let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
            (artifacts.map(|artifact| artifact.executable).find(|path| path.ends_with(name)))
                .with_context(|| format!("cargo built no {name}"))
        };
        Ok(Self {
            baseline: find("baseline")?,
            alone: find("database-operator")?,
            example: find("example-operator")?,
        })
    }

    pub fn crd(&self, contender: Contender) -> Result<CustomResourceDefinition> {
        Ok(match contender {
            Contender::Baseline => {
                serde_json::from_slice(&Command::new(&self.baseline).arg("crds").output()?.stdout)?
            }
            _ => kube_conditions::crd::<example_operators::database::Database>(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu_millis: f64,
    /// The most that was resident at once.
    pub peak_kib: f64,
}

pub struct Operator {
    pub process: Process,
    metrics: Option<SocketAddr>,
}

impl Operator {
    pub fn start(programs: &Programs, contender: Contender, user: &User, cloud: &Path) -> Result<Self> {
        let free_address = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr();
        let metrics = (contender == Contender::WithMetrics).then(free_address).transpose()?;
        let program = match contender {
            Contender::Baseline => &programs.baseline,
            Contender::Operator => &programs.alone,
            Contender::WithMetrics => &programs.example,
        };
        let mut command = user.command(program);
        command
            .env_remove("RUST_LOG")
            .args(["run", "database"])
            .args(metrics.map(|address| format!("--metrics={address}")))
            // The baseline takes its last argument for the folder.
            .arg("--cloud")
            .arg(cloud);
        Ok(Self { process: Process::spawn(&mut command)?, metrics })
    }

    /// The Site example, on `Operator`.
    pub fn start_sites(programs: &Programs, user: &User) -> Result<Self> {
        let process =
            Process::spawn(user.command(&programs.example).env_remove("RUST_LOG").args(["run", "site"]))?;
        Ok(Self { process, metrics: None })
    }

    pub fn ensure_running(&self) -> Result<()> {
        ensure!(self.process.exit_status().is_none(), "the operator ended:\n{}", self.process.output());
        Ok(())
    }

    /// Since it started.
    pub fn usage(&self) -> Result<Usage> {
        self.ensure_running()?;
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", self.process.id()));
        let (stat, status) = (read("stat")?, read("status")?);
        let (_, after_name) = stat.rsplit_once(") ").context("no name in /proc/PID/stat")?;
        let user_and_system = after_name.split(' ').skip(11).take(2);
        let ticks: f64 = user_and_system.map(str::parse::<f64>).sum::<Result<_, _>>()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(Usage { cpu_millis: ticks * MILLIS_PER_TICK, peak_kib: peak.context("no VmHWM")?.trim().parse()? })
    }

    /// The value of one series, given with its labels.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let address = self.metrics.context("the operator serves no metrics")?;
        let client = kube::Client::try_from(kube::Config::new(format!("http://{address}").parse()?))?;
        let text = client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("no series {series}"))?.parse()?)
    }
}
