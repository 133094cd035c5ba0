//! What status should say, and what should happen next. No I/O: time and chance are arguments.

mod notice;
mod now;
pub(crate) mod pace;

pub use notice::Notice;
pub(crate) use now::Now;

// The status writer needs only the modules above. The rest is the reporter's.
#[cfg(feature = "runtime")]
mod failure;
#[cfg(feature = "runtime")]
pub(crate) mod gates;
#[cfg(feature = "runtime")]
pub(crate) mod keys;
#[cfg(feature = "runtime")]
pub(crate) mod operation;
#[cfg(feature = "runtime")]
pub(crate) mod pending;
#[cfg(feature = "runtime")]
mod plan;
#[cfg(feature = "runtime")]
mod planner;
#[cfg(feature = "runtime")]
mod record;
#[cfg(feature = "runtime")]
pub(crate) mod report;
#[cfg(feature = "runtime")]
pub(crate) mod start;
#[cfg(feature = "runtime")]
mod summarize;
#[cfg(feature = "runtime")]
mod table;
#[cfg(feature = "runtime")]
pub(crate) mod timing;

#[cfg(feature = "runtime")]
pub use failure::{Failure, FailureClass, WithReason};
#[cfg(feature = "runtime")]
pub(crate) use {
    failure::FailureSummary,
    plan::{Plan, PlanInput, Requester, Slot},
    summarize::{panicked, summarize},
};
