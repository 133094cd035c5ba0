//! The way to the API server.

use super::{
    clock::Clock,
    retry::{RetryBudget, Setback},
};
use futures::{AsyncBufReadExt, StreamExt, future::BoxFuture, stream::BoxStream};
use kube::{
    Client, Resource,
    core::{ApiResource, DynamicObject, Status, request},
};
use std::time::Duration;

/// kube sets no limit on the wait for a reply, and retries a 429 for minutes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type Request = http::Request<Vec<u8>>;
pub(crate) type Reply<'a, Body = String> = BoxFuture<'a, kube::Result<Body>>;
/// The body of a watch: one event to a line.
pub(crate) type Lines = BoxStream<'static, std::io::Result<String>>;

/// Sends one request, and gives the body of its reply. kube's `Client` is the real one.
///
/// The body stays text, since kube logs the whole of a reply that doesn't parse.
pub(crate) trait Api: Send + Sync {
    fn request(&self, request: Request) -> Reply<'_>;

    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    fn watch(&self, request: Request) -> Reply<'_, Lines>;

    /// For the author's own requests to the same server.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    fn client(&self) -> Client;
}

impl Api for Client {
    fn request(&self, request: Request) -> Reply<'_> {
        Box::pin(self.request_text(request))
    }

    fn watch(&self, request: Request) -> Reply<'_, Lines> {
        Box::pin(async { Ok(self.request_stream(request).await?.lines().boxed()) })
    }

    fn client(&self) -> Client {
        self.clone()
    }
}

impl dyn Api + '_ {
    /// Sends `request` once, and waits a bounded time for the reply.
    pub(crate) async fn send(&self, request: Result<Request, request::Error>) -> kube::Result<String> {
        let reply = self.request(request.map_err(kube::Error::BuildRequest)?);
        let timed_out = |_| Err(kube::Error::Service(format!("no reply within {REPLY_TIMEOUT:?}").into()));
        // Boxed, so that the many futures that may never send anything stay small.
        Box::pin(tokio::time::timeout(REPLY_TIMEOUT, reply)).await.unwrap_or_else(timed_out)
    }

    /// Sends a request that is safe to repeat, and again after a 5xx or a lost reply.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    pub(crate) async fn send_idempotent(
        &self,
        request: Result<Request, request::Error>,
        clock: &dyn Clock,
    ) -> kube::Result<String> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let mut retry = RetryBudget::brief(clock);
        loop {
            match self.send(Ok(request.clone())).await {
                Err(error) if is_outage(&error) && retry.wait(Setback::Outage).await => {}
                reply => return reply,
            }
        }
    }
}

/// For requests about the objects of a kind, in one namespace or in all.
pub(crate) fn collection(kind: &ApiResource, namespace: Option<&str>) -> kube::core::Request {
    kube::core::Request::new(DynamicObject::url_path(kind, namespace))
}

/// Whether an admission policy or a webhook said no. It may choose any code for that.
pub(crate) fn is_denial(status: &Status) -> bool {
    ["denied the request", "denied request"].iter().any(|words| status.message.contains(words))
}

fn is_outage(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if status.code < 500 || is_refusal_of_content(status))
}

/// The server answers 500 to an apply that it can't type, such as one with a duplicate key or an
/// unknown field, and to an object that is too large for etcd.
pub(crate) fn is_refusal_of_content(status: &Status) -> bool {
    let refusals =
        ["failed to create typed patch object", "failed to convert new object", "request is too large"];
    status.code == 500 && refusals.iter().any(|words| status.message.contains(words))
}

/// Whether the answer names this object. A 404 that doesn't may come from a proxy, or be about the kind.
pub(crate) fn is_about(status: &Status, name: &str) -> bool {
    status.details.as_ref().is_some_and(|details| details.name == name)
}
