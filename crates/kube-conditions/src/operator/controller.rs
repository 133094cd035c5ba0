//! One kind: its watch, the echo filter, kube's scheduler, and the reporter.

use super::{Environment, Part, Running, readable::Watched, unreadable::UnreadableReporter};
use crate::{
    cache::{Change, Item, Obstacle, Source, explain},
    reporter::{ReconcileError, Reconciler, StatusReporter, error_policy},
    store::{Backend, WriteErrorKind, fence::Fence, lock},
};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all, ready},
    stream,
};
use k8s_openapi::ClusterResourceScope;
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config, trigger_self},
        reflector::{self, ObjectRef},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use std::{
    any::TypeId,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

/// How long the passes that are under way at shutdown may take to end.
const PASS_GRACE: Duration = Duration::from_secs(3);

/// Longer than the longest backoff, by default.
const REFUSAL_COUNTS_FOR: Duration = Duration::from_secs(360);

/// A reconciler that an operator was given, until it starts.
pub(super) struct KindController<R>(R);

/// What the passes of one kind share, across its namespaces.
struct Passes<R: Reconciler> {
    environment: Arc<Environment>,
    reconciler: R,
    reporter: StatusReporter<R::Kind>,
    unreadable: UnreadableReporter<R::Kind>,
    /// kube's limit counts each namespace's passes by themselves.
    places: Semaphore,
    fence: Fence,
    /// The uid of the last object whose status we were not allowed to write, and when.
    refused: Mutex<Option<(Option<String>, Instant)>>,
}

impl<R: Reconciler<Kind: DeserializeOwned>> KindController<R> {
    pub(super) fn new(reconciler: R) -> Self {
        Self(reconciler)
    }

    /// One for each namespace, or one for all.
    fn sources(environment: &Environment) -> Vec<Source> {
        let backend = Arc::new(Backend::new(environment.client.clone(), environment.options.name.clone()));
        let source = |namespace| Source {
            backend: backend.clone(),
            kind: Arc::new(ApiResource::erase::<R::Kind>(&())),
            namespace,
            labels: environment.options.labels.clone(),
        };
        let is_cluster_scoped =
            TypeId::of::<<R::Kind as Resource>::Scope>() == TypeId::of::<ClusterResourceScope>();
        match &environment.options.namespaces {
            namespaces if namespaces.is_empty() || is_cluster_scoped => vec![source(None)],
            namespaces => namespaces.iter().cloned().map(Some).map(source).collect(),
        }
    }

    fn reporter(&self, environment: &Environment, fence: &Fence) -> StatusReporter<R::Kind> {
        let Environment { options, client, .. } = environment;
        let mut builder = StatusReporter::builder(client.clone(), &options.name).fenced(fence.clone());
        builder.watches_by_namespace = !options.namespaces.is_empty();
        if let Some(interval) = options.resync {
            builder = builder.resync(interval);
        }
        builder = match (options.metrics, options.object_metrics) {
            (true, true) => builder.metrics(&mut lock(&options.registry)),
            (true, false) => builder.metrics_without_objects(&mut lock(&options.registry)),
            (false, _) => builder,
        };
        self.0.configure(builder).build()
    }
}

impl<R: Reconciler<Kind: DeserializeOwned>> Part for KindController<R> {
    fn check(&self, environment: &Arc<Environment>) -> BoxFuture<'static, ()> {
        let checks =
            Self::sources(environment).into_iter().map(|source| until_watchable(source, environment.clone()));
        join_all(checks.collect::<Vec<_>>()).map(drop).boxed()
    }

    fn start(self: Box<Self>, environment: &Arc<Environment>, fence: &Fence) -> Running {
        let passes = Arc::new(Passes {
            reporter: self.reporter(environment, fence),
            unreadable: UnreadableReporter::new(
                environment.client.clone(),
                &environment.options.name,
                fence.clone(),
            ),
            places: Semaphore::new(environment.options.concurrency.into()),
            environment: environment.clone(),
            reconciler: self.0,
            fence: fence.clone(),
            refused: Mutex::default(),
        });
        let controllers: Vec<_> =
            Self::sources(environment).into_iter().map(|source| passes.clone().control(source)).collect();
        Box::pin(async move {
            let environment = &passes.environment;
            tokio::select! {
                _ = join_all(controllers) => {}
                () = environment.stop.cancelled().then(|()| sleep(PASS_GRACE)) => {}
            }
            passes.reporter.shutdown(environment.options.grace).await;
            Ok(())
        })
    }
}

impl<R: Reconciler<Kind: DeserializeOwned>> Passes<R> {
    /// Runs the passes of one namespace, or of all, until shutdown.
    fn control(self: Arc<Self>, source: Source) -> BoxFuture<'static, ()> {
        let (store, writer) = reflector::store::<Watched<R::Kind>>();
        self.reporter.use_store_of(store.clone());
        let options = &self.environment.options;
        let namespace = source.namespace.clone();
        let events = events(source, self.environment.clone());
        let changes =
            trigger_self(self.reporter.filter_echoes_of(events.reflect(writer), Watched::readable), ());
        let wakeups = self
            .reporter
            .wakeups()
            .filter(move |object| ready(namespace.is_none() || object.namespace == namespace));
        let wakeups = wakeups.map(|object| {
            let mut key = ObjectRef::new(&object.name);
            key.namespace = object.namespace;
            Ok(key.into())
        });
        let triggers =
            stream::select(changes, wakeups).take_until(self.environment.stop.clone().cancelled_owned());
        let config = Config::default().concurrency(options.concurrency);
        let reconcile = |object, passes: Arc<Self>| {
            // A task of its own, so that a pass that computes for long holds up neither the watch nor other passes.
            let task = AbortOnDropHandle::new(tokio::spawn(passes.fence.clone().guard(passes.pass(object))));
            task.map(|joined| joined.unwrap_or(Ok(Action::requeue(PASS_GRACE))))
        };
        // The reporter has logged the errors of passes, and the probe those of the watch.
        applier(reconcile, error_policy, self, store, triggers, config).for_each(|_| ready(())).boxed()
    }

    fn pass(
        self: Arc<Self>,
        object: Arc<Watched<R::Kind>>,
    ) -> BoxFuture<'static, Result<Action, ReconcileError>> {
        Box::pin(async move {
            let _place = self.places.acquire().await;
            let ended = match &*object {
                Watched::Readable(object) => {
                    self.reporter.reconcile_with(&self.reconciler, object.clone()).await
                }
                Watched::Unreadable(object) => {
                    Box::pin(self.unreadable.report(&self.reporter, object, R::FINALIZER)).await
                }
            };
            self.note_write(object.meta(), &ended);
            ended
        })
    }

    /// A missing verb or subresource stops every object, so it makes the operator unready.
    ///
    /// A pass that had nothing to write proves nothing. So it takes the same object to get through, or a long silence.
    fn note_write(&self, object: &ObjectMeta, ended: &Result<Action, ReconcileError>) {
        let (plural, group) = (R::Kind::plural(&()), R::Kind::group(&()));
        let subject = || format!("writing the status of {plural}");
        let mut refused = lock(&self.refused);
        let problem = match ended.as_ref().err().and_then(ReconcileError::write_error_kind) {
            Some(WriteErrorKind::Forbidden) => format!(
                "the operator may not write the status of {plural}: grant it `patch` on `{plural}/status`, \
                 and `get` on `{plural}`, in the API group \"{group}\". It keeps trying"
            ),
            Some(WriteErrorKind::NoStatusSubresource) => format!(
                "{plural} have no status subresource: apply the CRD that kube_conditions::crd generates. The operator keeps trying"
            ),
            Some(_) => return,
            None => {
                if refused
                    .take_if(|(uid, at)| *uid == object.uid || at.elapsed() > REFUSAL_COUNTS_FOR)
                    .is_some()
                {
                    self.environment.problems.clear(&subject());
                }
                return;
            }
        };
        *refused = Some((object.uid.clone(), Instant::now()));
        self.environment.problems.set(&subject(), problem, "");
    }
}

fn report_obstacle(source: &Source, obstacle: &Obstacle, environment: &Environment) {
    let problem =
        format!("{}. The operator waits for that", explain(&source.kind, obstacle.verb, &obstacle.error));
    environment.problems.set(&source.subject(), problem, &obstacle.error.to_string());
}

async fn until_watchable(source: Source, environment: Arc<Environment>) {
    let began = Instant::now();
    while let Err(obstacle) = source.probe().await {
        report_obstacle(&source, &obstacle, &environment);
        sleep(source.pause_after(began.elapsed())).await;
    }
    environment.problems.clear(&source.subject());
}

fn events<T: Item>(
    source: Source,
    environment: Arc<Environment>,
) -> impl futures::Stream<Item = watcher::Result<Event<T>>> {
    let (sender, events) = futures::channel::mpsc::unbounded();
    let follow = async move {
        let send = |event| drop(sender.unbounded_send(Ok(event)));
        source
            .follow(|change| match change {
                Change::ListBegan => send(Event::Init),
                Change::Listed(page) => page.into_iter().map(Event::InitApply).for_each(send),
                Change::ListEnded => send(Event::InitDone),
                Change::Watching => environment.problems.clear(&source.subject()),
                Change::Applied(object) => send(Event::Apply(object)),
                Change::Deleted(object) => send(Event::Delete(object)),
                Change::Blocked(obstacle) => report_obstacle(&source, &obstacle, &environment),
            })
            .await;
    };
    events.take_until(follow)
}
