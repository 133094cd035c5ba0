use crate::model::record::Record;
use std::sync::Arc;

/// Where things stood when a pass began.
///
/// The pass's report keeps it, so that a plan can tell what has changed since, and so what the
/// pass's result is still good for.
#[derive(Clone, Debug)]
pub(crate) struct PassStart {
    pub(crate) generation: i64,
    pub(crate) deleting: bool,
    /// A value of the retry annotation that has not been acted on.
    pub(crate) retry: Option<String>,
    pub(crate) record: Option<Arc<Record>>,
    /// Whether an operation of this process was running.
    pub(crate) running: bool,
}
