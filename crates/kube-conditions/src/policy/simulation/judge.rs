//! The promises, checked against what the model's server and cloud saw.

use super::author::Cloud;
use crate::{
    model::{
        CommonStatus, ConditionList,
        ConditionStatus::{False, True},
        names::{ASYNC_OPERATION, LAST_ASYNC_OPERATION, READY, RECONCILING, STALLED, SYNCED},
        record::{Record, State},
    },
    policy::{operation::OperationResult, report::ObjectSnapshot},
};

/// One run of an operation's work.
pub(super) struct Run {
    record: Record,
    /// The retry annotation that had been acted on when it began.
    retry: Option<String>,
    /// `None` while it runs, and if its process died before the outcome was stored.
    stored: Option<OperationResult>,
    done_since: bool,
}

#[derive(Default)]
pub(super) struct Judge {
    runs: Vec<Run>,
}

impl Judge {
    pub(super) fn work_begins(&mut self, record: &Record, server: &ObjectSnapshot, another_runs: bool) {
        assert!(!another_runs, "two operations at once");
        assert_eq!(server.status.operation.as_deref(), Some(record), "work without its record");
        assert!(
            !server.paused && server.generation == record.generation,
            "work for a paused or outdated spec"
        );
        assert_eq!(record.cleanup, server.deleting);

        let retry = &server.status.last_handled_retry;
        let indefinite =
            |run: &&Run| !matches!(run.stored, Some(OperationResult::Succeeded | OperationResult::Failed(_)));
        if let Some(last) = self.runs.last().filter(indefinite).filter(|last| last.record.unsafe_to_repeat) {
            let cleared = last.retry != *retry || last.done_since || last.record.cleanup != record.cleanup;
            assert!(cleared, "work after an unknown outcome");
        }
        let same =
            |run: &&Run| (&run.record.name, run.record.generation) == (&record.name, record.generation);
        let last = self.runs.iter().rfind(same);
        assert!(
            !(record.unsafe_to_repeat
                && last.is_some_and(|run| run.stored == Some(OperationResult::Succeeded))),
            "an unsafe success repeated"
        );
        match last.filter(|run| !run.done_since && !matches!(run.stored, Some(OperationResult::Failed(_)))) {
            Some(last) => assert_eq!(record.id, last.record.id, "a new id without cause"),
            None => assert!(self.runs.iter().all(|run| run.record.id != record.id), "a spent id"),
        }
        self.runs.push(Run { record: record.clone(), retry: retry.clone(), stored: None, done_since: false });
    }

    /// A write that has an outcome in it was applied, whether or not its reply came.
    pub(super) fn outcome_stored(&mut self, ending: &OperationResult, stored: &CommonStatus) {
        let run = self.runs.last_mut().unwrap();
        if run.stored.replace(ending.clone()).is_some() {
            return;
        }
        let last = stored
            .conditions
            .get(LAST_ASYNC_OPERATION)
            .map(|last| (last.reason(), last.observed_generation()));
        let moot = last.is_some_and(|(reason, _)| reason == "NoLongerNeeded");
        let (failed, generation) = (format!("{}Failure", run.record.name), Some(run.record.generation));
        match ending {
            OperationResult::Succeeded => assert_eq!(last, Some(("Success", generation)), "a lost success"),
            OperationResult::Failed(_) | OperationResult::Interrupted(_) => {
                assert!(moot || last == Some((&failed, generation)), "a lost failure: {last:?}")
            }
            OperationResult::Cancelled => {}
        }
    }

    pub(super) fn version(&mut self, old: &ObjectSnapshot, new: &ObjectSnapshot, cloud: Cloud) {
        let (before, status) = (&old.status, &new.status);
        let (list, record) = (&status.conditions, status.operation.as_deref());
        if record.is_some_and(|record| record.closed) {
            self.runs.iter_mut().for_each(|run| run.done_since = true);
        }
        assert_eq!(list.get("Foreign"), before.conditions.get("Foreign"));
        for entry in list.iter().filter(|entry| entry.type_() != "Foreign") {
            assert!(entry.is_valid() && entry.observed_generation() <= Some(new.generation), "{entry:?}");
            let earlier =
                before.conditions.get(entry.type_()).filter(|earlier| earlier.status() == entry.status());
            assert!(
                earlier.is_none_or(|earlier| earlier.last_transition_time() == entry.last_transition_time())
            );
        }
        assert!(status.observed_generation >= before.observed_generation);
        assert!(status.last_done_generation >= before.last_done_generation);
        let Some(ready) = list.get(READY) else { return };

        let unfinished = [RECONCILING, STALLED].map(|type_| list.status_of(type_));
        assert!(matches!(unfinished, [None, None] | [Some(True), None] | [None, Some(True)]), "{list:?}");
        let is_settled = unfinished == [None, None];
        let is_live = ready.status() == True && ready.observed_generation() == status.observed_generation;
        assert!(!is_settled || (is_live && list.is_true(SYNCED)), "Helm would succeed on {list:?}");
        if ready.status() == True {
            assert_eq!(ready.observed_generation(), status.last_done_generation);
            assert!(cloud >= ready.observed_generation(), "ready before the change is live");
        }
        if let Some(record) = record {
            assert_eq!(list.status_of(ASYNC_OPERATION) == Some(False), record.state == State::Running);
            assert!(
                record.failure.is_none() || list.status_of(SYNCED) == Some(False),
                "a hidden failure: {list:?}"
            );
            assert!(record.state != State::Running || !is_settled);
        }
        if before.operation.as_ref().is_some_and(|record| record.failure.is_some()) {
            let resolved = is_settled
                || new.deleting
                || list.get(LAST_ASYNC_OPERATION).is_some_and(|last| last.reason() == "Success");
            assert!(
                resolved || list.status_of(SYNCED) == Some(False),
                "a failure was forgotten: {old:?} became {new:?}"
            );
        }
    }
}
