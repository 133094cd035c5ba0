//! The objects that a pass applies, reads and deletes. Nothing here knows the parent's Rust type.
//!
//! # Guarantee
//!
//! No object is changed or deleted that isn't this parent's. `ownership` says whose an object is, and each
//! write is locked by the version that it was decided on. So a cache that lags costs a request, and does no harm.
//!
//! | Files | Job |
//! |---|---|
//! | `ownership`, `decide`, `fields`, `contest`, `manifest`, `refusal`, `pods` | the rules. No I/O |
//! | `memory`, `summary` | what one parent keeps between passes, and what one pass has seen |
//! | `pass`, `read`, `health`, `remove`, `recreate`, `apply` | [`Children`], which sends the requests |

mod address;
mod apply;
mod contest;
mod decide;
mod fields;
mod health;
mod health_rules;
mod live;
mod manifest;
mod memory;
mod options;
mod ownership;
mod pass;
mod pods;
mod read;
mod recreate;
mod refusal;
mod remove;
mod secrets;
mod summary;

pub(crate) use address::{Address, Collection};
pub(crate) use decide::Updates;
pub(crate) use health_rules::HealthRules;
pub(crate) use live::parse;
pub(crate) use memory::{ChildContext, ChildMemory};
pub use options::ChildOptions;
pub(crate) use pass::{Children, ParentState};
pub(crate) use summary::{Complaint, list};
