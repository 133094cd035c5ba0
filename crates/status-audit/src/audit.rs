//! An audit's options, and its run from the files to the report.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube_conditions_testkit::ControlPlane;
use kubectl_conditions::shared::{Rules, parse_duration};

use crate::{
    Check, Edit, Report,
    manifests::Manifests,
    schedule::{self, Selection},
    stage::Stage,
};

/// What to audit, and how. The fields are the flags of the program.
#[derive(clap::Args, Clone, Debug)]
pub struct Audit {
    /// A file or folder with the operator's CRDs (repeatable)
    #[arg(long, value_name = "PATH")]
    pub crds: Vec<PathBuf>,
    /// A file with one object. Each check gets a copy in a namespace of its own
    #[arg(long, value_name = "FILE")]
    pub sample: PathBuf,
    /// A file or folder with what the sample needs beside it, such as a Secret (repeatable)
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// A change that should reach the children, such as spec.image=web:2 (repeatable). By default, another tag for
    /// each image in the sample
    #[arg(long = "edit", value_name = "PATH=VALUE")]
    pub edits: Vec<Edit>,
    /// How long status may take to follow
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = parse_duration)]
    pub patience: Duration,
    /// Run only these checks
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',')]
    pub only: Vec<Check>,
    /// Leave these checks out
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',', hide_possible_values = true)]
    pub skip: Vec<Check>,
    /// The operator and its arguments. It gets KUBECONFIG. Leave it out for a built-in kind
    #[arg(last = true)]
    pub command: Vec<OsString>,
    /// Files of health rules, in the plugin's format
    #[arg(skip)]
    pub rules: Vec<PathBuf>,
    /// Whether to show progress, if standard error is a terminal
    #[arg(skip)]
    pub show_progress: bool,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            crds: Vec::new(),
            sample: PathBuf::new(),
            with: Vec::new(),
            edits: Vec::new(),
            patience: Duration::from_secs(20),
            only: Vec::new(),
            skip: Vec::new(),
            command: Vec::new(),
            rules: Vec::new(),
            show_progress: false,
        }
    }
}

impl Audit {
    /// Runs the checks on a control plane of their own. All that it starts is gone when it ends or is dropped.
    ///
    /// # Errors
    ///
    /// The files or options are wrong, a server can't be started, or the operator doesn't start or exits. A check that
    /// fails is no error.
    pub async fn run(&self) -> Result<Report> {
        let prepared = self.prepare()?;
        prepared.progress.set_message("starting a control plane");
        let mut plane = ControlPlane::start().await?;
        // The garbage collector looks for new kinds only every 30 seconds, so they have to be there before it is.
        prepared.manifests.install_crds(&plane).await?;
        plane.start_controller_manager().await?;
        self.run_prepared(&plane, prepared).await
    }

    /// As [`run`](Self::run), on a plane that several audits may share, if each operator keeps to its own objects.
    ///
    /// The plane must have got the CRDs, and after them its
    /// [controller manager](ControlPlane::start_controller_manager). The audit's namespaces stay.
    pub async fn run_on(&self, plane: &ControlPlane) -> Result<Report> {
        self.run_prepared(plane, self.prepare()?).await
    }

    /// Finds all the mistakes that take no server to find.
    fn prepare(&self) -> Result<Prepared> {
        ensure!(self.patience >= Duration::from_secs(1), "--patience must be at least 1s");
        let selection = Selection::new(&self.only, &self.skip)?;
        let manifests = Manifests::read(&self.sample, &self.crds, &self.with)?;
        ensure!(
            manifests.crd_of_sample().is_none() || !self.command.is_empty(),
            "{} is no built-in kind: give its operator's command after --",
            manifests.kind.kind
        );
        for edit in &self.edits {
            let edited =
                Edit::apply_all([edit], &manifests.sample).context("--edit doesn't fit the sample")?;
            ensure!(edited != manifests.sample, "--edit {edit} changes nothing: the sample has that value");
        }
        // A verdict holds the name of its rule as a `&'static str`.
        let rules = Box::leak(Box::new(Rules::read(self.rules.clone())?));
        let progress = if self.show_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        progress.set_style(ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")?);
        progress.enable_steady_tick(Duration::from_millis(200));
        Ok(Prepared { selection, manifests, rules, progress: progress.with_finish(ProgressFinish::AndClear) })
    }

    async fn run_prepared(&self, plane: &ControlPlane, prepared: Prepared) -> Result<Report> {
        let Prepared { selection, manifests, rules, progress } = prepared;
        progress.set_message("starting the operator");
        let stage = Stage::set_up(self, plane, manifests, rules).await?;
        let outcomes = tokio::select! {
            outcomes = schedule::run(&stage, &selection, &progress) => outcomes,
            exit = stage.operator_exits() => Err(exit),
        };
        let secrets = stage.secrets();
        let outcomes = outcomes.map_err(|error| anyhow::anyhow!(secrets.redact(&format!("{error:#}"))))?;
        Ok(Report::new(stage.manifests.label(), outcomes, &secrets))
    }
}

struct Prepared {
    selection: Selection,
    manifests: Manifests,
    rules: &'static Rules,
    progress: ProgressBar,
}
