//! The checks. In each file, `run` makes the trouble and waits, and `judge` is a pure function of what was recorded.

pub(crate) mod deleted_child;
pub(crate) mod deletion;
pub(crate) mod early_green;
pub(crate) mod edit;
pub(crate) mod helm;
pub(crate) mod lint;
pub(crate) mod orphan;
pub(crate) mod outage;
pub(crate) mod quiet;
pub(crate) mod recovery;
pub(crate) mod refused_child;
pub(crate) mod restart;
pub(crate) mod secrets;
pub(crate) mod settles;
pub(crate) mod stranger;
pub(crate) mod unseen_edit;

use std::fmt;

use clap::ValueEnum;

/// A check, in the order of the report. *Green* means that the health reader says Healthy.
#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Check {
    /// The sample turns green
    Settles,
    /// It isn't green while its Pods can't start
    EarlyGreen,
    /// It doesn't stay green when its Pods crash
    Outage,
    /// It turns green again when they are mended
    Recovery,
    /// It isn't green when admission refuses a child
    RefusedChild,
    /// It isn't green after an edit that its children haven't got
    Edit,
    /// It isn't green after an edit that the operator hasn't seen
    UnseenEdit,
    /// It doesn't stay green without a child that was deleted
    DeletedChild,
    /// It stays green through a restart of the operator
    Restart,
    /// Its status and its children hold still when it is left alone
    Quiet,
    /// No value of a Secret shows in a status or an event
    Secrets,
    /// It goes when it is deleted
    Deletion,
    /// Its children stay when it is deleted with --cascade=orphan
    Orphan,
    /// Somebody else's object with a child's name is left alone
    Stranger,
    /// Helm and Flux don't take it for ready while it is unwell
    Helm,
    /// Its status and its CRD break no lint rule
    Lint,
}

/// What is shown under a failure.
pub(crate) struct Advice {
    pub(crate) misled: &'static str,
    pub(crate) cure: &'static str,
}

impl Check {
    pub(crate) fn advice(self) -> Advice {
        match self {
            Self::Settles => settles::ADVICE,
            Self::EarlyGreen => early_green::ADVICE,
            Self::Outage => outage::ADVICE,
            Self::Recovery => recovery::ADVICE,
            Self::RefusedChild => refused_child::ADVICE,
            Self::Edit => edit::ADVICE,
            Self::UnseenEdit => unseen_edit::ADVICE,
            Self::DeletedChild => deleted_child::ADVICE,
            Self::Restart => restart::ADVICE,
            Self::Quiet => quiet::ADVICE,
            Self::Secrets => secrets::ADVICE,
            Self::Deletion => deletion::ADVICE,
            Self::Orphan => orphan::ADVICE,
            Self::Stranger => stranger::ADVICE,
            Self::Helm => helm::ADVICE,
            Self::Lint => lint::ADVICE,
        }
    }
}

/// The name that `--only` takes.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
