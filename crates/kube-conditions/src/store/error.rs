use super::retry::Setback;

/// A write to the API server failed. The text names the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct WriteError {
    kind: WriteErrorKind,
    message: String,
    too_large: bool,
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
    /// Other writers got in first every time, or one has changed a value that the edit would replace.
    Contended,
    /// The API server failed, or didn't answer. The write may have been applied.
    Unavailable,
    /// The object or its status doesn't fit the Rust type.
    Malformed,
    /// A list that others write too has no room for another entry. The rest of the change is stored.
    ListFull,
}

impl WriteError {
    pub(crate) fn new(kind: WriteErrorKind, message: String) -> Self {
        Self { kind, message, too_large: false, source: None }
    }

    pub(super) fn too_large(message: String) -> Self {
        Self { too_large: true, ..Self::new(WriteErrorKind::Refused, message) }
    }

    pub(super) fn caused_by(self, source: kube::Error) -> Self {
        Self { source: Some(Box::new(source)), ..self }
    }

    /// The cause.
    pub fn kind(&self) -> WriteErrorKind {
        self.kind
    }

    /// Whether it was refused because the object would outgrow what etcd stores.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    pub(crate) fn is_too_large(&self) -> bool {
        self.too_large
    }

    /// What the schema objected to: each field's path, such as `status.parents`, and the server's words.
    pub(crate) fn refused_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = match self.source.as_deref() {
            Some(kube::Error::Api(status)) => status.details.as_ref(),
            _ => None,
        };
        details.into_iter().flat_map(|details| &details.causes).map(|cause| (&*cause.field, &*cause.message))
    }

    pub(crate) fn setback(&self) -> Setback {
        match self.kind {
            WriteErrorKind::Contended => Setback::Conflict,
            WriteErrorKind::Unavailable => Setback::Outage,
            _ => Setback::Refusal,
        }
    }

    /// Whether the same write may succeed later with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        self.setback() != Setback::Refusal
    }
}
