//! Watches on children and dependencies, and what they let a pass know without a request.
//!
//! The watches carry metadata only. An object's content comes from a pass's own request, and is used
//! again until the watch shows a newer version. So other people's objects cost no memory.
//!
//! | File | Job |
//! |---|---|
//! | `source` | listing and watching one kind, through outages |
//! | `state` | what is known of one kind, and who is woken by a change. No I/O |
//! | `watch` | the two joined, and the subscriptions of passes |
//! | `watches` | the watches of one reporter |

mod metadata;
mod name;
mod problems;
mod source;
mod state;
mod wakeups;
mod watch;
mod watches;

pub(crate) use metadata::{Metadata, controller, is_applied_by, is_apply_by, is_of_kind, is_on_object};
pub use name::ObjectName;
pub(crate) use source::Page;
pub(crate) use state::Cached;
pub(crate) use wakeups::Wakeups;
pub(crate) use watch::{Availability, KindWatch, Subscription};
pub(crate) use watches::{Cache, CacheSettings};
#[cfg(feature = "operator")]
pub(crate) use {
    problems::{Problems, explain},
    source::{Change, Item, Obstacle, Source},
};
