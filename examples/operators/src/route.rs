//! Route: one of several controllers on somebody else's kind, the Gateway API's HTTPRoute.

mod rules;

use crate::{
    gateway_api::{Gateway, GatewayClass, HttpRoute, ParentRef},
    setup::{OPERATOR, Setup},
};
use futures::{StreamExt, channel::mpsc, future::ready};
use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::Action,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use kube_conditions::{KeyedEntry, KeyedList, StatusWriter, WriteError};
use rules::{Acceptance, Labels};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, sync::Arc, time::Duration};
use tokio::sync::{Notify, OnceCell};

struct Context {
    controller_name: String,
    writer: StatusWriter,
    watches: Watches,
    classes: Store<GatewayClass>,
    gateways: Store<Gateway>,
    services: Store<PartialObjectMeta<Service>>,
    /// Watched only once a Gateway selects namespaces by label, so that other setups need no right to list them.
    namespaces: OnceCell<Store<PartialObjectMeta<Namespace>>>,
}

async fn reconcile(route: Arc<HttpRoute>, context: Arc<Context>) -> Result<Action, WriteError> {
    let namespace = route.namespace().unwrap_or_default();
    let has_service = |name: &str| context.services.get(&ObjectRef::new(name).within(&namespace)).is_some();
    let resolved = rules::resolved_refs(&route.spec, &namespace, has_service);
    let mut entries = Vec::new();
    for parent in &route.spec.parent_refs {
        let Some(gateway) = context.our_gateway(parent, &namespace) else { continue };
        let mut accepted = rules::accepted(parent, &gateway, &namespace, None);
        if accepted == Acceptance::NeedsLabels {
            let labels = context.labels_of(&namespace).await;
            accepted = rules::accepted(parent, &gateway, &namespace, labels.as_ref());
        }
        entries
            .push(KeyedEntry::new(parent).set(accepted.condition(parent, &namespace)).set(resolved.clone()));
    }
    context.writer.set_entries(&*route, KeyedList::parents(&context.controller_name), entries).await?;
    Ok(Action::await_change())
}

impl Context {
    fn our_gateway(&self, parent: &ParentRef, namespace: &str) -> Option<Arc<Gateway>> {
        let key = ObjectRef::new(&parent.name).within(parent.namespace.as_deref().unwrap_or(namespace));
        let gateway = self.gateways.get(&key)?;
        let class = self.classes.get(&ObjectRef::new(&gateway.spec.gateway_class_name))?;
        (parent.is_gateway() && class.spec.controller_name == self.controller_name).then_some(gateway)
    }

    async fn labels_of(&self, namespace: &str) -> Option<Labels> {
        let namespaces = self.namespaces.get_or_init(|| self.watches.listed_or_failed()).await;
        Some(namespaces.get(&ObjectRef::new(namespace))?.labels().clone())
    }
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let (changed, changes) = mpsc::channel(0);
    let watches = Watches { client: setup.client.clone(), changed };
    // With a cache that is still empty, we would withdraw every entry.
    let caches = async { tokio::try_join!(watches.listed(), watches.listed(), watches.listed()) };
    let (classes, gateways, services) = tokio::select! {
        caches = caches => caches?,
        () = setup.stopped() => return Ok(()),
    };
    let writer = StatusWriter::new(setup.client.clone(), OPERATOR);
    let context = Context {
        controller_name: setup.controller_name.clone(),
        writer: writer.clone(),
        watches,
        classes,
        gateways,
        services,
        namespaces: OnceCell::new(),
    };
    let log = |_, error: &WriteError, _| {
        tracing::warn!("{error}");
        Action::requeue(Duration::from_secs(5))
    };
    let results = Controller::new(setup.api(), watcher::Config::default())
        .trigger_backoff(Setup::watch_backoff())
        .reconcile_all_on(changes)
        .graceful_shutdown_on(setup.stopped())
        .run(reconcile, log, Arc::new(context));
    setup.drive(results.for_each(|_| ready(()))).await;
    Ok(writer.flush().await?)
}

/// Caches all objects of a kind, in all namespaces, and sends to `changed` at each change.
struct Watches {
    client: Client,
    changed: mpsc::Sender<()>,
}

trait Watched: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

impl Watches {
    async fn listed<K: Watched>(&self) -> anyhow::Result<Store<K>> {
        let (store, _) = self.start();
        store.wait_until_ready().await?;
        Ok(store)
    }

    /// After a failure the cache is empty, until the watch succeeds.
    async fn listed_or_failed<K: Watched>(&self) -> Store<K> {
        let (store, failed) = self.start();
        tokio::select! {
            _ = store.wait_until_ready() => {}
            () = failed.notified() => {}
        }
        store
    }

    fn start<K: Watched>(&self) -> (Store<K>, Arc<Notify>) {
        let ((store, writer), mut changed) = (reflector::store(), self.changed.clone());
        let failed = Arc::new(Notify::new());
        let on_failure = failed.clone();
        let api = Api::<K>::all(self.client.clone());
        let events = watcher(api, watcher::Config::default()).backoff(Setup::watch_backoff());
        tokio::spawn(events.reflect(writer).for_each(move |event| {
            match event {
                // The cache changes only when a list is complete.
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                // A full channel already holds a notification, which covers this change too.
                Ok(_) => drop(changed.try_send(())),
                Err(error) => {
                    tracing::warn!(%error, "the watch of {} failed", K::plural(&()));
                    on_failure.notify_one();
                }
            }
            ready(())
        }));
        (store, failed)
    }
}
