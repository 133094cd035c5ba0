//! Recording what happens in the audit's namespaces. Checks judge by these records alone.

#[cfg(test)]
pub(crate) mod fixture;
mod object;
mod recorder;
mod timeline;
mod trace;

pub(crate) use object::{Object, Reader, Version};
pub(crate) use recorder::Recorder;
pub(crate) use timeline::{Lane, Moment};
pub(crate) use trace::{Span, Trace};

/// A time, counted from the start of the recording.
pub(crate) type Time = std::time::Duration;
