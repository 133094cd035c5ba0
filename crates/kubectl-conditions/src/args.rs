//! The command line. Each command declares its own flags and help, in its module. Flags are a compatibility promise.

use clap::{Parser, Subcommand};

use crate::{
    cluster::Connection,
    commands::{annotate, complete, explain, export, get, lint, tree, wait, watch, why},
    rules,
};

const OVERVIEW: &str = "\
Examples:
  # What is broken, anywhere, and why?
  kubectl conditions why -A
  # How is this object doing, and will it fix itself?
  kubectl conditions explain deploy/web
  # Wait for a release, and stop at once if it fails
  kubectl conditions wait -f manifests/

Exit codes:
  0  done; for get and why, whatever the health
  1  wait: an object failed. lint: a finding of severity error. --exit-code: something is unwell.
     resume: an object stays paused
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
    pub(crate) rules: rules::Flags,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    Get(get::Args),
    Why(why::Args),
    Explain(explain::Args),
    Tree(tree::Args),
    Wait(wait::Args),
    Watch(watch::Args),
    Lint(lint::Args),
    #[command(subcommand)]
    Export(export::Export),
    #[command(flatten)]
    Annotate(annotate::Action),
    Completion(complete::Args),
}
