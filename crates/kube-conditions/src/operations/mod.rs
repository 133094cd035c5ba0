//! The tasks of long operations: their number, their cancellation, and their end at shutdown.
//!
//! Whether one may start is the policy's decision. This runs it, and sees to it that its result is stored.

mod cancellation;
mod handle;
mod object;
mod pool;
mod queue;
mod spec;
mod supervise;

pub use handle::OperationHandle;
pub(crate) use object::{ObjectOperations, StatusAccess};
pub use pool::Work;
pub(crate) use pool::{OperationPool, Permit};
pub(crate) use queue::claim_slot;
pub use spec::OperationSpec;
pub(crate) use supervise::{Job, start};
