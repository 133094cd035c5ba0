//! The proxy's HTTP side.

use std::sync::{Arc, Mutex};

use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::{Client, client::Body};
use serde_json::json;
use tokio::net::TcpListener;

use super::faults::{Fault, Plan};
use crate::lock;

/// An error makes hyper close the connection without a reply, as an API server that is down would.
type Hangup = Box<dyn std::error::Error + Send + Sync>;

pub(super) async fn serve(listener: TcpListener, upstream: Client, plan: Arc<Mutex<Plan>>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, until some connection ends.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (upstream, plan) = (upstream.clone(), plan.clone());
        let service = service_fn(move |request| answer(request, upstream.clone(), plan.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    upstream: Client,
    plan: Arc<Mutex<Plan>>,
) -> Result<Response<Body>, Hangup> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    for name in [header::HOST, header::AUTHORIZATION, header::CONNECTION, header::TRANSFER_ENCODING] {
        head.headers.remove(name);
    }
    // kube's client would try to unpack a compressed reply on its way through.
    head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));

    let (fault, released) = lock(&plan).decide(&head.method, head.uri.path());
    match (fault, released) {
        (Some(Fault::Refuse(code)), _) => return refusal(code),
        (Some(Fault::Delay(time)), _) => tokio::time::sleep(time).await,
        (Some(Fault::Hold), Some(released)) => drop(released.await),
        _ => {}
    }
    let response = upstream.send(Request::from_parts(head, body.into())).await?;
    if fault == Some(Fault::DropReply) { Err("the reply is dropped".into()) } else { Ok(response) }
}

fn refusal(code: u16) -> Result<Response<Body>, Hangup> {
    let status = StatusCode::from_u16(code)?;
    let reason = match code {
        422 => "Invalid".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => status.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let mut body = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason,
        "message": format!("the fault proxy answered {status}"),
    });
    let mut response = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    if status == StatusCode::TOO_MANY_REQUESTS {
        body["details"] = json!({"retryAfterSeconds": 1});
        response = response.header(header::RETRY_AFTER, 1);
    }
    Ok(response.body(body.to_string().into_bytes().into())?)
}
