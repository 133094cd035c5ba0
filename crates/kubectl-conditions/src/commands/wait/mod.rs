//! `wait`: until every object is done, one has failed, or the time is up.

mod goal;
mod progress;
mod tracker;

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Result, bail};
use tokio::{
    sync::mpsc,
    task::spawn_local,
    time::{Instant, sleep, timeout_at},
};

use self::{
    goal::{Goal, Judge, Standing},
    progress::Progress,
    tracker::Tracker,
};
use crate::{
    Exit,
    cluster::{Cluster, Connection, Discovery, Feeds, Update},
    duration,
    select::{Files, Objects, Selection, Target, Type, unknown_types, warn_of_groups_down},
    terminal,
};

/// How often to look for a CRD that doesn't exist yet.
const DISCOVERY_PACE: Duration = Duration::from_secs(1);
/// The time that `--timeout 0` has for its one look.
const ONE_LOOK: Duration = Duration::from_secs(30);

/// Wait until objects are healthy, and stop at once if one fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions wait database/orders --timeout 20m
  kubectl conditions wait -f manifests/ --accept-suspended
  kubectl conditions wait pods -l app=web --fail-on degraded
  kubectl conditions wait job/migrate --for delete

Exit codes: 0 done, 1 an object failed, 2 an error, 3 timed out.")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// What to wait for: healthy, delete or condition=TYPE[=STATUS]
    #[arg(long = "for", value_name = "GOAL", default_value = "healthy")]
    goal: Goal,
    /// The time for the whole command, such as 30s or 1h; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    /// The health that ends the wait with exit code 1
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
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum FailOn {
    Failed,
    Degraded,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let deadline = Instant::now() + if args.timeout.is_zero() { ONE_LOOK } else { args.timeout };
    let mut tracker = Tracker::new(Judge { args, connection });
    if args.objects.local {
        Files::new(&args.objects, connection)?.read_items(|item| {
            tracker.add_fixed(&item);
            Ok(())
        })?;
        if !tracker.has_ever_matched {
            bail!(NOTHING_IN_FILES);
        }
        return Ok(report(&tracker, &blocked(&tracker), "not done, and a file doesn't change"));
    }

    let mut selection = Selection::new(&args.objects, connection)?.merged();
    if selection.has_generated_names {
        bail!("an object with generateName can't be waited for by file: name it, or select it with -l");
    }
    if selection.targets.is_empty() {
        bail!(NOTHING_IN_FILES);
    }
    let cluster = Cluster::connect(connection)?;
    let mut waiter = Waiter {
        args,
        feeds: Feeds::new(&cluster),
        unresolved: std::mem::take(&mut selection.targets),
        has_discovered: false,
        troubles: BTreeMap::new(),
        left_out: 0,
        selection,
        cluster,
        tracker,
    };
    // The deadline cuts a request short too, and what was last known is reported.
    if let Ok(ended) = timeout_at(deadline, waiter.follow()).await {
        ended?;
    }
    let after = if args.timeout.is_zero() { "one look".to_owned() } else { format!("{:?}", args.timeout) };
    Ok(report(&waiter.tracker, &waiter.blockers(), &format!("timed out after {after}")))
}

const NOTHING_IN_FILES: &str = "the files name no object to wait for";

struct Waiter<'a> {
    args: &'a Args,
    selection: Selection,
    cluster: Rc<Cluster>,
    feeds: Feeds,
    tracker: Tracker<'a>,
    /// Those whose type the cluster doesn't serve yet.
    unresolved: Vec<Target>,
    has_discovered: bool,
    /// The feeds that can't be read just now, and why.
    troubles: BTreeMap<usize, String>,
    /// How many feeds the user may not read.
    left_out: usize,
}

impl Waiter<'_> {
    /// Returns when nothing blocks, or an object has failed.
    async fn follow(&mut self) -> Result<()> {
        let discovery = self.cluster.discover().await?;
        self.resolve(&discovery)?;
        self.has_discovered = true;
        if !self.unresolved.is_empty() || self.feeds.queries.iter().any(|query| query.is_implied) {
            warn_of_groups_down(&discovery);
        }
        if self.args.goal == Goal::Delete {
            self.settle_unserved(&discovery)?;
        }
        let mut discoveries = self.keep_discovering();
        let mut progress = Progress::start();
        loop {
            let blockers = self.blockers();
            let has_looked = (0..self.feeds.queries.len())
                .all(|feed| self.tracker.has_answered(feed) || self.troubles.contains_key(&feed));
            let has_failed =
                self.tracker.entries().any(|entry| matches!(entry.standing, Standing::Failed(_)));
            if has_failed || blockers.is_empty() || (has_looked && self.args.timeout.is_zero()) {
                return Ok(());
            }
            if has_looked {
                progress.show(&blockers);
            }
            tokio::select! {
                update = self.feeds.next() => self.update(update)?,
                Some(discovery) = discoveries.recv(), if !self.unresolved.is_empty() => self.resolve(&discovery)?,
                // A vacancy ends without any event.
                () = sleep(Duration::from_millis(500)) => {}
            }
        }
    }

    /// Discovers again for as long as the answers are taken.
    fn keep_discovering(&self) -> mpsc::Receiver<Discovery> {
        let (sender, receiver) = mpsc::channel(1);
        let cluster = self.cluster.clone();
        if !self.unresolved.is_empty() {
            spawn_local(async move {
                while let Ok(slot) = sender.reserve().await {
                    sleep(DISCOVERY_PACE).await;
                    if let Ok(discovery) = cluster.discover().await {
                        slot.send(discovery);
                    }
                }
            });
        }
        receiver
    }

    fn resolve(&mut self, discovery: &Discovery) -> Result<()> {
        for target in std::mem::take(&mut self.unresolved) {
            match self.selection.resolve(&target, discovery, &self.cluster)? {
                queries if queries.is_empty() => self.unresolved.push(target),
                queries => queries.into_iter().for_each(|query| _ = self.feeds.add(query)),
            }
        }
        Ok(())
    }

    /// A manifest's objects went with their CRD. An unknown word is more likely a typing error.
    fn settle_unserved(&mut self, discovery: &Discovery) -> Result<()> {
        let types = self.unresolved.iter().map(|target| target.type_.clone());
        unknown_types(&types.filter(|type_| matches!(type_, Type::Word(_))).collect::<Vec<_>>())?;
        self.unresolved.retain(|target| discovery.is_down(target.type_.group()));
        Ok(())
    }

    fn update(&mut self, Update { feed, changes, .. }: Update) -> Result<()> {
        let query = &self.feeds.queries[feed];
        let changes = match changes {
            Ok(changes) => changes,
            Err(error) if error.is_transient() => {
                self.troubles.insert(feed, error.to_string());
                return Ok(());
            }
            // A kind that came with a category was not asked for by name.
            Err(error)
                if error.concerns_one_kind()
                    && query.is_implied
                    && self.left_out + 1 < self.feeds.queries.len() =>
            {
                self.left_out += 1;
                terminal::warn(format_args!("{error}. That kind is left out"));
                Vec::new()
            }
            Err(error) => return Err(error.into()),
        };
        self.troubles.remove(&feed);
        self.tracker.update(feed, query, &changes, Instant::now());
        Ok(())
    }

    /// All that keeps the wait going, a sentence each.
    fn blockers(&self) -> Vec<String> {
        if !self.has_discovered {
            return vec!["the cluster has not answered yet".to_owned()];
        }
        let mut blockers = blocked(&self.tracker);
        blockers.extend(self.unresolved.iter().map(|Target { type_, names, .. }| {
            let names = if names.is_empty() {
                String::new()
            } else {
                format!(", so {} can't exist", names.join(", "))
            };
            format!("the cluster serves no {type_} yet{names}")
        }));
        for (feed, query) in self.feeds.queries.iter().enumerate() {
            if let Some(trouble) = self.troubles.get(&feed) {
                blockers.push(trouble.clone());
            } else if !self.tracker.has_answered(feed) {
                blockers.push(
                    format!(
                        "no answer yet about {}{} {}",
                        query.resource,
                        query.scope(),
                        query.names.join(", ")
                    )
                    .trim_end()
                    .to_owned(),
                );
            }
        }
        if blockers.is_empty() && self.args.goal != Goal::Delete {
            if self.tracker.entries().next().is_none() {
                blockers.push(self.nothing_matches());
            } else if self.tracker.has_vacancy(Instant::now()) {
                blockers.push("an object has just left the selection, and may get a successor".to_owned());
            }
        }
        blockers
    }

    fn nothing_matches(&self) -> String {
        let labels = self.selection.labels.iter().map(|labels| format!("-l {labels}"));
        let words: Vec<_> = self.args.objects.words.iter().cloned().chain(labels).collect();
        let scope = self.feeds.queries.iter().map(|query| query.scope()).max().unwrap_or_default();
        let verb = if self.tracker.has_ever_matched { "matches any more" } else { "ever matched" };
        format!("nothing {verb}: {}{scope}", words.join(" "))
    }
}

fn blocked(tracker: &Tracker<'_>) -> Vec<String> {
    sentences(tracker, |standing| matches!(standing, Standing::Blocked(_)))
}

fn sentences(tracker: &Tracker<'_>, wanted: impl Fn(&Standing) -> bool) -> Vec<String> {
    let entries = tracker.entries().filter(|entry| wanted(&entry.standing));
    entries
        .map(|entry| {
            let (Standing::Done(text) | Standing::Blocked(text) | Standing::Failed(text)) = &entry.standing;
            format!("{} {text}", entry.label)
        })
        .collect()
}

fn report(tracker: &Tracker<'_>, blockers: &[String], time_is_up: &str) -> Exit {
    let failed = sentences(tracker, |standing| matches!(standing, Standing::Failed(_)));
    if !failed.is_empty() {
        failed.iter().for_each(terminal::error);
        return Exit::Failed;
    }
    if !blockers.is_empty() {
        terminal::error(format_args!("{time_is_up}. What blocks:"));
        blockers.iter().for_each(|blocker| terminal::note(format_args!("  {blocker}")));
        return Exit::TimedOut;
    }
    // The exit code is the result, whether or not anybody still reads this.
    _ = sentences(tracker, |_| true).iter().try_for_each(|done| terminal::print(&format!("{done}\n")));
    Exit::Done
}
