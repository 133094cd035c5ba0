//! Finding out whether a kind can be watched, and saying once what is in the way.

use super::metadata::SlimObject;
use crate::store::lock;
use kube::{
    Api, Client,
    api::{ApiResource, ListParams, WatchParams},
    runtime::watcher::{self, Event},
};
use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
/// An API server that is starting refuses for a moment, and that calls for no cure.
const PATIENCE_ONCE_WATCHED: Duration = Duration::from_secs(5);

/// What keeps the operator from working, by subject. Each is logged when it begins and when it ends.
#[derive(Default)]
pub(crate) struct Problems(Mutex<BTreeMap<String, String>>);

impl Problems {
    /// `detail` may change from one try to the next, so only `problem` decides whether this is news.
    pub(crate) fn set(&self, subject: &str, problem: String, detail: &str) {
        let mut all = lock(&self.0);
        if !all.values().any(|known| *known == problem) {
            tracing::warn!(detail, "{problem}");
        }
        all.insert(subject.to_owned(), problem);
    }

    pub(crate) fn clear(&self, subject: &str) {
        if lock(&self.0).remove(subject).is_some() {
            tracing::info!("{subject} works again");
        }
    }

    pub(crate) fn all(&self) -> Vec<String> {
        let mut all: Vec<_> = lock(&self.0).values().cloned().collect();
        all.dedup();
        all
    }
}

/// One kind in one namespace or in all, as a watch needs it.
pub(crate) struct Source {
    pub(crate) client: Client,
    pub(crate) kind: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(crate) problems: Arc<Problems>,
    /// What the operator does while it can't watch, as a sentence.
    pub(crate) meanwhile: &'static str,
    /// Whole lists in a row that have failed.
    pub(crate) failed_lists: AtomicU32,
}

impl Source {
    pub(crate) fn api<T: kube::Resource<Scope = kube::core::DynamicResourceScope>>(
        &self,
        kind: &T::DynamicType,
    ) -> Api<T> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    /// Takes note of a watcher's event. After an error it returns when there is a point in going on, so it is the watch's backoff.
    pub(crate) async fn note<T>(&self, event: &watcher::Result<Event<T>>, mut on_obstacle: impl FnMut()) {
        let subject = || self.subject("listing");
        let error = match event {
            Ok(Event::InitDone) => {
                self.failed_lists.store(0, Ordering::Relaxed);
                return self.problems.clear(&subject());
            }
            Ok(_) => return,
            Err(error) => error,
        };
        Box::pin(self.until_watchable(true, &mut on_obstacle)).await;
        // A whole list can fail where the probe's one object doesn't.
        if let watcher::Error::InitialListFailed(error) = error
            && let failures @ 2.. = self.failed_lists.fetch_add(1, Ordering::Relaxed)
        {
            on_obstacle();
            let cure = "check the label selector, and any conversion webhook of the kind";
            let problem =
                format!("the list of {} keeps failing: {cure}. {}", self.kind.plural, self.meanwhile);
            self.problems.set(&subject(), problem, &error.to_string());
            sleep((SHORTEST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE)).await;
        }
    }

    fn subject(&self, doing: &str) -> String {
        format!("{doing} {} in {}", self.kind.plural, self.namespace.as_deref().unwrap_or("all namespaces"))
    }

    /// Returns once the kind can be listed and watched. `on_obstacle` is called after each try that fails.
    ///
    /// kube's watcher would log each refusal, and couldn't tell us that a watch without events is up again.
    pub(crate) async fn until_watchable(&self, was_watched: bool, mut on_obstacle: impl FnMut()) {
        let began = Instant::now();
        let subject = self.subject("watching");
        let mut is_first_try = !was_watched;
        loop {
            // A tenth of the time so far, so that a short outage ends soon and a long one costs few requests.
            let pause = (began.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if !std::mem::take(&mut is_first_try) {
                sleep(pause.mul_f32(0.75 + fastrand::f32() / 2.0)).await;
            }
            let Err((verb, error)) = self.try_watching().await else { return self.problems.clear(&subject) };
            on_obstacle();
            let is_refusal = matches!(&error, kube::Error::Api(status) if status.code < 500);
            if !(was_watched && is_refusal && began.elapsed() < PATIENCE_ONCE_WATCHED) {
                let problem = format!("{}. {}", explain(&self.kind, verb, &error), self.meanwhile);
                self.problems.set(&subject, problem, &error.to_string());
            }
        }
    }

    async fn try_watching(&self) -> Result<(), (&'static str, kube::Error)> {
        let api = self.api::<SlimObject>(&self.kind);
        let tried = async {
            let list = api.list(&ListParams::default().limit(1)).await.map_err(|error| ("list", error))?;
            let version = list.metadata.resource_version.unwrap_or_default();
            api.watch(&WatchParams::default().timeout(1), &version)
                .await
                .map(drop)
                .map_err(|error| ("watch", error))
        };
        let silence =
            |_| Err(("list", kube::Error::Service(format!("no reply within {REPLY_TIMEOUT:?}").into())));
        timeout(REPLY_TIMEOUT, tried).await.unwrap_or_else(silence)
    }
}

/// The cause and the cure.
pub(crate) fn explain(kind: &ApiResource, verb: &str, error: &kube::Error) -> String {
    let ApiResource { plural, group, version, .. } = kind;
    match error {
        kube::Error::Api(status) if status.code == 404 => {
            format!("the API server doesn't serve {plural}.{group} at {version}: install that CRD")
        }
        kube::Error::Api(status) if status.code == 403 => {
            format!(
                "the operator may not {verb} {plural}: grant it `{verb}` on `{plural}` in the API group \"{group}\""
            )
        }
        kube::Error::Api(status) if status.code == 401 => {
            "the API server doesn't accept the operator's credentials: check its token or certificate".into()
        }
        _ => "the API server doesn't answer: check that it runs, and its address in the kubeconfig".into(),
    }
}
