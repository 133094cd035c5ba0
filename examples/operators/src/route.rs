//! Route: one of several controllers on somebody else's kind, the Gateway API's HTTPRoute.

use crate::{
    gateway_api::{BackendRef, Gateway, GatewayClass, HttpRoute, ParentRef},
    setup::{OPERATOR, Setup},
};
use futures::{StreamExt, channel::mpsc, future::ready};
use k8s_openapi::api::core::v1::Service;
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
use kube_conditions::{KeyedEntry, KeyedList, Observation, StatusWriter, WriteError};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, sync::Arc, time::Duration};

struct Context {
    controller_name: String,
    writer: StatusWriter,
    classes: Store<GatewayClass>,
    gateways: Store<Gateway>,
    services: Store<PartialObjectMeta<Service>>,
}

async fn reconcile(route: Arc<HttpRoute>, context: Arc<Context>) -> Result<Action, WriteError> {
    let namespace = route.namespace().unwrap_or_default();
    let accepted = Observation::new("Accepted", true, "Accepted");
    let mut backends = route.spec.rules.iter().flat_map(|rule| &rule.backend_refs);
    let resolved = match backends.find(|backend| context.is_missing(backend, &namespace)) {
        Some(backend) => Observation::new("ResolvedRefs", false, "BackendNotFound")
            .message(format!("the Service {} doesn't exist", backend.name)),
        None => Observation::new("ResolvedRefs", true, "ResolvedRefs"),
    };
    let parents = route.spec.parent_refs.iter().filter(|parent| context.is_ours(parent, &namespace));
    let entries = parents.map(|parent| KeyedEntry::new(parent).set(accepted.clone()).set(resolved.clone()));
    context.writer.set_entries(&*route, KeyedList::parents(&context.controller_name), entries).await?;
    Ok(Action::await_change())
}

impl Context {
    fn is_ours(&self, parent: &ParentRef, namespace: &str) -> bool {
        let key = ObjectRef::new(&parent.name).within(parent.namespace.as_deref().unwrap_or(namespace));
        let gateway = self.gateways.get(&key).filter(|_| parent.is_gateway());
        let class = gateway.and_then(|it| self.classes.get(&ObjectRef::new(&it.spec.gateway_class_name)));
        class.is_some_and(|class| class.spec.controller_name == self.controller_name)
    }

    fn is_missing(&self, backend: &BackendRef, namespace: &str) -> bool {
        let key = ObjectRef::new(&backend.name).within(backend.namespace.as_deref().unwrap_or(namespace));
        backend.is_service() && self.services.get(&key).is_none()
    }
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let (client, (changed, changes)) = (&setup.client, mpsc::channel(0));
    // With a cache that is still empty, we would withdraw every entry.
    let caches =
        async { tokio::try_join!(cache(client, &changed), cache(client, &changed), cache(client, &changed)) };
    let (classes, gateways, services) = tokio::select! {
        caches = caches => caches?,
        () = setup.stopped() => return Ok(()),
    };
    let writer = StatusWriter::new(client.clone(), OPERATOR);
    let controller_name = setup.controller_name.clone();
    let context = Context { controller_name, writer: writer.clone(), classes, gateways, services };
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

/// All objects of a kind, in all namespaces, once they are listed. `changed` hears of each change.
async fn cache<K>(client: &Client, changed: &mpsc::Sender<()>) -> anyhow::Result<Store<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let ((store, writer), mut changed) = (reflector::store(), changed.clone());
    let events =
        watcher(Api::<K>::all(client.clone()), watcher::Config::default()).backoff(Setup::watch_backoff());
    tokio::spawn(events.reflect(writer).for_each(move |event| {
        match event {
            // If the channel is full, the last change is still to be heard of, and that covers this one.
            Ok(_) => drop(changed.try_send(())),
            Err(error) => tracing::warn!(%error, "the watch of {} failed", K::plural(&())),
        }
        ready(())
    }));
    store.wait_until_ready().await?;
    Ok(store)
}
