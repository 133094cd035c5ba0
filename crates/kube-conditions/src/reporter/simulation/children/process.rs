//! One process of the operator: a reporter, and kube's scheduler with a cache of parents that lags.

use super::{
    author::{Author, Parent},
    cluster::{CONFIG_MAPS, Cluster, PARENTS},
    requests::{MANAGER, Webhook, query},
};
use crate::{
    reporter::{StatusReporter, StatusReporterBuilder, error_policy, simulation::chance::Chance},
    store::{
        Backend,
        api::{Api, Lines, Reply, Request},
        lock,
    },
};
use futures::{Stream, StreamExt, stream};
use kube::{
    ResourceExt,
    runtime::{
        WatchStreamExt, applier,
        controller::{Config, trigger_self},
        reflector::{self, ObjectRef},
        watcher::{self, Event},
    },
};
use serde_json::{Value, from_value};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

tokio::task_local! {
    /// The name of the parent whose pass runs, which tells the judge who sends a request.
    static PARENT: String;
}

/// One process's way to the cluster.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) cluster: Arc<Mutex<Cluster>>,
    pub(super) chance: Chance,
    pub(super) webhook: Webhook,
    pub(super) killed: CancellationToken,
}

impl Api for Connection {
    fn client(&self) -> kube::Client {
        unreachable!("the model's reconciler sends no request of its own")
    }

    fn request(&self, request: Request) -> Reply<'_> {
        let parent = PARENT.try_with(String::clone).unwrap_or_default();
        let answer = move || Ok(lock(&self.cluster).answer(&request, &parent, self.webhook)?.to_string());
        Box::pin(self.chance.exchange(&self.killed, answer))
    }

    fn watch(&self, request: Request) -> Reply<'_, Lines> {
        let number = |key| query(&request, key).unwrap().parse().unwrap();
        let (version, timeout) = (number("resourceVersion"), Duration::from_secs(number("timeoutSeconds")));
        Box::pin(self.chance.exchange(&self.killed, move || {
            let events = self.events(CONFIG_MAPS, version).take_until(tokio::time::sleep(timeout));
            Ok(events.map(|event| Ok(event.to_string())).boxed())
        }))
    }
}

impl Connection {
    /// A watch that lags.
    fn events(&self, kind: &'static str, version: u64) -> impl Stream<Item = Value> + use<> {
        let chance = self.chance.clone();
        lock(&self.cluster).watch(kind, version).then(move |event| {
            let chance = chance.clone();
            async move {
                chance.delay(10).await;
                event
            }
        })
    }
}

/// Dropping it is a SIGKILL.
pub(super) struct Process {
    _kills: DropGuard,
    _controller: AbortOnDropHandle<()>,
}

impl Process {
    /// Without `wakeups` it has no cache of children, and hears of them as with `Controller::owns`.
    pub(super) fn start(connection: &Connection, wakeups: bool) -> Self {
        let connection = Connection { killed: CancellationToken::new(), ..connection.clone() };
        Self {
            _kills: connection.killed.clone().drop_guard(),
            _controller: AbortOnDropHandle::new(tokio::spawn(run(connection, wakeups))),
        }
    }
}

async fn run(connection: Connection, wakeups: bool) {
    let backend =
        Backend::with(Arc::new(connection.clone()), Arc::new(connection.chance.clone()), MANAGER.into());
    // With wake-ups, no timer comes in time to make up for a lost one.
    let seldom = Duration::from_secs(if wakeups { 36_000 } else { 40 });
    let reporter: StatusReporter<Parent> = StatusReporterBuilder::new(backend)
        .backoff(Duration::from_secs(1), Duration::from_secs(10))
        .retry_stalled(seldom)
        .resync(seldom)
        .build();
    let (store, writer) = reflector::store();
    reporter.use_store(store.clone());

    let (listed, version) = {
        let cluster = lock(&connection.cluster);
        (cluster.all(PARENTS), cluster.version)
    };
    let listed = listed.into_iter().map(|parent| Event::InitApply(from_value(parent).unwrap()));
    let changes = connection.events(PARENTS, version).map(|mut event| {
        let parent = from_value(event["object"].take()).unwrap();
        if event["type"] == "DELETED" { Event::Delete(parent) } else { Event::Apply(parent) }
    });
    let events =
        stream::iter([Event::Init].into_iter().chain(listed).chain([Event::InitDone])).chain(changes);
    let events = events.map(Ok::<_, watcher::Error>).reflect(writer);
    let triggers = if wakeups {
        let wakeups = reporter.wakeups().map(|parent| Ok(parent.into()));
        stream::select(trigger_self(reporter.filter_echoes(events), ()), wakeups).boxed()
    } else {
        let owners = connection.events(CONFIG_MAPS, version).filter_map(async |event| {
            let owner = event["object"]["metadata"]["ownerReferences"][0]["name"].as_str()?;
            Some(Ok(ObjectRef::new(owner).within("shop").into()))
        });
        stream::select(trigger_self(events.applied_objects(), ()), owners).boxed()
    };
    let reconcile = |parent: Arc<Parent>, author: Arc<Author>| {
        let reporter = reporter.clone();
        Box::pin(
            PARENT.scope(parent.name_any(), async move { reporter.reconcile_with(&*author, parent).await }),
        )
    };
    applier(reconcile, error_policy, Arc::new(Author(connection.chance)), store, triggers, Config::default())
        .for_each(async |_| {})
        .await;
}
