use crate::model::{Classifier, FailureReason, Reason, sealed::Sealed};
use kube::core::Status;
use std::{any::Any, error::Error, fmt, io, time::Duration};

type BoxError = Box<dyn Error + Send + Sync>;

/// Why a pass or an operation failed. `?` makes one of any error.
///
/// It is retryable, with the reason `ReconcileError`, unless you say otherwise: with a constructor
/// here, with [`WithReason`], or with [`FailureReason`] on your error enum. Its message is the
/// error's text and that of its sources, redacted.
///
/// It has no `Display`, and `?` can't convert it into any other error type. So a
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
    /// `None`: as the error's type says.
    class: Option<FailureClass>,
    retry_after: Option<Duration>,
    had_no_effect: bool,
    api_status: Option<Box<Status>>,
    source: Source,
}

/// What a [`Failure`] means for its object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureClass {
    /// It may clear by itself: `Synced=False`, and a retry with backoff.
    #[default]
    Retryable,
    /// It stays until somebody changes something: `Synced=False` and `Stalled`.
    Terminal,
    /// Nothing has failed, and the pass only waits: `Reconciling`, with `Synced=True`.
    Waiting,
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
        Self { reason: Some(reason.into()), ..message.into().into() }.into_retryable()
    }

    /// A failure that stays until somebody changes something. The object stalls.
    pub fn terminal(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self::retryable(reason, message).into_terminal()
    }

    /// Ends the pass as [`Outcome::waiting`](crate::Outcome::waiting) does, from any depth, through `?`.
    ///
    /// `Synced` stays True, and there is no Warning event. Since nothing may set off another pass, one
    /// comes with the backoff, unless the pass asks for a time. From an operation's work, it is a retryable failure.
    pub fn waiting(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self { class: Some(FailureClass::Waiting), ..Self::retryable(reason, message) }
    }

    /// The same failure, but retryable, whatever its error's type says.
    #[must_use]
    pub fn into_retryable(self) -> Self {
        Self { class: Some(FailureClass::Retryable), ..self }
    }

    /// The same failure, but terminal.
    #[must_use]
    pub fn into_terminal(self) -> Self {
        Self { class: Some(FailureClass::Terminal), ..self }
    }

    /// Tries again after `delay` rather than by the backoff, as when a server sent `Retry-After`.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// Says that the work has changed nothing since its last checkpoint, as when it failed to connect.
    ///
    /// Only such an error of work that is [unsafe to repeat](crate::OperationSpec::unsafe_to_repeat) is tried again
    /// without a `retry`.
    #[must_use]
    pub fn without_effect(self) -> Self {
        Self { had_no_effect: true, ..self }
    }

    /// Its reason. `None` shows as `ReconcileError`.
    ///
    /// This and [`class`](Self::class) know the enums that derive [`FailureReason`], but not a type
    /// that only the reporter's `classify` was told of.
    pub fn reason(&self) -> Option<Reason> {
        self.reason_by(&[])
    }

    /// What it means for the object.
    pub fn class(&self) -> FailureClass {
        self.class_by(&[])
    }

    /// The API server's answer, if that is what failed. Its text is not redacted.
    pub fn api_status(&self) -> Option<&Status> {
        self.api_status.as_deref().or_else(|| self.chain().find_map(as_status))
    }

    /// The first error of this type in its chain of sources.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }

    pub(crate) fn with_api_status(self, status: Box<Status>) -> Self {
        Self { api_status: Some(status), ..self }
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        let first: &(dyn Error + 'static) = match &self.source {
            Source::Boxed(error) => &**error,
            Source::Anyhow(error) => error.as_ref(),
        };
        // Bounded, since nothing stops an error from being its own source.
        std::iter::successors(Some(first), |error| source_of(*error)).take(32)
    }

    /// The error's text and that of its sources. It is not redacted, so keep it out of logs.
    pub fn message(&self) -> String {
        let mut text = String::new();
        for error in self.chain() {
            let status = as_status(error);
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

    /// Reduces it to a summary, whose message is not redacted yet. `extra`: those given to the builder's `classify`.
    pub(crate) fn classify(&self, extra: &[Classifier]) -> FailureSummary {
        FailureSummary {
            reason: self.reason_by(extra),
            class: self.class_by(extra),
            retry_after: self.retry_after,
            had_no_effect: self.had_no_effect,
            message: self.message(),
        }
    }

    fn reason_by(&self, extra: &[Classifier]) -> Option<Reason> {
        self.reason.clone().or_else(|| self.recognised(extra).find_map(FailureReason::reason))
    }

    /// The outermost error that is terminal or waiting decides.
    fn class_by(&self, extra: &[Classifier]) -> FailureClass {
        let marked = |error: &dyn FailureReason| {
            if error.is_terminal() {
                Some(FailureClass::Terminal)
            } else {
                error.is_waiting().then_some(FailureClass::Waiting)
            }
        };
        self.class.or_else(|| self.recognised(extra).find_map(marked)).unwrap_or_default()
    }

    fn recognised<'a>(&'a self, extra: &'a [Classifier]) -> impl Iterator<Item = &'a dyn FailureReason> {
        let recognise = |error| {
            Classifier::derived()
                .find_map(|it| (it.recognise)(error))
                .or_else(|| extra.iter().find_map(|it| (it.recognise)(error)))
        };
        self.chain().filter_map(recognise)
    }
}

fn as_status<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Status> {
    error.downcast_ref::<Box<Status>>().map(|status| &**status).or(error.downcast_ref())
}

/// An I/O error leaves the error that it wraps out of its sources.
fn source_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

impl<E: Into<BoxError> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        // Stable Rust has no specialization, so `Any` tells whether `E` is `anyhow::Error`.
        let mut error = Some(error);
        let source = match (&mut error as &mut dyn Any).downcast_mut().and_then(Option::take) {
            Some(error) => Source::Anyhow(error),
            None => Source::Boxed(error.map_or_else(|| "".into(), Into::into)),
        };
        Self { reason: None, class: None, retry_after: None, had_no_effect: false, api_status: None, source }
    }
}

// The error's text is not redacted yet, so it stays out of logs.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("reason", &self.reason)
            .field("class", &self.class)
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
        self.reason(reason).map_err(Failure::into_terminal)
    }
}

/// A failure as status shows it: classified, and reduced to text. Reports and records are made from this.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FailureSummary {
    pub(crate) reason: Option<Reason>,
    pub(crate) class: FailureClass,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) had_no_effect: bool,
    pub(crate) message: String,
}

impl FailureSummary {
    pub(crate) fn is_terminal(&self) -> bool {
        self.class == FailureClass::Terminal
    }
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

    fn summary(failure: impl Into<Failure>) -> FailureSummary {
        failure.into().classify(&[Classifier::of::<Invalid>()])
    }

    #[test]
    fn a_registered_error_is_found_anywhere_in_a_chain() {
        for (found, message) in [
            (summary(Invalid), "bad size"),
            (summary(Box::new(Invalid)), "bad size"),
            (summary(std::sync::Arc::new(Invalid)), "bad size"),
            (summary(io::Error::other(Invalid)), "bad size"),
            (summary(Wrapper(Invalid)), "failed to create: bad size"),
            (summary(anyhow::Error::new(Invalid)), "bad size"),
            (summary(anyhow::Error::new(Invalid).context("sizing")), "sizing: bad size"),
        ] {
            assert_eq!(
                (found.reason.clone(), found.is_terminal(), &*found.message),
                (Some("Invalid".into()), true, message)
            );
        }
    }

    #[test]
    fn a_new_reason_leaves_a_terminal_error_terminal() {
        let renamed = summary(Err::<(), _>(Invalid).reason("Renamed").unwrap_err());
        assert_eq!((renamed.reason.clone(), renamed.is_terminal()), (Some("Renamed".into()), true));
    }

    #[test]
    fn an_unregistered_error_is_retryable_without_a_reason() {
        assert_eq!(summary("other"), FailureSummary { message: "other".into(), ..FailureSummary::default() });
    }

    #[test]
    fn a_refusal_by_the_api_server_reads_as_its_message() {
        let status = Status::failure("secrets \"db\" not found", "NotFound").with_code(404);
        assert_eq!(summary(kube::Error::Api(status.boxed())).message, "secrets \"db\" not found");
    }
}
