//! A request that failed, in words that name the verb, the resource and the namespace.

use std::{error::Error, fmt, time::Duration};

use kube::core::{Status, request};

use super::login::LoginError;

#[derive(Debug, Clone)]
pub(crate) struct RequestError {
    /// What was tried, such as `list pods in namespace shop`.
    pub(super) attempt: String,
    pub(super) cause: Cause,
}

#[derive(Debug, Clone)]
pub(super) enum Cause {
    Refused(Box<Status>),
    NoCredentials(String),
    Unreachable(String),
    TimedOut(Duration),
    Unreadable(String),
}

impl From<kube::Error> for Cause {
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

impl From<request::Error> for Cause {
    fn from(error: request::Error) -> Self {
        Self::Refused(Status::failure(&error.to_string(), "BadRequest").with_code(400).boxed())
    }
}

impl RequestError {
    pub(super) fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the same request may well succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self.cause, Cause::NoCredentials(_))
            && self.code().is_none_or(|code| matches!(code, 408 | 410 | 429 | 500..))
    }

    /// Whether the fault lies with one kind, so that others may still be read.
    pub(crate) fn concerns_one_kind(&self) -> bool {
        !matches!(self.cause, Cause::Unreachable(_) | Cause::NoCredentials(_))
            && !matches!(self.code(), Some(400 | 401))
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "can't {}: ", self.attempt)?;
        match &self.cause {
            Cause::Refused(status) if status.code == 401 => f.write_str(
                "the cluster doesn't accept your credentials (401). Log in again, or check --context",
            ),
            Cause::Refused(status) => write!(f, "{} ({})", status.message, status.code),
            Cause::NoCredentials(why) => f.write_str(why),
            Cause::Unreachable(why) => write!(f, "{why}. Check that the cluster is up, and --context"),
            Cause::TimedOut(limit) => write!(f, "no answer within the --request-timeout of {limit:?}"),
            Cause::Unreadable(why) => write!(f, "the answer is not an API server's: {why}"),
        }
    }
}

impl Error for RequestError {}
