use std::{error::Error, fmt};

/// Why an [`Operator`](crate::Operator) has given up. The text names the cause and the cure.
#[derive(thiserror::Error)]
#[error("{message}")]
pub struct OperatorError {
    message: String,
    source: Option<Box<dyn Error + Send + Sync>>,
}

impl OperatorError {
    pub(super) fn new(message: String) -> Self {
        Self { message, source: None }
    }

    pub(super) fn caused_by(
        message: impl Into<String>,
        source: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self { message: message.into(), source: Some(source.into()) }
    }
}

// This is what a `main` that returns it prints.
impl fmt::Debug for OperatorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.source.iter().try_for_each(|source| write!(f, " ({source})"))
    }
}
