//! A client that logs in at its first request, and again when its credentials expire or are refused.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use http::{Request, Response, StatusCode};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, Config, client::Body};
use tokio::sync::Mutex;
use tower::BoxError;

use super::credentials::{self, Credentials};

/// There are no credentials to begin with, so no request can be sent.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct LoginError(String);

/// Since logging in is part of a request, whatever limits the time of a request or a command limits that too.
pub(super) fn client(config: Config) -> Client {
    let namespace = config.default_namespace.clone();
    let login = Arc::new(Login { config, session: Mutex::new(None) });
    Client::new(tower::service_fn(move |request| login.clone().send(request)), namespace)
}

struct Login {
    config: Config,
    /// Locked while logging in, so that requests which start together run a plugin once.
    session: Mutex<Option<Session>>,
}

/// A client with one set of credentials.
struct Session {
    client: Client,
    began: Timestamp,
    expires: Option<Timestamp>,
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (client, began) = self.current().await?;
        let response = client.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(session) = self.session.lock().await.as_mut().filter(|session| session.began == began)
        {
            session.expires = Some(began);
        }
        Ok(response)
    }

    async fn current(&self) -> Result<(Client, Timestamp), BoxError> {
        let asked = Timestamp::now();
        let mut slot = self.session.lock().await;
        // A session that began while this request waited is as fresh as any can be.
        let is_good = |session: &&Session| {
            session.began >= asked || session.expires.is_none_or(|end| end > Timestamp::now())
        };
        if let Some(session) = slot.as_ref().filter(is_good) {
            return Ok((session.client.clone(), session.began));
        }
        match (self.log_in().await, slot.as_ref()) {
            (Ok(session), _) => {
                let session = slot.insert(session);
                Ok((session.client.clone(), session.began))
            }
            (Err(error), None) => Err(LoginError(format!("{error:#}")).into()),
            // Some setups remove the token file once it has been read. client-go then keeps the token that it has.
            (Err(_), Some(old)) if self.config.auth_info.token_file.is_some() => {
                Ok((old.client.clone(), old.began))
            }
            // What worked once is worth another try: the identity provider may be down for a moment.
            (Err(error), Some(_)) => Err(format!("{error:#}").into()),
        }
    }

    async fn log_in(&self) -> Result<Session> {
        let Credentials { user, expires } = credentials::obtain(&self.config.auth_info).await?;
        let mut config = self.config.clone();
        config.auth_info = user;
        let client = Client::try_from(config).map_err(|error| match error.to_string() {
            // kube calls this an invalid private key.
            text if text.contains("UnsupportedCertVersion") => anyhow!(
                "the client certificate is of X.509 version 1, and only version 3 can be used: have it issued again \
                 with an extension, such as extendedKeyUsage=clientAuth"
            ),
            text => anyhow!("can't use the kubeconfig's credentials: {text}"),
        })?;
        Ok(Session { client, began: Timestamp::now(), expires })
    }
}
