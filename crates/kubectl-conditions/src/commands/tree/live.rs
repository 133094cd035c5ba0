//! `tree --watch`.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    time::Duration,
};

use anyhow::Result;
use console::Term;
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::draw::Trees;
use crate::{
    Exit,
    cause::{Id, Root, Scope, Snapshot},
    cluster::{Change, Discovery, Gatherer, Live, Query},
    item::{Identity, Item},
    select::Remote,
    survey::Survey,
    terminal,
};

const FRAME_PACE: Duration = Duration::from_millis(250);
/// How often to look for new kinds, and to read again what links lead to beyond the roots' namespaces.
const REFRESH_PACE: Duration = Duration::from_secs(15);

/// The trees' objects as they are now. Each is a snapshot of its own, so that a frame only joins them.
#[derive(Default)]
pub(super) struct Objects {
    all: BTreeMap<Identity, Snapshot>,
    /// With whether the user named it.
    roots: BTreeMap<Identity, (Id, bool)>,
    /// The roots that no feed has reported yet.
    unconfirmed: HashSet<Identity>,
    gone: Vec<Id>,
}

impl Objects {
    pub(super) fn add_root(&mut self, item: &Item, is_named: bool) {
        self.roots.insert(item.identity(), (Id::of(&item.object), is_named));
        self.store(item);
        self.unconfirmed.insert(item.identity());
    }

    fn store(&mut self, item: &Item) {
        let mut snapshot = Snapshot::default();
        snapshot.add(item, Timestamp::now());
        self.all.insert(item.identity(), snapshot);
    }

    fn apply(&mut self, change: &Change) {
        let (Change::Applied(item) | Change::Gone(item)) = change;
        let identity = item.identity();
        let is_root =
            self.roots.get(&identity).is_some_and(|(id, _)| id.uid() == item.object.uid().unwrap_or(""));
        if is_root {
            self.unconfirmed.remove(&identity);
        }
        match change {
            Change::Applied(_) => self.store(item),
            Change::Gone(_) => {
                self.all.remove(&identity);
                self.gone.extend(is_root.then(|| self.roots.remove(&identity)).flatten().map(|(id, _)| id));
            }
        }
    }

    /// A root may have gone between its reading and the start of its feed.
    fn drop_unconfirmed(&mut self) {
        let unconfirmed = self.unconfirmed.drain().filter_map(|identity| self.roots.remove(&identity));
        self.gone.extend(unconfirmed.map(|(id, _)| id));
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        for (identity, snapshot) in &self.all {
            let position = survey.snapshot.objects.len();
            let root = self.roots.get(identity).filter(|_| !snapshot.objects.is_empty());
            survey.roots.extend(root.map(|&(_, is_named)| Root { position, is_named }));
            survey.snapshot.extend(snapshot);
        }
        survey
    }
}

/// Draws the trees at each change, until all roots are gone.
pub(super) async fn watch(remote: &Remote, mut objects: Objects, scopes: &[Scope]) -> Result<Exit> {
    let mut live =
        Live::new(&remote.cluster, remote.queries.iter().cloned().chain(queries(&remote.discovery, scopes)));
    let (mut screen, mut frames) = (Screen::default(), interval(FRAME_PACE));
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut rediscovered = None;
    while !objects.roots.is_empty() {
        let mut gatherer = Gatherer::new(&remote.cluster, rediscovered.as_ref().unwrap_or(&remote.discovery));
        let (refresh, mut has_changed) = (Instant::now() + REFRESH_PACE, true);
        while !objects.roots.is_empty() && Instant::now() < refresh {
            tokio::select! {
                batch = live.next() => {
                    let changes = batch?.changes;
                    has_changed |= !changes.is_empty();
                    changes.iter().for_each(|change| objects.apply(change));
                    if live.is_current() {
                        objects.drop_unconfirmed();
                    }
                }
                _ = frames.tick(), if live.has_started() => {
                    if std::mem::take(&mut has_changed) {
                        let mut survey = objects.survey();
                        live.outcomes().for_each(|(query, outcome)| gatherer.assume(query, outcome));
                        // The feeds say so when the cluster is away.
                        if let Ok(snapshot) = gatherer.complete(&survey.snapshot, &survey.roots, &[]).await {
                            survey.snapshot = snapshot;
                        }
                        screen.show(Trees::new(&survey).text()?)?;
                    }
                }
            }
        }
        if !objects.roots.is_empty()
            && let Ok(discovery) = remote.cluster.discover().await
        {
            live.extend(queries(&discovery, scopes));
            rediscovered = Some(discovery);
        }
    }
    objects.gone.iter().try_for_each(|root| terminal::print(&format!("{} is gone\n", root.label())))?;
    Ok(Exit::Done)
}

/// Every kind in the scopes, with the events.
fn queries(discovery: &Discovery, scopes: &[Scope]) -> Vec<Query> {
    let in_scope = |scope: &Scope| {
        let kinds = discovery.listable().filter(|kind| scope.admits(kind.namespaced));
        Vec::from_iter(kinds.map(|kind| Query::all(kind, scope.namespace())))
    };
    scopes.iter().flat_map(in_scope).collect()
}

/// Draws each frame over the last on a terminal, and below it elsewhere.
#[derive(Default)]
struct Screen {
    frame: String,
}

impl Screen {
    fn show(&mut self, frame: String) -> io::Result<()> {
        if frame == self.frame {
            return Ok(());
        }
        let last = std::mem::replace(&mut self.frame, frame);
        let Some((height, width)) = Term::stdout().size_checked() else {
            return terminal::print(&format!("{:.0}\n{}\n", Timestamp::now(), self.frame));
        };
        let rows = terminal::rows_of(&last, width.into());
        if rows < usize::from(height) {
            Term::stdout().clear_last_lines(rows)?
        } else {
            Term::stdout().clear_screen()?
        }
        terminal::print(&self.frame)
    }
}
