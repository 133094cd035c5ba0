//! Leader election: of the processes that share a Lease, one works.
//!
//! It follows client-go. Every write is locked by `resourceVersion`, and no process compares its clock with
//! another's: a Lease has run out when it hasn't changed for its duration.
//!
//! | File | Job |
//! |---|---|
//! | `state` | what a process may do about the Lease that it has seen. No I/O |
//! | `candidate` | the requests, and their timing |

mod candidate;
mod state;
#[cfg(test)]
mod tests;

pub(super) use candidate::Candidate;
pub(super) use state::{Election, LeaseTiming, default_name};
