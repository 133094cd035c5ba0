//! The loop of one kind: it takes in what the watches and the passes report, and starts the passes that are due.

use super::{
    environment::Environment,
    metrics::KindMetrics,
    objects::{Listing, Objects, priority_of_listed},
    queue::{Key, Priority, Queue},
    readable::Watched,
    refusals::RefusedWrites,
    unreadable::UnreadableReporter,
};
use crate::{
    cache::{Change, ObjectName},
    reporter::{ReconcileError, Reconciler, Requeue, StatusReporter},
    store::{fence::Fence, lock},
};
use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use kube::api::ApiResource;
use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

/// How long the passes that are under way at shutdown may take to end.
const PASS_GRACE: Duration = Duration::from_secs(3);

/// What a watch reports, with its namespace unless it covers all.
pub(super) type Report<K> = (Option<Arc<str>>, Change<Watched<K>>);

/// What the passes of one kind share.
pub(super) struct Passes<R: Reconciler> {
    pub(super) reconciler: R,
    pub(super) reporter: StatusReporter<R::Kind>,
    pub(super) unreadable: UnreadableReporter<R::Kind>,
    pub(super) fence: Fence,
}

/// One kind's objects, its queue, and the passes that run.
pub(super) struct Scheduler<R: Reconciler> {
    passes: Arc<Passes<R>>,
    /// The reporter looks here for what still exists.
    objects: Arc<Mutex<Objects<R::Kind>>>,
    listings: HashMap<Option<Arc<str>>, Listing>,
    queue: Queue,
    /// Events that may be the echo of a write that is still on its way. Each gives its key if it isn't.
    unsure: FuturesUnordered<BoxFuture<'static, Option<Key>>>,
    running: FuturesUnordered<BoxFuture<'static, EndedPass>>,
    refused: RefusedWrites,
    metrics: KindMetrics,
}

struct EndedPass {
    key: Key,
    result: Result<Requeue, ReconcileError>,
    took: Duration,
}

impl<R: Reconciler> Passes<R> {
    async fn run(self: Arc<Self>, object: Watched<R::Kind>) -> Result<Requeue, ReconcileError> {
        match &object {
            Watched::Readable(object) => self.reporter.run_reconciler(&self.reconciler, object).await,
            Watched::Unreadable(object) => {
                Box::pin(self.unreadable.report(&self.reporter, object, R::FINALIZER)).await
            }
        }
    }
}

impl<R: Reconciler> Scheduler<R> {
    pub(super) fn new(passes: Passes<R>, queue: Queue, environment: &Environment) -> Self {
        let objects = Arc::new(Mutex::new(Objects::new()));
        let known = objects.clone();
        passes.reporter.use_lookup(move |target| lock(&known).contains(target));
        Self {
            passes: Arc::new(passes),
            objects,
            listings: HashMap::new(),
            queue,
            unsure: FuturesUnordered::new(),
            running: FuturesUnordered::new(),
            refused: RefusedWrites::new(ApiResource::erase::<R::Kind>(&()), environment.problems.clone()),
            metrics: environment.controller_metrics.of_kind(&environment.metrics_name::<R::Kind>()),
        }
    }

    /// Never ends.
    pub(super) async fn run(
        &mut self,
        reports: impl Stream<Item = Report<R::Kind>>,
        wakeups: impl Stream<Item = ObjectName>,
    ) {
        let (mut reports, mut wakeups) = (pin!(reports.fuse()), pin!(wakeups.fuse()));
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut each_second = interval(Duration::from_secs(1));
        each_second.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            self.start_due_passes();
            let next_timer = self.queue.next_timer();
            if let Some(at) = next_timer.filter(|at| *at != timer.deadline()) {
                timer.as_mut().reset(at);
            }
            tokio::select! {
                Some((namespace, change)) = reports.next() => self.take_in(namespace, change),
                Some(key) = self.unsure.next() => key.into_iter().for_each(|key| self.queue.add(key, Priority::Edit)),
                Some(name) = wakeups.next() => self.wake(&name),
                Some(ended) = self.running.next() => self.finish(ended),
                () = &mut timer, if next_timer.is_some() => {}
                _ = each_second.tick(), if self.queue.running().len() > 0 => self.measure_longest(),
                else => return,
            }
        }
    }

    /// No operation starts from now on. A pass that is still storing a start gets as long as the operations do.
    pub(super) async fn shut_down(mut self, grace: Duration) {
        self.unsure.clear();
        let last_passes = timeout(PASS_GRACE, self.running.by_ref().count());
        let _ = tokio::join!(self.passes.reporter.end_operations(grace), last_passes);
        self.running.clear();
        self.passes.reporter.store_last_results().await;
    }

    fn take_in(&mut self, namespace: Option<Arc<str>>, change: Change<Watched<R::Kind>>) {
        match change {
            Change::ListBegan => {
                let listing = lock(&self.objects).begin_list(namespace.as_deref());
                self.listings.insert(namespace, listing);
            }
            Change::Listed(page) => {
                for object in page {
                    let (key, former) = self.store(&object);
                    let listing = self.listings.entry(namespace.clone()).or_default();
                    listing.missing.remove(&key);
                    match priority_of_listed(&object, former.as_ref()) {
                        Priority::Routine => listing.routine.push(key),
                        priority => self.queue.add(key, priority),
                    }
                }
            }
            Change::ListEnded => {
                let Listing { missing, routine } = self.listings.remove(&namespace).unwrap_or_default();
                missing.iter().for_each(|key| self.remove(key));
                routine.into_iter().for_each(|key| self.queue.add(key, Priority::Routine));
            }
            Change::Applied(object) => {
                let (key, passes) = (self.store(&object).0, self.passes.clone());
                self.unsure.push(Box::pin(async move {
                    match object.readable() {
                        Some(object) if passes.reporter.is_echo(object).await => None,
                        Some(_) | None => Some(key),
                    }
                }));
            }
            Change::Deleted(object) => self.remove(&ObjectName::of(object.meta())),
            Change::Watching | Change::Blocked(_) => {}
        }
    }

    /// Gives its key, and the copy that it replaces.
    fn store(&self, object: &Watched<R::Kind>) -> (Key, Option<Watched<R::Kind>>) {
        let (key, former) = lock(&self.objects).insert(object.clone());
        if let Some(namesake) = former.as_ref().filter(|former| former.meta().uid != object.meta().uid) {
            self.passes.reporter.forget(namesake.meta());
        }
        (key, former)
    }

    fn remove(&mut self, name: &ObjectName) {
        let Some((key, object)) = lock(&self.objects).remove(name) else { return };
        self.passes.reporter.forget(object.meta());
        self.queue.cancel(&key);
        self.refused.note_gone(&key);
    }

    fn wake(&mut self, name: &ObjectName) {
        if let Some((key, _)) = lock(&self.objects).get(name) {
            self.queue.add(key, Priority::Wakeup);
        }
    }

    fn start_due_passes(&mut self) {
        let now = Instant::now();
        while let Some(key) = self.queue.start(now) {
            let Some((key, object)) = lock(&self.objects).get(&key) else {
                self.queue.finish(key, None);
                continue;
            };
            // A task of its own, so that a pass that computes for long holds up neither the watch nor other passes.
            let pass = self.passes.fence.clone().guard(self.passes.clone().run(object).boxed());
            let ended = AbortOnDropHandle::new(tokio::spawn(pass)).map(move |joined| EndedPass {
                key,
                result: joined.unwrap_or(Ok(Requeue(Some(PASS_GRACE)))),
                took: now.elapsed(),
            });
            self.running.push(ended.boxed());
        }
        self.metrics.depth.set(self.queue.depth() as i64);
        self.metrics.active.set(self.queue.running().len() as i64);
    }

    /// The reporter has logged a pass's error.
    fn finish(&mut self, EndedPass { key, result, took }: EndedPass) {
        self.metrics.count_pass(result.is_ok(), took);
        let exists = lock(&self.objects).get(&key).is_some();
        if exists {
            self.refused.note_pass(&key, result.as_ref().err().and_then(ReconcileError::write_error_kind));
        }
        let delay = result.map_or_else(|error| Some(error.retry_after), |requeue| requeue.0);
        let due = delay.and_then(|delay| Instant::now().checked_add(delay));
        self.queue.finish(key, if exists { due } else { None });
        self.measure_longest();
    }

    fn measure_longest(&self) {
        self.metrics
            .longest
            .set(self.queue.running().min().map_or(0.0, |began| began.elapsed().as_secs_f64()));
    }
}
