//! What status should say, and what should happen next. No I/O: time and chance are arguments.

#[cfg_attr(not(feature = "runtime"), allow(unreachable_pub))]
mod failure;
pub(crate) mod gates;
pub(crate) mod keys;
mod notice;
pub(crate) mod operation;
pub(crate) mod pace;
pub(crate) mod pending;
mod plan;
mod planner;
mod record;
pub(crate) mod report;
pub(crate) mod start;
mod summarize;
mod table;
pub(crate) mod timing;

pub(crate) use failure::FailureSummary;
#[cfg_attr(not(feature = "runtime"), allow(unreachable_pub))]
pub use failure::{Failure, FailureClass, WithReason};
pub use notice::Notice;
pub(crate) use plan::{Plan, PlanInput, Requester, Slot};
pub(crate) use summarize::{panicked, summarize};
