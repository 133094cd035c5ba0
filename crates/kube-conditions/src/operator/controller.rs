//! One kind: its watches, its reporter and its scheduler, wired up.

use super::{
    environment::{Environment, Part, Running},
    queue::Queue,
    readable::Watched,
    scheduler::{Passes, Report, Scheduler},
    unreadable::UnreadableReporter,
};
use crate::{
    cache::{Change, Obstacle, Source, explain},
    reporter::{Reconciler, ReportedKind, StatusReporter, is_cluster_scoped},
    store::{Backend, fence::Fence, lock},
};
use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{BoxFuture, join_all},
    stream::select_all,
};
use kube::api::ApiResource;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use tokio::time::{Instant, sleep};

/// A reconciler that an operator was given, until it starts.
pub(super) struct KindController<R>(R);

impl<R: Reconciler<Kind: DeserializeOwned>> KindController<R> {
    pub(super) fn new(reconciler: R) -> Self {
        Self(reconciler)
    }

    /// What to watch: one source for each configured namespace, or one for the whole cluster.
    fn sources(environment: &Environment) -> Vec<Source> {
        let backend = Arc::new(Backend::new(environment.client.clone(), environment.options.name.clone()));
        let source = |namespace| Source {
            backend: backend.clone(),
            kind: Arc::new(ApiResource::erase::<R::Kind>(&())),
            namespace,
            labels: environment.options.labels.clone(),
        };
        match &environment.options.namespaces {
            namespaces if namespaces.is_empty() || is_cluster_scoped::<R::Kind>() => vec![source(None)],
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
        if options.metrics {
            let name = environment.metrics_name::<R::Kind>();
            builder = builder.register_metrics(&mut lock(&options.registry), &name, options.object_metrics);
        }
        self.0.configure(builder).build()
    }
}

impl<R: Reconciler<Kind: DeserializeOwned>> Part for KindController<R> {
    fn kind(&self) -> Option<ApiResource> {
        Some(ApiResource::erase::<R::Kind>(&()))
    }

    fn check(&self, environment: &Arc<Environment>) -> BoxFuture<'static, ()> {
        let checks =
            Self::sources(environment).into_iter().map(|source| until_watchable(source, environment.clone()));
        join_all(checks.collect::<Vec<_>>()).map(drop).boxed()
    }

    fn start(self: Box<Self>, environment: &Arc<Environment>, fence: &Fence) -> Running {
        let Environment { options, client, triggers, .. } = &**environment;
        let (reporter, kind) = (self.reporter(environment, fence), ApiResource::erase::<R::Kind>(&()));
        let mut wakeups =
            select_all(lock(triggers).extract_if(.., |(of, _)| *of == kind).map(|(_, names)| names));
        wakeups.push(reporter.woken_names().boxed());
        let unreadable = UnreadableReporter::new(client.clone(), &options.name, fence.clone());
        let passes = Passes { reconciler: self.0, reporter, unreadable, fence: fence.clone() };
        let has_many_namespaces = options.namespaces.len() != 1 && !is_cluster_scoped::<R::Kind>();
        let queue = Queue::new(options.concurrency.into(), has_many_namespaces);
        let (mut scheduler, environment) = (Scheduler::new(passes, queue, environment), environment.clone());
        Box::pin(async move {
            let (sender, reports) = mpsc::unbounded();
            let watches =
                Self::sources(&environment).into_iter().map(|it| watch(it, &environment, sender.clone()));
            let work =
                futures::future::join(join_all(watches.collect::<Vec<_>>()), scheduler.run(reports, wakeups));
            environment.stop.run_until_cancelled(work).await;
            scheduler.shut_down(environment.options.grace).await;
            Ok(())
        })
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

async fn watch<K: ReportedKind + DeserializeOwned>(
    source: Source,
    environment: &Environment,
    scheduler: mpsc::UnboundedSender<Report<K>>,
) {
    let namespace = source.namespace.as_deref().map(Arc::from);
    let report = |change: Change<Watched<K>>| match change {
        Change::Watching => environment.problems.clear(&source.subject()),
        Change::Blocked(obstacle) => report_obstacle(&source, &obstacle, environment),
        change => drop(scheduler.unbounded_send((namespace.clone(), change))),
    };
    source.follow(report).await;
}
