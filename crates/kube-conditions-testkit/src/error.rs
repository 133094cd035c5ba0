use std::{error::Error as _, fmt, io, time::Duration};

/// The result of the testkit's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong in the testkit.
///
/// `Debug` prints the message and its causes, so that `?` and `unwrap` in a test read well.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not on this machine and could not be installed.
    #[error("{program} can't be had: put it on PATH or in the folder that KUBEBUILDER_ASSETS names\n{tried}")]
    #[non_exhaustive]
    ProgramMissing {
        /// The program's name.
        program: String,
        /// Each way that was tried, and why it failed.
        tried: String,
    },
    /// A program ended while it was needed.
    #[error("{program} ended early ({status}); its output ends:\n{output}")]
    #[non_exhaustive]
    Exited {
        /// The program's name.
        program: String,
        /// How it ended.
        status: std::process::ExitStatus,
        /// The last lines of its output.
        output: String,
    },
    /// What was waited for did not happen in time.
    #[error("waited {after:?} in vain for {what}\n{last}")]
    #[non_exhaustive]
    Timeout {
        /// What was waited for.
        what: String,
        /// How long the wait was.
        after: Duration,
        /// What was last seen instead.
        last: String,
    },
    /// A request failed, or a client could not be made.
    #[error("failed to {action}")]
    #[non_exhaustive]
    Kube {
        /// What was being done.
        action: String,
        /// The cause.
        source: Box<kube::Error>,
    },
    /// A file, a socket or a process failed.
    #[error("failed to {action}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// The cause.
        source: io::Error,
    },
}

impl Error {
    /// The message, followed by its causes.
    pub(crate) fn chain(&self) -> String {
        let causes = std::iter::successors(self.source(), |&cause| cause.source());
        causes.fold(self.to_string(), |text, cause| format!("{text}: {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.chain())
    }
}

/// Says what was being done when an error came.
pub(crate) trait During<T> {
    fn during(self, action: impl fmt::Display) -> Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|source| Error::Io { action: action.to_string(), source })
    }
}

impl<T> During<T> for kube::Result<T> {
    fn during(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|source| Error::Kube { action: action.to_string(), source: Box::new(source) })
    }
}
