//! Putting the library's own conditions into a status.

use crate::{
    model::{
        CommonStatus, ConditionFields, ConditionList, ConditionStatus, message,
        names::{self, reason},
        record::{Record, State},
    },
    policy::{
        report::{Explanation, ObjectSnapshot, ObservedCondition, StatusRules},
        table::{AWAITING_FINALIZERS, Row},
        timing::Now,
    },
};
use ConditionStatus::{False, True, Unknown};

const OWN_TYPES: [&str; 6] = [
    names::READY,
    names::RECONCILING,
    names::STALLED,
    names::PAUSED,
    names::ASYNC_OPERATION,
    names::LAST_ASYNC_OPERATION,
];

/// The status to store. Each type is put once, so that its time moves only against the stored one.
pub(super) struct StatusBuilder<'a> {
    pub(super) status: CommonStatus,
    rules: &'a StatusRules,
    now: Now,
}

impl<'a> StatusBuilder<'a> {
    /// The stored status, with our own entries mended.
    pub(super) fn new(rules: &'a StatusRules, snapshot: &ObjectSnapshot, now: Now) -> Self {
        let mut status = snapshot.status.clone();
        let declared = rules.declaration.types().iter().map(|type_| type_.name());
        for type_ in OWN_TYPES.into_iter().chain([rules.declaration.synced()]).chain(declared) {
            status.conditions.mend(type_, snapshot.generation, now.at);
        }
        Self { status, rules, now }
    }

    pub(super) fn put(
        &mut self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        generation: i64,
    ) {
        let message = &message::cut(message, self.rules.message_limit);
        self.status.conditions.put(
            ConditionFields { type_, status, reason, message, generation: Some(generation) },
            self.now.at,
        );
    }

    fn put_or_remove(&mut self, type_: &str, note: Option<(&str, &str)>, generation: i64) {
        match note {
            Some((reason, message)) => self.put(type_, True, reason, message, generation),
            None => drop(self.status.conditions.remove_condition(type_)),
        }
    }

    pub(super) fn put_declared(&mut self, seen: &[ObservedCondition], generation: i64) {
        for type_ in self.rules.declaration.types() {
            match seen.iter().find(|seen| seen.type_ == type_.name()) {
                Some(ObservedCondition { type_, status, note, generation }) => {
                    self.put(type_, *status, note.reason.as_str(), &note.message, *generation);
                }
                None if self.status.conditions.get(type_.name()).is_some() => {}
                None => self.put(type_.name(), Unknown, reason::PENDING, "", generation),
            }
        }
        for retired in self.rules.declaration.retired.iter() {
            self.status.conditions.remove_condition(retired);
        }
    }

    pub(super) fn put_synced(&mut self, complaint: Option<&(Explanation, i64)>, generation: i64) {
        let synced = self.rules.declaration.synced();
        match complaint {
            Some((note, generation)) => {
                self.put(synced, False, note.reason.as_str(), &note.message, *generation)
            }
            None => self.put(synced, True, reason::RECONCILE_SUCCESS, "", generation),
        }
    }

    pub(super) fn put_row(&mut self, row: &Row, deleting: bool, generation: i64) {
        let (reconciling, stalled) = match row {
            Row::Done if deleting => (Some((reason::DELETING, AWAITING_FINALIZERS)), None),
            Row::Done => (None, None),
            Row::Waiting(note) => (Some((note.reason.as_str(), &*note.message)), None),
            Row::Retrying(note) => (Some((reason::RETRYING, &*note.message)), None),
            Row::Stalled(note) => (None, Some((note.reason.as_str(), &*note.message))),
        };
        self.put_or_remove(names::RECONCILING, reconciling, generation);
        self.put_or_remove(names::STALLED, stalled, generation);
    }

    pub(super) fn put_paused(&mut self, snapshot: &ObjectSnapshot) {
        let message = snapshot.paused.then(|| {
            let held = if snapshot.deleting { "Deletion waits" } else { "Nothing is reconciled" };
            format!("{held} until the annotation {} is removed", names::PAUSED_ANNOTATION)
        });
        self.put_or_remove(
            names::PAUSED,
            message.as_deref().map(|message| (reason::PAUSED, message)),
            snapshot.generation,
        );
    }

    pub(super) fn put_async_operation(&mut self, record: Option<&Record>, progress: Option<&str>) {
        match record {
            Some(Record { state: State::Running, name, attempt, generation, .. }) => {
                let progress = progress.map(|progress| format!(": {progress}")).unwrap_or_default();
                let message = format!("{name} (attempt {attempt}){progress}");
                self.put(names::ASYNC_OPERATION, False, reason::ONGOING, &message, *generation);
            }
            Some(record) => self.put(names::ASYNC_OPERATION, True, reason::FINISHED, "", record.generation),
            None if self.status.conditions.is_true(names::ASYNC_OPERATION) => {}
            None => drop(self.status.conditions.remove_condition(names::ASYNC_OPERATION)),
        }
    }

    /// `ended` is the record before this write starts another operation or closes it.
    pub(super) fn put_last_operation(&mut self, ended: Option<&Record>, done: Option<i64>) {
        const LAST: &str = names::LAST_ASYNC_OPERATION;
        let shown = self.status.conditions.status_of(LAST);
        let unneeded = match ended {
            Some(record) => record.state == State::Failed && (!record.closed || shown != Some(True)),
            None => shown == Some(False),
        };
        match (ended, done) {
            (Some(record), _) if record.state == State::Succeeded => {
                self.put(LAST, True, reason::SUCCESS, "", record.generation)
            }
            (_, Some(generation)) if unneeded => {
                self.put(LAST, True, reason::NO_LONGER_NEEDED, "", generation)
            }
            (Some(Record { failure: Some(failure), state, resumable, name, .. }), _)
                if shown.is_none() || (*state == State::Failed && (!resumable || failure.name == *name)) =>
            {
                let reason = failure.reason.clone().unwrap_or_else(|| format!("{}Failure", failure.name));
                let note = Explanation::new(&reason, &failure.message);
                self.put(LAST, False, note.reason.as_str(), &note.message, failure.generation);
            }
            _ => {}
        }
    }
}
