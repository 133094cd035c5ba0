/// A write to the API server failed. The text names the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct WriteError {
    kind: WriteErrorKind,
    message: String,
    source: Option<Box<kube::Error>>,
}

/// The cause of a [`WriteError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteErrorKind {
    /// The object is deleted, or another has taken its name.
    Gone,
    /// The CRD lacks the status subresource.
    NoStatusSubresource,
    /// The operator lacks an RBAC verb, or its credentials were not accepted.
    Forbidden,
    /// The schema or a webhook refused the content, or it is too large.
    Refused,
    /// Other writers got in first every time.
    Contended,
    /// The API server failed, or didn't answer. The write may have been applied.
    Unavailable,
    /// The object or its status doesn't fit the Rust type.
    Malformed,
}

impl WriteError {
    pub(crate) fn new(kind: WriteErrorKind, message: String) -> Self {
        Self { kind, message, source: None }
    }

    pub(super) fn caused_by(self, source: kube::Error) -> Self {
        Self { source: Some(Box::new(source)), ..self }
    }

    /// The cause.
    pub fn kind(&self) -> WriteErrorKind {
        self.kind
    }

    /// Whether the same write may succeed later with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, WriteErrorKind::Contended | WriteErrorKind::Unavailable)
    }
}
