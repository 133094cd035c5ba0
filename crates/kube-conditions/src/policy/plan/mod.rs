//! From all that is known of an object to the status to store, and to what follows from storing it.

mod sheet;

use super::{
    Notice,
    machine::{Machine, Task, Turn},
    operation::{Answer, Ending},
    report::{Facts, Note, Report, Rules},
    table::{Activity, Gates, Row, Situation},
    timing::Now,
};
use crate::model::{
    CommonStatus, ConditionStatus,
    names::{self, reason},
    news,
    record::Record,
};
use sheet::Sheet;
use std::{sync::Arc, time::Duration};

/// Why a write is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A pass has just reported. Only this starts operations.
    Pass,
    /// A pass found the object paused.
    Pause,
    /// An operation has news, or the process ends.
    Background,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) status: CommonStatus,
    /// The operation whose work begins once this is stored.
    pub(crate) start: Option<Arc<Record>>,
    pub(super) before_start: Option<Arc<Record>>,
    /// Whether the last pass's result is part of this, or is void.
    pub(crate) settles_report: bool,
    /// A newer generation's result is stored, or another process has taken the operation over.
    pub(crate) superseded: bool,
    pub(crate) queued: bool,
    pub(crate) cleaned_up: bool,
    pub(crate) next_pass: Duration,
    pub(crate) notices: Vec<Notice>,
}

impl Machine {
    pub(crate) fn plan(&self, rules: &Rules, facts: &Facts, cause: Cause, now: Now) -> Plan {
        let record = self.record(facts, &rules.timing);
        let task = self.task.as_deref();
        // Writing our own view back would start a fight with that process.
        let displaced = self.is_running()
            && task.zip(record.as_deref()).is_some_and(|(task, record)| !record.is_at(&task.record));
        let newer = |report: &&Report| {
            facts
                .status
                .observed_generation
                .is_some_and(|stored| stored > report.basis.generation && stored <= facts.generation)
        };
        let superseded = displaced || self.report.as_deref().filter(newer).is_some();
        let mut plan = Plan {
            status: CommonStatus::default(),
            start: None,
            before_start: None,
            settles_report: superseded || cause != Cause::Pause || self.has_outcome(),
            superseded,
            queued: false,
            cleaned_up: false,
            next_pass: now.jitter(rules.timing.resync),
            notices: task.and_then(Task::notice).into_iter().collect(),
        };
        let mut sheet = Sheet::new(rules, facts, now);
        match self.report.as_deref() {
            Some(report) if plan.settles_report && !superseded => {
                Settling { machine: self, rules, facts, report, cause, now }
                    .settle(record, &mut sheet, &mut plan);
            }
            _ if self.has_outcome() => {
                sheet.put_async_operation(record.as_deref(), None);
                sheet.put_last_operation(record.as_deref(), None);
                sheet.status.operation = record;
            }
            _ => {}
        }
        sheet.put_paused(facts);
        plan.status = sheet.status;
        plan
    }
}

impl Task {
    fn notice(&self) -> Option<Notice> {
        let name = &self.record.name;
        Some(match &self.ended.as_ref()?.0 {
            Ending::Succeeded => Notice::normal("OperationSucceeded", format!("{name} succeeded")),
            Ending::Cancelled => Notice::normal("OperationCancelled", format!("{name} was cancelled")),
            Ending::Failed(fault) | Ending::Broke(fault) => {
                Notice::warning("OperationFailed", format!("{name} failed: {}", fault.message))
            }
        })
    }
}

/// Bringing a pass's report into the status.
struct Settling<'a> {
    machine: &'a Machine,
    rules: &'a Rules,
    facts: &'a Facts,
    report: &'a Report,
    cause: Cause,
    now: Now,
}

impl Settling<'_> {
    fn settle(&self, ended: Option<Arc<Record>>, sheet: &mut Sheet<'_>, plan: &mut Plan) {
        let Self { machine, rules, facts, report, .. } = *self;
        let generation = report.basis.generation;
        let mut record = ended.clone();
        let activity = self.advance(&mut record, plan);
        let last_done = self.last_done();
        let progress =
            machine.task.as_ref().filter(|_| plan.start.is_none()).and_then(|task| task.progress.as_deref());

        sheet.put_declared(&machine.seen, generation);
        let declared = sheet.status.conditions.clone();
        let gates = Gates::read(rules, &declared, generation);
        let situation = Situation {
            report,
            record: record.as_deref(),
            activity,
            progress,
            gates,
            deleting: facts.deleting,
            error: self.error(),
        };
        let row = situation.row();
        let (done, complaint) = (row == Row::Done, situation.complaint(&row));
        let (ready, note, ready_generation) = situation.ready(rules, &row, last_done);
        sheet.put(names::READY, ready, note.reason.as_str(), &note.message, ready_generation);
        sheet.put_synced(complaint.as_ref(), generation);
        sheet.put_row(&row, facts.deleting, generation);
        self.tell_of_error(situation.error, sheet, plan);

        if let Some(record) = record.as_mut().filter(|record| done && !record.closed) {
            Arc::make_mut(record).close();
        }
        sheet.put_async_operation(record.as_deref(), progress);
        sheet.put_last_operation(ended.as_deref(), done.then_some(generation));
        sheet.status.operation = record;
        sheet.status.observed_generation = Some(generation);
        sheet.status.last_done_generation =
            if done && !report.basis.deleting { Some(generation) } else { last_done };
        if report.basis.retry.is_some() {
            sheet.status.last_handled_retry.clone_from(&report.basis.retry);
        }
        plan.cleaned_up = done && report.basis.deleting;
        plan.queued = matches!(activity, Activity::Queued | Activity::NextInQueue);
    }

    /// Moves the record on, and says when the next pass is due.
    fn advance(&self, record: &mut Option<Arc<Record>>, plan: &mut Plan) -> Activity {
        let Self { machine, facts, report, now, .. } = *self;
        let basis = &report.basis;
        let unmoved = match (&basis.record, &*record) {
            (Some(then), Some(now)) => then.is_at(now),
            (then, now) => then.is_none() && now.is_none(),
        };
        let overlapped = basis.running || !unmoved;
        if let Some(record) = record {
            if facts.deleting && !record.cleanup && record.failure.is_some() {
                Arc::make_mut(record).failure = None;
            }
            if basis.retry.is_some() && basis.retry != facts.status.last_handled_retry && !overlapped {
                Arc::make_mut(record).release();
            }
        }
        plan.next_pass = match machine.backoff {
            Some(backoff) => now.until(backoff.due),
            None => report.recheck.unwrap_or(plan.next_pass),
        };
        let request = match &report.request {
            _ if machine.is_running() => return Activity::Running,
            _ if overlapped => {
                plan.next_pass = Duration::ZERO;
                return Activity::Ended;
            }
            Some(request) if report.fault().is_none() => request,
            _ => return Activity::Idle,
        };
        let current =
            (facts.generation, facts.deleting, facts.paused) == (basis.generation, basis.deleting, false);
        match (request.answer(record.as_deref(), basis, now), machine.turn) {
            (Answer::Blocked, _) => Activity::Held,
            (Answer::NotBefore(at), _) => {
                plan.next_pass = plan.next_pass.min(now.until(at));
                Activity::Held
            }
            (Answer::Spent, _) => {
                // Looking again after as long as it has taken so far doubles the delay each time.
                let since = record.as_ref().and_then(|record| record.started_at).unwrap_or(now.at);
                let waited = Now { at: since, ..now }.until(now.at);
                plan.next_pass = plan.next_pass.min(waited.max(self.rules.timing.shortest));
                Activity::Spent
            }
            (Answer::Start, Turn::Queued) if current => Activity::Queued,
            (Answer::Start, Turn::Next) if current => Activity::NextInQueue,
            (Answer::Start, Turn::Free) if current && self.cause == Cause::Pass => {
                let start = Arc::new(request.start(record.as_deref(), &machine.uid, basis, now));
                let note = format!(
                    "{} started (attempt {}, generation {})",
                    start.name, start.attempt, start.generation
                );
                plan.notices.push(Notice::normal("OperationStarted", note));
                plan.before_start = record.replace(start.clone());
                plan.start = Some(start);
                Activity::Running
            }
            (Answer::Start, _) => Activity::Due,
        }
    }

    /// A generation above the object's own came with a backup. Where there is none, an operator's
    /// earlier release may have left `Ready=True`, and adopting the object must not look like an outage.
    fn last_done(&self) -> Option<i64> {
        let status = &self.facts.status;
        let ready =
            status.conditions.get(names::READY).filter(|ready| ready.status() == ConditionStatus::True);
        let adopted = || ready?.observed_generation().or(status.observed_generation()).or(Some(0));
        status.last_done_generation.or_else(adopted).filter(|done| *done <= self.facts.generation)
    }

    fn error(&self) -> Option<Note> {
        let fault = self.report.fault()?;
        let reason = fault.reason.as_ref().map_or(reason::RECONCILE_ERROR, |reason| reason.as_str());
        let same = self.facts.status.conditions.get(self.rules.declaration.synced()).filter(|stored| {
            (stored.status(), stored.reason(), stored.observed_generation())
                == (ConditionStatus::False, reason, Some(self.report.basis.generation))
                && stored.is_valid()
                && news::is_same(stored.message(), &fault.message)
        });
        Some(Note::new(reason, same.map_or(&*fault.message, |stored| stored.message())))
    }

    fn tell_of_error(&self, error: Option<Note>, sheet: &Sheet<'_>, plan: &mut Plan) {
        let synced = self.rules.declaration.synced();
        let [old, new] = [&self.facts.status, &sheet.status]
            .map(|status| status.conditions.get(synced).map(|entry| entry.line()));
        if let Some(error) = error.filter(|_| old != new) {
            plan.notices.push(Notice::warning(error.reason, error.message));
        }
    }
}
