//! Serves a registry at `/metrics`.

use anyhow::Context;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::{encoding::text::encode, registry::Registry};
use std::{
    future::ready,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves in the background, for as long as the process lives.
pub async fn serve(address: SocketAddr) -> anyhow::Result<Arc<Mutex<Registry>>> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("failed to listen on {address}"))?;
    tracing::info!("serving http://{}/metrics", listener.local_addr()?);
    let registry = Arc::default();
    tokio::spawn(accept(listener, Arc::clone(&registry)));
    Ok(registry)
}

async fn accept(listener: TcpListener, registry: Arc<Mutex<Registry>>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let registry = registry.clone();
                let service = service_fn(move |request| ready(answer(&request, &registry)));
                // With a timer, hyper closes a connection on which no request comes.
                let server = http1::Builder::new().timer(TokioTimer::new()).clone();
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
            }
            Err(error) => {
                tracing::warn!(%error, "failed to accept a scrape");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

fn answer<B>(request: &Request<B>, registry: &Mutex<Registry>) -> anyhow::Result<Response<String>> {
    if (request.method(), request.uri().path()) != (&Method::GET, "/metrics") {
        return Ok(Response::builder().status(StatusCode::NOT_FOUND).body("Try GET /metrics\n".into())?);
    }
    let mut text = String::new();
    encode(&mut text, &registry.lock().unwrap_or_else(PoisonError::into_inner))?;
    Ok(Response::builder().header(CONTENT_TYPE, OPEN_METRICS).body(text)?)
}
