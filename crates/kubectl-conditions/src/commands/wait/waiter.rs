//! A wait on a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::{
    sync::mpsc,
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use super::{
    Args, cause_finder::CauseFinder, goal::Goal, owners::Owners, progress::Progress, tracker::Tracker,
};
use crate::{
    cluster::{Change, Cluster, Discovery, Feeds, Query, Update},
    select::{Selection, Target, Type, unknown_types, warn_of_groups_down},
    terminal,
};

/// How often to look for a CRD that doesn't exist yet.
const DISCOVERY_PACE: Duration = Duration::from_secs(1);
/// How often to look at the clock: `--settle` and the wait for a replacement end without any event.
const TICK: Duration = Duration::from_millis(100);
/// A failure is reported without its cause if finding that takes longer.
const TIME_FOR_CAUSES: Duration = Duration::from_secs(2);

pub(super) struct Waiter<'a> {
    args: &'a Args,
    selection: Selection,
    cluster: Rc<Cluster>,
    feeds: Feeds,
    pub(super) tracker: Tracker<'a>,
    /// `None` until the cluster has answered.
    finder: Option<CauseFinder>,
    /// Those whose type the cluster doesn't serve yet.
    unresolved: Vec<Target>,
    /// The feeds that have said nothing yet.
    silent: BTreeSet<usize>,
    /// The feeds that can't be read just now, and why.
    troubles: BTreeMap<usize, String>,
    /// When the last trouble ended. Nothing is known of the time before, so it doesn't count towards `--settle`.
    recovered: Option<Instant>,
    /// How many feeds the user may not read.
    left_out: usize,
    owners: Owners,
    /// Changes of a broad selection, by feed. They wait here until all workloads are known that may own them.
    held: Vec<(usize, Vec<Change>)>,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(
        args: &'a Args,
        mut selection: Selection,
        cluster: Rc<Cluster>,
        tracker: Tracker<'a>,
    ) -> Self {
        Self {
            args,
            feeds: Feeds::new(&cluster),
            unresolved: std::mem::take(&mut selection.targets),
            finder: None,
            silent: BTreeSet::new(),
            troubles: BTreeMap::new(),
            recovered: None,
            left_out: 0,
            owners: Owners::default(),
            held: Vec::new(),
            selection,
            cluster,
            tracker,
        }
    }

    /// Returns when nothing blocks, or an object has failed. The caller ends it at `deadline`.
    pub(super) async fn follow(&mut self, deadline: Instant) -> Result<()> {
        let discovery = self.cluster.discover().await?;
        self.resolve(&discovery)?;
        if !self.unresolved.is_empty() || self.feeds.queries.iter().any(|query| query.is_implied) {
            warn_of_groups_down(&discovery);
        }
        if self.args.is_for_delete() {
            self.settle_unserved(&discovery)?;
        }
        self.finder = Some(CauseFinder::new(&self.cluster, Rc::new(discovery), self.args, deadline));
        let mut discoveries = self.keep_discovering();
        let mut progress = Progress::start();
        loop {
            let is_last_look = self.silent.is_empty() && self.args.timeout.is_zero();
            let has_failed = self.tracker.failed().len() > 0;
            if self.silent.is_empty() && !has_failed && !is_last_look {
                let obstacles = self.obstacles();
                if obstacles.is_empty() && self.tracker.blocked().len() == 0 {
                    return Ok(());
                }
                progress.show(&mut self.tracker, obstacles);
            }
            let Some(finder) = &mut self.finder else { return Ok(()) };
            if has_failed || is_last_look {
                if self.tracker.failed().all(|entry| entry.finding.causes.is_empty()) {
                    let limit = if has_failed { TIME_FOR_CAUSES } else { Duration::MAX };
                    _ = timeout(limit, finder.look_now(&mut self.tracker)).await;
                }
                return Ok(());
            }
            tokio::select! {
                update = self.feeds.next() => {
                    self.update(update)?;
                    self.release_held();
                }
                look = finder.next(&self.tracker) => finder.on_result(look, &mut self.tracker),
                Some(discovery) = discoveries.recv(), if !self.unresolved.is_empty() => {
                    let discovery = Rc::new(discovery);
                    finder.discovery = discovery.clone();
                    self.resolve(&discovery)?;
                }
                () = sleep(TICK), if self.tracker.blocked().len() == 0 => {}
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
        let is_beyond_metadata =
            |goal: &Goal| matches!(goal, Goal::Path(path) if !path.is_within("metadata"));
        let needs_content = self.args.goals.iter().any(is_beyond_metadata);
        for target in std::mem::take(&mut self.unresolved) {
            let queries = self.selection.resolve(&target, discovery, &self.cluster)?;
            if queries.is_empty() {
                self.unresolved.push(target);
            }
            for query in queries {
                if needs_content && query.resource.is_secret() {
                    bail!(
                        "this plugin fetches only the metadata of Secrets: for their data, use `kubectl wait`"
                    );
                }
                let needs_content = needs_content || query.needs_content;
                self.silent.insert(self.feeds.add(Query { needs_content, ..query }));
            }
        }
        Ok(())
    }

    /// For `--for delete`. If the kind of a manifest isn't served, its objects were deleted with their CRD. An
    /// unknown type on the command line is more likely a typing error.
    fn settle_unserved(&mut self, discovery: &Discovery) -> Result<()> {
        let types = self.unresolved.iter().map(|target| target.type_.clone());
        unknown_types(&types.filter(|type_| matches!(type_, Type::Word(_))).collect::<Vec<_>>())?;
        self.unresolved.retain(|target| discovery.is_down(target.type_.group()));
        Ok(())
    }

    fn update(&mut self, Update { feed, changes, is_last, .. }: Update) -> Result<()> {
        let query = &self.feeds.queries[feed];
        self.silent.remove(&feed);
        let changes = match changes {
            Ok(changes) => changes,
            Err(error) if !is_last => {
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
        let now = Instant::now();
        if self.troubles.remove(&feed).is_some() {
            self.recovered = Some(now);
        }
        if query.is_implied && !self.args.is_for_delete() {
            self.owners.learn(&changes);
            self.held.push((feed, changes));
        } else {
            self.track(feed, &changes, now);
        }
        Ok(())
    }

    /// Passes on the changes that were held, but for the objects that their workload answers for.
    fn release_held(&mut self) {
        if self.silent.iter().any(|feed| Owners::are_of_group(&self.feeds.queries[*feed].resource.group)) {
            return;
        }
        for (feed, mut changes) in std::mem::take(&mut self.held) {
            changes.retain(|(Change::Applied(item) | Change::Gone(item))| {
                let is_left_to_owner = self.owners.include_controller_of(item);
                if is_left_to_owner {
                    // It may have come just before its owner did.
                    self.tracker.forget(feed, item);
                }
                !is_left_to_owner
            });
            self.track(feed, &changes, Instant::now());
        }
    }

    fn track(&mut self, feed: usize, changes: &[Change], now: Instant) {
        self.tracker.update(feed, &self.feeds.queries[feed], changes, now);
        if let Some(finder) = self.finder.as_mut().filter(|_| !changes.is_empty()) {
            finder.on_change();
        }
    }

    /// What keeps the wait going, apart from the blocked objects: a sentence each.
    pub(super) fn obstacles(&self) -> Vec<String> {
        if self.finder.is_none() {
            return vec!["the cluster has not answered yet".to_owned()];
        }
        let unserved = self.unresolved.iter().map(|Target { type_, names, .. }| match &names[..] {
            [] => format!("the cluster serves no {type_} yet"),
            names => format!("the cluster serves no {type_} yet, so {} can't exist", names.join(", ")),
        });
        let silent = self.silent.iter().map(|feed| {
            let query = &self.feeds.queries[*feed];
            let sentence =
                format!("no answer yet about {}{} {}", query.resource, query.scope(), query.names.join(", "));
            sentence.trim_end().to_owned()
        });
        let mut obstacles: Vec<_> = unserved.chain(self.troubles.values().cloned()).chain(silent).collect();
        if obstacles.is_empty() && self.tracker.blocked().len() == 0 {
            obstacles.extend(self.last_obstacle(Instant::now()));
        }
        obstacles
    }

    /// What may keep the wait going when every object is done.
    fn last_obstacle(&self, now: Instant) -> Option<String> {
        let done_since = self.tracker.last_arrival.max(self.recovered);
        if self.args.is_for_delete() {
            None
        } else if self.tracker.entries().next().is_none() {
            Some(self.nothing_matches())
        } else if self.tracker.has_vacancy(now) {
            Some("an object has just left the selection, and may get a successor".to_owned())
        } else {
            let settle =
                self.args.settle.filter(|settle| done_since.is_some_and(|since| now < since + *settle))?;
            Some(format!("all is done, and has to stay so for {settle:?}"))
        }
    }

    fn nothing_matches(&self) -> String {
        let labels = self.selection.labels.iter().map(|labels| format!("-l {labels}"));
        let words: Vec<_> = self.args.objects.words.iter().cloned().chain(labels).collect();
        let scope = self.feeds.queries.iter().map(|query| query.scope()).max().unwrap_or_default();
        let verb = if self.tracker.has_ever_matched { "matches any more" } else { "ever matched" };
        let words = if words.is_empty() { "any kind".to_owned() } else { words.join(" ") };
        format!("nothing {verb}: {words}{scope}")
    }

    /// What the last look for causes could not read.
    pub(super) fn unseen(&self) -> &[String] {
        self.finder.as_ref().map_or(&[], |finder| &finder.unseen)
    }
}
