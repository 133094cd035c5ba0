//! Looks for the causes of what blocks a wait, now and then, without holding the wait up.
//!
//! Each look reads afresh, from the object downwards. Watches of the children would be cheaper, but one may lag
//! another, and a crashing Pod of the old revision would then fail the wait that replaces it. The Pods are
//! watched only to know when to look again.

use std::{future::pending, rc::Rc, time::Duration};

use tokio::{
    task::{JoinHandle, spawn_local},
    time::{Instant, sleep_until},
};

use super::{
    Args, FailOn,
    finding::{Finding, SharedRecords},
    tracker::{Key, Tracker},
};
use crate::{
    cause::Id,
    cluster::{Cluster, Discovery, Feeds, Gatherer, Query, RequestError},
    item::Item,
    survey::Survey,
};

/// A wait that ends sooner makes no request for causes, and changes that come together share a look.
const DELAY: Duration = Duration::from_millis(200);
/// The pause after a look grows with its cost, which bounds the load on the cluster and on this process.
const PAUSE: Duration = Duration::from_millis(300);
const PAUSE_PER_REQUEST: Duration = Duration::from_millis(40);
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(1);
/// Events and other kinds than Pods aren't watched, so there is a look this often even if nothing has changed.
const MAX_IDLE_PAUSE: Duration = Duration::from_secs(30);
/// The last look begins this long before the deadline, so that a timeout names what is true by then.
const LAST_LOOK: Duration = Duration::from_secs(2);
/// Where causes are only shown, they are found for this many objects.
const MAX_SHOWN: usize = 20;
/// Beyond this many selectors, all Pods of a namespace are watched.
const MAX_POD_WATCHES: usize = 8;

/// What one look found.
pub(super) struct Look {
    findings: Vec<(Key, Id, Option<i64>, Finding)>,
    unseen: Vec<String>,
    pod_queries: Vec<Query>,
    pause: Duration,
}

pub(super) struct CauseFinder {
    cluster: Rc<Cluster>,
    pub(super) discovery: Rc<Discovery>,
    fail_on: FailOn,
    reads_logs: bool,
    deadline: Instant,
    pods: Feeds,
    running: Option<JoinHandle<Result<Look, RequestError>>>,
    /// No look begins before this.
    earliest: Instant,
    /// When the next look should begin, if any should.
    due: Option<Instant>,
    /// The pause before the next look, should nothing change.
    idle_pause: Duration,
    /// What the last look could not read, a sentence each.
    pub(super) unseen: Vec<String>,
}

impl CauseFinder {
    pub(super) fn new(
        cluster: &Rc<Cluster>,
        discovery: Rc<Discovery>,
        args: &Args,
        deadline: Instant,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            discovery,
            fail_on: args.fail_on,
            reads_logs: args.logs.is_asked_for(),
            deadline,
            pods: Feeds::new(cluster),
            running: None,
            earliest: Instant::now(),
            due: None,
            idle_pause: Duration::ZERO,
            unseen: Vec::new(),
        }
    }

    /// Something has changed, so the causes may have too.
    pub(super) fn on_change(&mut self) {
        self.look_by(Instant::now() + DELAY);
        self.idle_pause = Duration::ZERO;
    }

    fn look_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    /// The result of the next look, or `None` if the cluster was away. Safe to cancel.
    pub(super) async fn next(&mut self, tracker: &Tracker<'_>) -> Option<Look> {
        loop {
            let start = self.due.filter(|_| self.running.is_none()).map(|due| due.max(self.earliest));
            let running = async {
                match &mut self.running {
                    Some(running) => running.await,
                    None => pending().await,
                }
            };
            tokio::select! {
                look = running => {
                    self.running = None;
                    return look.ok()?.ok();
                }
                update = self.pods.next() => {
                    if update.changes.is_ok_and(|changes| !changes.is_empty()) {
                        self.on_change();
                    }
                }
                () = sleep_until(start.unwrap_or(self.deadline)), if start.is_some() => {
                    self.due = None;
                    let subjects = self.subjects(tracker);
                    self.running = (!subjects.is_empty())
                        .then(|| spawn_local(look(self.cluster.clone(), self.discovery.clone(), subjects, self.reads_logs)));
                }
            }
        }
    }

    /// Looks at once, for a wait that is about to end.
    pub(super) async fn look_now(&mut self, tracker: &mut Tracker<'_>) {
        self.running.take().inspect(JoinHandle::abort);
        let look =
            look(self.cluster.clone(), self.discovery.clone(), self.subjects(tracker), self.reads_logs).await;
        look.into_iter().for_each(|look| self.report_findings(look, tracker));
    }

    fn subjects(&self, tracker: &Tracker<'_>) -> Vec<(Key, Rc<Item>)> {
        tracker
            .unexplained()
            .take(if self.fail_on == FailOn::Degraded { usize::MAX } else { MAX_SHOWN })
            .collect()
    }

    fn report_findings(&mut self, look: Look, tracker: &mut Tracker<'_>) {
        self.unseen = look.unseen;
        for (key, id, generation, finding) in look.findings {
            tracker.explain(&key, &id, generation, finding, Instant::now());
        }
    }

    /// Hands the result of [`next`](Self::next) to the tracker, and plans the next look.
    pub(super) fn on_result(&mut self, look: Option<Look>, tracker: &mut Tracker<'_>) {
        let pause = look.as_ref().map_or(3 * PAUSE, |look| look.pause);
        // Where causes are only shown, they need not be as fresh.
        let (pause, max_idle_pause) = match self.fail_on {
            FailOn::Degraded => (pause, 4 * pause),
            FailOn::Failed => (3 * pause, MAX_IDLE_PAUSE),
        };
        let now = Instant::now();
        self.earliest = now + pause;
        self.idle_pause = (2 * self.idle_pause).max(2 * pause).min(max_idle_pause);
        self.look_by(now + self.idle_pause);
        if let Some(last) = self.deadline.checked_sub(LAST_LOOK).filter(|last| *last > now) {
            self.look_by(last);
            self.earliest = self.earliest.min(last);
        }
        if let Some(mut look) = look {
            std::mem::take(&mut look.pod_queries).into_iter().for_each(|query| self.watch_pods(query));
            self.report_findings(look, tracker);
        }
        if let Some(end) = tracker.first_end_of_grace() {
            self.look_by(end);
        }
    }

    fn watch_pods(&mut self, query: Query) {
        let all = Query::all(&query.resource, query.namespace.as_deref());
        let watched = &self.pods.queries;
        if !watched.contains(&query) && !watched.contains(&all) && watched.len() < 2 * MAX_POD_WATCHES {
            self.pods.add(if watched.len() < MAX_POD_WATCHES { query } else { all });
        }
    }
}

async fn look(
    cluster: Rc<Cluster>,
    discovery: Rc<Discovery>,
    subjects: Vec<(Key, Rc<Item>)>,
    reads_logs: bool,
) -> Result<Look, RequestError> {
    let mut survey = Survey::default();
    let positions: Vec<_> = subjects.iter().map(|(_, item)| survey.add_root(item, true)).collect();
    let mut gatherer = Gatherer::new(&cluster, &discovery).with_logs(reads_logs);
    survey.snapshot = gatherer.complete(&survey.snapshot, &survey.roots, &[]).await?;
    let diagnosis = survey.diagnose();
    let mut records = SharedRecords::default();
    let findings = subjects.into_iter().zip(positions).filter_map(|((key, item), position)| {
        Some((
            key,
            Id::of(&item.object),
            item.object.generation(),
            Finding::new(&diagnosis, position?, &mut records),
        ))
    });
    let [requests, objects] =
        <[usize; 2]>::from(gatherer.cost()).map(|count| u32::try_from(count).unwrap_or(u32::MAX));
    Ok(Look {
        findings: findings.collect(),
        unseen: gatherer.unseen(),
        pod_queries: gatherer.pod_queries(),
        pause: PAUSE + PAUSE_PER_REQUEST * requests + PAUSE_PER_OBJECT * objects,
    })
}
