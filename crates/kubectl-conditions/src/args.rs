//! The command line. Flags are a compatibility promise.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{cluster::Connection, commands::wait::Goal};

const OVERVIEW: &str = "\
Examples:
  # What is broken, anywhere?
  kubectl conditions get -A --unhealthy
  # Why, and will it fix itself?
  kubectl conditions explain deploy/web
  # Wait for a release, and stop at once if it fails
  kubectl conditions wait -f manifests/

Exit codes:
  0  done; for get, whatever the health
  1  wait: an object failed. lint: a finding of severity error
  2  wrong usage, unreadable input, or the cluster refused or can't be reached
  3  wait: timed out";

/// See, wait for, lint and export the status of anything in a cluster
#[derive(Parser)]
#[command(name = "kubectl-conditions", bin_name = "kubectl conditions", version, after_help = OVERVIEW)]
#[command(args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the health of objects, one row each
    #[command(after_help = "\
Examples:
  kubectl conditions get deploy,sts -n shop
  kubectl conditions get -A --unhealthy
  kubectl conditions get --local -f dump.json -o jsonl")]
    Get(Get),

    /// Say in plain words how an object is doing
    #[command(after_help = "\
Examples:
  kubectl conditions explain database/orders
  kubectl conditions explain --local -f orders.yaml")]
    Explain(Objects),

    /// Show an object with all that it owns, and mark the cause of trouble
    #[command(after_help = "\
Examples:
  kubectl conditions tree deploy/web
  kubectl conditions tree broker/events --watch")]
    Tree(Tree),

    /// Wait until objects are healthy, and stop at once if one fails
    #[command(after_help = "\
Examples:
  kubectl conditions wait database/orders --timeout 20m
  kubectl conditions wait -f manifests/ --accept-suspended
  kubectl conditions wait pods -l app=web --fail-on degraded
  kubectl conditions wait job/migrate --for delete

Exit codes: 0 done, 1 an object failed, 2 an error, 3 timed out.")]
    Wait(Wait),

    /// Print a line for each transition, until interrupted
    #[command(after_help = "\
Examples:
  kubectl conditions watch database/orders
  kubectl conditions watch deploy,pods -l app=web")]
    Watch(Objects),

    /// Find faults in the status of objects, and in CRDs
    #[command(after_help = "\
Examples:
  kubectl conditions lint databases -A
  kubectl conditions lint databases --watch 1m
  kubectl conditions lint --local -f crds/

Exits 1 on a finding of severity error.")]
    Lint(Lint),

    /// Print health checks for Argo CD or Flux
    #[command(
        subcommand,
        after_help = "\
Examples:
  kubectl conditions export argocd
  kubectl conditions export flux --local -f crds.yaml"
    )]
    Export(Export),

    /// Make the operator leave objects alone
    #[command(after_help = "Example:\n  kubectl conditions pause database/orders")]
    Pause(Objects),

    /// Undo a pause
    #[command(after_help = "Example:\n  kubectl conditions resume database/orders")]
    Resume(Objects),

    /// Ask the operator for an attempt now
    #[command(after_help = "Example:\n  kubectl conditions retry database/orders")]
    Retry(Objects),

    /// Print a shell's completion script for kubectl-conditions
    #[command(after_help = "\
Examples:
  source <(kubectl-conditions completion bash)

  # For `kubectl conditions <TAB>`, in any shell, put a link on your PATH:
  ln -s \"$(command -v kubectl-conditions)\" ~/.local/bin/kubectl_complete-conditions")]
    Completion { shell: clap_complete::Shell },
}

/// Which objects a command is about.
#[derive(Args, Default)]
pub(crate) struct Objects {
    /// TYPE, TYPE/NAME, TYPE NAME… or TYPE,TYPE, as with kubectl
    #[arg(value_name = "OBJECTS")]
    pub(crate) words: Vec<String>,
    /// A file or folder that names the objects, or - for standard input (repeatable)
    #[arg(short, long = "filename", value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    pub(crate) files: Vec<PathBuf>,
    /// Read the folders of -f recursively
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
    /// Read the objects in the files themselves, without a cluster
    #[arg(long, requires = "files")]
    pub(crate) local: bool,
    /// Only objects with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

impl Objects {
    /// All objects of one type that the selector matches.
    pub(crate) fn with_type(&self, type_: &str) -> Self {
        Self { words: vec![type_.to_owned()], selector: self.selector.clone(), ..Self::default() }
    }

    pub(crate) fn selector(&self) -> Option<&str> {
        self.selector.as_deref().filter(|selector| !selector.trim().is_empty())
    }
}

#[derive(Args)]
pub(crate) struct Get {
    #[command(flatten)]
    pub(crate) objects: Objects,
    /// Hide the healthy objects
    #[arg(long)]
    pub(crate) unhealthy: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,
}

#[derive(Args)]
pub(crate) struct Tree {
    #[command(flatten)]
    pub(crate) objects: Objects,
    /// Keep the tree live, until its root is gone
    #[arg(short, long, conflicts_with = "local")]
    pub(crate) watch: bool,
}

#[derive(Args)]
pub(crate) struct Wait {
    #[command(flatten)]
    pub(crate) objects: Objects,
    /// What to wait for: healthy, delete or condition=TYPE[=STATUS]
    #[arg(long = "for", value_name = "GOAL", default_value = "healthy")]
    pub(crate) goal: Goal,
    /// The time for the whole command, such as 30s or 1h; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub(crate) timeout: Duration,
    /// The health that ends the wait with exit code 1
    #[arg(long, value_name = "HEALTH", default_value = "failed", ignore_case = true)]
    pub(crate) fail_on: FailOn,
    /// Count paused and suspended objects as done
    #[arg(long)]
    pub(crate) accept_suspended: bool,
    /// Count objects without a status as done: of these kinds, or of any but the built-in workloads
    #[arg(long, value_name = "KIND", num_args = 0.., require_equals = true, value_delimiter = ',')]
    pub(crate) accept_no_status: Option<Vec<String>>,
    /// Count objects whose status says nothing readable as done
    #[arg(long)]
    pub(crate) accept_unknown: bool,
}

#[derive(Args)]
pub(crate) struct Lint {
    #[command(flatten)]
    pub(crate) objects: Objects,
    /// Also record the objects for this long, such as 30s, and judge their histories
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "local")]
    pub(crate) watch: Option<Duration>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,
}

#[derive(Subcommand)]
pub(crate) enum Export {
    /// Lua health checks, as a patch for the ConfigMap argocd-cm
    #[command(after_help = "\
Name CRDs or the types that they define. With no name, every CRD that has the annotation kube-conditions/types is exported.

Examples:
  kubectl conditions export argocd databases > health.yaml
  kubectl patch configmap argocd-cm -n argocd --patch-file health.yaml")]
    Argocd(Objects),
    /// CEL health checks, for the spec of a Kustomization
    #[command(after_help = "\
Name CRDs or the types that they define. With no name, every CRD that has the annotation kube-conditions/types is exported.

Examples:
  kubectl conditions export flux crd/databases.example.com
  kubectl conditions export flux --local -f crds.yaml")]
    Flux(Objects),
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
    Jsonl,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailOn {
    Failed,
    Degraded,
}

/// A duration as Go spells it, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let parsed = match (text.parse(), text.parse::<kube::core::Duration>()) {
        (Ok(seconds), _) => Duration::from_secs(seconds),
        (_, Ok(parsed)) if !parsed.is_negative() && !text.is_empty() => parsed.into(),
        _ => return Err("expected a duration such as 30s, 5m or 1h30m".into()),
    };
    // Adding a longer one to the clock would overflow.
    Ok(parsed.min(CENTURY))
}
