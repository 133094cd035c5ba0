//! One process of the operator: a reporter, and kube's scheduler with a cache that lags.

use super::{
    author::{Author, Style, Thing},
    server::{Connection, Outside},
};
use crate::{
    model::{Declaration, NoConditions},
    reporter::{StatusReporter, StatusReporterBuilder, error_policy},
    store::Backend,
};
use futures::{StreamExt, stream};
use kube::runtime::{
    WatchStreamExt, applier,
    controller::{Config, trigger_self},
    reflector, watcher,
};
use std::{sync::Arc, time::Duration};
use tokio_util::{sync::DropGuard, task::AbortOnDropHandle};

/// Dropping it is a SIGKILL: its requests and its operations' work never go on.
pub(super) struct Process {
    _kills: DropGuard,
    _controller: AbortOnDropHandle<()>,
}

impl Process {
    pub(super) const MAIN: usize = 0;
    /// A second process, whose every pass fails.
    pub(super) const RIVAL: usize = 1;

    pub(super) fn start(outside: &Outside, style: Style, number: usize) -> Self {
        let author = Author {
            outside: outside.clone(),
            style,
            killed: Default::default(),
            is_broken: number == Self::RIVAL,
        };
        let reporter = reporter(&author, number);
        Self {
            _kills: author.killed.clone().drop_guard(),
            _controller: AbortOnDropHandle::new(tokio::spawn(run(reporter, author))),
        }
    }
}

fn reporter(author: &Author, process: usize) -> StatusReporter<Thing> {
    let Author { outside, style, killed, .. } = author.clone();
    let clock = Arc::new(outside.chance.clone());
    let backend = Backend::with(Arc::new(Connection { outside, process, killed }), clock, "model".into());
    // No resync comes in time to make up for a lost wake-up.
    let mut builder = StatusReporterBuilder::new(backend)
        .backoff(Duration::from_secs(1), Duration::from_secs(30))
        .retry_stalled(Duration::from_secs(60))
        .resync(Duration::from_secs(36_000));
    if !style.gated {
        builder.rules.declaration = Declaration::of::<NoConditions>();
    }
    builder.rules.ready_follows_pass = style.ready_follows_pass;
    style.max_operations.into_iter().fold(builder, StatusReporterBuilder::max_operations).build()
}

async fn run(reporter: StatusReporter<Thing>, author: Author) {
    let (store, writer) = reflector::store();
    reporter.use_store(store.clone());
    let outside = author.outside.clone();
    let events = author.outside.lock().watch().then(move |event| {
        let outside = outside.clone();
        async move {
            outside.chance.delay(11).await;
            Ok::<_, watcher::Error>(event)
        }
    });
    let events = events.reflect(writer);
    let triggers = if author.style.streams {
        let wakeups = reporter.wakeups().map(|object| Ok(object.into()));
        stream::select(trigger_self(reporter.filter_echoes(events), ()), wakeups).boxed()
    } else {
        trigger_self(crate::reporter::streams::in_step_with_the_store(events).applied_objects(), ()).boxed()
    };
    let reconcile = |thing: Arc<Thing>, author: Arc<Author>| {
        let reporter = reporter.clone();
        Box::pin(async move {
            let apply = async |pass: &mut _| author.apply(&thing, pass).await;
            let clean_up = async |pass: &mut _| author.clean_up(&thing, pass).await;
            reporter.reconcile_with_cleanup(&thing, "example.com/thing", apply, clean_up).await
        })
    };
    applier(reconcile, error_policy, Arc::new(author), store, triggers, Config::default())
        .for_each(async |_| {})
        .await;
}
