//! `/healthz`, `/readyz` and `/metrics`.

use super::error::OperatorError;
use crate::{cache::Problems, store::lock};
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::{encoding::text::encode, registry::Registry};
use std::{
    future::ready,
    io::ErrorKind,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// What `/readyz` answers from. The operator sets it, and the server reads it.
pub(super) struct Readiness {
    pub(super) phase: Mutex<Phase>,
    problems: Arc<Problems>,
}

/// How far an operator has come.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Starting,
    Standby,
    Working,
    Stopping,
}

impl Readiness {
    pub(super) fn new(problems: Arc<Problems>) -> Self {
        Self { phase: Mutex::new(Phase::Starting), problems }
    }

    fn answer(&self) -> (StatusCode, String) {
        let problems = self.problems.all();
        match *lock(&self.phase) {
            Phase::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "shutting down".into()),
            _ if !problems.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
            Phase::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting".into()),
            // A standby is ready. Otherwise a rolling update would never stop the old Pod, which holds the Lease.
            Phase::Standby => (StatusCode::OK, "ok: standby, waiting for the Lease".into()),
            Phase::Working => (StatusCode::OK, "ok".into()),
        }
    }
}

/// Serves in the background, until the handle is dropped.
pub(super) async fn serve(
    address: SocketAddr,
    readiness: Arc<Readiness>,
    registry: Arc<Mutex<Registry>>,
) -> Result<AbortOnDropHandle<()>, OperatorError> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        let cure = if error.kind() == ErrorKind::AddrInUse {
            "it is in use. Stop what uses it, or choose another port"
        } else {
            "choose another address"
        };
        OperatorError::caused_by(format!("failed to listen on {address}: {cure}"), error)
    })?;
    tracing::info!("serving http://{}/metrics", listener.local_addr().unwrap_or(address));
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let (readiness, registry) = (readiness.clone(), registry.clone());
                    let service = service_fn(move |request| ready(answer(&request, &readiness, &registry)));
                    // With a timer, hyper closes a connection on which no request comes.
                    let server = http1::Builder::new().timer(TokioTimer::new()).clone();
                    tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
                }
                Err(error) => {
                    tracing::warn!(%error, "failed to accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    })))
}

fn answer<B>(
    request: &Request<B>,
    readiness: &Readiness,
    registry: &Mutex<Registry>,
) -> http::Result<Response<String>> {
    let text = |(status, text): (StatusCode, String)| {
        Response::builder().status(status).header(CONTENT_TYPE, PLAIN_TEXT).body(text + "\n")
    };
    match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/healthz") => text((StatusCode::OK, "ok".into())),
        (&Method::GET | &Method::HEAD, "/readyz") => text(readiness.answer()),
        (&Method::GET, "/metrics") => {
            let mut body = String::new();
            match encode(&mut body, &lock(registry)) {
                Ok(()) => Response::builder().header(CONTENT_TYPE, OPEN_METRICS).body(body),
                Err(_) => text((StatusCode::INTERNAL_SERVER_ERROR, "failed to encode the metrics".into())),
            }
        }
        _ => text((StatusCode::NOT_FOUND, "Try GET /healthz, /readyz or /metrics".into())),
    }
}
