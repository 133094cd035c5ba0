//! What a diagnosis says of one object that is not done.

use std::{collections::HashMap, rc::Rc};

use crate::{
    cause::{Cause, CauseRecord, Diagnosis, Id},
    logs,
    persistence::Persistence,
    terminal::because,
};

#[derive(Clone, Default)]
pub(super) struct Finding {
    /// Goes on from the standing's text, and is safe to show. It is empty if it would add nothing.
    pub(super) text: String,
    pub(super) causes: Vec<Rc<CauseRecord>>,
    pub(super) failures: Vec<FailedObject>,
    /// Whether something below it has failed, or is starting again after a crash.
    pub(super) has_fault: bool,
    /// Whether a cause is a crash that only its log could explain.
    pub(super) lacks_log: bool,
}

/// A Degraded or Failed object behind the one that is waited for.
#[derive(Clone)]
pub(super) struct FailedObject {
    pub(super) id: Id,
    pub(super) persistence: Persistence,
    /// The finding's text, should this one end the wait.
    pub(super) text: Rc<str>,
}

/// The record of each cause of one diagnosis. A cause may affect many objects, and its record lists them all.
#[derive(Default)]
pub(super) struct SharedRecords(HashMap<usize, Rc<CauseRecord>>);

impl SharedRecords {
    fn get(&mut self, diagnosis: &Diagnosis<'_>, cause: &Cause) -> Rc<CauseRecord> {
        self.0.entry(cause.node).or_insert_with(|| Rc::new(diagnosis.record(cause))).clone()
    }
}

impl Finding {
    pub(super) fn new(diagnosis: &Diagnosis<'_>, root: usize, records: &mut SharedRecords) -> Self {
        let object = diagnosis.walk.index.object(root);
        let describe = |cause: &Cause| {
            if cause.node != root {
                let link = if object.is_healthy() { "but" } else { "because" };
                format!(", {link} {}", diagnosis.sentence(cause, &object.id))
            } else if cause.trouble.message != object.verdict.message() {
                format!(", because of {}", because(&cause.trouble.reason, &cause.trouble.message))
            } else {
                String::new()
            }
        };
        let mut failures = Vec::new();
        for cause in diagnosis.failures_of(root).filter(|cause| cause.node != root) {
            let text = Rc::<str>::from(describe(cause));
            failures.extend([&cause.node].into_iter().chain(&cause.equals).map(|node| FailedObject {
                id: diagnosis.id(*node).clone(),
                persistence: diagnosis.walk.object(*node).map_or(Persistence::Undated, |it| it.persistence),
                text: text.clone(),
            }));
        }
        let first = diagnosis.failures_of(root).chain(diagnosis.causes_of(root)).next();
        let causes = diagnosis.causes_of(root).map(|cause| records.get(diagnosis, cause)).collect();
        let is_crashing = |cause: &Cause| cause.failed_run().is_some() && !diagnosis.is_up(cause);
        Self {
            text: first.map(describe).unwrap_or_default(),
            has_fault: !failures.is_empty() || diagnosis.causes_of(root).any(is_crashing),
            lacks_log: diagnosis.causes_of(root).any(logs::would_help),
            causes,
            failures,
        }
    }
}
