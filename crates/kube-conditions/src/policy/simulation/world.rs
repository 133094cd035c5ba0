//! An API server with one object, a cloud, and an operator's process that does I/O as the state does.

use super::{
    author::{Author, Cloud, fault},
    judge::Judge,
};
use crate::{
    model::{ConditionList, names, record::Record},
    policy::{
        Cause,
        operation::OperationResult,
        pending::PendingChanges,
        report::{ObjectSnapshot, ObservedCondition, PassReport},
        timing::Now,
    },
};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use std::{sync::Arc, time::Duration};

pub(super) struct World {
    rng: Rng,
    faults: bool,
    clock: Timestamp,
    author: Author,
    /// Every version that the server has had. The index is the resource version.
    versions: Vec<ObjectSnapshot>,
    gone: bool,
    cloud: Cloud,
    process: Process,
    judge: Judge,
}

#[derive(Default)]
struct Process {
    pending: PendingChanges,
    /// The version in the controller's cache, and the newest that we know of.
    cached: usize,
    known: usize,
    needs_refetch: bool,
    pass: Option<(PassReport, Vec<ObservedCondition>)>,
    work: Option<Arc<Record>>,
    outcome: Option<OperationResult>,
    next_pass: Duration,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let foreign = serde_json::json!({"observedGeneration": -1, "conditions": [{"type": "Foreign", "status": true}]});
        Self {
            author: Author::random(&mut rng),
            rng,
            faults: true,
            clock: Timestamp::UNIX_EPOCH,
            versions: vec![ObjectSnapshot {
                generation: 1,
                status: serde_json::from_value(foreign).unwrap(),
                ..ObjectSnapshot::default()
            }],
            gone: false,
            cloud: None,
            process: Process { pending: PendingChanges::new("uid".into()), ..Process::default() },
            judge: Judge::default(),
        }
    }

    pub(super) fn do_anything(&mut self) {
        let (newest, dice) = (self.versions.len() - 1, self.rng.u32(..));
        match self.rng.u8(..100) {
            _ if self.gone => {}
            0..22 => self.begin_pass(),
            22..47 => self.end_pass(),
            47..60 => self.end_work(),
            60..68 => self.commit(Cause::Background),
            68..78 => {
                self.process.cached =
                    self.rng.usize(self.process.cached..=newest).max(newest * (dice as usize % 2))
            }
            78..86 => self.clock += Duration::from_millis(1 << (dice % 21)),
            86..90 => self.change(|snapshot| snapshot.generation += 1),
            90..92 => self.change(|snapshot| snapshot.paused = !snapshot.paused && dice.is_multiple_of(2)),
            92..94 => self.change(|_| {}),
            94 => self.change(|snapshot| snapshot.retry = Some(dice.to_string())),
            95 if dice.is_multiple_of(2) && !self.server().deleting => {
                self.change(|snapshot| {
                    (snapshot.deleting, snapshot.generation) = (true, snapshot.generation + 1)
                });
            }
            95 => {}
            _ => {
                let cached = newest.saturating_sub(dice as usize % 3);
                self.process =
                    Process { pending: PendingChanges::new("uid".into()), cached, ..Process::default() };
            }
        }
    }

    /// Faults stop, and passes run only when something sets them off.
    pub(super) fn settle(mut self) -> &'static str {
        self.faults = false;
        self.change(|snapshot| snapshot.paused = false);
        self.end_pass();
        for _ in 0..30 {
            if self.gone {
                assert!(self.process.work.is_none() && self.cloud.is_none(), "an orphan");
                return "gone";
            }
            self.process.cached = self.versions.len() - 1;
            self.begin_pass();
            self.end_pass();
            if self.process.work.is_some() {
                self.end_work();
                self.commit(Cause::Background);
            }
            let (status, generation) = (&self.server().status, self.server().generation);
            let quiet = self.process.cached == self.versions.len() - 1 && !self.gone;
            if quiet && !status.conditions.is_true(names::RECONCILING) {
                assert!(self.process.outcome.is_none() && status.observed_generation == Some(generation));
                return if status.conditions.is_true(names::STALLED) { "stalled" } else { "done" };
            } else if quiet {
                assert!(
                    self.process.next_pass <= Duration::from_secs(300),
                    "stuck until the resync: {status:?}"
                );
                self.clock += self.process.next_pass;
            }
        }
        panic!("no end: {:?}", self.server());
    }

    fn server(&self) -> &ObjectSnapshot {
        &self.versions[self.versions.len() - 1]
    }

    fn now(&mut self) -> Now {
        self.clock += Duration::from_millis(150);
        Now { at: self.clock, entropy: self.rng.u128(..) }
    }

    fn unlucky(&mut self, percent: u8) -> bool {
        self.faults && self.rng.u8(..100) < percent
    }

    fn change(&mut self, change: impl FnOnce(&mut ObjectSnapshot)) {
        let mut snapshot = self.server().clone();
        change(&mut snapshot);
        self.versions.push(snapshot);
    }

    fn begin_pass(&mut self) {
        if self.process.pass.is_some() {
            return;
        }
        let process = &mut self.process;
        let sure = std::mem::take(&mut process.needs_refetch).then_some(self.versions.len() - 1);
        process.known = sure.unwrap_or(process.known.max(process.cached));
        let snapshot = &self.versions[process.known];
        if snapshot.paused {
            self.commit(Cause::Pause);
        } else if snapshot.generation == self.versions[process.cached].generation {
            let pass_start = process.pending.begin(&self.author.rules, snapshot);
            process.pass =
                Some(self.author.pass(pass_start, self.cloud, self.faults.then_some(&mut self.rng)));
        }
    }

    fn end_pass(&mut self) {
        if let Some((report, seen)) = self.process.pass.take() {
            let now = self.now();
            self.process.pending.report(&self.author.rules, report, seen, now);
            self.commit(Cause::Pass);
        }
    }

    fn end_work(&mut self) {
        let Some(work) = self.process.work.take() else { return };
        let ending = match self.rng.u8(..10) {
            0..3 if self.faults => OperationResult::Failed(fault(&mut self.rng)),
            3 if self.faults => OperationResult::Interrupted(fault(&mut self.rng)),
            4 if work.generation != self.server().generation => OperationResult::Cancelled,
            _ => OperationResult::Succeeded,
        };
        let takes_effect = ending == OperationResult::Succeeded
            || (matches!(ending, OperationResult::Interrupted(_)) && self.rng.bool());
        match work.name.as_str() {
            "Apply" if takes_effect => self.cloud = Some(work.generation),
            "Delete" if takes_effect => self.cloud = None,
            _ => {}
        }
        let now = self.now();
        self.process.pending.end(ending.clone(), now);
        self.process.outcome = Some(ending);
    }

    fn commit(&mut self, cause: Cause) {
        if cause == Cause::Background && self.process.work.is_none() && self.process.outcome.is_none() {
            return;
        }
        while !self.try_commit(cause) && !self.unlucky(50) {}
    }

    fn try_commit(&mut self, cause: Cause) -> bool {
        if std::mem::take(&mut self.process.needs_refetch) {
            self.process.known = self.versions.len() - 1;
        }
        let (snapshot, now) = (self.versions[self.process.known].clone(), self.now());
        let plan = self.process.pending.plan(&self.author.rules, &snapshot, cause, now);
        if plan.status != snapshot.status {
            self.process.pending.sending(&plan, &snapshot);
            self.process.needs_refetch = true;
            if self.process.known != self.versions.len() - 1 || self.unlucky(10) {
                return false;
            }
            // Through JSON, so that only what is on the wire outlives a process.
            self.change(|snapshot| {
                snapshot.status = serde_json::from_value(serde_json::json!(plan.status)).unwrap()
            });
            let stored = &self.versions[self.versions.len() - 1];
            self.process.outcome.iter().for_each(|ending| self.judge.outcome_stored(ending, &stored.status));
            self.judge.version(&snapshot, stored, self.cloud);
            if self.unlucky(15) {
                return false;
            }
            (self.process.needs_refetch, self.process.known) = (false, self.versions.len() - 1);
        }
        self.process.pending.stored(&plan);
        if let Some(ending) = self.process.outcome.take() {
            self.judge.outcome_stored(&ending, &snapshot.status);
        }
        if let Some(start) = plan.start {
            self.judge.work_begins(
                &start,
                &self.versions[self.versions.len() - 1],
                self.process.work.is_some(),
            );
            self.process.work = Some(start);
        }
        if cause == Cause::Pass {
            self.process.next_pass = plan.next_pass;
            // The finalizer's removal is locked too, and waits for a pause.
            self.gone = plan.cleaned_up && self.process.known == self.versions.len() - 1 && !snapshot.paused;
        }
        true
    }
}
