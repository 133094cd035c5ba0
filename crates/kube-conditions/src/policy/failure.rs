use crate::model::{FailureReason, Reason, sealed::Sealed};
use kube::core::Status;
use std::{any::Any, error::Error, fmt, time::Duration};

type BoxError = Box<dyn Error + Send + Sync>;

/// Why a pass or an operation failed. `?` makes one of any error.
///
/// It is retryable, with the reason `ReconcileError`, unless you say otherwise: with a constructor
/// here, with [`WithReason`], or with [`FailureReason`] on your error enum. Its message is the
/// error's text and that of its sources, redacted.
///
/// It is the end of the line: it has no `Display`, and `?` turns it into no other error. So a
/// function that calls [`Pass::apply`](crate::Pass::apply) returns a `Failure` itself.
///
/// ```
/// use kube_conditions::{Failure, WithReason};
///
/// fn replicas(text: &str) -> Result<u8, Failure> {
///     let replicas: u8 = text.parse().terminal("InvalidSpec")?;
///     if replicas % 2 == 0 {
///         return Err(Failure::terminal("NoQuorum", "spec.replicas must be odd"));
///     }
///     Ok(replicas)
/// }
/// assert!(replicas("2").is_err());
/// ```
pub struct Failure {
    reason: Option<Reason>,
    terminal: bool,
    retry_after: Option<Duration>,
    source: Source,
}

/// The error inside a [`Failure`].
enum Source {
    Boxed(BoxError),
    /// Boxing one of these would hide its error's type from `classify`.
    Anyhow(anyhow::Error),
}

impl Failure {
    /// A failure that may clear by itself. The reporter tries again, with backoff.
    pub fn retryable(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..message.into().into() }
    }

    /// A failure that stays until somebody changes something. The object stalls.
    pub fn terminal(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self { terminal: true, ..Self::retryable(reason, message) }
    }

    /// Tries again after `delay` rather than by the backoff, as when a server sent `Retry-After`.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        let first: &(dyn Error + 'static) = match &self.source {
            Source::Boxed(error) => &**error,
            Source::Anyhow(error) => error.as_ref(),
        };
        // Bounded, since nothing stops an error from being its own source.
        std::iter::successors(Some(first), |error| (*error).source()).take(32)
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for error in self.chain() {
            let status = error.downcast_ref::<Box<Status>>().map(|status| &**status).or(error.downcast_ref());
            let own = status.map_or_else(|| error.to_string(), |status| status.message.clone());
            if let Some(status) = status {
                // kube prints the whole response twice, the second time as a Rust struct.
                text = text.replace(&format!("ApiError: {status} ({status:?})"), &own);
            }
            if !text.contains(&own) {
                text = if text.is_empty() { own } else { format!("{text}: {own}") };
            }
        }
        text
    }

    /// Its message is not redacted yet.
    pub(crate) fn classify(&self, classifiers: &[Classifier]) -> FailureSummary {
        let known =
            self.chain().filter_map(|error| classifiers.iter().find_map(|classifier| classifier.0(error)));
        let (mut reason, mut terminal) = (self.reason.clone(), self.terminal);
        for known in known {
            terminal |= known.is_terminal();
            if let Some(own) = known.reason() {
                reason.get_or_insert(own);
                break;
            }
        }
        FailureSummary { reason, terminal, retry_after: self.retry_after, message: self.text() }
    }
}

impl<E: Into<BoxError> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut error = Some(error);
        let source = match (&mut error as &mut dyn Any).downcast_mut().and_then(Option::take) {
            Some(error) => Source::Anyhow(error),
            None => Source::Boxed(error.map_or_else(|| "".into(), Into::into)),
        };
        Self { reason: None, terminal: false, retry_after: None, source }
    }
}

// The error's text is not redacted yet, so it stays out of logs.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("reason", &self.reason)
            .field("terminal", &self.terminal)
            .finish_non_exhaustive()
    }
}

/// Gives the error of a `Result` its reason, on its way to becoming a [`Failure`].
pub trait WithReason<T>: Sealed {
    /// The error shows with this reason, in place of any that its type would give it. A terminal one stays so.
    fn reason(self, reason: impl Into<Reason>) -> Result<T, Failure>;

    /// The error shows with this reason, and stalls the object.
    fn terminal(self, reason: impl Into<Reason>) -> Result<T, Failure>;
}

impl<T, E> Sealed for Result<T, E> {}

impl<T, E: Into<Failure>> WithReason<T> for Result<T, E> {
    fn reason(self, reason: impl Into<Reason>) -> Result<T, Failure> {
        self.map_err(|error| Failure { reason: Some(reason.into()), ..error.into() })
    }

    fn terminal(self, reason: impl Into<Reason>) -> Result<T, Failure> {
        self.reason(reason).map_err(|failure| Failure { terminal: true, ..failure })
    }
}

/// Recognises one error type that the author registered with the builder's `classify`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Classifier(for<'a> fn(&'a (dyn Error + 'static)) -> Option<&'a dyn FailureReason>);

impl Classifier {
    pub(crate) fn of<E: FailureReason>() -> Self {
        Self(|error| Some(error.downcast_ref::<E>().or_else(|| Some(&**error.downcast_ref::<Box<E>>()?))?))
    }
}

/// A failure as status shows it: classified, and reduced to text. Reports and records are made from this.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FailureSummary {
    pub(crate) reason: Option<Reason>,
    pub(crate) terminal: bool,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("bad size")]
    struct Invalid;

    impl FailureReason for Invalid {
        fn reason(&self) -> Option<Reason> {
            Some("Invalid".into())
        }

        fn is_terminal(&self) -> bool {
            true
        }
    }

    #[derive(Debug, thiserror::Error)]
    #[error("failed to create")]
    struct Wrapper(#[source] Invalid);

    fn fault(failure: impl Into<Failure>) -> FailureSummary {
        failure.into().classify(&[Classifier::of::<Invalid>()])
    }

    #[test]
    fn a_registered_error_is_found_anywhere_in_a_chain() {
        for (fault, message) in [
            (fault(Invalid), "bad size"),
            (fault(Box::new(Invalid)), "bad size"),
            (fault(Wrapper(Invalid)), "failed to create: bad size"),
            (fault(anyhow::Error::new(Invalid)), "bad size"),
            (fault(anyhow::Error::new(Invalid).context("sizing")), "sizing: bad size"),
        ] {
            assert_eq!(
                (fault.reason, fault.terminal, &*fault.message),
                (Some("Invalid".into()), true, message)
            );
        }
        let renamed = fault(Err::<(), _>(Invalid).reason("Renamed").unwrap_err());
        assert_eq!((renamed.reason, renamed.terminal), (Some("Renamed".into()), true));
        assert_eq!(fault("other"), FailureSummary { message: "other".into(), ..FailureSummary::default() });
    }

    #[test]
    fn a_refusal_by_the_api_server_reads_as_its_message() {
        let status = Status::failure("secrets \"db\" not found", "NotFound").with_code(404);
        assert_eq!(fault(kube::Error::Api(status.boxed())).message, "secrets \"db\" not found");
    }
}
