//! Finds the root causes of trouble. All of it is a pure function of the objects at hand.
//!
//! | Step | In |
//! |---|---|
//! | each object is cut down to what the walk reads | [`object`], with [`links`] and [`event`] |
//! | from the roots, links are followed for as long as trouble may lie beyond | [`explore`], passing over [`leftover`]s |
//! | each object that is reached gets its own trouble, in its controller's words | [`trouble`], with [`log`] |
//! | the blame passes down the links, and stops at the causes | [`blame`], [`diagnosis`] |
//! | causes that are alike become one, and the worst comes first | [`triage`] |
//! | a cause is put into words, with the next thing to do | [`show`], [`advice`], [`rollout`] |
//!
//! The walk reads no cluster. It lists what it would like to see as [`Need`]s, so that a caller can fetch
//! those and walk again. Its time is linear in the number of objects and links.

mod advice;
mod blame;
mod clock;
mod diagnosis;
mod event;
mod explore;
mod id;
mod index;
mod leftover;
mod links;
mod log;
mod object;
mod rollout;
mod show;
mod snapshot;
mod triage;
mod trouble;
mod words;

pub(crate) use self::{
    advice::Advice,
    diagnosis::{Cause, Diagnosis},
    event::Event,
    explore::{Exploration, Root},
    id::{Id, is_built_in_group},
    index::Index,
    links::Role,
    log::{FailedRun, LogExcerpt},
    object::Object,
    show::{CauseRecord, Fields},
    snapshot::{Answer, Coverage, Need, Scope, Snapshot},
    trouble::{Ending, Problem, State},
};
use crate::json::{items, text};

/// With a quicker hash than the standard one: a walk looks each object up several times.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;
