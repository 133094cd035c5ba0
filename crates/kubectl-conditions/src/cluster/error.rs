//! A request that failed, in words that name the verb, the resource and the namespace.

use std::{error::Error, fmt, time::Duration};

use kube::core::{Status, request};

use super::login::LoginError;

#[derive(Debug, Clone)]
pub(crate) struct RequestError {
    /// What was tried, such as `list pods in namespace shop`.
    pub(super) attempt: String,
    pub(super) cause: ErrorKind,
}

#[derive(Debug, Clone)]
pub(super) enum ErrorKind {
    Refused(Box<Status>),
    NoCredentials(String),
    Unreachable(String),
    TimedOut(Duration),
    Unreadable(String),
}

impl From<kube::Error> for ErrorKind {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::SerdeError(error) => Self::Unreadable(error.to_string()),
            kube::Error::Service(error) if error.is::<LoginError>() => Self::NoCredentials(error.to_string()),
            other => {
                // The outer layers only say which of the client's parts passed it on.
                let innermost =
                    std::iter::successors(Some(&other as &dyn Error), |&error| error.source()).last();
                Self::Unreachable(innermost.map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl From<request::Error> for ErrorKind {
    fn from(error: request::Error) -> Self {
        Self::Refused(Status::failure(&error.to_string(), "BadRequest").with_code(400).boxed())
    }
}

impl RequestError {
    pub(super) fn status(&self) -> Option<&Status> {
        match &self.cause {
            ErrorKind::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the same request may well succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self.cause, ErrorKind::NoCredentials(_))
            && self.code().is_none_or(|code| matches!(code, 408 | 410 | 429 | 500..))
    }

    /// Whether the fault lies with one kind, so that others may still be read.
    pub(crate) fn concerns_one_kind(&self) -> bool {
        !matches!(self.cause, ErrorKind::Unreachable(_) | ErrorKind::NoCredentials(_))
            && !matches!(self.code(), Some(400 | 401))
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "can't {}: ", self.attempt)?;
        match &self.cause {
            ErrorKind::Refused(status) if status.code == 401 => f.write_str(
                "the cluster doesn't accept your credentials (401). Log in again, or check --context",
            ),
            ErrorKind::Refused(status) => write!(f, "{} ({})", status.message, status.code),
            ErrorKind::NoCredentials(why) => f.write_str(why),
            ErrorKind::Unreachable(why) => write!(f, "{why}. {}", cure(why)),
            ErrorKind::TimedOut(limit) => write!(f, "no answer within the --request-timeout of {limit:?}"),
            ErrorKind::Unreadable(why) => write!(f, "the answer is not an API server's: {why}"),
        }
    }
}

/// What to do about a failed connection. rustls is stricter than Go, and kube passes on only its words.
fn cure(why: &str) -> &'static str {
    const CURES: [(&str, &str); 6] = [
        (
            "CaUsedAsEndEntity",
            "The server's certificate is an authority's (CA:TRUE). kubectl accepts that, and this plugin can't: \
             issue it with CA:FALSE, or go through `kubectl proxy` with --server",
        ),
        (
            "UnknownIssuer",
            "The kubeconfig's certificate authority did not issue the server's certificate. If it holds that very \
             certificate, which is enough for kubectl, put its issuer's there, or go through `kubectl proxy` with --server",
        ),
        (
            "UnsupportedSignatureAlgorithm",
            "A certificate of the server is signed in a way that this plugin can't check, as with a P-521 key: use \
             RSA, P-256 or P-384, or go through `kubectl proxy` with --server",
        ),
        (
            "HandshakeFailure",
            "The server and this plugin agree on no TLS algorithm, as when its certificate has a P-521 key: use RSA, \
             P-256 or P-384, or go through `kubectl proxy` with --server",
        ),
        (
            "invalid peer certificate",
            "The server answers, and its certificate is refused: check the kubeconfig's certificate authority, and \
             --tls-server-name",
        ),
        (
            "received fatal alert",
            "The server answers, and refuses the TLS connection: check the client certificate",
        ),
    ];
    let known = CURES.iter().find(|(sign, _)| why.contains(sign));
    known.map_or("Check that the cluster is up, and --context", |(_, cure)| cure)
}

impl Error for RequestError {}
