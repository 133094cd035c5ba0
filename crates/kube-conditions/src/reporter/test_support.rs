//! The hooks that the testkit's `PassTester` needs. It is no part of the API, and changes with the testkit.

use super::{
    builder::StatusReporterBuilder, error::ReconcileError, reconciler::Reconciler,
    status_reporter::StatusReporter,
};
use crate::{
    operations::Work,
    policy::Now,
    store::{
        Backend,
        api::{Api, Lines, Reply, Request},
        clock::Clock,
    },
};
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::jiff::Timestamp;
use std::{sync::Arc, time::Duration};

/// Takes the place of the API server and the wall clock, and decides when operations run.
pub trait TestEnvironment: Send + Sync + 'static {
    /// The body of the reply.
    fn answer(&self, request: &http::Request<Vec<u8>>) -> kube::Result<String>;

    /// The events of a watch, each as JSON.
    fn watch(&self, request: &http::Request<Vec<u8>>) -> BoxStream<'static, String>;

    /// A client whose requests get the same answers.
    fn client(self: Arc<Self>) -> kube::Client;

    /// The wall clock.
    fn now(&self) -> Timestamp;

    /// What runs in place of an operation's work.
    fn intercept(&self, work: Work) -> Work;
}

/// Gives a [`TestEnvironment`] the store's traits.
struct Adapter<E>(Arc<E>);

impl<E: TestEnvironment> Api for Adapter<E> {
    fn request(&self, request: Request) -> Reply<'_> {
        Box::pin(std::future::ready(self.0.answer(&request)))
    }

    fn watch(&self, request: Request) -> Reply<'_, Lines> {
        Box::pin(std::future::ready(Ok(self.0.watch(&request).map(Ok).boxed())))
    }

    fn client(&self) -> kube::Client {
        self.0.clone().client()
    }
}

impl<E: TestEnvironment> Clock for Adapter<E> {
    fn now(&self) -> Now {
        // With this entropy the jitter's factor is exactly 1, so that a test can assert on delays.
        Now { at: self.0.now(), entropy: 256 }
    }

    fn new_id(&self) -> uuid::Uuid {
        uuid::Uuid::new_v4()
    }
}

/// A reporter for `reconciler` in that environment.
pub fn reporter<R: Reconciler>(
    reconciler: &R,
    name: &str,
    environment: Arc<impl TestEnvironment>,
) -> StatusReporter<R::Kind> {
    let adapter = Arc::new(Adapter(environment.clone()));
    let mut builder = StatusReporterBuilder::new(Backend::with(adapter.clone(), adapter, name.into()));
    builder.operations.intercept_work = Some(Box::new(move |work| environment.intercept(work)));
    let reporter = reconciler.configure(builder).build();
    // Without wake-ups, since the test says when a pass runs.
    reporter.0.context.children.cache.turn_on();
    reporter
}

/// One pass, until its events are sent. Gives the delay until the next, and its error.
pub async fn pass<R: Reconciler>(
    reporter: &StatusReporter<R::Kind>,
    reconciler: &R,
    object: R::Kind,
) -> (Option<Duration>, Option<ReconcileError>) {
    // Forget what is cached, so that each apply and read sends a request that the test can see or refuse.
    reporter.0.context.children.cache.forget_contents();
    reporter.0.registry.all().iter().for_each(|object| object.children.forget_applies());
    let ended = reporter.run_reconciler(reconciler, &Arc::new(object)).await;
    reporter.0.context.backend.events.flush(Duration::from_secs(1)).await;
    match ended {
        Ok(requeue) => (requeue.0, None),
        Err(error) => (Some(error.retry_after), Some(error)),
    }
}
