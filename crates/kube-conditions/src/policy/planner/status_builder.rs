//! Putting the library's own conditions into a status.

use crate::{
    model::{
        CommonStatus, ConditionFields, ConditionList, ConditionStatus,
        names::{self, reason},
        record::{Record, State},
    },
    policy::{
        PlanInput,
        gates::Gates,
        report::{Explanation, ObjectSnapshot, ObservedCondition},
        table::{AWAITING_FINALIZERS, Row},
    },
    redact::message,
};
use ConditionStatus::{False, True, Unknown};
use std::sync::Arc;

/// The status of one plan while it is made.
///
/// It begins as the stored status, so other writers' entries stay. Each of our types is put once,
/// so that its time moves only against the stored one.
pub(super) struct StatusBuilder<'a> {
    pub(super) status: CommonStatus,
    input: PlanInput<'a>,
}

impl<'a> StatusBuilder<'a> {
    /// The stored status, with our own entries made valid.
    pub(super) fn new(input: PlanInput<'a>) -> Self {
        let mut status = input.snapshot.status.clone();
        let stored = input.snapshot.status.conditions.iter().map(|entry| entry.type_());
        for type_ in stored.filter(|type_| input.rules.owns(type_)) {
            status.conditions.mend(type_, input.snapshot.generation, input.now.at);
        }
        Self { status, input }
    }

    /// Gives the record back as it will be stored.
    pub(super) fn put_record(&mut self, mut record: Option<Arc<Record>>) -> Option<Arc<Record>> {
        let limit = self.input.message_limit;
        let is_too_long =
            |record: &&mut Arc<Record>| record.failure.as_ref().is_some_and(|it| it.message.len() > limit);
        if let Some(failure) =
            record.as_mut().filter(is_too_long).and_then(|it| Arc::make_mut(it).failure.as_mut())
        {
            failure.message = message::cut(&failure.message, limit).into_owned();
        }
        self.status.operation.clone_from(&record);
        record
    }

    pub(super) fn put(
        &mut self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        generation: i64,
    ) {
        // After a restore of etcd, a generation that we remember may be above the object's own.
        let generation = generation.min(self.input.snapshot.generation);
        let message = &message::cut(message, self.input.message_limit);
        self.status.conditions.put(
            ConditionFields { type_, status, reason, message, generation: Some(generation) },
            self.input.now.at,
        );
    }

    fn put_or_remove(&mut self, type_: &str, explanation: Option<(&str, &str)>, generation: i64) {
        match explanation {
            Some((reason, message)) => self.put(type_, True, reason, message, generation),
            None => drop(self.status.conditions.remove_condition(type_)),
        }
    }

    pub(super) fn put_declared(&mut self, observed: &[ObservedCondition], generation: i64) {
        for type_ in self.input.rules.declaration.types().iter().filter(|type_| !type_.external) {
            for ObservedCondition { type_, value, generation } in
                observed.iter().filter(|it| type_.covers(&it.type_))
            {
                match value {
                    Some((status, why)) => {
                        self.put(type_, *status, why.reason.as_str(), &why.message, *generation)
                    }
                    None => drop(self.status.conditions.remove_condition(type_)),
                }
            }
            if type_.is_required() && self.status.conditions.get(type_.name()).is_none() {
                self.put(type_.name(), Unknown, reason::PENDING, "", generation);
            }
        }
        for retired in self.input.rules.declaration.retired.iter() {
            self.status.conditions.remove_condition(retired);
        }
    }

    /// Removes our conditions with a declared prefix, such as `Pod-0`, unless they are `wanted`.
    pub(super) fn remove_prefixed_except(&mut self, wanted: &[String]) {
        for family in self.input.rules.declaration.types().iter().filter(|it| it.prefix && !it.external) {
            let is_unwanted = |name: &str| family.covers(name) && wanted.iter().all(|wanted| wanted != name);
            self.status.conditions.remove_where(is_unwanted);
        }
    }

    pub(super) fn put_synced(&mut self, failure: Option<&(Explanation, i64)>, generation: i64) {
        let synced = self.input.rules.declaration.synced();
        match failure {
            Some((explanation, generation)) => {
                self.put(synced, False, explanation.reason.as_str(), &explanation.message, *generation)
            }
            None => self.put(synced, True, reason::RECONCILE_SUCCESS, "", generation),
        }
    }

    pub(super) fn put_row(&mut self, row: &Row, generation: i64) {
        let (reconciling, stalled) = match row {
            Row::Done if self.input.snapshot.deleting => {
                (Some((reason::DELETING, AWAITING_FINALIZERS)), None)
            }
            Row::Done => (None, None),
            Row::Waiting(explanation) => (Some((explanation.reason.as_str(), &*explanation.message)), None),
            Row::Retrying(explanation) => (Some((reason::RETRYING, &*explanation.message)), None),
            Row::Stalled(explanation) => (None, Some((explanation.reason.as_str(), &*explanation.message))),
        };
        self.put_or_remove(names::RECONCILING, reconciling, generation);
        self.put_or_remove(names::STALLED, stalled, generation);
    }

    /// During a pause `Ready` still follows the gates. Its message mentions the pause, since `kubectl get` shows
    /// that message. Its generation doesn't advance, so that an edit made during the pause doesn't look live.
    pub(super) fn put_ready_while_paused(&mut self) {
        let PlanInput { snapshot, rules, .. } = self.input;
        // A status from a backup may have generations above the object's own, which would make a later edit look done.
        for generation in [&mut self.status.observed_generation, &mut self.status.last_done_generation] {
            *generation = generation.map(|stored| stored.min(snapshot.generation));
        }
        let (conditions, status) = (self.status.conditions.clone(), &self.status);
        let (gates, stored) =
            (Gates::read(rules, &conditions, snapshot.generation), conditions.get(names::READY));
        let unfinished = conditions.get(names::STALLED).or(conditions.get(names::RECONCILING));
        let may_be_ready = !snapshot.deleting
            && gates.missing.is_none()
            && !(rules.ready_follows_pass && unfinished.is_some());
        let is_usable = may_be_ready && (gates.any || unfinished.is_none());
        let usable_since = if is_usable { status.last_done_generation } else { None };
        let observed = status.observed_generation().unwrap_or(snapshot.generation);
        let gate = if snapshot.deleting || stored.is_none() { None } else { gates.bad.or(gates.unknown) };
        let (ready, reason, generation) = match (gate, usable_since, stored) {
            (Some(gate), ..) => {
                (if gates.bad.is_some() { False } else { Unknown }, gate.entry.reason(), observed)
            }
            (None, Some(done), _) => (True, reason::READY, done),
            (None, None, Some(stored)) => {
                (stored.status(), stored.reason(), stored.observed_generation().unwrap_or(observed))
            }
            (None, None, None) => (Unknown, reason::PAUSED, observed),
        };
        let cause = if snapshot.paused_by_field { &*rules.pause_field } else { "an annotation" };
        let detail = gate
            .map(|gate| gate.message())
            .filter(|it| !it.is_empty())
            .or(unfinished.map(|it| it.message().to_owned()));
        let detail = detail.filter(|it| !it.is_empty()).map(|it| format!("; {it}")).unwrap_or_default();
        self.put(names::READY, ready, reason, &format!("Paused by {cause}{detail}"), generation);
    }

    pub(super) fn put_paused(&mut self) {
        let PlanInput { snapshot, rules, .. } = self.input;
        let held = if snapshot.deleting { "Deletion waits" } else { "Nothing is reconciled" };
        let (annotation, field) = (names::PAUSED_ANNOTATION, &rules.pause_field);
        // kubectl-conditions parses this message, to tell a pause by the annotation from one by a field.
        let message = match snapshot {
            ObjectSnapshot { paused_by_annotation: false, paused_by_field: false, .. } => None,
            ObjectSnapshot { paused_by_annotation: true, paused_by_field: false, .. } => {
                Some(format!("{held} until the annotation {annotation} is removed"))
            }
            ObjectSnapshot { paused_by_annotation: false, paused_by_field: true, .. } => {
                Some(format!("{held} while {field} pauses it"))
            }
            ObjectSnapshot { paused_by_annotation: true, paused_by_field: true, .. } => {
                Some(format!("{held} while {field} or the annotation {annotation} pauses it"))
            }
        };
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
                let explanation = Explanation::new(&reason, &failure.message);
                self.put(LAST, False, explanation.reason.as_str(), &explanation.message, failure.generation);
            }
            _ => {}
        }
    }
}
