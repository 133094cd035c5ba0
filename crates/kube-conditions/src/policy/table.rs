//! The outcome table: `Synced`, `Reconciling`, `Stalled` and `Ready`, from the last pass and the record.

use super::{
    gates::{Gate, Gates},
    report::{Explanation, PassReport, PassResult, StatusRules},
};
use crate::model::{
    ConditionStatus,
    names::{RETRY_ANNOTATION, reason},
    record::{FailureKind, Record, State, UnresolvedFailure},
};

/// What an object that is being deleted says once there is nothing left for us to do.
pub(super) const AWAITING_FINALIZERS: &str = "Waiting for the object's finalizers";

/// Where the object's operation stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OperationActivity {
    /// None runs, and the pass asked for none.
    Idle,
    Running,
    /// One ended while the pass ran, or since, so the pass's view is out of date.
    Ended,
    Queued,
    NextInQueue,
    /// A deleted object of the same name still has an operation.
    BehindNamesake,
    /// The one that was asked for may not start yet: it waits for its backoff, or for a person.
    Held,
    /// The one that was asked for has succeeded, and is unsafe to repeat.
    AlreadySucceeded,
    /// The one that was asked for is left to the next pass.
    Due,
}

/// A row of the outcome table in `docs/conditions.md`: which of `Reconciling` and `Stalled` shows, and what it says.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Row {
    Done,
    Waiting(Explanation),
    Retrying(Explanation),
    Stalled(Explanation),
}

/// All that the outcome table looks at. It lives for one plan, and its methods are the table's columns.
pub(super) struct TableInput<'a> {
    pub(super) report: &'a PassReport,
    pub(super) record: Option<&'a Record>,
    pub(super) activity: OperationActivity,
    /// What the running operation last said.
    pub(super) progress: Option<&'a str>,
    pub(super) gates: Gates<'a>,
    pub(super) deleting: bool,
    /// The pass's error. It has the stored message if that differs only in ids and times.
    pub(super) error: Option<Explanation>,
}

impl TableInput<'_> {
    fn failure(&self) -> Option<&UnresolvedFailure> {
        self.record?.failure.as_ref()
    }

    /// An operation's failure decides the row only while that operation is what the object waits for.
    fn blocking_failure(&self) -> Option<&UnresolvedFailure> {
        let awaited = match self.activity {
            OperationActivity::Running | OperationActivity::Ended => &self.record?.name,
            _ => &self.report.request.as_ref()?.operation.name,
        };
        self.failure()
            .filter(|failure| failure.generation == self.report.start.generation && failure.name == *awaited)
    }

    pub(super) fn row(&self) -> Row {
        let wait = self.wait();
        if wait.is_none() && self.error.is_none() {
            return Row::Done;
        }
        if let Some(failure) = self.failure().filter(|failure| failure.kind == FailureKind::Unknown) {
            let message = format!(
                "{}. It is unsafe to repeat, and may have taken effect: find out, then set the annotation \
                 {RETRY_ANNOTATION} to a new value to run it again",
                failure.message.trim_end_matches('.'),
            );
            return Row::Stalled(Explanation::new(reason::OUTCOME_UNKNOWN, message));
        }
        let between_attempts = matches!(
            self.activity,
            OperationActivity::Held | OperationActivity::Ended | OperationActivity::Due
        );
        match (&self.error, self.blocking_failure(), wait) {
            (Some(error), ..) if self.report.failure().is_some_and(|failure| failure.is_terminal()) => {
                Row::Stalled(error.clone())
            }
            (Some(error), ..) => Row::Retrying(error.clone()),
            (None, Some(failure), _) if failure.kind == FailureKind::Terminal => {
                let mut explanation = explain(failure);
                // The message has to change: under a controller without wake-ups, only a write triggers the pass.
                if self.activity == OperationActivity::NextInQueue {
                    explanation.message += " (it is next to be tried again)";
                }
                Row::Stalled(explanation)
            }
            (None, Some(failure), _) if failure.kind == FailureKind::AwaitsRetry => {
                let Explanation { reason, message } = explain(failure);
                let message = format!(
                    "{}. It is unsafe to repeat: mend that, then set the annotation {RETRY_ANNOTATION} to a new \
                     value to go on from its last checkpoint",
                    message.trim_end_matches('.'),
                );
                Row::Stalled(Explanation { reason, message })
            }
            (None, Some(failure), _) if between_attempts => Row::Retrying(explain(failure)),
            (None, _, Some(wait)) if self.deleting => {
                Row::Waiting(Explanation::new(reason::DELETING, wait.message))
            }
            (None, _, Some(wait)) => Row::Waiting(wait),
            (None, _, None) => Row::Done,
        }
    }

    /// What the object waits for. An operation comes first, then the author's own wait, then children, then gates.
    fn wait(&self) -> Option<Explanation> {
        let latest = self.record.map_or("An operation", |record| &record.name);
        let asked = self.report.request.as_ref().map_or(latest, |request| &request.operation.name);
        let progressing = |message| Some(Explanation::new(reason::PROGRESSING, message));
        match self.activity {
            OperationActivity::Running => {
                let progress = self.progress.map(|progress| format!(": {progress}")).unwrap_or_default();
                Some(Explanation::new(reason::OPERATION_RUNNING, format!("{latest} is running{progress}")))
            }
            OperationActivity::Queued => {
                Some(Explanation::new(reason::QUEUED, format!("{asked} waits for other objects' operations")))
            }
            OperationActivity::BehindNamesake => Some(Explanation::new(
                reason::QUEUED,
                format!("{asked} waits for an operation of the deleted object of this name"),
            )),
            OperationActivity::NextInQueue => {
                Some(Explanation::new(reason::QUEUED, format!("{asked} is next to run")))
            }
            OperationActivity::Ended
                if self.record.is_some_and(|record| record.state == State::Succeeded) =>
            {
                progressing(format!("{latest} succeeded; checking what is left to do"))
            }
            OperationActivity::Ended => progressing(format!("{latest} ended; checking what is left to do")),
            OperationActivity::Held
                if self.record.is_some_and(|record| record.has_succeeded(asked, &self.report.start)) =>
            {
                progressing(format!("{asked} succeeded; waiting for its result to show"))
            }
            OperationActivity::Held => progressing(format!("{asked} waits for its next attempt")),
            OperationActivity::AlreadySucceeded => {
                progressing(format!("{asked} succeeded and is not repeated; waiting for its result to show"))
            }
            OperationActivity::Due => progressing(format!("{asked} is about to start")),
            OperationActivity::Idle => match (&self.report.result, &self.report.unready_children) {
                (PassResult::Waiting(own), Some(children)) => {
                    let separator = if own.message.is_empty() { "" } else { "; " };
                    Some(Explanation::new(
                        own.reason.as_str(),
                        format!("{}{separator}{children}", own.message),
                    ))
                }
                (PassResult::Waiting(own), None) => Some(own.clone()),
                (_, Some(children)) => Some(Explanation::new(reason::CHILD_NOT_READY, children)),
                _ if self.report.start.deleting => None,
                _ => self.gates.why_not_met().map(|why| Explanation::new(reason::GATE_NOT_MET, why)),
            },
        }
    }

    /// What makes `Synced` False, and the generation that it happened to.
    pub(super) fn synced_failure(&self, row: &Row) -> Option<(Explanation, i64)> {
        let current = self.report.start.generation;
        match (&self.error, self.failure()) {
            (Some(error), _) => Some((error.clone(), current)),
            _ if *row == Row::Done => None,
            (None, Some(failure)) if failure.kind == FailureKind::Unknown => {
                Some((explain(failure), current))
            }
            (None, Some(failure)) => Some((explain(failure), failure.generation)),
            (None, None) => None,
        }
    }

    /// `Ready`, and its generation. Its message is the most telling one, since a column shows it.
    pub(super) fn ready(
        &self,
        rules: &StatusRules,
        row: &Row,
        last_done: Option<i64>,
    ) -> (ConditionStatus, Explanation, i64) {
        let current = self.report.start.generation;
        let pass = match row {
            Row::Done => None,
            Row::Waiting(explanation) | Row::Retrying(explanation) | Row::Stalled(explanation) => {
                Some(explanation)
            }
        };
        let message = pass.map_or("", |explanation| &explanation.message);
        let of_gate = |gate: Gate<'_>| {
            let own = matches!(row, Row::Waiting(_))
                && self.activity == OperationActivity::Idle
                && !gate.entry.message().is_empty();
            Explanation::new(gate.entry.reason(), if own { gate.message() } else { message.to_owned() })
        };
        let usable_since = if self.gates.any && !rules.ready_follows_pass { last_done } else { None };
        match (self.gates.bad, self.gates.unknown, pass, usable_since) {
            _ if self.deleting => {
                let message = if pass.is_some() { message } else { AWAITING_FINALIZERS };
                (ConditionStatus::False, Explanation::new(reason::DELETING, message), current)
            }
            (Some(gate), ..) => {
                let mut explanation = of_gate(gate);
                // The error may have nothing to do with why the object is unusable.
                if matches!(row, Row::Retrying(_) | Row::Stalled(_))
                    && !message.contains(gate.entry.message())
                {
                    explanation.message = format!("{}; {message}", gate.message());
                }
                (ConditionStatus::False, explanation, current)
            }
            (None, _, Some(explanation), _) if rules.ready_follows_pass => {
                (ConditionStatus::False, explanation.clone(), current)
            }
            (None, Some(gate), ..) => (ConditionStatus::Unknown, of_gate(gate), current),
            (None, None, ..) if self.gates.missing.is_some() => {
                (ConditionStatus::Unknown, Explanation::new(reason::PENDING, message), current)
            }
            (None, None, None, _) => (ConditionStatus::True, Explanation::new(reason::READY, ""), current),
            (None, None, Some(_), Some(done)) => {
                (ConditionStatus::True, Explanation::new(reason::READY, message), done)
            }
            (None, None, Some(explanation), None) => (ConditionStatus::False, explanation.clone(), current),
        }
    }
}

fn explain(failure: &UnresolvedFailure) -> Explanation {
    Explanation::new(failure.reason.as_deref().unwrap_or(reason::RECONCILE_ERROR), &failure.message)
}
