//! The only code that talks to an API server.

mod connection;
mod credentials;
mod discovery;
mod error;
mod follow;
mod gather;
mod kubeconfig;
mod live;
mod login;
mod logs;
mod metadata;
mod namespace;
mod proxy;
mod query;

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use anyhow::Result;
use kube::{
    Client,
    api::{GetParams, Patch, PatchParams},
    core::{Request, request},
};
use kube_conditions::health::{KindInfo, ObjectView};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use self::error::ErrorKind;
pub(crate) use self::{
    connection::Connection,
    discovery::{Discovery, Resource, split_api_version},
    error::RequestError,
    follow::{Change, Feeds, Update},
    gather::Gatherer,
    live::{Batch, Live},
    query::{Query, Skipped},
};

const MAX_REQUESTS: usize = 8;
/// Each takes a connection. Further kinds are polled.
const MAX_WATCHES: usize = 100;
const RETRIES_WHEN_THROTTLED: u32 = 5;
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

type Built = Result<http::Request<Vec<u8>>, request::Error>;

pub(crate) struct Cluster {
    client: Client,
    server: String,
    request_timeout: Option<Duration>,
    requests: Semaphore,
    watches: Semaphore,
    kinds: RefCell<HashMap<Rc<Resource>, Option<Rc<KindInfo>>>>,
}

impl Cluster {
    pub(crate) fn connect(connection: &Connection) -> Result<Rc<Self>> {
        let mut config = connection.config()?;
        let agent = http::HeaderValue::from_static(concat!("kubectl-conditions/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Rc::new(Self {
            server: format!("{}{port}", url.host().unwrap_or_default()),
            client: login::client(config),
            request_timeout: connection.request_timeout(),
            requests: Semaphore::new(MAX_REQUESTS),
            watches: Semaphore::new(MAX_WATCHES),
            kinds: RefCell::default(),
        }))
    }

    pub(crate) fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The CRD that defines `resource`, if one does.
    pub(crate) async fn crd(&self, resource: &Resource) -> Result<Option<ObjectView<'static>>, RequestError> {
        // The group of a CRD has a dot.
        if !resource.group.contains('.') {
            return Ok(None);
        }
        let request = Request::new(CRDS).get(&resource.to_string(), &GetParams::default());
        match self.send::<Box<RawValue>>(format!("get the CRD {resource}"), request).await {
            Ok(crd) => Ok(ObjectView::parse(crd.get()).ok().map(ObjectView::into_owned)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether the server says that the namespace doesn't exist.
    pub(crate) async fn lacks_namespace(&self, name: &str) -> bool {
        let request = Request::new("/api/v1/namespaces").get_metadata(name, &GetParams::default());
        let answer = self.send::<IgnoredAny>(format!("get the namespace {name}"), request).await;
        answer.is_err_and(|error| error.code() == Some(404))
    }

    async fn kind_info(&self, resource: &Rc<Resource>) -> Option<Rc<KindInfo>> {
        if let Some(known) = self.kinds.borrow().get(resource) {
            return known.clone();
        }
        let info = match self.crd(resource).await {
            Ok(crd) => crd.and_then(|crd| KindInfo::from_crd(&crd)),
            Err(error) if error.is_transient() => return None,
            // Few users may read CRDs, but discovery tells everyone about the subresource.
            Err(_) => KindInfo::from_crd(&resource.as_crd()),
        }
        .map(Rc::new);
        self.kinds.borrow_mut().insert(resource.clone(), info.clone());
        info
    }

    pub(crate) async fn patch(
        &self,
        query: &Query,
        name: &str,
        patch: &serde_json::Value,
        dry_run: bool,
    ) -> Result<(), RequestError> {
        let params = PatchParams {
            field_manager: Some("kubectl-conditions".into()),
            dry_run,
            ..PatchParams::default()
        };
        let request = query.request().patch(name, &params, &Patch::Merge(patch));
        self.send::<IgnoredAny>(query.attempt("patch", Some(name)), request).await.map(drop)
    }

    async fn send<T: DeserializeOwned>(&self, attempt: String, request: Built) -> Result<T, RequestError> {
        let send = async {
            let request = request?;
            let _permit = self.requests.acquire().await;
            for _ in 0..RETRIES_WHEN_THROTTLED {
                match self.in_time(self.client.request(request.clone())).await {
                    Err(ErrorKind::Refused(status)) if status.code == 429 => {
                        let asked = status.details.map_or(0, |details| details.retry_after_seconds);
                        tokio::time::sleep(Duration::from_secs(asked.clamp(1, 10).into())).await;
                    }
                    answer => return answer,
                }
            }
            self.in_time(self.client.request(request)).await
        };
        send.await.map_err(|cause| RequestError { attempt, cause })
    }

    async fn in_time<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, ErrorKind> {
        Ok(match self.request_timeout {
            Some(limit) => {
                tokio::time::timeout(limit, request).await.map_err(|_| ErrorKind::TimedOut(limit))??
            }
            None => request.await?,
        })
    }
}
