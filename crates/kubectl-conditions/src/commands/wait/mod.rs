//! `wait`: until every object is done, one has failed, or the time is up.

mod cause_finder;
mod exemption;
mod finding;
mod goal;
mod grace;
mod jsonpath;
mod judge;
mod owners;
mod parents;
mod progress;
mod report;
mod tracker;
mod waiter;

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout_at};

use self::{
    finding::{Finding, SharedRecords},
    goal::Goal,
    judge::Judge,
    report::report,
    tracker::Tracker,
    waiter::Waiter,
};
use crate::{
    Exit,
    cluster::{Cluster, Connection},
    duration, logs,
    select::{Objects, Selection, switch},
    survey::Survey,
    terminal::{self, Format},
};

/// The time that `--timeout 0` has for its one look.
const ONE_LOOK: Duration = Duration::from_secs(30);
const NOTHING_IN_FILES: &str = "the files name no object to wait for";

/// Wait until objects are healthy, and stop at once if one fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions wait database/orders --timeout 20m
  kubectl conditions wait -f manifests/ --accept-suspended
  kubectl conditions wait -l app=web --fail-on degraded --settle 30s
  kubectl conditions wait pod/web --for jsonpath='{.status.phase}'=Running
  kubectl conditions wait job/migrate --for delete

Exit codes: 0 done, 1 an object failed, 2 an error, 3 timed out.")]
#[command(mut_arg("all", switch))]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// All objects of the type, which is also what a type alone means
    #[arg(long)]
    all: bool,
    /// What to wait for: healthy, create, delete, condition=TYPE[=STATUS] or jsonpath={PATH}[=VALUE]. If it is
    /// repeated, all must hold
    #[arg(id = "goal", long = "for", value_name = "GOAL", default_value = "healthy")]
    goals: Vec<Goal>,
    /// The time for the whole command, such as 30s or 1h; 0 looks once, and a negative one is a week
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = timeout, allow_hyphen_values = true)]
    timeout: Duration,
    /// The objects must stay done for this long
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, conflicts_with = "local")]
    settle: Option<Duration>,
    /// The health that ends the wait with exit code 1. With degraded, a cause counts too, once it has lasted 30s or
    /// is plainly lasting, as three crashes are
    #[arg(long, value_name = "HEALTH", default_value = "failed", ignore_case = true)]
    fail_on: FailOn,
    /// Count paused and suspended objects as done
    #[arg(long)]
    accept_suspended: bool,
    /// Count objects without a status as done: of these kinds, or of any but the built-in workloads
    #[arg(long, value_name = "KIND", num_args = 0.., require_equals = true, value_delimiter = ',')]
    accept_no_status: Option<Vec<String>>,
    /// Count objects whose status says nothing readable as done
    #[arg(long)]
    accept_unknown: bool,
    /// Count these objects as done once they exist, whatever their health (repeatable)
    #[arg(long, value_name = "TYPE[/NAME]", value_delimiter = ',')]
    skip: Vec<String>,
    #[command(flatten)]
    logs: logs::Flags,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum FailOn {
    Failed,
    Degraded,
}

/// As in `kubectl wait`, a negative timeout is a week.
fn timeout(text: &str) -> Result<Duration, String> {
    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
    match text.strip_prefix('-') {
        Some(size) => duration::parse(size).map(|size| if size.is_zero() { size } else { WEEK }),
        None => duration::parse(text),
    }
}

impl Args {
    fn is_for_delete(&self) -> bool {
        self.goals.iter().any(|goal| matches!(goal, Goal::Delete))
    }

    fn check(&self) -> Result<()> {
        if self.is_for_delete() && !self.goals.iter().all(|goal| matches!(goal, Goal::Delete)) {
            bail!("an object that is deleted meets no other goal: give --for delete alone");
        }
        match self.settle.filter(|settle| !settle.is_zero()) {
            Some(_) if self.is_for_delete() => bail!("a deletion is final: leave --settle out"),
            Some(settle) if settle >= self.timeout => {
                bail!("--settle {settle:?} needs a --timeout that is longer")
            }
            _ => {}
        }
        if self.all && self.objects.has_names() {
            bail!("give either names or --all, not both");
        }
        Ok(())
    }
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let deadline = Instant::now() + if args.timeout.is_zero() { ONE_LOOK } else { args.timeout };
    args.check()?;
    let judge = Judge { args, connection };
    if args.objects.local {
        return in_files(judge);
    }
    let mut selection = Selection::to_follow(&args.objects, connection)?;
    if selection.has_generated_names {
        bail!("an object with generateName can't be waited for by file: name it, or select it with -l");
    }
    if selection.targets.is_empty() {
        bail!(NOTHING_IN_FILES);
    }
    let tracker = Tracker::new(judge, std::mem::take(&mut selection.hooks));
    let mut waiter = Waiter::new(args, selection, Cluster::connect(connection)?, tracker);
    // The deadline cuts a request short too, and what was last known is reported.
    let obstacles = match timeout_at(deadline, waiter.follow(deadline)).await {
        Ok(Err(error)) => return Err(error),
        Ok(Ok(())) | Err(_) => waiter.obstacles(),
    };
    if waiter.tracker.blocked().len() + waiter.tracker.failed().len() > 0 {
        waiter.unseen().iter().for_each(terminal::warn);
    }
    let after = if args.timeout.is_zero() { "one look".to_owned() } else { format!("{:?}", args.timeout) };
    let exit = report(&waiter.tracker, &obstacles, &format!("timed out after {after}"), args.output);
    if args.logs.are_unset()
        && waiter.tracker.failed().chain(waiter.tracker.blocked()).any(|it| it.finding.lacks_log)
    {
        terminal::note(logs::HINT);
    }
    Ok(exit)
}

fn in_files(judge: Judge<'_>) -> Result<Exit> {
    let Judge { args, connection } = judge;
    let mut tracker = Tracker::new(judge, HashSet::new());
    let mut keys = Vec::new();
    let mut survey = Survey::of_files(&args.objects, connection, |item, position| {
        let generation = item.object.generation();
        let key = tracker.add_fixed(item, Instant::now());
        keys.extend(position.map(|position| (key, position, generation)));
    })?;
    survey.gaps.check(true)?;
    if !tracker.has_ever_matched {
        bail!(NOTHING_IN_FILES);
    }
    survey.roots.iter_mut().for_each(|root| root.is_named = true);
    survey.read_log_files(&args.objects, &args.logs);
    let diagnosis = survey.diagnose();
    let mut records = SharedRecords::default();
    // Files may hold several versions of an object, and the walk took only the first.
    for (key, position, generation) in
        keys.iter().filter(|(_, at, _)| diagnosis.walk.index.canonical(*at) == *at)
    {
        tracker.explain(
            key,
            diagnosis.id(*position),
            *generation,
            Finding::new(&diagnosis, *position, &mut records),
            Instant::now(),
        );
    }
    Ok(report(&tracker, &[], "not done, and a file doesn't change", args.output))
}
